package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file reads WIDL: CORBA IDL with "enabled by".

type token struct {
	text       string
	line, from int
}

type widlTask struct {
	token
	base       string
	operations map[string]*operation
	parent     *widlTask
}

type operation struct {
	token
	in, out []parameter
	gate    []token
	at      []token
}

type parameter struct {
	name, typeName string
	dataType       *yaml.Node
}

// A widlError ends the reading.
type widlError struct{ error }

func (t token) fail(format string, args ...any) {
	panic(widlError{fmt.Errorf("line %d: %s", t.line, fmt.Sprintf(format, args...))})
}

var (
	widlToken = regexp.MustCompile(`//.*|(?s:/\*.*?\*/)|#.*|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[A-Za-z_]\w*|\d+(?:\.\d+)?|&&|\|\||[<>=!]=|\S`)
	widlName  = regexp.MustCompile(`^[A-Za-z_]`)
	widlTypes = map[string]string{
		"short": "int", "long": "int", "octet": "int", "float": "decimal", "double": "decimal", "fixed": "decimal",
		"string": "string", "wstring": "string", "char": "string", "boolean": "bool", "any": "any", "void": "any",
	}
	// widlStates gives the state that each operation's end stands for.
	widlStates = map[string]string{
		"execute": "executing", "done": "done", "commit": "committed", "prepare": "prepared", "fail": "failed", "abort": "aborted",
	}
)

type widlReader struct {
	source string
	tokens []token
	types  map[string]*yaml.Node
	tasks  []*widlTask
}

func newWIDLReader(source string) *widlReader {
	r := &widlReader{source: source, types: map[string]*yaml.Node{}}
	line, end := 1, 0
	for _, span := range widlToken.FindAllStringIndex(source, -1) {
		line, end = line+strings.Count(source[end:span[0]], "\n"), span[0]
		if s := source[span[0]:span[1]]; !strings.HasPrefix(s, "//") && !strings.HasPrefix(s, "/*") && s[0] != '#' {
			r.tokens = append(r.tokens, token{s, line, span[0]})
		}
	}
	r.tokens = append(r.tokens, token{"", line, len(source)})
	return r
}

func (r *widlReader) next() token {
	t := r.tokens[0]
	if t.text == "" {
		t.fail("the file ends too early")
	}
	r.tokens = r.tokens[1:]
	return t
}

func (r *widlReader) skip(text string) bool {
	found := r.tokens[0].text == text
	if found {
		r.next()
	}
	return found
}

func (r *widlReader) expect(text string) {
	if t := r.next(); t.text != text {
		t.fail("%q is expected here, not %q", text, t.text)
	}
}

func (r *widlReader) name() token {
	t := r.next()
	if !widlName.MatchString(t.text) {
		t.fail("a name is expected here, not %q", t.text)
	}
	return t
}

// declarations reads up to the end of the file, or of a module.
func (r *widlReader) declarations(end string) {
	for r.tokens[0].text != end {
		switch t := r.next(); t.text {
		case ";":
		case "module":
			r.name()
			r.expect("{")
			r.declarations("}")
			r.next()
		case "struct":
			r.structure()
		case "typedef":
			_, dataType := r.dataType()
			r.types[r.name().text] = dataType
		case "enum":
			r.types[r.name().text] = scalar("string", t.line)
			for r.next().text != "}" {
			}
		case "interface":
			r.task()
		default:
			t.fail("struct, typedef, enum, interface or module is expected here, not %q", t.text)
		}
	}
}

func (r *widlReader) structure() {
	name := r.name()
	fields := &yaml.Node{Kind: yaml.MappingNode, Line: name.line}
	if r.skip(":") {
		if base := r.types[r.name().text]; base != nil { // WFL_Data has no fields
			fields.Content = slices.Clone(base.Content)
		}
	}
	for r.expect("{"); !r.skip("}"); r.expect(";") {
		_, dataType := r.dataType()
		for more := true; more; more = r.skip(",") {
			put(fields, r.name().text, dataType)
		}
	}
	r.types[name.text] = fields
}

func (r *widlReader) dataType() (string, *yaml.Node) {
	r.skip("unsigned")
	t := r.name()
	if t.text == "long" && (r.tokens[0].text == "long" || r.tokens[0].text == "double") {
		t = r.next()
	}
	dataType := r.types[t.text]
	if simple := widlTypes[t.text]; simple != "" {
		dataType = scalar(simple, t.line)
	}
	if r.skip("<") {
		if t.text == "sequence" {
			name, item := r.dataType()
			t.text, dataType = "sequence of "+name, &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item}, Line: t.line}
		}
		for r.next().text != ">" { // a bound
		}
	}
	if dataType == nil {
		t.fail("unknown type %q: declare a struct before its use", t.text)
	}
	return t.text, dataType
}

func (r *widlReader) task() {
	t := &widlTask{token: r.name(), operations: map[string]*operation{}}
	if r.skip(";") { // a forward declaration
		return
	}
	if r.find(t.text) != nil {
		t.fail("%s is declared twice", t.text)
	}
	r.expect(":")
	t.base = strings.ToLower(r.name().text)
	for r.expect("{"); !r.skip("}"); {
		op := r.operation()
		name := strings.ToLower(op.text)
		if widlStates[name] == "" || t.operations[name] != nil {
			op.fail("%s has no place here: a task has each of Execute, Done, Fail, Prepare, Commit and Abort at most once", op.text)
		}
		t.operations[name] = op
	}
	r.tasks = append(r.tasks, t)
}

func (r *widlReader) find(name string) *widlTask {
	if i := slices.IndexFunc(r.tasks, func(t *widlTask) bool { return t.text == name }); i >= 0 {
		return r.tasks[i]
	}
	return nil
}

func (r *widlReader) operation() *operation {
	r.dataType()
	op := &operation{token: r.name()}
	for r.expect("("); !r.skip(")"); r.skip(",") {
		direction := r.next()
		if !slices.Contains([]string{"in", "out", "inout"}, direction.text) {
			direction.fail("in, out or inout is expected here, not %q", direction.text)
		}
		var p parameter
		p.typeName, p.dataType = r.dataType()
		if p.name = r.name().text; direction.text != "out" {
			op.in = append(op.in, p)
		}
		if direction.text != "in" {
			op.out = append(op.out, p)
		}
	}
	ended := r.skip(";")
	if r.skip("enabled") {
		r.expect("by")
		op.gate, ended = r.until("at"), false
	}
	if r.skip("at") {
		op.at, ended = r.until(";"), false
	}
	if !ended {
		r.expect(";")
	}
	return op
}

// until reads at least one token, and stops before a semicolon, or before a word that follows no dot.
func (r *widlReader) until(word string) (tokens []token) {
	for len(tokens) == 0 || r.tokens[0].text != ";" && (r.tokens[0].text != word || tokens[len(tokens)-1].text == ".") {
		t := r.next()
		if t.text == "}" || t.text == ";" {
			t.fail("an expression that ends in \";\" is expected before %q", t.text)
		}
		tokens = append(tokens, t)
	}
	return tokens
}

func scalar(value string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: line}
}

// put sets a key of a mapping, unless it is there.
func put(m *yaml.Node, key string, value *yaml.Node) {
	if !has(m, key) {
		m.Content = append(m.Content, scalar(key, value.Line), value)
	}
}

func has(m *yaml.Node, key string) bool {
	for pair := range slices.Chunk(m.Content, 2) {
		if pair[0].Value == key {
			return true
		}
	}
	return false
}
