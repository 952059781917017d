package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// translate turns WIDL into the YAML tree of the same process. Its nodes keep the line numbers of the WIDL source.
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
	r.link()
	top := r.arrange(fileName)
	w := &translator{r, newMapping(top.line), map[string]bool{}, 0}
	root = newMapping(top.line)
	put(root, "process", scalar(top.text, top.line))
	if widlIncidents.MatchString(source) {
		put(root, "incidents", scalar("true", top.line))
	}
	for _, p := range top.op("execute").in {
		put(w.input, p.name, p.dataType)
		w.declared[p.name] = true
	}
	if at := top.op("execute").at; at != nil {
		at[0].fail("%s starts with the process: put at on the tasks inside it", top.text)
	}
	w.compound(top, root)
	if len(w.input.Content) > 0 {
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

// A widlEvent is [Task, Operation] in a gate, which is five tokens.
type widlEvent struct {
	task *widlTask
	op   string
}

func (e widlEvent) hasOutput() bool { return States[widlStates[e.op]] == Done }

// eventAt reads the event that tokens start with, if they do.
func (r *widlReader) eventAt(tokens []token) (e widlEvent, ok bool) {
	if len(tokens) < 5 || tokens[0].text+tokens[2].text+tokens[4].text != "[,]" || !widlName.MatchString(tokens[1].text) {
		return e, false
	}
	e = widlEvent{r.named[tokens[1].text], strings.ToLower(tokens[3].text)}
	if e.task == nil {
		tokens[1].fail("unknown task %q: name an interface of this file", tokens[1].text)
	} else if e.task.operations[e.op] == nil {
		tokens[3].fail("%s has no operation %s: declare it there, or name another", tokens[1].text, tokens[3].text)
	}
	return e, true
}

// link finds the events of every gate, once all tasks are known.
func (r *widlReader) link() {
	for _, t := range r.tasks {
		for _, name := range slices.Sorted(maps.Keys(t.operations)) {
			op := t.operations[name]
			if op.at != nil && name != "execute" {
				op.at[0].fail("at gives a start time, so it can follow only Execute")
			}
			for i := range op.gate {
				if e, ok := r.eventAt(op.gate[i:]); ok {
					op.events = append(op.events, e)
				}
			}
		}
	}
}

// startsWithout reports whether t can start before some tasks have given their output. known caches the answers.
func (w *translator) startsWithout(t *widlTask, tasks []*widlTask, known map[*widlTask]bool) bool {
	if answer, ok := known[t]; ok {
		return answer
	}
	known[t] = false // a path that leads back to t cannot start it
	gate := t.op("execute").gate
	w.steps += len(gate)
	if w.steps > maxSteps {
		t.fail("there are too many parameters to trace through these gates: group them in structs")
	}
	// There is one level for each open parenthesis: the value of its earlier alternatives, and of the current one.
	type level struct{ earlier, current bool }
	levels := []level{{current: true}}
	for i, word := range gate {
		top := &levels[len(levels)-1]
		switch e, isEvent := w.eventAt(gate[i:]); {
		case isEvent:
			needed := e.hasOutput() && slices.Contains(tasks, e.task)
			top.current = top.current && (e.task == t.parent || !needed && w.startsWithout(e.task, tasks, known))
		case word.text == "||":
			*top = level{top.earlier || top.current, true}
		case word.text == "(":
			levels = append(levels, level{current: true})
		case word.text == ")" && len(levels) > 1:
			levels = levels[:len(levels)-1]
			levels[len(levels)-1].current = levels[len(levels)-1].current && (top.earlier || top.current)
		}
	}
	known[t] = levels[0].earlier || levels[0].current
	return known[t]
}

// arrange finds each task's parent, which WIDL only implies: it is the compound task whose Execute enables the task,
// or else the parent of a task that enables it. arrange returns the outermost task.
func (r *widlReader) arrange(fileName string) *widlTask {
	if len(r.tasks) == 0 {
		r.tokens[0].fail("the file declares no interface")
	}
	top := &widlTask{token: token{text: fileName, line: 1}}
	if i := slices.IndexFunc(r.tasks, func(t *widlTask) bool { return t.compound() && t.op("execute").gate == nil }); i >= 0 {
		top = r.tasks[i]
	}
	for round, changed := 0, true; changed && round < len(r.tasks); round++ {
		changed = false
		for _, t := range r.tasks {
			before := t.parent
			for _, e := range t.op("execute").events {
				if e.task.compound() && e.op == "execute" && e.task != t {
					t.parent = e.task
					break
				}
				t.parent = cmp.Or(t.parent, e.task.parent)
			}
			changed = changed || t.parent != before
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
				t.fail("%s is inside itself: the Execute of the outermost compound task must have no gate", t.text)
			}
		}
	}
	return top
}

type translator struct {
	*widlReader
	input    *yaml.Node      // the type of the process's input
	declared map[string]bool // the fields of that input which the outermost task declares
	steps    int
}

func (w *translator) children(parent *widlTask) []*widlTask {
	return slices.DeleteFunc(slices.Clone(w.tasks), func(t *widlTask) bool { return t.parent != parent })
}

