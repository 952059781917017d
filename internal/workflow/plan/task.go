package plan

import (
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/pip"
)

const (
	// maxRetries is far more than any sensible policy needs.
	maxRetries = 1000
	// maxChain bounds the handlers of one call, since the kind of its work item lists them all.
	maxChain = 16
)

var (
	kinds = []Kind{Call, Set, Ask, Sleep, Wait, Send, Answer, Read, Write, Tasks, Process, Pattern}
	// outerKeys are allowed on every task. With each, they apply to the whole list, and all other keys to each item.
	outerKeys = []string{"when", "at", "cancel", "each", "width", "site"}
	// kindKeys are the further keys of each kind. A conversation has its own time limits, and cannot be retried.
	kindKeys = map[Kind][]string{
		Call:    {"with", "returns", "timeout", "retry", "undo", "commit"},
		Set:     {"returns"},
		Ask:     {"role", "with", "returns", "timeout", "retry", "undo"},
		Sleep:   {"with", "max"},
		Wait:    {"returns", "timeout"},
		Send:    {"returns", "undo"},
		Answer:  {"returns", "timeout", "undo"},
		Read:    {"returns", "retry"},
		Write:   {"retry"},
		Tasks:   slices.Concat([]string{"with", "returns", "timeout", "retry", "undo"}, blockKeys),
		Process: {"with", "returns", "timeout", "retry", "undo"},
		Pattern: {"with", "returns", "timeout", "retry", "undo", "gateway"},
	}
)

// taskKeys sets the task's Kind, and returns its keys.
func (c *compiler) taskKeys(e entry, t *Task) mapping {
	var found []Kind
	for i := 0; e.value.Kind == yaml.MappingNode && i < len(e.value.Content); i += 2 {
		if kind := Kind(e.value.Content[i].Value); slices.Contains(kinds, kind) {
			found = append(found, kind)
		}
	}
	if len(found) != 1 {
		c.errorf(e.key, "task %s must have exactly one of %s", t.Name, text.Join(kinds, ", "))
		return mapping{}
	}
	t.Kind = found[0]
	allowed := slices.Concat([]string{string(t.Kind)}, outerKeys, kindKeys[t.Kind])
	if t.Kind == Send && (has(e.value, "timeout") || has(e.value, "retry")) {
		c.errorf(e.key, "only its result ends a conversation, so %s can have neither timeout nor retry: "+
			"use time-to-perform, and a gate on its failure", t.Name)
		return mapping{"send": c.mapping(e.value, slices.Insert(allowed, 1, "timeout", "retry")...)["send"]}
	}
	m := c.mapping(e.value, allowed...)
	if m["each"] != nil {
		t.Kind = Each
	} else if m["width"] != nil {
		c.errorf(m["width"], "width needs each")
	}
	return m
}

// outputType must not compile expressions: it runs for every task first, since an expression may name any task's output.
func (c *compiler) outputType(m mapping, t *Task) *expr.Type {
	output := c.dataType(m["returns"])
	if t.Kind == Each {
		return expr.ListOf(output)
	}
	if t.Kind == Process {
		t.Body = c.callee(m["process"])
		if t.Body != nil && output == nil {
			return t.Body.Returns
		}
	}
	if t.Kind == Wait {
		return waitType(m["wait"], t, output)
	}
	t.Returns = output
	switch {
	case t.Kind == Write:
		return referenceType
	case t.Kind == Set && output == nil && m["set"].Kind == yaml.MappingNode:
		output = expr.ObjectOf(nil)
		for _, e := range c.entries(m["set"]) {
			output.Fields[e.key.Value] = expr.Field{}
		}
	}
	return output
}

// waitType takes a wait's "returns" for the type of the event's data. Written as {data: TYPE}, it describes the event.
func waitType(n *yaml.Node, t *Task, returns *expr.Type) *expr.Type {
	t.Data = returns
	if returns != nil && len(returns.Fields) == 1 && returns.Fields["data"].Type != nil {
		t.Data = returns.Fields["data"].Type
	}
	if n.Kind == yaml.MappingNode && has(n, "all") {
		return expr.ListOf(eventOf(t.Data))
	}
	return eventOf(t.Data)
}

