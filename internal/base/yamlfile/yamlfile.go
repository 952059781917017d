// Package yamlfile reads the YAML that users write. Every error starts with its line.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/text"
)

// A Place is a value in a file, for errors that show only after decoding.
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
	if value, root, err = decode[T](source); err != nil {
		err = blame(err, source, func(mended string) error {
			_, _, err := decode[T](mended)
			return err
		})
	}
	return value, root, err
}

func decode[T any](source string) (value T, root Place, err error) {
	var document, second yaml.Node
	nodes := yaml.NewDecoder(strings.NewReader(source))
	if err := nodes.Decode(&document); errors.Is(err, io.EOF) {
		return value, Place{line: 1}, nil
	} else if err != nil {
		return value, root, syntax(locate(err, source))
	}
	if err := nodes.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return value, root, syntax(locate(err, source))
	} else if err == nil && second.Content[0].Tag != "!!null" {
		return value, root, fmt.Errorf("line %d: a second document begins here: remove the ---", second.Line)
	}
	strict := yaml.NewDecoder(strings.NewReader(source))
	strict.KnownFields(true)
	if err := strict.Decode(&value); err != nil {
		return value, root, explain(err, reflect.TypeFor[T]())
	}
	return value, Place{document.Content[0], document.Content[0].Line}, nil
}

// Key is the place of a mapping's entry. If there is none, it is the mapping's own.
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

// Index is the place of a list's item.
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

// Wrap puts the line before an error. Nil stays nil.
func (p Place) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", p.line, err)
}

// Errorf returns an error at this place.
func (p Place) Errorf(format string, args ...any) error { return p.Wrap(fmt.Errorf(format, args...)) }

var brokenBlock = regexp.MustCompile(`did not find expected (key|'-' indicator)$`)

// locate moves an error from the start of the enclosing block, where the library puts it, to the line that causes it.
// That is the first line with which the start of the file gives the same error.
func locate(err error, source string) error {
	problem := brokenBlock.FindString(err.Error())
	if problem == "" {
		return err
	}
	lines := slices.Collect(strings.Lines(source))
	line := 1 + sort.Search(len(lines)-1, func(i int) bool {
		decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines[:i+1], "")))
		for {
			if got := decoder.Decode(new(yaml.Node)); got != nil {
				return got.Error() == err.Error()
			}
		}
	})
	return fmt.Errorf("line %d: %s: check the indentation, since the entries of one block must start in the same column", line, problem)
}

func syntax(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(message, "cannot start any token") || strings.Contains(message, "tab character"):
		message += ": indent with spaces, not tabs, and put text that starts with @, % or ` in quotes"
	case strings.Contains(message, "expected alphabetic or numeric character"):
		message += `: put a * or an & in quotes`
	case strings.Contains(message, "did not find expected ','"):
		message += `: close the bracket, and inside { } or [ ] put text that holds a comma, a bracket or a ? in quotes`
	case strings.Contains(message, "mapping values are not allowed"):
		message += `: check the indentation, and put text that holds ": " in quotes`
	}
	// The library counts lines from 0, and leaves that one out.
	if !strings.HasPrefix(message, "line ") && !strings.Contains(message, "anchor") {
		message = "line 1: " + message
	}
	return errors.New(message)
}

var (
	unknownKey = regexp.MustCompile(`^(line \d+): field (.*) not found in type (.*)$`)
	wrongKind  = regexp.MustCompile("^(line \\d+): cannot unmarshal !!(\\w+)(?: `(?s:.*)`)? into (.*)$")
)

// explain puts the library's messages, which name Go's types, into the words of the file.
func explain(err error, root reflect.Type) error {
	mismatch, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return syntax(err)
	}
	types := map[string]reflect.Type{}
	collect(root, types)
	var errs []error
	for _, message := range mismatch.Errors {
		if m := unknownKey.FindStringSubmatch(message); m != nil && types[m[3]] != nil {
			message = fmt.Sprintf("%s: unknown key %s: use %s", m[1], strconv.Quote(m[2]), strings.Join(keys(types[m[3]]), ", "))
		} else if m := wrongKind.FindStringSubmatch(message); m != nil && types[m[3]] != nil {
			message = fmt.Sprintf("%s: %s is expected here", m[1], expected(types[m[3]]))
		}
		errs = append(errs, errors.New(message))
	}
	return errors.Join(errs...)
}

func collect(t reflect.Type, types map[string]reflect.Type) {
	if types[t.String()] != nil {
		return
	}
	types[t.String()] = t
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		collect(t.Elem(), types)
	case reflect.Struct:
		for field := range t.Fields() {
			collect(field.Type, types)
		}
	default:
	}
}

func keys(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline" && field.Type.Kind() == reflect.Struct:
			names = append(names, keys(field.Type)...)
		case name != "" && name != "-":
			names = append(names, name)
		}
	}
	return names
}

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "a list, such as [a, b],"
	case reflect.Struct:
		return "a mapping with the keys " + strings.Join(keys(t), ", ")
	case reflect.Map:
		return "a mapping"
	case reflect.String:
		return "a single value"
	case reflect.Bool:
		return "true or false"
	default:
		return "a whole number"
	}
}
