package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/internal/workflow/plan"
)

// An inputCheck compares a scope with a copy that has other input. What a rerun keeps must come out the same in both,
// or the instance would be a mix of two runs.
type inputCheck struct {
	repair *Repair
	// gatesOnly is for input that has changed because an undone task was done again, as with a new reservation's number.
	gatesOnly bool
}

func inputChanges(path string) error {
	return cannot("other input would change the gate or the input of %s, whose work stands: "+
		"give the input to the task that needs it, or use a new id", path)
}

// withInput returns a copy of the scope that is only for computing expressions.
func (f *Frame) withInput(input Data, outer *Frame) *Frame {
	scope := *f.Scope
	scope.Input, scope.Tasks = input, slices.Clone(f.Tasks)
	return &Frame{Scope: &scope, Key: f.Key, block: f.block, reader: f.reader, outer: outer}
}

func (c inputCheck) scope(old, next *Frame) (err error) {
	if old.List != nil {
		return c.list(old, next)
	} else if len(old.Tasks) == 0 {
		return nil
	}
	var redo, stands plan.TaskSet
	if old.Verdict != plan.Done {
		if redo, err = old.toRedo(c.repair, !sameData(old.Input, next.Input)); err != nil {
			return err
		}
	}
	next.recompute(redo)
	for _, t := range old.block.Tasks {
		if old.Tasks[t.Index].Round > 0 && !redo.Has(t.Index) || old.leftEffect(t) || old.workedInEarlierRound(t) {
			stands |= plan.Only(t.Index)
		}
	}
	for task := range old.upstream(stands, readsOf).All {
		if old.Tasks[task].State == plan.Done {
			stands |= plan.Only(task)
		}
	}
	for _, t := range old.block.Tasks {
		if (stands.Has(t.Index) || old.Verdict == plan.Done) && !sameGates(t, old, next) {
			return inputChanges(old.path(t.Index))
		}
		if err := c.task(t, old, next, stands.Has(t.Index), redo.Has(t.Index)); err != nil {
			return err
		}
	}
	if old.Verdict == plan.Done && !c.gatesOnly && !sameValue(old.block.Output, old, next) {
		return inputChanges(old.ownPath())
	}
	return nil
}

func (c inputCheck) list(old, next *Frame) error {
	if old.List.Started > maxSearchedItems && !c.gatesOnly {
		return cannot("%s has too many items to tell what other input would change: give the input to the task that needs it",
			old.ownPath())
	}
	for _, item := range old.firstItems() {
		if err := c.scope(item, item.withInput(item.Input, next)); err != nil {
			return err
		}
	}
	return nil
}

func (c inputCheck) task(t *plan.Task, old, next *Frame, stands, redone bool) error {
	state, child := &old.Tasks[t.Index], old.child(t)
	if t.Kind == plan.Pattern || redone && old.resumable(t, c.repair) == nil {
		child = nil
	}
	before, oldErr := old.computeInput(t, old.causeOf(t))
	after, nextErr := next.computeInput(t, next.causeOf(t))
	switch {
	case c.gatesOnly, t.Kind == plan.Set && redone:
	case stands && (state.State == "" || state.Round > 1): // the values that it had then are gone
		return cannot("%s has worked in an earlier round or run, which other input might contradict: "+
			"give the input to the task that needs it", old.path(t.Index))
	case stands && child == nil && (!sameData(before, after) || fmt.Sprint(oldErr) != fmt.Sprint(nextErr)),
		(stands || child != nil) && !sameValues(t, old, next):
		return inputChanges(old.path(t.Index))
	}
	if child == nil {
		return nil
	}
	if sameData(before, after) {
		after = child.Input
	}
	return c.scope(child, child.withInput(after, next))
}

func (f *Frame) causeOf(t *plan.Task) plan.Cause {
	cause, _ := t.When.Open(f, 0)
	return cause
}

// recompute gives the set tasks in redo the ends that they would have now.
func (f *Frame) recompute(redo plan.TaskSet) {
	byOrder := func(a, b int) int { return cmp.Compare(f.Tasks[a].Order, f.Tasks[b].Order) }
	for _, task := range slices.SortedFunc(redo.All, byOrder) {
		t, state := f.block.Tasks[task], &f.Tasks[task]
		if t.Kind != plan.Set {
			continue
		}
		switch output, err := f.value(t.Value); {
		case !f.isOpen(t.When):
			state.State, state.Output = "", nil
		case err != nil:
			state.State, state.Output = plan.Failed, nil
		default:
			state.State, state.Output = plan.Done, output
		}
	}
}

func sameGates(t *plan.Task, old, next *Frame) bool {
	for _, gate := range []*plan.Gate{t.When, t.Cancel} {
		for leaf := range gate.Leaves {
			if old.isOpen(leaf) != next.isOpen(leaf) {
				return false
			}
		}
	}
	return true
}

// sameValues compares what a task works on, besides its input.
func sameValues(t *plan.Task, old, next *Frame) bool {
	values := []*plan.Value{t.Value, t.ID, t.Party, t.Type, t.Notify, t.Role}
	for _, s := range t.Selectors {
		values = append(values, s.Key, s.Source)
	}
	return !slices.ContainsFunc(values, func(v *plan.Value) bool { return !sameValue(v, old, next) })
}

func sameValue(v *plan.Value, old, next *Frame) bool {
	if v == nil {
		return true
	}
	before, oldErr := v.JSON(old.vars)
	after, nextErr := v.JSON(next.vars)
	return sameData(before, after) && (oldErr == nil) == (nextErr == nil)
}
