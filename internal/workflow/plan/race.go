package plan

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// warnOfRaces finds the cancel gates that may come too late, where the definition goes on as if they could not.
func (c *compiler) warnOfRaces(b *Block) {
	for _, t := range b.Tasks {
		for leaf := range t.Cancel.Leaves {
			for index := range leaf.Tasks.All {
				if rival := b.Tasks[index]; outlastsCancel(t, rival) && !waitsFor(b, t, rival) && !waitsFor(b, rival, t) {
					c.warnOfRace(b, t, rival, leaf.State)
				}
			}
		}
	}
}

func (c *compiler) warnOfRace(b *Block, t, rival *Task, state State) {
	const race = "%s can still be done after %s has opened its cancel gate, since another party has a say in its end: "
	for _, next := range b.Tasks {
		if next != t && follows(next, rival, state) && !waitsFor(b, next, t) {
			c.warn(t.Cancel.line, race+"add && %[1]s.failed to the gate of %[3]s", t.Name, rival.Name, next.Name)
			return
		}
	}
	if needs(rival.Cancel).Has(t.Index) && !joins(b, t, rival) {
		c.warn(t.Cancel.line, race+"add a task for %[1]s.done && %[2]s.done", t.Name, rival.Name)
	}
}

// joins reports whether some task waits for both of two tasks, and can begin when both are done.
func joins(b *Block, t, rival *Task) bool {
	both := Only(t.Index) | Only(rival.Index)
	open := reachableUnder(b, 0, func(found Group) Facts { return allDone{anyEnd(found), b, both} })
	return slices.ContainsFunc(b.Tasks, func(next *Task) bool {
		return (open &^ both).Has(next.Index) && waitsFor(b, next, t) && waitsFor(b, next, rival)
	})
}

// allDone is anyEnd, except that some tasks are known to be done.
type allDone struct {
	anyEnd
	block *Block
	done  Group
}

func (a allDone) Reached(task int, state State) bool {
	return a.anyEnd.Reached(task, state) && (!a.done.Has(task) || state == Done || state == Executing)
}

// Holds is false only for a condition that those tasks' states alone rule out, such as !ship.done.
func (a allDone) Holds(condition *expr.Expr) bool {
	if strings.Contains(condition.Source, "(") { // a call may take long
		return true
	}
	holds, err := condition.Holds(func(name string) expr.Value {
		if t := a.block.Task(name); t == nil || !a.done.Has(t.Index) {
			return nil
		}
		states := map[string]expr.Value{}
		for field, state := range States {
			states[field] = expr.Bool(state == Done || state == Executing)
		}
		return expr.Object(states)
	})
	return holds || err != nil
}

// outlastsCancel reports whether a task can be done although its rival has cancelled it, with nothing to take that back.
func outlastsCancel(t, rival *Task) bool {
	agreed := t.Kind == Send || t.Kind == Answer || t.Kind == Pattern && t.Party != nil || t.Body != nil && t.Body.Parties != nil
	return agreed && t.Undo == "" || t.Site != rival.Site
}

// waitsFor reports whether a task cannot begin before another has run.
func waitsFor(b *Block, t, earlier *Task) bool {
	return !reachable(b, Only(earlier.Index)).Has(t.Index)
}

// follows reports whether a task's gate names another task, other than by the opposite of a state.
func follows(t, earlier *Task, state State) bool {
	failure := func(s State) bool { return s == Failed || s == TimedOut }
	for leaf := range t.When.Leaves {
		if leaf.Tasks.Has(earlier.Index) && (state == "" || failure(leaf.State) == failure(state)) {
			return true
		}
	}
	return false
}
