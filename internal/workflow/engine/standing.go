package engine

import (
	"slices"

	"github.com/synservice/synservice/internal/workflow/plan"
)

// A keyUse says what is known of a call key.
type keyUse int

const (
	keyUnrecorded keyUse = iota // release 0.1.0 began the call, or it has not begun
	keyFree                     // it has had no effect, or one that the transaction will settle
	keyUsed
)

// maxSearchedItems bounds the items of a list that a repair reads. A longer list is taken to have left an effect.
const maxSearchedItems = 64

// inDoubt reports whether a call that is not done may have had its effect. It must then keep its key and its input.
func (f *Frame) inDoubt(t *plan.Task) bool {
	switch state := &f.Tasks[t.Index]; {
	case t.Kind != plan.Call || state.keptOrPresent() == plan.Done:
		return false
	case state.Key == keyUnrecorded: // only a call without an undo is abandoned before its answer has come
		return state.State == plan.Executing && state.Stage == active || t.Undo == "" && state.Forced != 0
	default:
		return state.Key == keyUsed
	}
}

// keepsKey reports whether the task's next call would repeat one in doubt. The next round of a loop has a key of its own.
func (f *Frame) keepsKey(t *plan.Task) bool {
	state := &f.Tasks[t.Index]
	return f.inDoubt(t) && (!state.ended() || state.Incident == "")
}

// partlyDone reports whether a list of handlers has failed, and the work of its first ones may stand.
func (f *Frame) partlyDone(t *plan.Task) bool {
	state := &f.Tasks[t.Index]
	unrecorded := state.Key == keyUnrecorded && len(t.Handlers) > 1 && !state.Undone && (state.Retries > 0 ||
		state.keptOrPresent() == plan.Failed && !f.inDoubt(t))
	return (state.Partial || unrecorded) && state.keptOrPresent() != plan.Done
}

func (f *Frame) partStands(t *plan.Task) error {
	return cannot("%s has failed after the first of its handlers may have done its work, which a retry would repeat: "+
		"do the rest by hand and skip it, or use a new id", f.path(t.Index))
}

// failCall ends a try with the verdict of a handler or a person. noEffect means that no handler before it has succeeded.
func (r *run) failCall(t *plan.Task, reason string, noEffect bool) {
	if state := &r.Tasks[t.Index]; t.Kind == plan.Call {
		state.Partial = r.partlyDone(t) || len(t.Handlers) > 1 && !noEffect
		state.Key = keyFree
	}
	r.failTask(t, reason)
}

// leftEffect reports whether a task, or one inside it, has an effect that stands or is in doubt.
func (f *Frame) leftEffect(t *plan.Task) bool {
	state := &f.Tasks[t.Index]
	done := state.keptOrPresent() == plan.Done
	switch child := f.child(t); {
	case f.partlyDone(t):
		return true
	case harmless(t), state.Undone && t.Undo != "", t.Kind == plan.Write && f.wasUndone(t):
		return false
	case child != nil && (!done || state.Undone):
		return child.leftAnyEffect()
	}
	return done || f.inDoubt(t)
}

func (f *Frame) leftAnyEffect() bool {
	if f.List != nil {
		return f.List.Started > maxSearchedItems || slices.ContainsFunc(f.firstItems(), (*Frame).leftAnyEffect)
	}
	return len(f.Tasks) > 0 && slices.ContainsFunc(f.block.Tasks, func(t *plan.Task) bool {
		return f.leftEffect(t) || f.workedInEarlierRound(t)
	})
}

// workedInEarlierRound reports whether a task of a loop may have left an effect before its present round.
func (f *Frame) workedInEarlierRound(t *plan.Task) bool {
	state := &f.Tasks[t.Index]
	earlier := state.Round > 1 || state.Round == 1 && state.State == "" && state.Kept == ""
	return earlier && !harmless(t) && !f.inRepeatedLoop(t)
}

