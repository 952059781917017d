package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Frame is a scope with its definition: what expressions and views read.
type Frame struct {
	*Scope
	Key   machine.Key
	block *plan.Block // nil for a list, and until another party's start has been admitted

	reader *Reader
	clock  codec.Time
	outer  *Frame
	input  expr.Value
}

// Frame returns a scope, open or closed, or nil.
func (r *Reader) Frame(key machine.Key) *Frame { return r.frame(key, load[Scope](r, key)) }

func (r *Reader) frame(key machine.Key, s *Scope) *Frame {
	if s == nil {
		return nil
	}
	f := &Frame{Scope: s, Key: key, reader: r}
	if s.Definition != "" && s.List == nil {
		d := r.Definition(s.Definition)
		if d == nil {
			return nil
		}
		f.block = d.Block(s.Block)
	}
	return f
}

// Ref is the instance that the scope belongs to.
func (f *Frame) Ref() Ref {
	ref, _ := RefOf(f.Key)
	return ref
}

// Closed reports whether nothing more will happen in the scope.
func (s *Scope) Closed() bool { return s.Phase == closed }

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

// childKey names the scope of a task's latest run.
func (f *Frame) childKey(task int) machine.Key {
	name := f.Key.Name + "/" + f.block.Tasks[task].Name
	if run := f.Tasks[task].Run; run > 1 {
		name = fmt.Sprint(name, "#", run)
	}
	return machine.Key{Group: f.Key.Group, Name: name}
}

// path is a task's name within its instance.
func (f *Frame) path(task int) string {
	_, path, _ := strings.Cut(f.Key.Name+"/"+f.block.Tasks[task].Name, "/")
	return path
}

// vars is what the scope's expressions see: its own tasks, and those around it up to the file's.
func (f *Frame) vars(name string) expr.Value {
	switch name {
	case "id":
		return expr.Text(f.Key.Group)
	case "now":
		return expr.Time(f.clock.Time())
	case "sender":
		return expr.Text(string(cmp.Or(f.Ref().From, f.reader.Party)))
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
			return expr.Whole(f.Task)
		case f.block.Process:
			return nil
		}
	}
	return nil
}

func (t *Task) value() expr.Value {
	fields := map[string]expr.Value{"output": expr.Read(t.Output), "reason": expr.Text(t.Reason), "round": expr.Whole(t.Round)}
	for name, state := range plan.States {
		fields[name] = expr.Bool(t.reached(state))
	}
	return expr.Object(fields)
}

// Reached implements [plan.Facts].
func (f *Frame) Reached(task int, state plan.State) bool { return f.Tasks[task].reached(state) }

// Holds implements [plan.Facts]. A condition that cannot be computed does not hold.
func (f *Frame) Holds(condition *expr.Expr) bool {
	holds, _ := condition.Holds(f.vars)
	return holds
}

func (f *Frame) isOpen(g *plan.Gate) bool {
	if g == nil {
		return false
	}
	_, open := g.Open(f, 0)
	return open
}

// ready reports whether a task's gate lets it start now: for the first time, or in a new iteration once the last is over.
func (f *Frame) ready(t *plan.Task) (plan.Cause, bool) {
	cause, enabled := f.enabled(t)
	if !enabled || !f.Tasks[t.Index].ended() {
		return cause, enabled
	}
	for member := range (t.Loop &^ plan.Only(t.Index)).All {
		if _, enabled := f.enabled(f.block.Tasks[member]); enabled || f.Tasks[member].State == plan.Executing {
			return cause, false
		}
	}
	return cause, true
}

// enabled is ready, whatever the rest of the task's loop does.
func (f *Frame) enabled(t *plan.Task) (plan.Cause, bool) {
	state := &f.Tasks[t.Index]
	if state.State == plan.Executing || state.ended() && t.Back == 0 {
		return plan.Cause{}, false
	}
	cause, open := t.When.Open(f, t.Back)
	return cause, open && (!state.ended() || cause.Tasks&t.Back != 0)
}

// unhandled returns a task whose failure has opened no gate, or nil.
func (f *Frame) unhandled() *plan.Task {
	var handled plan.Group
	for _, t := range f.block.Tasks {
		if cause, open := t.When.Open(f, 0); open && f.Tasks[t.Index].State != "" {
			handled |= cause.Failures
		}
	}
	for _, t := range f.block.Tasks {
		if state := &f.Tasks[t.Index]; state.reached(plan.Failed) && state.Doom != stopped && !handled.Has(t.Index) {
			return t
		}
	}
	return nil
}

// brokenCondition returns the first error that keeps a gate shut.
func (f *Frame) brokenCondition() error {
	gates := []*plan.Gate{f.block.Done, f.block.Fail}
	for _, t := range f.block.Tasks {
		if f.Tasks[t.Index].State == "" || t.Back != 0 {
			gates = append(gates, t.When)
		}
	}
	for _, g := range gates {
		noting := &faultFinder{Frame: f}
		if g == nil {
			continue
		}
		if _, open := g.Open(noting, 0); open && noting.err != nil && !f.isOpen(g) {
			return noting.err
		}
	}
	return nil
}

// A faultFinder takes a condition that cannot be computed for true.
type faultFinder struct {
	*Frame
	err error
}

func (f *faultFinder) Holds(condition *expr.Expr) bool {
	holds, err := condition.Holds(f.vars)
	f.err = cmp.Or(f.err, err)
	return holds || err != nil
}

// site is the party whose engine holds a task's gate.
func (f *Frame) site(task int) agreement.Party {
	if f.Sites == nil {
		return f.reader.Party
	}
	return cmp.Or(f.Sites.Of[f.block.Tasks[task].Name], f.home())
}

func (f *Frame) home() agreement.Party { return cmp.Or(f.Ref().From, f.reader.Party) }

func (f *Frame) local(task int) bool { return f.site(task) == f.reader.Party }

// follows reports whether another site says when the scope is over.
func (f *Frame) follows() bool { return f.Sites != nil && f.Ref().From != "" }
