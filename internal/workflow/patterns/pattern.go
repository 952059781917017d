// Package patterns reads patterns, and chooses for each the implementation that fits the resources at hand.
// An implementation is a task in the language of processes, so what is chosen is simply a definition to run.
package patterns

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Pattern is one author's definition of a named, typed step.
type Pattern struct {
	Name            string
	Author          agreement.Party // empty for a built-in one
	About           string
	Is              []string // the more general patterns that it can stand for
	Input, Returns  *expr.Type
	Implementations []*Implementation
	// Source is the YAML of this pattern, without the others of its file.
	Source string
}

// An Implementation is one way to carry a pattern out.
type Implementation struct {
	Name       string
	If         *expr.Expr // may be nil
	Definition *plan.Definition
}

func (i *Implementation) readsInput() bool {
	return i.If != nil && (slices.Contains(i.If.Reads, "input") || slices.Contains(i.If.Reads, "size"))
}

func (p *Pattern) checkInput(input engine.Data) error {
	if p.Input == nil { // which spares reading the input
		return nil
	}
	return mismatch("pattern "+p.Name, p.Input.Check("input", expr.Read(input)))
}

// checkUse compares the pattern's types with those of a task that names it.
func (p *Pattern) checkUse(t *plan.Task) error {
	return cmp.Or(t.Returns.Accepts("its output", p.Returns), p.Input.Accepts("its input", cmp.Or(t.With, &plan.Value{}).Type))
}

// checkStandsFor fails unless p can be used where a more general pattern is asked for.
func (p *Pattern) checkStandsFor(general *Pattern) error {
	err := cmp.Or(p.Input.Accepts("its input", general.Input), general.Returns.Accepts("its output", p.Returns))
	if p.Returns == nil && general.Returns != nil {
		err = fmt.Errorf("it must say that it returns %s", general.Returns)
	}
	return mismatch(p.Name+" cannot stand for "+general.Name, err)
}

type patternYAML struct {
	Name            string      `yaml:"pattern"`
	About           string      `yaml:"about"`
	Is              []string    `yaml:"is"`
	Input           yaml.Node   `yaml:"input"`
	Returns         yaml.Node   `yaml:"returns"`
	Implementations []yaml.Node `yaml:"implementations"`
}

var conditionEnv = expr.NewEnv(map[string]*expr.Type{
	"handlers": expr.ListOf(expr.String), "gateways": expr.ListOf(expr.String), "workers": expr.Int, "slots": expr.Int,
	"load": expr.Decimal, "latency": nil, "input": nil, "size": expr.Int,
})

// Parse reads a file with one pattern, or with a list of them. Every error starts with its line.
func Parse(data []byte) (all []*Pattern, err error) {
	if len(data) > 16<<20 {
		return nil, errors.New("line 1: a file of patterns has at most 16 MiB")
	}
	document, _, err := yamlfile.Decode[yaml.Node](data)
	if err != nil {
		return nil, err
	} else if len(document.Content) == 0 {
		return nil, errors.New("line 1: the file is empty")
	}
	nodes := document.Content[0].Content
	written, _, err := yamlfile.Decode[[]patternYAML](data)
	if document.Content[0].Kind != yaml.SequenceNode {
		nodes, written = document.Content, make([]patternYAML, 1)
		written[0], _, err = yamlfile.Decode[patternYAML](data)
	}
	if err != nil {
		return nil, err
	}
	// The library leaves out an empty item, so the patterns after it would be stored with the wrong text.
	if i := slices.IndexFunc(nodes, func(n *yaml.Node) bool { return n.ShortTag() == "!!null" }); i >= 0 {
		return nil, fmt.Errorf("line %d: a pattern is missing here", nodes[i].Line)
	}
	var errs []error
	for i, y := range written {
		p, err := y.compile(nodes[i])
		if err == nil && slices.ContainsFunc(all, func(other *Pattern) bool { return other.Name == p.Name }) {
			err = fmt.Errorf("line %d: pattern %s is given twice", nodes[i].Line, p.Name)
		}
		errs = append(errs, err)
		if err == nil {
			all = append(all, p)
		}
	}
	return all, errors.Join(errs...)
}

// parseName is stricter than [plan.ParseName], since the hub's registry also applies the rules for a party's name.
func parseName(s string) (string, error) {
	name, err := agreement.ParseParty(s)
	if err != nil {
		return "", err
	}
	return plan.ParseName(string(name))
}

