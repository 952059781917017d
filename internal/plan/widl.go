package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// translate turns WIDL into what the same process would be in YAML, with WIDL's lines.
func translate(source, fileName string) (root *yaml.Node, err error) {
	defer func() {
		if p := recover(); p != nil {
			failure, ours := p.(widlError)
			if !ours {
				panic(p)
			}
			err = failure.error
		}
	}()
	r := newWIDLReader(source)
	r.declarations("")
	top := r.arrange(fileName)
	w := &translator{r, &yaml.Node{Kind: yaml.MappingNode, Line: top.line}}
	root = &yaml.Node{Kind: yaml.MappingNode, Line: top.line}
	put(root, "process", scalar(top.text, top.line))
	for _, p := range top.op("execute").in {
		put(w.input, p.name, p.dataType)
	}
	if w.compound(top, root); len(w.input.Content) > 0 {
		put(root, "input", w.input)
	}
	return root, nil
}

func (t *widlTask) compound() bool { return strings.Contains(t.base, "compound") }

func (t *widlTask) transactional() bool {
	return t.operations["commit"] != nil || t.operations["abort"] != nil
}

// op returns the first of these operations that t has, or an empty one.
func (t *widlTask) op(names ...string) *operation {
	for _, name := range names {
		if op := t.operations[name]; op != nil {
			return op
		}
	}
	return &operation{token: t.token}
}

func (t *widlTask) outputs() (all []parameter) {
	return slices.Concat(t.op("execute").out, t.op("prepare").out, t.op("commit", "done").out)
}

// An event is [Task, Operation] in a gate.
type widlEvent struct {
	task *widlTask
	op   string
}

// eventAt reads the event that tokens start with, if they do.
func (r *widlReader) eventAt(tokens []token) (e widlEvent, ok bool) {
	if len(tokens) < 5 || tokens[0].text != "[" || tokens[2].text != "," || tokens[4].text != "]" || !widlName.MatchString(tokens[1].text) {
		return e, false
	}
	if e = (widlEvent{r.find(tokens[1].text), strings.ToLower(tokens[3].text)}); e.task == nil {
		tokens[1].fail("unknown task %q", tokens[1].text)
	} else if e.task.operations[e.op] == nil {
		tokens[3].fail("%s has no operation %s", tokens[1].text, tokens[3].text)
	}
	return e, true
}

func (r *widlReader) events(op *operation) (events []widlEvent) {
	for i := range op.gate {
		if e, ok := r.eventAt(op.gate[i:]); ok {
			events = append(events, e)
		}
	}
	return events
}

// arrange finds each task's parent, which WIDL leaves to the gates: the compound task whose Execute enables it,
// or else the parent of a task that does. It returns the outermost.
func (r *widlReader) arrange(fileName string) *widlTask {
	if len(r.tasks) == 0 {
		r.tokens[0].fail("the file declares no interface")
	}
	top := &widlTask{token: token{text: fileName, line: 1}}
	if i := slices.IndexFunc(r.tasks, func(t *widlTask) bool { return t.compound() && t.op("execute").gate == nil }); i >= 0 {
		top = r.tasks[i]
	}
	for range r.tasks {
		for _, t := range r.tasks {
			for _, e := range r.events(t.op("execute")) {
				if e.task.compound() && e.op == "execute" && e.task != t {
					t.parent = e.task
					break
				}
				t.parent = cmp.Or(t.parent, e.task.parent)
			}
		}
	}
	for _, t := range r.tasks {
		if t != top {
			t.parent = cmp.Or(t.parent, top)
		}
	}
	for _, t := range r.tasks {
		for outer, depth := t, 0; outer != top; outer, depth = outer.parent, depth+1 {
			if depth > len(r.tasks) {
				t.fail("%s is inside itself", t.text)
			}
		}
	}
	return top
}

type translator struct {
	*widlReader
	input *yaml.Node // the type of the process's input
}

func (w *translator) children(parent *widlTask) []*widlTask {
	return slices.DeleteFunc(slices.Clone(w.tasks), func(t *widlTask) bool { return t.parent != parent })
}

func (w *translator) compound(t *widlTask, n *yaml.Node) {
	tasks := &yaml.Node{Kind: yaml.MappingNode, Line: t.line}
	children := w.children(t)
	if slices.ContainsFunc(children, func(child *widlTask) bool { return child.operations["prepare"] != nil }) {
		put(n, "transaction", scalar(string(TwoPhase), t.line))
	} else if t.transactional() {
		put(n, "transaction", scalar(string(Saga), t.line))
	}
	for _, child := range children {
		put(tasks, child.text, w.task(child))
	}
	put(n, "tasks", tasks)
	done := t.op("commit", "done")
	if prepare := t.op("prepare"); prepare.gate != nil {
		done = prepare
	}
	w.gate(n, "done", t, done)
	if abort := t.op("abort", "fail"); slices.ContainsFunc(w.events(abort), func(e widlEvent) bool { return e.task.parent == t }) {
		w.gate(n, "fail", t, abort)
	}
	w.pass(n, "output", t.outputs(), children)
}

