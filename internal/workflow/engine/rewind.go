package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// To run again, a scope is rewound. The tasks that have failed or were undone are done again. A task whose work stands keeps
// its end. If it comes after one that is done again, it gets that end only when its gate opens, so that the order holds.
//
// A compound task goes on in its own earlier scope, which is rewound when its turn comes. So its calls keep their keys.

// harmless reports whether doing a task again repeats no effect.
func harmless(t *plan.Task) bool {
	return t.Undo == "" && !t.AwaitsResult() &&
		slices.Contains([]plan.Kind{plan.Set, plan.Read, plan.Sleep, plan.Wait, plan.Ask}, t.Kind)
}

// rerun runs a failed instance again.
func (s *step) rerun(root *Frame, p Repair) error {
	switch {
	case root.Sites != nil || root.Part != nil || root.Caller != nil:
		return cannot("%s has failed for other parties or systems too, which stands: use a new id", p.ID)
	case root.Decider != nil:
		return cannot("the agreement of %s has failed, which stands: use a new id", p.ID)
	case root.requestRefused():
		return cannot("the request that starts %s was refused, which stands: %s must send it under a new id", p.ID, p.From)
	case p.Task == "" && p.Verb != Retry:
		return cannot("%s has failed: retry it, or name a task", p.ID)
	}
	next := &Scope{Definition: root.Definition, Version: root.Version, Input: root.Input, Began: root.Began}
	next.Reruns, next.Moves, next.FirstInput, next.Repair = root.Reruns+1, root.Moves, root.FirstInput, &p
	if p.Task == "" && p.Data != nil {
		next.Input = p.Data
		if next.FirstInput == nil {
			next.FirstInput = hashOf(root.Input)
		}
	}
	otherInput := !sameData(root.Input, next.Input)
	if root.block == nil { // it could not start
		first, err := s.instantiate(Start{Ref: p.Ref, Input: next.Input})
		if err != nil {
			return err
		}
		next.Definition, next.Version, next.Sites = first.Definition, first.Version, first.Sites
	} else {
		err := CheckInput(root.block, next.Input)
		if err == nil && otherInput {
			err = inputCheck{repair: &p}.scope(root, root.withInput(next.Input, nil))
		}
		if err = cmp.Or(err, root.rewindAll(&p, otherInput)); err != nil {
			return err
		}
	}
	next.Tasks, next.Ends, next.Removed = root.Tasks, root.Ends, root.Removed
	if r := s.run(root.Key, next); r != nil {
		r.recordRepair(p)
		r.advanceAndSave()
		if r.Verdict == plan.Failed {
			s.receipt.Warning = store.Clip("it has failed again at once: " + r.Reason)
		}
	}
	return nil
}

// rewindOpen takes a running scope back to before a task: to discard its event, or because its failure has left the scope stuck.
func (r *run) rewindOpen(p Repair) error {
	t, named := r.towards(p.Task)
	allowed := r.Stuck
	if p.Verb == DiscardEvent {
		allowed = named
	}
	if r.Phase != running || r.Sites != nil || t == nil || !allowed {
		return cannot("%s has ended, and the instance has gone on from there", p.Task)
	}
	trial := r.Reader.Frame(r.Key)
	if err := trial.rewindAll(&p, false); err != nil {
		return err
	}
	redo, _ := r.toRedo(&p, false)
	for task := range redo.All {
		if r.Tasks[task].Stage == inChild && r.clock().Last >= r.now { // a message could start a call in there
			return refuseInBurst()
		}
	}
	for task := range redo.All {
		r.dropWaits(r.block.Tasks[task])
		if r.Tasks[task].Stage == inChild {
			r.send(r.childKey(task), message{Kind: msgCancel, Reason: "a repair has taken back what started it"})
		}
	}
	r.rewind(redo, &p)
	r.Reruns++
	r.Repair, r.Stuck = &p, false
	r.recordRepair(p)
	r.advanceAndSave()
	return nil
}

