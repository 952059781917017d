package pip

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
)

// A jsonSchema is a compiled JSON Schema.
type jsonSchema struct {
	compiled *jsonschema.Schema
	name     string
}

func loadJSONSchema(path string) (*jsonSchema, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("the JSON Schema cannot be read (%w): correct the path, which starts at this file's folder", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schemaFiles{})
	compiler.AssertFormat() // by default, "format": "date" would be only an annotation
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	compiled, err := compiler.Compile(location.String())
	if err != nil {
		return nil, fmt.Errorf("the JSON Schema %s is broken (%s): correct it", path, text.SingleLine(err.Error()))
	}
	return &jsonSchema{compiled, filepath.Base(path)}, nil
}

// schemaFiles loads a schema and those that it refers to from files, in UTF-8 or UTF-16. It never uses the network.
type schemaFiles struct{}

func (schemaFiles) Load(location string) (any, error) {
	path, err := jsonschema.FileLoader{}.ToFile(location)
	if err != nil {
		return nil, errors.New("nothing is fetched, so refer to a copy in a file")
	}
	data, err := files.Read(path, files.MaxSchemaBytes)
	if err != nil {
		return nil, err
	}
	source, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(strings.NewReader(source))
}

// validate adds findings about r's well-formed text. An error is a fault, and does not mean that the text is invalid.
func (s *jsonSchema) validate(r *report) error {
	tree, err := jsonschema.UnmarshalJSON(strings.NewReader(r.text))
	if err == nil {
		err = s.compiled.Validate(tree)
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	violations := map[jsontext.Pointer][]jsonschema.ErrorKind{}
	groupByValue(invalid, violations)
	// The library reports no lines, and its order is random. Reading the text again gives both the lines and an order.
	for dec := jsonTokens(r.text); len(violations) > 0; {
		if len(r.invalid.Findings) == maxFindings {
			for _, kinds := range violations {
				r.invalid.Omitted += len(kinds)
			}
			break
		}
		token, err := dec.ReadToken()
		if err != nil {
			return fmt.Errorf("%s rejects a value that is not in the document: %w", s.name, err)
		}
		if container, tokens := dec.StackIndex(dec.StackDepth()); container == '{' && tokens%2 == 1 {
			continue // a field's name
		}
		if pointer := dec.StackPointer(); violations[pointer] != nil {
			s.report(r, violations[pointer], jsonPlace(pointer, dec.InputOffset()), describe(token))
			delete(violations, pointer)
		}
	}
	return nil
}

// groupByValue sorts the root causes of e by the JSON value that each concerns.
func groupByValue(e *jsonschema.ValidationError, violations map[jsontext.Pointer][]jsonschema.ErrorKind) {
	switch e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		if len(e.Causes) > 0 {
			for _, cause := range e.Causes {
				groupByValue(cause, violations)
			}
			return
		}
	}
	var pointer jsontext.Pointer
	for _, token := range e.InstanceLocation {
		pointer = pointer.AppendToken(token)
	}
	violations[pointer] = append(violations[pointer], e.ErrorKind)
}

func (s *jsonSchema) report(r *report, kinds []jsonschema.ErrorKind, at place, value string) {
	var findings []Finding
	add := func(expected, found string) { findings = append(findings, Finding{Expected: expected, Found: found}) }
	for _, k := range kinds {
		switch k := k.(type) {
		case *kind.Type:
			add("the type "+oneOf(k.Want), value)
		case *kind.Required:
			for _, name := range k.Missing {
				add("the member "+quote(name), "none")
			}
		case *kind.AdditionalProperties:
			for _, name := range k.Properties {
				add("only the members that "+s.name+" names", quote(name))
			}
		default:
			reason := k.LocalizedString(message.NewPrinter(language.English))
			add(fmt.Sprintf("what %s allows (%s)", s.name, text.SingleLine(reason)), value)
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Expected, b.Expected), cmp.Compare(a.Found, b.Found))
	})
	for _, f := range findings {
		r.add(ruleSchema, at, f.Expected, f.Found)
	}
}

func describe(token jsontext.Token) string {
	switch token.Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return quote(token.String())
	default:
		return token.String()
	}
}
