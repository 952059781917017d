package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// A Frame is a scope together with its definition, which is what expressions and views read.
type Frame struct {
	*Scope
	Key    machine.Key
	block  *plan.Block // nil for a list, and for an instance that has failed before it had a definition
	reader *Reader
	outer  *Frame     // caches parent
	input  expr.Value // caches the parsed Input
}

// Frame returns a scope, open or closed, or nil.
func (r *Reader) Frame(key machine.Key) *Frame { return r.frame(key, store.Load[Scope](r, key)) }

func (r *Reader) frame(key machine.Key, s *Scope) *Frame {
	if s == nil {
		return nil
	}
	f := &Frame{Scope: s, Key: key, reader: r}
	if s.Definition != "" && s.List == nil {
		d := r.definition(s.Definition)
		if d == nil {
			return nil
		}
		f.block = d.Blocks[s.Block]
	}
	return f
}

// Ref is the instance that the scope belongs to.
func (f *Frame) Ref() Ref {
	ref, _ := RefOf(f.Key)
	return ref
}

func (f *Frame) parentKey() (machine.Key, bool) {
	i := strings.LastIndexByte(f.Key.Name, '/')
	return machine.Key{Group: f.Key.Group, Name: f.Key.Name[:max(i, 0)]}, i >= 0
}

func (f *Frame) parent() *Frame {
	if key, ok := f.parentKey(); ok && f.outer == nil {
		f.outer = f.reader.Frame(key)
	}
	return f.outer
}

// childKey names the child scope of a task's latest try.
func (f *Frame) childKey(task int) machine.Key {
	name := f.Key.Name + "/" + f.block.Tasks[task].Name
	if run := f.Tasks[task].Run; run > 1 {
		name = fmt.Sprint(name, "#", run)
	}
	return machine.Key{Group: f.Key.Group, Name: name}
}

// child returns the child scope of a task's present round, or the one that it will resume, or nil.
func (f *Frame) child(t *plan.Task) *Frame {
	state := &f.Tasks[t.Index]
	if state.State == "" && !state.Resumes || t.Body == nil && t.Kind != plan.Pattern || !f.local(t.Index) {
		return nil
	}
	child := f.reader.Frame(f.childKey(t.Index))
	if state.Resumes {
		return child
	}
	if child == nil || child.Began != 0 && child.Began < state.Began || child.Round != 0 && child.Round != state.Round {
		return nil
	}
	return child
}

// ownPath is the path of the task that runs this scope. It is empty for the outermost one.
func (f *Frame) ownPath() string {
	_, path, _ := strings.Cut(f.Key.Name, "/")
	return path
}

// path is a task's name within its instance.
func (f *Frame) path(task int) string {
	_, path, _ := strings.Cut(f.Key.Name+"/"+f.block.Tasks[task].Name, "/")
	return path
}

// vars looks up a variable of the scope's expressions. They see its tasks, and those of the enclosing scopes in the same file.
func (f *Frame) vars(name string) expr.Value {
	switch name {
	case "id":
		return expr.Text(f.Key.Group)
	case "now":
		return expr.Time(f.reader.now.Time())
	case "sender":
		return expr.Text(string(f.home()))
	}
	for ; f != nil; f = f.parent() {
		switch {
		case f.block == nil:
		case f.block.Task(name) != nil:
			return f.Tasks[f.block.Task(name).Index].value()
		case name == f.Binds || name == "input" && f.block.Process:
			if f.input == nil {
				f.input = expr.Read(f.Input)
			}
			return f.input
		case name == "index" && f.Binds == "item":
			return expr.Integer(f.Task)
		case f.block.Process:
			return nil
		}
	}
	return nil
}

func (t *Task) value() expr.Value {
	fields := map[string]expr.Value{"output": expr.Read(t.Output), "reason": expr.Text(t.Reason), "round": expr.Integer(t.Round)}
	for name, state := range plan.States {
		fields[name] = expr.Bool(t.reached(state))
	}
	return expr.Object(fields)
}

// Reached implements [plan.Facts].
func (f *Frame) Reached(task int, state plan.State) bool { return f.Tasks[task].reached(state) }

// Holds implements [plan.Facts]. A condition that cannot be computed does not hold.
func (f *Frame) Holds(condition *expr.Expr) bool { return holds(condition, nil, f.vars) }