// resume makes child go on from the scope that an earlier run has left under its key, if there is one.
// It reports true if that scope is done, and so needs no child.
func (r *run) resume(key machine.Key, child *Scope) (done bool, _ error) {
	old := r.Reader.Frame(key)
	if old == nil {
		return false, nil
	}
	otherInput := old.List == nil && !sameData(old.Input, child.Input)
	switch {
	case otherInput && child.Binds == "item":
		return false, fmt.Errorf("item %d is not the one that the earlier run had", child.Task)
	case old.Verdict == plan.Done:
		r.send(r.Key, message{Kind: msgChild, From: key.Name, Task: child.Task})
		return true, nil
	}
	child.Reruns, child.Moves, child.Repair = old.Reruns+1, old.Moves, r.Repair
	if len(old.Tasks) == 0 {
		return false, nil
	}
	redo, err := old.toRedo(r.Repair, otherInput)
	if err == nil && otherInput {
		err = inputCheck{repair: r.Repair, gatesOnly: true}.scope(old, old.withInput(child.Input, nil))
	}
	if err != nil {
		return false, err
	}
	old.rewind(redo, r.Repair)
	if to := r.definition(child.Definition).Blocks[child.Block]; to != old.block {
		if err := old.checkMove(to, false); err != nil {
			return false, err
		}
		old.renumber(to)
	}
	child.Tasks, child.Ends, child.Removed = old.Tasks, old.Ends, old.Removed
	return false, nil
}

// rewindAll rewinds a scope, if the scopes inside it can be rewound too when their turn comes. It stores nothing.
func (f *Frame) rewindAll(p *Repair, otherInput bool) error {
	if f.List != nil {
		for _, item := range f.failedItems() {
			if err := item.rewindAll(p, false); err != nil {
				return err
			}
		}
	}
	if len(f.Tasks) == 0 {
		return nil
	}
	redo, err := f.toRedo(p, otherInput)
	for task := range redo.All {
		t := f.block.Tasks[task]
		child := f.resumable(t, p)
		if child != nil && err == nil && takesInput(t) && f.given(p).Has(task) {
			err = inputCheck{repair: p}.scope(child, child.withInput(p.Data, f))
		}
		if child != nil && err == nil && child.Verdict == plan.Failed {
			err = child.rewindAll(p, false)
		}
	}
	if err != nil {
		return err
	}
	f.rewind(redo, p)
	if f.Phase == closed && !otherInput && f.isOpen(f.block.Fail) {
		return cannot("it would fail again at once, by its gate (%s): name the task to retry", f.block.Fail.Source)
	}
	return nil
}

// resumable returns the scope in which a task that is done again goes on, or nil if it starts afresh.
func (f *Frame) resumable(t *plan.Task, p *Repair) *Frame {
	takenBack := f.Tasks[t.Index].Undone && (t.Undo != "" || f.inRepeatedLoop(t))
	if takenBack || f.skips(p, t) || f.Tasks[t.Index].Stage == inChild {
		return nil
	}
	return f.child(t)
}

func (f *Frame) skips(p *Repair, t *plan.Task) bool {
	return p != nil && p.Verb == Skip && p.Task == f.path(t.Index)
}

// given returns the task of this scope, if any, to which a repair gives other input.
func (f *Frame) given(p *Repair) plan.TaskSet {
	if t, named := f.towards(cmp.Or(p, &Repair{}).Task); named && p.Verb == Retry && p.Data != nil {
		return plan.Only(t.Index)
	}
	return 0
}

// wasUndone reports whether the failure of the scope has taken back a task's work, in any round.
func (f *Frame) wasUndone(t *plan.Task) bool {
	state := &f.Tasks[t.Index]
	discarded := t.Kind == plan.Write && f.Transaction != "" && state.Round > 0
	return f.Phase == closed && !state.reached(plan.Failed) && (state.Undone || discarded)
}

// undoneLoops returns the tasks of the loops that have gone round, and whose work has been undone. They start from the top.
func (f *Frame) undoneLoops() (tasks plan.TaskSet) {
	for _, first := range f.block.Tasks {
		for task := range first.Loop.All {
			if f.Phase == closed && f.Tasks[first.Index].Round > 1 && (f.Tasks[task].Undone || f.wasUndone(f.block.Tasks[task])) {
				tasks |= first.Loop
			}
		}
	}
	return tasks
}

func (f *Frame) inRepeatedLoop(t *plan.Task) bool { return f.undoneLoops().Has(t.Index) }

// failedByResult reports whether a task's failure is a result, which another party has too.
func (f *Frame) failedByResult(t *plan.Task) bool {
	switch state := &f.Tasks[t.Index]; {
	case !state.reached(plan.Failed):
		return false
	case state.Conversation != nil:
		c := *state.Conversation
		return store.Has(f.reader, usedKey(c)) || eventlog.Find(f.reader, c.Wait().Topic()) != nil
	case state.Choice != nil && state.Choice.Gateway != "", t.AwaitsResult() && state.Forced == 0:
		return true
	}
	child := f.child(t)
	return child != nil && child.Decider != nil
}