func (y *patternYAML) compile(n *yaml.Node) (p *Pattern, err error) {
	p = &Pattern{About: strings.TrimSpace(y.About), Source: write(n)}
	var errs []error
	check := func(at *yaml.Node, err error) {
		if list, ok := errors.AsType[plan.ErrorList](err); ok {
			for _, m := range list {
				errs = append(errs, fmt.Errorf("line %d: %s", at.Line, m.Message))
			}
		} else if err != nil {
			errs = append(errs, fmt.Errorf("line %d: %w", at.Line, err))
		}
	}
	p.Name, err = parseName(y.Name)
	if y.Name == "" {
		err = errors.New("pattern is missing: it gives the name")
	} else if isBuiltin(p.Name) {
		err = fmt.Errorf("%s is built in: choose another name", p.Name)
	}
	check(n, err)
	for _, written := range y.Is {
		name, err := parseName(written)
		check(n, err)
		if name == p.Name && err == nil {
			check(n, fmt.Errorf("cycle: %s is a %[1]s", name))
		}
		p.Is = append(p.Is, name)
	}
	p.Input, err = plan.ParseType(&y.Input)
	check(&y.Input, err)
	p.Returns, err = plan.ParseType(&y.Returns)
	check(&y.Returns, err)
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	for i := range y.Implementations {
		implementation, err := y.implementation(p, &y.Implementations[i], i)
		sameName := func(other *Implementation) bool { return other != nil && other.Name == implementation.Name }
		if err == nil && slices.ContainsFunc(p.Implementations, sameName) {
			err = fmt.Errorf("implementation %s is given twice", implementation.Name)
		}
		check(&y.Implementations[i], err)
		p.Implementations = append(p.Implementations, implementation)
	}
	if _, _, err := yamlfile.Decode[yaml.Node]([]byte(p.Source)); err != nil {
		check(n, errors.New("a pattern is stored alone, so it cannot use another's anchors"))
	}
	return p, errors.Join(errs...)
}

// implementation compiles a process whose only task is the implementation. One that names a gateway and no pattern
// hands over the pattern itself.
func (y *patternYAML) implementation(p *Pattern, n *yaml.Node, index int) (_ *Implementation, err error) {
	if n.Kind != yaml.MappingNode {
		return nil, errors.New("an implementation is a mapping: a name, an if, and what a task has")
	}
	i, task := &Implementation{Name: fmt.Sprint("#", index+1)}, &yaml.Node{Kind: yaml.MappingNode}
	var keys []string
	var refusal []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0].Value; key {
		case "name":
			i.Name, err = plan.ParseName(pair[1].Value)
		case "site", "command", "url":
			err = fmt.Errorf("an implementation has no %s: it names a handler under call, or a gateway", key)
		case "refusal":
			refusal = pair
		case "if":
			if i.If, err = conditionEnv.Compile(strings.TrimPrefix(pair[1].Value, "=")); err == nil {
				err = expr.Boolean.Accepts("if", i.If.Type)
			}
		default:
			task.Content, keys = append(task.Content, pair...), append(keys, key)
		}
		if err != nil {
			return nil, err
		}
	}
	if slices.Contains(keys, "gateway") && !slices.Contains(keys, "pattern") {
		task.Content = append(task.Content, scalar("pattern"), scalar(p.Name))
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
		scalar("process"), scalar(p.Name), scalar("tasks"), {Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("run"), task}},
	}}
	root.Content = append(root.Content, refusal...)
	if !y.Input.IsZero() {
		root.Content = append(root.Content, scalar("input"), &y.Input)
	}
	if !y.Returns.IsZero() {
		root.Content = append(root.Content, scalar("returns"), &y.Returns)
	}
	i.Definition, err = define(write(root))
	return i, err
}

func define(source string) (*plan.Definition, error) {
	return plan.Compile([]plan.File{{Name: "pattern.yaml", Text: source}})
}

func scalar(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s} }

func write(n *yaml.Node) string {
	var b bytes.Buffer
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	_ = errors.Join(encoder.Encode(n), encoder.Close()) // what was read can be written
	return b.String()
}

// Export writes patterns as one file that Parse reads.
func Export(all []*Pattern) string {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, p := range all {
		var document yaml.Node
		if yaml.Unmarshal([]byte(p.Source), &document) == nil {
			list.Content = append(list.Content, document.Content...)
		}
	}
	return write(list)
}
