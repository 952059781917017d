package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

// This file parses WIDL, which is CORBA IDL with gates: each operation may say what it is "enabled by".

const (
	// These keep the translation quick: its time is quadratic in them.
	maxInterfaces = 1024
	maxFields     = 256       // of a struct, and parameters of an operation
	maxTokens     = 1024      // of a gate
	maxSteps      = 1_000_000 // tokens visited while tracing where parameters come from
)

type token struct {
	text       string
	line, from int // from is its offset in the source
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
	events  []widlEvent // of the gate
}

type parameter struct {
	name, typeName string
	dataType       *yaml.Node
}

// A widlError is a panic that ends the parse. translate recovers it.
type widlError struct{ error }

func (t token) fail(format string, args ...any) {
	panic(widlError{fmt.Errorf("line %d: %s", t.line, fmt.Sprintf(format, args...))})
}

var (
	widlToken = regexp.MustCompile(`//.*|(?s:/\*.*?(?:\*/|$))|#.*|` + // comments
		`"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'|[A-Za-z_]\w*|\d+(?:\.\d+)?|&&|\|\||[<>=!]=|\S`)
	widlIncidents = regexp.MustCompile(`(?m)^\s*#pragma\s+incidents\s*$`)
	widlName      = regexp.MustCompile(`^[A-Za-z_]`)
	widlTypes     = map[string]string{
		"short": "int", "long": "int", "octet": "int", "float": "decimal", "double": "decimal", "fixed": "decimal",
		"string": "string", "wstring": "string", "char": "string", "boolean": "bool", "any": "any", "void": "any",
		"WFL_Data": "any",
	}
	// widlUnsupported has the words of IDL that mean nothing here, each with what to do instead.
	widlUnsupported = map[string]string{
		"attribute": "pass the value as a parameter of Execute",
		"readonly":  "pass the value as a parameter of Execute",
		"exception": "declare the operation Fail or Abort, and enable a task by it",
		"raises":    "declare the operation Fail or Abort, and enable a task by it",
		"const":     "write the value where it is used",
		"union":     "use a struct, or the type any",
		"oneway":    "leave the word out",
	}
	// widlStates gives the task state that [Task, Operation] in a gate waits for.
	widlStates = map[string]string{
		"execute": "executing", "done": "done", "commit": "committed", "prepare": "prepared",
		"fail": "failed", "abort": "aborted",
	}
)

type widlReader struct {
	source      string
	tokens      []token
	last        token // the one that next has returned
	types       map[string]*yaml.Node
	tasks       []*widlTask
	named       map[string]*widlTask
	enumerators map[string]bool
}

func newWIDLReader(source string) *widlReader {
	r := &widlReader{source: source, types: map[string]*yaml.Node{}}
	r.named, r.enumerators = map[string]*widlTask{}, map[string]bool{}
	line, end := 1, 0
	for _, span := range widlToken.FindAllStringIndex(source, -1) {
		line, end = line+strings.Count(source[end:span[0]], "\n"), span[0]
		switch t := (token{source[span[0]:span[1]], line, span[0]}); {
		case strings.HasPrefix(t.text, "/*"):
			if !strings.HasSuffix(t.text[2:], "*/") {
				t.fail("this comment has no end: add */")
			}
		case strings.HasPrefix(t.text, "//") || t.text[0] == '#':
		case t.text[0] == '"' && !strings.HasSuffix(t.text[1:], `"`):
			t.fail(`this text has no end: add "`)
		case t.text[0] >= utf8.RuneSelf:
			t.fail("%s", cmp.Or(yamlfile.LookalikeHint(t.text), fmt.Sprintf("%q can stand only in a text or a comment", t.text)))
		default:
			r.tokens = append(r.tokens, t)
		}
	}
	r.tokens = append(r.tokens, token{"", line, len(source)})
	return r
}

func (r *widlReader) next() token {
	t := r.tokens[0]
	if t.text == "" {
		t.fail("the file ends too early: look for a missing } or ;")
	}
	r.tokens, r.last = r.tokens[1:], t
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
	last := r.last
	if t := r.next(); t.text != text && text == ";" && last.line < t.line {
		last.fail(`";" is missing at the end of this line`)
	} else if t.text != text {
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

// refuseUnsupported ends the parse if t is a word of IDL that WIDL lacks, unless the file has a type of that name.
func (r *widlReader) refuseUnsupported(t token) {
	if remedy := widlUnsupported[t.text]; remedy != "" && r.types[t.text] == nil {
		t.fail("WIDL does not support %s: %s", t.text, remedy)
	}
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
			for r.expect("{"); !r.skip("}"); r.skip(",") {
				r.enumerators[r.name().text] = true
			}
		case "interface":
			r.task()
		default:
			r.refuseUnsupported(t)
			t.fail("struct, typedef, enum, interface or module is expected here, not %q", t.text)
		}
	}
}