// toRedo returns the tasks that a repair does again. p is nil for a plain rerun.
func (f *Frame) toRedo(p *Repair, otherInput bool) (plan.TaskSet, error) {
	unfinished, err := f.unfinished(otherInput)
	if err != nil {
		return 0, err
	}
	redo, err := f.withNamed(p, unfinished)
	for task := range redo.All {
		if t := f.block.Tasks[task]; f.partlyDone(t) && !f.skips(p, t) {
			return 0, f.partStands(t)
		}
	}
	if err = cmp.Or(err, f.checkBranches(unfinished, f.given(p))); err != nil {
		return 0, err
	}
	return redo, nil
}

// unfinished returns the tasks that any rerun does again. A running scope has none.
func (f *Frame) unfinished(otherInput bool) (redo plan.TaskSet, _ error) {
	handled, loops := f.handled(), f.undoneLoops()
	// The values inside a block may come from a task outside it that the repair changes.
	recompute := otherInput || f.Phase == closed && f.ownPath() != "" && !f.leftAnyEffect()
	for _, t := range f.block.Tasks {
		switch state := &f.Tasks[t.Index]; {
		case f.Phase != closed || state.Round == 0:
		case state.Undone && t.Undo != "" && t.DependsOnResult():
			return 0, cannot("%s was agreed and then undone, and cannot be agreed again: use a new id", f.path(t.Index))
		case loops.Has(t.Index) && !harmless(t) && t.Undo == "" && t.Kind != plan.Write:
			return 0, cannot("the loop of %s must start again, which would repeat its work: use a new id", f.path(t.Index))
		case loops.Has(t.Index), f.wasUndone(t), recompute && t.Kind == plan.Set && state.Round == 1 && state.State != "":
			redo |= plan.Only(t.Index)
		case !state.reached(plan.Failed) || handled.Has(t.Index) || state.Followed || f.isOpen(t.Cancel):
		case f.failedByResult(t):
			return 0, f.resultStands(t)
		default:
			redo |= plan.Only(t.Index)
		}
	}
	return redo, nil
}

// withNamed adds the task that a repair names to redo.
func (f *Frame) withNamed(p *Repair, redo plan.TaskSet) (plan.TaskSet, error) {
	t, named := f.towards(cmp.Or(p, &Repair{}).Task)
	switch {
	case t == nil || redo.Has(t.Index):
		return redo, nil
	case f.failedByResult(t):
		return 0, f.resultStands(t)
	case f.Tasks[t.Index].reached(plan.Failed) && (p.Verb != DiscardEvent || t.DependsOnResult()):
		return f.withReaders(t, redo) // or else both the branch of its failure and that of its success could have effects
	case f.Tasks[t.Index].Kept == plan.Done && named && p.Verb == Skip:
		return 0, f.keptStands(t)
	case f.Tasks[t.Index].State == "" && named && f.Phase == closed && p.Verb != DiscardEvent:
		return redo, nil // it has failed before it began, or has not been reached
	case !named || !harmless(t) || f.Tasks[t.Index].State != plan.Done:
		return 0, cannot("%s is %s, which stands", f.path(t.Index), cmp.Or(f.Tasks[t.Index].State, "not started"))
	}
	return f.withReaders(t, redo)
}

func (f *Frame) resultStands(t *plan.Task) error {
	return cannot("%s has the result failure, which stands: use a new id", f.path(t.Index))
}

func (f *Frame) keptStands(t *plan.Task) error {
	return cannot("%s has ended in an earlier run, which stands: retry it with --open-gate", f.path(t.Index))
}

// withReaders adds a task that has ended to redo, with all that have gone on from its end. None may have had an effect.
func (f *Frame) withReaders(first *plan.Task, redo plan.TaskSet) (plan.TaskSet, error) {
	tainted, order, end := plan.Only(first.Index), f.Tasks[first.Index].Order, "output"
	if f.Tasks[first.Index].reached(plan.Failed) {
		end = "failure"
	}
	if f.Tasks[first.Index].Followed {
		return 0, cannot("an earlier run has gone on from the %s of %s, which therefore stands", end, first.Name)
	}
	for before := plan.TaskSet(0); before != tainted; {
		before = tainted
		for _, t := range f.block.Tasks {
			state := &f.Tasks[t.Index]
			wentOn := state.Kept != "" || state.State == plan.Executing || state.ended() && state.Order >= order
			if t.Reads&tainted == 0 || tainted.Has(t.Index) || !wentOn {
				continue
			}
			if !f.canTakeBack(t, redo.Has(t.Index)) {
				return 0, cannot("%s has gone on from the %s of %s, which therefore stands", f.path(t.Index), end, first.Name)
			}
			tainted |= plan.Only(t.Index)
		}
	}
	return redo | tainted, nil
}