func (f *Frame) isOpen(g *plan.Gate) bool {
	if g == nil {
		return false
	}
	_, open := g.Open(f, 0)
	return open
}

// ready reports whether a task may start now: for the first time, or in a new iteration once the rest of its loop is idle.
func (f *Frame) ready(t *plan.Task) (plan.Cause, bool) {
	cause, enabled := f.enabled(t)
	if !enabled || !f.Tasks[t.Index].ended() {
		return cause, enabled
	}
	for other := range (t.Loop &^ plan.Only(t.Index)).All {
		if _, enabled := f.enabled(f.block.Tasks[other]); enabled || f.Tasks[other].busy() {
			return cause, false
		}
	}
	return cause, true
}

// enabled is ready without regard to the rest of the task's loop.
func (f *Frame) enabled(t *plan.Task) (plan.Cause, bool) {
	state := &f.Tasks[t.Index]
	if state.State == plan.Executing || state.ended() && t.Back == 0 {
		return plan.Cause{}, false
	}
	cause, open := t.When.Open(f, t.Back)
	return cause, open && (!state.ended() || cause.Tasks&t.Back != 0)
}

// handled returns the tasks whose failure has started another.
func (f *Frame) handled() (handled plan.TaskSet) {
	for _, t := range f.block.Tasks {
		if cause, open := t.When.Open(f, 0); open && f.Tasks[t.Index].State != "" {
			handled |= cause.Failures
		}
	}
	return handled
}

// unhandled returns a task whose failure has opened no gate, or nil.
func (f *Frame) unhandled() *plan.Task {
	handled := f.handled()
	for _, t := range f.block.Tasks {
		if state := &f.Tasks[t.Index]; state.reached(plan.Failed) && state.Forced != forcedStop && !handled.Has(t.Index) {
			return t
		}
	}
	return nil
}

// gateError returns the error of the first condition that keeps a gate closed only because it cannot be computed.
func (f *Frame) gateError() error {
	err := cmp.Or(f.closedByError(f.block.Done, 0), f.closedByError(f.block.Fail, 0))
	for _, t := range f.block.Tasks {
		err = cmp.Or(err, f.startError(t))
	}
	return err
}

// startError is gateError for the gate that starts a task.
func (f *Frame) startError(t *plan.Task) error {
	switch {
	case f.Tasks[t.Index].State == "":
		return f.closedByError(t.When, 0)
	case t.Back != 0:
		return f.closedByError(t.When, t.Back)
	}
	return nil
}

// closedByError is gateError for one gate, which may be nil. For a further round of a loop, only the tasks in back can open it.
func (f *Frame) closedByError(g *plan.Gate, back plan.TaskSet) error {
	opens := func(facts plan.Facts) bool {
		cause, open := g.Open(facts, back)
		return open && (back == 0 || cause.Tasks&back != 0)
	}
	finder := &errorFinder{Frame: f}
	if g == nil || !opens(finder) || opens(f) {
		return nil
	}
	return finder.err
}

// An errorFinder treats a condition that cannot be computed as true, and keeps the first such error.
type errorFinder struct {
	*Frame
	err error
}

func (f *errorFinder) Holds(condition *expr.Expr) bool {
	holds, err := condition.Holds(f.vars)
	f.err = cmp.Or(f.err, err)
	return holds || err != nil
}

// site is the party whose engine runs a task.
func (f *Frame) site(task int) agreement.Party {
	if f.Sites == nil {
		return f.reader.Party
	}
	return cmp.Or(f.Sites.Of[f.block.Tasks[task].Name], f.home())
}

// home is the party that has started the instance.
func (f *Frame) home() agreement.Party { return cmp.Or(f.Ref().From, f.reader.Party) }

func (f *Frame) local(task int) bool { return f.site(task) == f.reader.Party }

// awayFromHome reports whether this is a site of another party's instance, whose home decides when it is over.
func (f *Frame) awayFromHome() bool { return f.Sites != nil && f.Ref().From != "" }

// holds evaluates a condition that has some variables beside the usual ones. One that cannot be computed does not hold.
func holds(condition *expr.Expr, extra map[string]expr.Value, vars expr.Vars) bool {
	result, _ := condition.Holds(func(name string) expr.Value {
		if value := extra[name]; value != nil {
			return value
		}
		return vars(name)
	})
	return result
}
