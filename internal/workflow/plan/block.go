package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// A scope is what the expressions of one block can name.
type scope struct {
	outer *scope
	block *Block
	vars  map[string]*expr.Type
	env   *expr.Env
	// current is the task that is being compiled, and transaction is that of the nearest enclosing block that has one.
	current     *Task
	transaction Transaction
}

// with returns a copy of the scope with more variables, for one expression or for a nested block.
func (s *scope) with(vars map[string]*expr.Type) *scope {
	inner := *s
	inner.vars = maps.Clone(s.vars)
	maps.Copy(inner.vars, vars)
	inner.env = expr.NewEnv(inner.vars)
	return &inner
}

// noteRead records that the current task, or the compound task around it, depends on the named task.
func (s *scope) noteRead(name string) {
	for ; s != nil && s.block != nil; s = s.outer {
		if t := s.block.Task(name); t != nil {
			if s.current != nil {
				s.current.Reads |= Only(t.Index)
			}
			return
		}
	}
}

func (s *scope) isTask(name string) bool {
	return s != nil && s.block != nil && (s.block.Task(name) != nil || s.outer.isTask(name))
}

var (
	taskName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,47}$`)
	// reserved are the language's own variables, and CEL's keywords and type names.
	reserved = []string{
		"id", "input", "now", "sender", "item", "index", "document", "event", "start",
		"true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let",
		"loop", "package", "namespace", "return", "var", "void", "while",
		"int", "uint", "double", "bool", "string", "bytes", "list", "map", "type", "null_type",
	}
	// blockKeys are the keys that go with tasks.
	blockKeys = []string{"done", "fail", "output", "transaction", "parties", "scope", "refusal"}

	eventType     = eventOf(nil)
	referenceType = expr.ObjectOf(map[string]*expr.Type{"type": expr.String, "id": expr.String})
)

func eventOf(data *expr.Type) *expr.Type {
	return expr.ObjectOf(map[string]*expr.Type{
		"type": expr.String, "key": expr.String, "source": expr.String, "id": expr.String, "at": expr.String, "data": data,
	})
}

func stateType(output *expr.Type) *expr.Type {
	fields := map[string]*expr.Type{"output": output, "reason": expr.String, "round": expr.Int}
	for name := range States {
		fields[name] = expr.Boolean
	}
	return expr.ObjectOf(fields)
}

// root reads a whole file.
func (c *compiler) root(n *yaml.Node, b *Block) {
	own := []string{"process!", "input", "returns", "start", "timeout", "incidents", "tasks!"}
	m := c.mapping(n, slices.Concat(own, blockKeys)...)
	b.Name, b.Input, b.Returns = c.name(m["process"]), c.dataType(m["input"]), c.dataType(m["returns"])
	if n := m["incidents"]; n != nil {
		b.Incidents = new(strings.EqualFold(n.Value, "true"))
		if !*b.Incidents && !strings.EqualFold(n.Value, "false") {
			c.errorf(n, "incidents is true or false")
		}
	}
	outside := (&scope{vars: map[string]*expr.Type{}}).with(map[string]*expr.Type{
		"id": expr.String, "input": b.Input, "now": expr.Timestamp, "sender": expr.String,
	})
	b.Timeout = textValue(c, m["timeout"], outside, ParseDuration)
	c.block(m, b, outside)
	if b.Output != nil {
		c.check(m["output"], b.Returns.Accepts("the output", b.Output.Type))
	}
	if m["start"] != nil && b.Path == "" {
		c.definition.Start = c.start(m["start"], b)
	}
}

func (c *compiler) start(n *yaml.Node, b *Block) *Start {
	m := c.mapping(n, "event", "source", "key", "if", "id", "answer")
	if m["answer"] == nil {
		if m["event"] == nil && (n.Kind == yaml.MappingNode || n.Tag == "!!null") {
			c.errorf(n, "start needs an event, or the task whose answer starts the process")
		}
		in := (&scope{vars: map[string]*expr.Type{}}).with(map[string]*expr.Type{"event": eventType})
		return &Start{Event: new(c.selector(m, in, nil)), ID: c.id(m["id"], in)}
	}
	t := b.Task(c.text(m["answer"]))
	if t == nil || t.Kind != Answer || t.When.Source != "" || t.ID != nil || len(m) > 1 {
		c.errorf(n, "answer stands alone here, and names a task of this process that answers, and has neither a gate nor an id")
	}
	if b.HasSites() {
		c.errorf(n, "a process that a request starts runs at one party, so its tasks can have no site")
	}
	return &Start{Answer: t}
}

// block reads the keys that a process, a compound task and an answer share.
func (c *compiler) block(m mapping, b *Block, outside *scope) {
	if n := m["transaction"]; n != nil {
		b.Transaction = Transaction(c.text(n))
		if b.Transaction != Saga && b.Transaction != TwoPhase {
			c.errorf(n, "unknown transaction %q: use saga or two-phase", b.Transaction)
		}
	}
	for _, key := range []string{"parties", "scope"} {
		if m[key] != nil && b.Transaction != TwoPhase {
			c.errorf(m[key], "%s needs transaction: two-phase", key)
		}
	}
	b.Parties, b.Scope = c.parties(m["parties"], outside), c.id(m["scope"], outside)
	b.Terms = formOf(m, func(key string) bool { return key == "transaction" || key == "parties" || key == "scope" })
	entries := c.entries(m["tasks"])
	if len(entries) > MaxTasks {
		c.errorf(entries[MaxTasks].key, "there can be at most %d tasks here: group some of them in compound tasks", MaxTasks)
		return
	}
	if n := m["tasks"]; n != nil && len(entries) == 0 {
		if n.Kind == yaml.MappingNode || n.Tag == "!!null" {
			c.errorf(n, "there must be at least one task here")
		}
		return
	}
	before := len(c.errs)
	in := c.tasks(entries, b, outside)
	b.Done, b.Fail, b.Output = c.gate(m["done"], in), c.gate(m["fail"], in), c.value(m["output"], in)
	b.Refusal = textValue(c, m["refusal"], in, anyText)
	if len(c.errs) == before && len(c.misnamed) == 0 { // a gate with an error is incomplete, and would mislead the analysis
		c.analyse(b)
	}
}

func (c *compiler) tasks(entries []entry, b *Block, outside *scope) *scope {
	c.definition.Blocks[b.Path] = b
	vars, keys := map[string]*expr.Type{}, make([]mapping, len(entries))
	for i, e := range entries {
		c.checkTaskName(e.key)
		t := &Task{Name: e.key.Value, Index: i, File: c.file, Line: e.key.Line}
		keys[i] = c.taskKeys(e, t)
		t.Form = taskForm(keys[i], t.Kind)
		b.Tasks, c.definition.Tasks = append(b.Tasks, t), append(c.definition.Tasks, t)
		if !slices.Contains(reserved, t.Name) {
			vars[t.Name] = stateType(c.outputType(keys[i], t))
		}
	}
	in := outside.with(vars)
	in.outer, in.block = outside, b
	if b.Transaction != "" {
		in.transaction = b.Transaction
	}
	for i, t := range b.Tasks {
		in.current = t
		c.task(keys[i], t, in)
	}
	in.current = nil
	return in
}

func (c *compiler) checkTaskName(n *yaml.Node) {
	const unusable = "%q cannot be a task's name, which expressions use: "
	switch name, mended := n.Value, strings.NewReplacer("-", "_", " ", "_", ".", "_").Replace(n.Value); {
	case slices.Contains(reserved, name):
		c.errorf(n, "%q has a meaning in expressions: give the task another name", name)
	case !taskName.MatchString(mended):
		c.errorf(n, unusable+"use a letter, then up to 47 letters, digits and _", name)
	case mended != name:
		c.errorf(n, unusable+"write %s", name, mended)
		c.misnamed = append(c.misnamed, name)
	}
}

func (c *compiler) selector(m mapping, in *scope, data *expr.Type) Selector {
	return Selector{
		Type: c.name(m["event"]), Key: c.id(m["key"], in), Source: c.id(m["source"], in),
		If: c.condition(m["if"], c.text(m["if"]), in.with(map[string]*expr.Type{"event": eventOf(data)})),
	}
}
