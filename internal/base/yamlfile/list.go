package yamlfile

import (
	"go.yaml.in/yaml/v3"
)

// OneOrMore is a list that may be written as its only item.
type OneOrMore []string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (l *OneOrMore) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = OneOrMore{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}
