// Package yamlfile reads the YAML that users write. Every error starts with its line.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/text"
)

// A Place is the position of a value in a file. It gives a line to errors that are found after decoding.
type Place struct {
	node *yaml.Node
	line int
}

// Decode reads one document into a T. A key that T lacks is an error. An empty file gives the zero T.
func Decode[T any](data []byte) (value T, root Place, err error) {
	source, err := text.Decode(data)
	if err != nil {
		return value, root, err
	}
	value, root, err = decode[T](source)
	if err != nil {
		err = findLookalike(err, source, func(corrected string) error {
			_, _, err := decode[T](corrected)
			return err
		})
	}
	return value, root, err
}

func decode[T any](source string) (value T, root Place, err error) {
	var document, second yaml.Node
	nodes := yaml.NewDecoder(strings.NewReader(source))
	err = nodes.Decode(&document)
	if errors.Is(err, io.EOF) {
		return value, Place{line: 1}, nil
	}
	if err == nil {
		err = nodes.Decode(&second)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return value, root, explainSyntax(locateIndentation(err, source))
	}
	if err == nil && second.Content[0].Tag != "!!null" {
		return value, root, fmt.Errorf("line %d: a second document begins here: remove the ---", second.Line)
	}
	strict := yaml.NewDecoder(strings.NewReader(source))
	strict.KnownFields(true)
	if err := strict.Decode(&value); err != nil {
		return value, root, explainTypes(err, reflect.TypeFor[T]())
	}
	return value, Place{document.Content[0], document.Content[0].Line}, nil
}

// Key returns the place of a mapping's entry. If there is no such entry, the place has the mapping's line.
func (p Place) Key(key string) Place {
	if p.node != nil && p.node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(p.node.Content, 2) {
			if pair[0].Value == key {
				return Place{pair[1], pair[0].Line}
			}
		}
	}
	return Place{line: p.line}
}

// Index returns the place of a list's item.
func (p Place) Index(i int) Place {
	if p.node != nil && p.node.Kind == yaml.SequenceNode && i < len(p.node.Content) {
		return Place{p.node.Content[i], p.node.Content[i].Line}
	}
	return Place{line: p.line}
}

// Exists reports whether the file has this entry, even with no value.
func (p Place) Exists() bool { return p.node != nil }

// Compare orders places by their lines.
func (p Place) Compare(other Place) int { return cmp.Compare(p.line, other.line) }

// Wrap prefixes an error with the line. It returns nil for nil.
func (p Place) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", p.line, err)
}

// Errorf returns an error at this place.
func (p Place) Errorf(format string, args ...any) error { return p.Wrap(fmt.Errorf(format, args...)) }