func (w *translator) task(t *widlTask) *yaml.Node {
	n, execute, abort := &yaml.Node{Kind: yaml.MappingNode, Line: t.line}, t.op("execute"), t.op("abort", "fail")
	w.gate(n, "when", t, execute)
	if at := execute.at; at != nil && widlName.MatchString(at[0].text) {
		put(n, "at", scalar("="+w.expression(t, at), at[0].line))
	} else if at != nil {
		last := at[len(at)-1]
		put(n, "at", scalar(strings.Trim(w.source[at[0].from:last.from+len(last.text)], `"`), at[0].line))
	}
	if !slices.ContainsFunc(w.events(abort), func(e widlEvent) bool { return e.task.parent == t }) {
		w.gate(n, "cancel", t, abort)
	}
	w.pass(n, "with", execute.in, w.enablers(t))
	if t.compound() {
		w.compound(t, n)
		return n
	}
	for _, op := range []*operation{t.op("prepare"), t.op("commit", "done")} {
		if op.at != nil || slices.ContainsFunc(w.events(op), func(e widlEvent) bool { return e.task != t.parent && e.task != t }) {
			op.fail("the handler of %s ends it, so %s can be enabled only by %s itself and by its compound task", t.text, op.text, t.text)
		}
	}
	put(n, "call", scalar(t.text, t.line))
	if t.operations["abort"] != nil && t.parent.transactional() {
		put(n, "undo", scalar(t.text+"-abort", t.line))
	}
	if t.operations["prepare"] != nil {
		put(n, "commit", scalar(t.text+"-commit", t.line))
	}
	returns := &yaml.Node{Kind: yaml.MappingNode, Line: t.line}
	for _, p := range t.outputs() {
		put(returns, p.name, p.dataType)
		put(n, "returns", returns)
	}
	return n
}

func (w *translator) enablers(t *widlTask) (tasks []*widlTask) {
	for _, e := range w.events(t.op("execute")) {
		if e.task != t.parent && !slices.Contains(tasks, e.task) {
			tasks = append(tasks, e.task)
		}
	}
	return tasks
}

// pass gives parameters their values.
func (w *translator) pass(n *yaml.Node, key string, parameters []parameter, from []*widlTask) {
	values := &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}
	for _, p := range parameters {
		put(values, p.name, scalar("="+w.origin(p, from), n.Line))
		put(n, key, values)
	}
}

// origin is the expression for a parameter: an output with its name, or else with its struct, of the last of some
// tasks that is done. If none has one, it comes from the process's input.
func (w *translator) origin(p parameter, from []*widlTask) (source string) {
	named := func(out parameter) bool { return out.name == p.name }
	find := func(tasks []*widlTask, matches func(parameter) bool) {
		for _, t := range tasks {
			if i := slices.IndexFunc(t.outputs(), matches); i >= 0 && source == "" {
				source = t.text + ".output." + t.outputs()[i].name
			} else if i >= 0 {
				source = fmt.Sprintf("(%s.done ? %[1]s.output.%s : %s)", t.text, t.outputs()[i].name, source)
			}
		}
	}
	if find(from, named); source == "" && !has(w.input, p.name) {
		find(from, func(out parameter) bool { return out.typeName == p.typeName && widlTypes[p.typeName] == "" })
	}
	if source == "" {
		put(w.input, p.name, p.dataType)
		return "input." + p.name
	}
	return source
}

// gate leaves out one that names the parent alone: a task always starts, commits and aborts with it.
func (w *translator) gate(n *yaml.Node, key string, t *widlTask, op *operation) {
	if source := w.expression(t, op.gate); !slices.Contains([]string{"", "start", "false"}, strings.Trim(source, "() ")) {
		put(n, key, scalar(source, op.gate[0].line))
	}
}

// expression turns WIDL's tokens into CEL's, which has the same operators and precedence.
func (w *translator) expression(t *widlTask, tokens []token) string {
	var b strings.Builder
	for i := 0; i < len(tokens); i++ {
		word := tokens[i].text
		if e, ok := w.eventAt(tokens[i:]); ok {
			if word, i = e.task.text+"."+widlStates[e.op], i+4; e.task == t.parent && (e.op == "abort" || e.op == "fail") {
				word = "false"
			} else if e.task == t.parent {
				word = "start"
			}
		} else if widlName.MatchString(word) && (i == 0 || tokens[i-1].text != ".") {
			word = w.variable(t, word)
		} else if strings.ContainsAny(word, "&|<>=+*/,") && word[0] != '"' {
			word = " " + word + " "
		}
		b.WriteString(word)
	}
	return b.String()
}

// variable finds what a name in a condition of t stands for. An unknown one stays, for the checker to report.
func (w *translator) variable(t *widlTask, name string) string {
	if name == "TRUE" || name == "FALSE" {
		return strings.ToLower(name)
	}
	if t.parent != nil {
		if i := slices.IndexFunc(t.op("execute").in, func(p parameter) bool { return p.name == name }); i >= 0 {
			return w.origin(t.op("execute").in[i], w.enablers(t))
		}
	}
	for _, tasks := range [][]*widlTask{w.children(t), w.enablers(t)} {
		for _, other := range tasks {
			if i := slices.IndexFunc(other.outputs(), func(p parameter) bool { return p.name == name }); i >= 0 {
				return w.origin(other.outputs()[i], tasks)
			}
		}
	}
	if has(w.input, name) {
		return "input." + name
	}
	return name
}
