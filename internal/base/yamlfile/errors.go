package yamlfile

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var brokenBlock = regexp.MustCompile(`did not find expected (key|'-' indicator)$`)

// locateIndentation corrects the line of an indentation error, which the library reports at the start of the enclosing
// block. It searches for the shortest beginning of the file that gives the same error.
func locateIndentation(err error, source string) error {
	cause := brokenBlock.FindString(err.Error())
	if cause == "" {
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
	const remedy = "check the indentation, since the entries of one block must start in the same column"
	return fmt.Errorf("line %d: %s: %s", line, cause, remedy)
}

// explainSyntax adds a remedy to the library's syntax errors.
func explainSyntax(err error) error {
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
	// The library counts lines from 0 internally, and omits the number if it is 0.
	if !strings.HasPrefix(message, "line ") && !strings.Contains(message, "anchor") {
		message = "line 1: " + message
	}
	return errors.New(message)
}

var (
	unknownKey = regexp.MustCompile(`^(line \d+): field (.*) not found in type (.*)$`)
	wrongKind  = regexp.MustCompile("^(line \\d+): cannot unmarshal !!(\\w+)(?: `(?s:.*)`)? into (.*)$")
)

// explainTypes rewords the library's type errors, which name Go types, in terms of the file's keys and values.
func explainTypes(err error, root reflect.Type) error {
	mismatch, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return explainSyntax(err)
	}
	types := map[string]reflect.Type{}
	collectTypes(root, types)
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

func collectTypes(t reflect.Type, types map[string]reflect.Type) {
	if types[t.String()] != nil {
		return
	}
	types[t.String()] = t
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		collectTypes(t.Elem(), types)
	case reflect.Struct:
		for field := range t.Fields() {
			collectTypes(field.Type, types)
		}
	default:
	}
}

func keys(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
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