func (r *widlReader) structure() {
	name := r.name()
	fields := newMapping(name.line)
	if r.skip(":") {
		baseName := r.name()
		if base := r.types[baseName.text]; base != nil && base.Kind == yaml.MappingNode {
			fields.Content = slices.Clone(base.Content)
		} else if !strings.EqualFold(baseName.text, "WFL_Data") { // which has no fields
			baseName.fail("%s is not a struct: name WFL_Data, or a struct that is declared above", baseName.text)
		}
	}
	for r.expect("{"); !r.skip("}"); r.expect(";") {
		_, dataType := r.dataType()
		for more := true; more; more = r.skip(",") {
			field := r.name()
			if has(fields, field.text) {
				field.fail("%s has the field %s twice: remove or rename one", name.text, field.text)
			} else if len(fields.Content) == 2*maxFields {
				field.fail("a struct has at most %d fields: group some in another struct", maxFields)
			}
			put(fields, field.text, dataType)
		}
	}
	r.types[name.text] = fields
}

func (r *widlReader) dataType() (string, *yaml.Node) {
	r.skip("unsigned")
	t := r.name()
	r.refuseUnsupported(t)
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
		for r.next().text != ">" { // skips a bound, as in string<8>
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
	if r.named[t.text] != nil {
		t.fail("%s is declared twice: remove or rename one", t.text)
	} else if len(r.tasks) == maxInterfaces {
		t.fail("a file has at most %d interfaces", maxInterfaces)
	}
	r.expect(":")
	t.base = strings.ToLower(r.name().text)
	for r.expect("{"); !r.skip("}"); {
		op := r.operation()
		name := strings.ToLower(op.text)
		if widlStates[name] == "" || t.operations[name] != nil {
			op.fail("%s has no place here: "+
				"a task has each of Execute, Done, Fail, Prepare, Commit and Abort at most once", op.text)
		}
		t.operations[name] = op
	}
	r.tasks, r.named[t.text] = append(r.tasks, t), t
}

func (r *widlReader) operation() *operation {
	r.dataType()
	op := &operation{token: r.name()}
	for r.expect("("); !r.skip(")"); r.skip(",") {
		direction := r.next()
		if !slices.Contains([]string{"in", "out", "inout"}, direction.text) {
			direction.fail("in, out or inout is expected here, not %q", direction.text)
		}
		if max(len(op.in), len(op.out)) == maxFields {
			direction.fail("an operation has at most %d parameters: group some in a struct", maxFields)
		}
		var p parameter
		p.typeName, p.dataType = r.dataType()
		p.name = r.name().text
		if direction.text != "out" {
			op.in = append(op.in, p)
		}
		if direction.text != "in" {
			op.out = append(op.out, p)
		}
	}
	r.refuseUnsupported(r.tokens[0])
	ended := r.skip(";")
	if r.skip("enabled") {
		r.expect("by")
		op.gate = r.until("at")
		ended = r.skip(";")
	}
	if r.skip("at") {
		op.at, ended = r.until(";"), false
	}
	if !ended {
		r.expect(";")
	}
	return op
}

// until reads at least one token. It stops before a semicolon, or before word unless that names a field, as in x.at.
func (r *widlReader) until(word string) (tokens []token) {
	for len(tokens) == 0 || r.tokens[0].text != ";" && (r.tokens[0].text != word || tokens[len(tokens)-1].text == ".") {
		t := r.next()
		if t.text == "}" || t.text == ";" {
			t.fail("an expression that ends in \";\" is expected before %q", t.text)
		}
		if n := len(tokens); n > 0 && tokens[n-1].text == ")" && widlTypes[t.text] != "" {
			tokens[n-1].fail(`";" is missing at the end of this line`)
		} else if n == maxTokens {
			t.fail("an expression has at most %d words and signs", maxTokens)
		}
		tokens = append(tokens, t)
	}
	return tokens
}

func scalar(value string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: line}
}

func newMapping(line int) *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Line: line} }

// put adds a key to a mapping, unless the key is there already.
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