// callee compiles the file that a process task names. It returns nil after reporting an error.
func (c *compiler) callee(n *yaml.Node) *Block {
	written := c.text(n)
	if written == "" {
		return nil
	}
	name := path.Join(path.Dir(c.file), written)
	within, ok := strings.CutPrefix(name, strings.TrimSuffix(c.folder, "/")+"/")
	switch {
	case strings.Contains(written, `\`):
		c.errorf(n, "%s has a backslash: write a path with /", written)
	case !ok && c.folder != ".", !fs.ValidPath(within), path.IsAbs(written):
		c.errorf(n, "%s is outside the folder of the first definition: move it there, or below", written)
	default:
		b, err := c.process(name)
		if err == nil {
			return b
		}
		c.errorf(n, "process names a file beside this one, and %s cannot be read: %v", written, err)
	}
	return nil
}

func (c *compiler) task(m mapping, t *Task, in *scope) {
	t.When, t.Cancel = c.gate(m["when"], in), c.gate(m["cancel"], in)
	if t.When == nil {
		t.When = &Gate{}
	}
	t.Site = parsed(c, m["site"], agreement.ParseParty)
	if t.Site != "" && in.block.Path != "" {
		c.errorf(m["site"], "only an outermost task has a site")
	}
	t.At = textValue(c, m["at"], in, func(s string) (time.Time, error) { return ParseStart(s, time.Time{}) })
	if t.Kind == Each {
		c.each(m, t, in)
		return
	}
	t.With, t.Timeout = c.value(m["with"], in), textValue(c, m["timeout"], in, ParseDuration)
	c.retry(m["retry"], t)
	c.compensation(m, t, in)

	switch n := m[string(t.Kind)]; t.Kind {
	case Call:
		for _, name := range c.list(n) {
			t.Handlers = append(t.Handlers, c.name(name))
		}
		if len(t.Handlers) == 0 || len(t.Handlers) > maxChain {
			c.errorf(n, "a call names from 1 to %d handlers", maxChain)
		}
	case Set:
		t.Value = c.value(n, in)
		c.check(n, t.Returns.Accepts("the value", t.Value.Type))
	case Ask:
		t.Value, t.Role = textValue(c, n, in, anyText), textValue(c, m["role"], in, ParseName)
	case Sleep:
		t.Value, t.Max = textValue(c, n, in, ParseDuration), parsed(c, m["max"], ParseDuration)
		fixed, err := ParseDuration(t.Value.Constant())
		if t.Value.computed != nil && m["max"] == nil {
			c.errorf(n, "a computed sleep needs a bound: add max, such as 24h")
		} else if err == nil && t.Max > 0 && fixed > t.Max {
			c.errorf(n, "the sleep is longer than its max: shorten it, or remove max")
		}
	case Wait:
		c.wait(n, t, in)
	case Send, Answer:
		c.conversation(n, t, in)
	case Read, Write:
		o := c.mapping(n, map[Kind][]string{Read: {"type!", "id!"}, Write: {"type!", "id!", "value!"}}[t.Kind]...)
		t.Type, t.ID, t.Value = textValue(c, o["type"], in, ParseName), c.id(o["id"], in), c.value(o["value"], in)
	case Tasks:
		t.Body = inside(in.block, t)
		c.block(m, t.Body, in)
		if t.Body.Output != nil {
			c.check(m["output"], t.Returns.Accepts("the output", t.Body.Output.Type))
		}
	case Process:
		if t.Body != nil && t.With != nil {
			c.check(m["with"], t.Body.Input.Accepts("the input of "+t.Body.Name, t.With.Type))
		}
		if t.Body != nil {
			c.check(n, t.Returns.Accepts("the output of "+t.Body.Name, t.Body.Returns))
		}
	case Pattern:
		t.Value, t.Party = textValue(c, n, in, ParseName), textValue(c, m["gateway"], in, agreement.ParseParty)
	case Each:
	}
}

func (c *compiler) retry(n *yaml.Node, t *Task) {
	m := c.mapping(n, "times!", "after", "backoff", "max")
	t.Retries, t.RetryAfter = c.count(m["times"], maxRetries), parsed(c, m["after"], ParseDuration)
	t.Backoff, t.MaxPause = parsed(c, m["backoff"], parseBackoff), parsed(c, m["max"], ParseDuration)
	switch {
	case m["backoff"] != nil && t.RetryAfter < time.Millisecond:
		c.errorf(m["backoff"], "backoff multiplies the pause: add after, such as 1s")
	case m["max"] != nil && (m["backoff"] == nil || t.MaxPause < t.RetryAfter):
		c.errorf(m["max"], "max bounds a pause that grows: it needs backoff, and must not be shorter than after")
	}
}

// parseBackoff returns a factor in per cent, so that the engine computes without floats.
func parseBackoff(s string) (int, error) {
	factor, err := strconv.ParseFloat(s, 64)
	if err != nil || !(factor >= 1 && factor <= 100) {
		return 0, fmt.Errorf("%.40q is not a factor from 1 to 100: write backoff: 2 to double each pause", s)
	}
	return int(math.Round(factor * 100)), nil
}

func anyText(s string) (string, error) { return s, nil }

func inside(b *Block, t *Task) *Block { return &Block{Path: b.Path + "/" + t.Name, Name: t.Name} }

func (c *compiler) compensation(m mapping, t *Task, in *scope) {
	t.Undo, t.Commit = c.name(m["undo"]), c.name(m["commit"])
	switch {
	case t.Undo != "" && in.transaction == "":
		c.errorf(m["undo"], "undo runs when a transaction aborts, and there is none: "+
			"add transaction: saga to the process, or to a compound task")
	case t.Commit != "" && in.transaction != TwoPhase:
		c.errorf(m["commit"], "commit needs transaction: two-phase on the process, or on a compound task")
	case t.Commit != "" && t.Undo == "":
		c.errorf(m["commit"], "a task that prepares needs undo too, for when the transaction aborts")
	}
}

// each builds the block that runs for every item. Its only task has all of this task's keys, other than outerKeys.
func (c *compiler) each(m mapping, t *Task, in *scope) {
	t.Value, t.Width, t.Body = c.value(m["each"], in), c.value(m["width"], in), inside(in.block, t)
	c.check(m["each"], expr.ListOf(nil).Accepts("each", t.Value.Type))
	width, err := strconv.Atoi(t.Width.Constant())
	if t.Width != nil && t.Width.constant == nil {
		c.check(m["width"], expr.Int.Accepts("width", t.Width.Type))
	} else if t.Width != nil && (err != nil || width < 1 || t.Width.Type != expr.Decimal) {
		c.errorf(m["width"], "width is how many items run at once: give a whole number from 1")
	}
	vars := map[string]*expr.Type{"item": nil, "index": expr.Int}
	if t.Value.Type != nil {
		vars["item"] = t.Value.Type.Item
	}
	rest := newMapping(t.Line)
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if value := m[key]; !slices.Contains(outerKeys, key) {
			rest.Content = append(rest.Content, &yaml.Node{Value: key, Line: value.Line}, value)
		}
	}
	c.tasks([]entry{{&yaml.Node{Value: t.Name, Line: t.Line}, rest}}, t.Body, in.with(vars))
}

func (c *compiler) wait(n *yaml.Node, t *Task, in *scope) {
	selectors := []*yaml.Node{n}
	t.AnyOne = true
	if n.Kind == yaml.MappingNode {
		if entries := c.entries(n); len(entries) == 1 && (entries[0].key.Value == "all" || entries[0].key.Value == "any") {
			selectors, t.AnyOne = c.list(entries[0].value), entries[0].key.Value == "any"
		}
	}
	if len(selectors) == 0 || len(selectors) > MaxSelectors || n.Kind == yaml.SequenceNode {
		c.errorf(n, "a wait is for one event, or has all or any with a list of up to %d", MaxSelectors)
		return
	}
	for _, one := range selectors {
		m := mapping{"event": one}
		if one.Kind != yaml.ScalarNode {
			m = c.mapping(one, "event!", "key", "source", "if")
		}
		t.Selectors = append(t.Selectors, c.selector(m, in, t.Data))
	}
	if t.Data != nil && t.AwaitsResult() {
		c.errorf(n, "a result cannot be turned away, so %s can have no returns", t.Name)
	}
}

func (c *compiler) conversation(n *yaml.Node, t *Task, in *scope) {
	var m mapping
	if t.Kind == Send {
		m = c.mapping(n, "pip!", "to!", "document!", "id", "notify", "time-to-perform")
		t.Party, t.Value = textValue(c, m["to"], in, agreement.ParseParty), c.value(m["document"], in)
		t.Notify, t.Perform = c.parties(m["notify"], in), textValue(c, m["time-to-perform"], in, ParseDuration)
	} else {
		m = c.mapping(n, "pip!", "from", "id", "accept", "refusal", "tasks", "done", "fail", "response")
		t.Party, t.Body = textValue(c, m["from"], in, agreement.ParseParty), inside(in.block, t)
		// Its tasks are undone if the conversation fails.
		t.Body.Transaction, m["output"] = Saga, m["response"]
		reading := in.with(map[string]*expr.Type{"document": t.Returns})
		t.Body.Accept = c.condition(m["accept"], c.text(m["accept"]), reading)
		c.block(m, t.Body, reading)
	}
	t.ID = c.id(m["id"], in)
	if t.ID == nil && t.Kind == Answer {
		c.definition.Answers = append(c.definition.Answers, t)
	}
	t.PIP = parsed(c, m["pip"], pip.ParseCode)
}

// CheckPIPs reports each PIP that the catalogue lacks, and each answer whose response does not match its PIP's actions.
func (d *Definition) CheckPIPs(catalogue *pip.Catalogue) error {
	c := &compiler{}
	for _, t := range d.Tasks {
		c.file = t.File
		if t.PIP == "" {
			continue
		}
		switch p, err := catalogue.Lookup(t.PIP); {
		case err != nil:
			c.add(t.Line, "%v", err)
		case t.Kind == Answer && p.TwoAction() && t.Body.Output == nil:
			c.add(t.Line, "PIP %s has two actions, so %s needs a response", t.PIP, t.Name)
		case t.Kind == Answer && !p.TwoAction() && t.Body.Output != nil:
			c.add(t.Line, "PIP %s has one action, so %s can give no response", t.PIP, t.Name)
		}
	}
	return c.result()
}