// canTakeBack reports whether a task that has begun can be treated as if it had not. redone means that it is done again anyway.
func (f *Frame) canTakeBack(t *plan.Task, redone bool) bool {
	state := &f.Tasks[t.Index]
	if redone {
		return !f.leftEffect(t)
	}
	// A value of an earlier round is gone, and an event that was taken does not come again.
	readsEarlierRound := state.Round > 1 && t.Reads.Has(t.Index)
	lost := state.keptOrPresent() == plan.Done && (t.Kind == plan.Wait || t.Kind == plan.Ask || readsEarlierRound)
	switch {
	case harmless(t):
		return !lost
	case state.Stands || f.leftEffect(t):
		return false
	case state.Stage == held:
		return true
	case state.Retries > 0 && t.Kind != plan.Call: // only the scope of its last try is known
		return false
	case state.Stage == inChild:
		child := f.child(t)
		return child != nil && child.canDrop()
	}
	return state.Stage == delayed || state.reached(plan.Failed) && !f.failedByResult(t)
}

// canDrop reports whether a scope that has left no effect can be cancelled, and begun again, without any loss.
func (f *Frame) canDrop() bool {
	if f.Decider != nil || f.Phase > running && f.Phase != closed {
		return false
	} else if f.List != nil {
		return !slices.ContainsFunc(f.firstItems(), func(item *Frame) bool { return !item.canDrop() })
	}
	return len(f.Tasks) == 0 || !slices.ContainsFunc(f.block.Tasks, func(t *plan.Task) bool {
		state := &f.Tasks[t.Index]
		return state.Round > 1 || (state.State != "" || state.Kept != "") && !f.canTakeBack(t, false)
	})
}

// rewind resets the tasks in redo, and those after them.
func (f *Frame) rewind(redo plan.TaskSet, p *Repair) {
	loops, after := f.undoneLoops(), f.block.After(redo)
	named, isNamed := f.towards(cmp.Or(p, &Repair{}).Task)
	tasks, followed := slices.Clone(f.Tasks), f.sourcesOfEffects(redo|after)
	for _, t := range f.block.Tasks {
		old, state := &f.Tasks[t.Index], &tasks[t.Index]
		state.Followed = old.Followed || old.ended() && followed.Has(t.Index)
		switch {
		case loops.Has(t.Index):
			*state = Task{Run: old.Run, Serial: old.Serial}
		case redo.Has(t.Index):
			*state = f.reset(t, p)
		case after.Has(t.Index) && old.ended():
			state.State, state.Kept = "", old.State
		}
	}
	f.Tasks = tasks
	if !isNamed {
		return
	}
	switch state := &f.Tasks[named.Index]; {
	case p.Verb == Skip:
		state.Kept, state.Output, state.Reason, state.Round = plan.Done, p.Data, skipped, state.Round+1
		state.Input, state.Repeats = nil, max(state.Repeats-1, 0)
		state.Serial++ // so that the next round does not get the key of this one
	case p.Data != nil:
		state.Given = p.Data
	}
}

// reset returns the state from which a task does its present round again.
func (f *Frame) reset(t *plan.Task, p *Repair) Task {
	old := &f.Tasks[t.Index]
	state := Task{Round: old.Round - 1, Run: old.Run, Serial: old.Serial}
	if old.State != plan.Done {
		state.Output = old.Output // of the round before, if it has not ended
	}
	if !old.Undone { // if its effect is in doubt, the same call key keeps it from having a second one
		state.Serial--
	}
	state.Resumes = f.resumable(t, p) != nil
	state.Repeats = old.Repeats + old.Retries + 1
	if f.inDoubt(t) {
		state.Key, state.Input = keyUsed, old.Input
	} else if t.Back != 0 && old.Round > 1 && takesInput(t) {
		state.Given = old.Input
	}
	return state
}

// endAsKept gives a task the end that it had before a rerun.
func (r *run) endAsKept(t *plan.Task) {
	state := &r.Tasks[t.Index]
	r.Ends++
	state.State, state.Kept, state.Order = state.Kept, "", r.Ends
	r.recordTask(t, kept, string(state.State))
}