// firstItems returns the scopes of a list's items, up to maxSearchedItems.
func (f *Frame) firstItems() (items []*Frame) {
	for index := range min(f.List.Started, maxSearchedItems) {
		if item := f.reader.Frame(f.ItemKey(index)); item != nil {
			items = append(items, item)
		}
	}
	return items
}

// failedItems returns the item that has failed a list, and those of the first items that were stopped or undone.
func (f *Frame) failedItems() []*Frame {
	items := slices.DeleteFunc(f.firstItems(), func(item *Frame) bool { return item.Verdict != plan.Failed })
	for _, index := range f.List.Failed {
		if item := f.reader.Frame(f.ItemKey(index)); item != nil && index >= maxSearchedItems {
			items = append(items, item)
		}
	}
	return items
}

// sourcesOfEffects returns the tasks from whose ends some tasks have gone on to an effect, directly or through others.
func (f *Frame) sourcesOfEffects(tasks plan.TaskSet) plan.TaskSet {
	var effects plan.TaskSet
	for task := range tasks.All {
		if f.leftEffect(f.block.Tasks[task]) {
			effects |= plan.Only(task)
		}
	}
	return f.upstream(effects, readsOf)
}

func readsOf(t *plan.Task) plan.TaskSet { return t.Reads }

// upstream returns the tasks that one or more steps of next lead to.
func (f *Frame) upstream(from plan.TaskSet, next func(*plan.Task) plan.TaskSet) (found plan.TaskSet) {
	for added := from; added != 0; {
		before := found
		for task := range added.All {
			found |= next(f.block.Tasks[task])
		}
		added = found &^ before
	}
	return found
}

// causesOf returns the tasks whose ends hold a task's gates open.
func (f *Frame) causesOf(t *plan.Task) (causes plan.TaskSet) {
	for _, gate := range []*plan.Gate{t.When, t.Cancel} {
		for leaf := range gate.Leaves {
			if leaf.State != plan.Executing && f.isOpen(leaf) {
				causes |= leaf.Tasks
			}
		}
	}
	return causes
}

// checkBranches refuses to redo a task that has led to work which stands, if its next end could open another branch.
// given is the task that gets other input, if any. The values of set tasks are left to [inputCheck].
func (f *Frame) checkBranches(redo, given plan.TaskSet) error {
	for _, work := range f.block.Tasks {
		if !f.leftEffect(work) && (work.Back == 0 || f.Tasks[work.Index].Round < 2 || f.inRepeatedLoop(work)) {
			continue
		}
		causes := f.upstream(plan.Only(work.Index), f.causesOf)
		for task := range ((causes | work.Reads) & redo &^ work.Loop &^ plan.Only(work.Index)).All {
			t := f.block.Tasks[task]
			inside := redo.Has(work.Index) && branchesOn(work.Body, t.Name)
			switch {
			case causes.Has(task) && given.Has(task):
				return inputChanges(f.path(work.Index))
			case t.Kind != plan.Set && (inside || causes.Has(task) && f.closesBranch(t)):
				return cannot("%s would be done again, and could then take another branch than that of %s, which stands: "+
					"use a new id", f.path(task), f.path(work.Index))
			}
		}
	}
	return nil
}

// closesBranch reports whether a task's end keeps another from starting.
func (f *Frame) closesBranch(t *plan.Task) bool {
	for _, other := range f.block.Tasks {
		state := &f.Tasks[other.Index]
		for leaf := range other.When.Leaves {
			if state.State == "" && state.Kept == "" && leaf.Tasks.Has(t.Index) && !f.isOpen(leaf) {
				return true
			}
		}
	}
	return false
}

// branchesOn reports whether a gate anywhere in a block, which may be nil, reads a task outside it.
func branchesOn(b *plan.Block, name string) bool {
	return b != nil && !b.Process && slices.ContainsFunc(b.Tasks, func(t *plan.Task) bool {
		for leaf := range t.When.Leaves {
			if leaf.Condition != nil && slices.Contains(leaf.Condition.Reads, name) {
				return true
			}
		}
		return branchesOn(t.Body, name)
	})
}