func (w *translator) compound(t *widlTask, n *yaml.Node) {
	tasks := newMapping(t.line)
	children := w.children(t)
	if len(children) == 0 {
		t.fail("%s has no tasks: enable one by [%[1]s, Execute]", t.text)
	} else if len(children) > MaxTasks {
		children[MaxTasks].fail("%s can have at most %d tasks: group some of them in compound tasks", t.text, MaxTasks)
	}
	if w.twoPhase(t) {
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
	if abort := t.op("abort", "fail"); t.failsFromInside() {
		w.gate(n, "fail", t, abort)
	}
	pass(n, "output", t.outputs(), func(p parameter) *yaml.Node { return scalar("="+w.result(t, p), n.Line) })
}

func (w *translator) task(t *widlTask) *yaml.Node {
	n, execute, abort := newMapping(t.line), t.op("execute"), t.op("abort", "fail")
	for _, e := range execute.events {
		if e.task == t.parent && e.op != "execute" {
			execute.fail("%s is inside %s, so it cannot start when that has ended: "+
				"enable it by a task beside it", t.text, t.parent.text)
		} else if e.task != t.parent && e.task.parent != t.parent {
			execute.fail("%s and %s are in different compound tasks: "+
				"a task waits only for its parent and for those beside it", t.text, e.task.text)
		}
	}
	w.gate(n, "when", t, execute)
	if at := execute.at; at != nil {
		last := at[len(at)-1]
		written := strings.Trim(w.source[at[0].from:last.from+len(last.text)], `"'`)
		if _, err := ParseStart(written, time.Time{}); err != nil && (widlName.MatchString(at[0].text) || at[0].text == "(") {
			written = "=" + w.expression(t, execute, at)
		}
		put(n, "at", scalar(written, at[0].line))
	}
	if !t.failsFromInside() {
		w.gate(n, "cancel", t, abort)
	}
	pass(n, "with", execute.in, func(p parameter) *yaml.Node { return scalar("="+w.argument(t, p), n.Line) })
	if t.compound() {
		w.compound(t, n)
		return n
	}
	for _, op := range []*operation{t.op("prepare"), t.op("commit", "done")} {
		isOperator := func(t token) bool { return slices.Contains([]string{"(", ")", "&&", "||"}, t.text) }
		hasCondition := len(slices.DeleteFunc(slices.Clone(op.gate), isOperator)) > 5*len(op.events)
		if hasCondition || slices.ContainsFunc(op.events, func(e widlEvent) bool { return e.task != t.parent && e.task != t }) {
			op.fail("the handler of %s ends it, so %s can be enabled only by %[1]s itself "+
				"and by its compound task", t.text, op.text)
		}
	}
	put(n, "call", scalar(t.text, t.line))
	if t.operations["prepare"] != nil && t.operations["abort"] == nil {
		t.fail("%s has Prepare, so it needs Abort too", t.text)
	}
	if t.operations["abort"] != nil && w.inTransaction(t) {
		put(n, "undo", scalar(t.text+"-abort", t.line))
	}
	if t.operations["prepare"] != nil {
		put(n, "commit", scalar(t.text+"-commit", t.line))
	}
	pass(n, "returns", t.outputs(), func(p parameter) *yaml.Node { return p.dataType })
	return n
}

// failsFromInside reports whether t's own tasks enable its Abort, which is then a fail gate. Otherwise it is a cancel gate.
func (t *widlTask) failsFromInside() bool {
	isChild := func(e widlEvent) bool { return e.task.parent == t }
	return t.parent == nil || slices.ContainsFunc(t.op("abort", "fail").events, isChild)
}

func (w *translator) twoPhase(t *widlTask) bool {
	return slices.ContainsFunc(w.children(t), func(child *widlTask) bool { return child.operations["prepare"] != nil })
}

func (w *translator) inTransaction(t *widlTask) bool {
	return t.parent != nil && (t.parent.transactional() || w.twoPhase(t.parent) || w.inTransaction(t.parent))
}

// enablers returns the tasks whose output is there when one of these events has happened.
func enablers(events []widlEvent) (tasks []*widlTask) {
	for _, e := range events {
		if e.hasOutput() && !slices.Contains(tasks, e.task) {
			tasks = append(tasks, e.task)
		}
	}
	return tasks
}

// pass adds a mapping under key, with a value for each parameter. It adds nothing if there are no parameters.
func pass(n *yaml.Node, key string, parameters []parameter, value func(parameter) *yaml.Node) {
	values := newMapping(n.Line)
	for _, p := range parameters {
		put(values, p.name, value(p))
		put(n, key, values)
	}
}

// sources finds the tasks with an output of p's name, or else of p's struct type. It also returns an expression for each output.
func (w *translator) sources(p parameter, from []*widlTask) (tasks []*widlTask, outputs []string) {
	find := func(matches func(parameter) bool) {
		for _, t := range from {
			if i := slices.IndexFunc(t.outputs(), matches); i >= 0 {
				tasks, outputs = append(tasks, t), append(outputs, t.text+".output."+t.outputs()[i].name)
			}
		}
	}
	find(func(out parameter) bool { return out.name == p.name })
	if tasks == nil && !w.declared[p.name] {
		find(func(out parameter) bool { return out.typeName == p.typeName && widlTypes[p.typeName] == "" })
	}
	return tasks, outputs
}

// lastDone is the expression for the output of the last task that is done. If none is done, it gives fallback, unless that is "".
func lastDone(tasks []*widlTask, outputs []string, fallback string) string {
	source := fallback
	for i, t := range tasks {
		if source == "" {
			source = outputs[i]
		} else if len(source) <= maxText { // beyond which it is refused anyway
			source = fmt.Sprintf("(%s.done ? %s : %s)", t.text, outputs[i], source)
		}
	}
	return source
}

// argument is the expression for an input of t. It comes from the tasks that enable t, and from its parent if t can start
// without them, as the first task of a loop does.
func (w *translator) argument(t *widlTask, p parameter) string {
	tasks, outputs := w.sources(p, enablers(t.op("execute").events))
	if tasks != nil && !w.startsWithout(t, tasks, map[*widlTask]bool{}) {
		return lastDone(tasks, outputs, "")
	}
	return lastDone(tasks, outputs, w.inherited(t.parent, p))
}

// result is the expression for an output of a compound task.
func (w *translator) result(t *widlTask, p parameter) string {
	if tasks, outputs := w.sources(p, w.children(t)); tasks != nil {
		return lastDone(tasks, outputs, "")
	}
	return w.inherited(t, p)
}

// inherited is the expression for p as an input of t, or of the nearest compound task around t that has it.
// If none has it, p becomes a field of the process's input.
func (w *translator) inherited(t *widlTask, p parameter) string {
	for ; t.parent != nil; t = t.parent {
		if i := slices.IndexFunc(t.op("execute").in, p.sameName); i >= 0 {
			return w.argument(t, t.op("execute").in[i])
		}
	}
	put(w.input, p.name, p.dataType)
	return "input." + p.name
}

func (p parameter) sameName(other parameter) bool { return p.name == other.name }

// gate adds op's gate under key, unless it names only the parent: a task always starts, commits and aborts with its parent.
func (w *translator) gate(n *yaml.Node, key string, t *widlTask, op *operation) {
	if source := w.expression(t, op, op.gate); !slices.Contains([]string{"", "start", "false"}, strings.Trim(source, "() ")) {
		put(n, key, scalar(source, op.gate[0].line))
	}
}

// expression turns WIDL's tokens into CEL's, which has the same operators and precedence.
func (w *translator) expression(t *widlTask, op *operation, tokens []token) string {
	var b strings.Builder
	for i := 0; i < len(tokens); i++ {
		word := tokens[i].text
		if i > 0 && tokens[i-1].from+len(tokens[i-1].text) < tokens[i].from {
			b.WriteByte(' ')
		}
		if e, ok := w.eventAt(tokens[i:]); ok {
			alternative := i > 0 && tokens[i-1].text == "||" || i+5 < len(tokens) && tokens[i+5].text == "||"
			// The parent, and t's own Execute, are implied wherever t runs. They open a gate, but are no reason to abort t.
			implied := e.task == t.parent || e.task == t && e.op == "execute" && op != t.operations["execute"]
			i += 4
			switch {
			case !implied:
				word = e.task.text + "." + widlStates[e.op]
			case e.op == "abort" || e.op == "fail" || alternative && op == t.op("abort", "fail"):
				word = "false"
			default:
				word = "start"
			}
		} else if widlName.MatchString(word) && (i == 0 || tokens[i-1].text != ".") {
			word = w.variable(t, op, word)
		}
		b.WriteString(word)
		if b.Len() > maxText {
			op.fail("the gate of %s is too long", op.text)
		}
	}
	return b.String()
}

// variable finds what a name in a condition of t stands for. An unknown one stays, for the checker to report.
func (w *translator) variable(t *widlTask, op *operation, name string) string {
	if name == "TRUE" || name == "FALSE" {
		return strings.ToLower(name)
	}
	p := parameter{name: name}
	if op != t.operations["execute"] { // by now the tasks inside have run
		if tasks, outputs := w.sources(p, w.children(t)); tasks != nil {
			return lastDone(tasks, outputs, "")
		}
	}
	if i := slices.IndexFunc(t.op("execute").in, p.sameName); i >= 0 && t.parent != nil {
		return w.argument(t, t.op("execute").in[i])
	}
	if tasks, outputs := w.sources(p, enablers(slices.Concat(t.op("execute").events, op.events))); tasks != nil {
		return lastDone(tasks, outputs, "")
	}
	for outer := t; outer != nil; outer = outer.parent {
		if i := slices.IndexFunc(outer.op("execute").in, p.sameName); i >= 0 {
			return w.inherited(outer, outer.op("execute").in[i])
		}
	}
	if has(w.input, name) {
		return "input." + name
	} else if w.enumerators[name] {
		return strconv.Quote(name)
	}
	return name
}
