package plan

import (
	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// This file has what patterns need of the language.

// ParseType reads a type as a definition writes it. An absent one is nil.
func ParseType(n *yaml.Node) (*expr.Type, error) {
	if n.IsZero() {
		return nil, nil
	}
	if err := new(size).add(n, nil); err != nil {
		line, message := cutLine(err.Error())
		return nil, Mistakes{{Line: line, Message: message}}
	}
	c := &compiler{}
	return c.dataType(resolve(n)), c.result()
}

// IsInput reports whether a value is the process's input, unchanged.
func (v *Value) IsInput() bool { return v.computed != nil && v.computed.Source == "input" }

// Names returns the names that a field of a mapping has, as far as they need no computing. v may be nil.
func (v *Value) Names(name string) (names []string) {
	for i := 0; v != nil && i < len(v.fields); i++ {
		if f := v.fields[i]; f.name == name {
			for _, item := range append([]*Value{f.Value}, f.items...) {
				if item.Constant() != "" {
					names = append(names, item.Constant())
				}
			}
		}
	}
	return names
}
