package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// advanceCost stands for the job that an advance may change, and makes a loop that writes nothing use up its step's budget too.
	advanceCost = 256
	// deep is the nesting from which a new scope asks whether its instance still runs.
	deep = 6
)

// A run is one scope inside one step.
type run struct {
	*step
	*Frame
	jobs     []job // as stored
	wasStuck bool
}

// open returns nil if the scope is absent or closed.
func (s *step) open(key machine.Key) *run { return s.run(key, loadOpen[Scope](s.Reader, key)) }

func (s *step) run(key machine.Key, scope *Scope) *run {
	f := s.frame(key, scope)
	if f == nil {
		return nil
	}
	f.clock = s.now
	r := &run{step: s, Frame: f, wasStuck: scope.Stuck}
	for i := range f.Tasks {
		r.jobs = append(r.jobs, r.job(i))
	}
	return r
}

// settle does all that the scope can do now, and stores it.
func (r *run) settle() {
	for r.advance() {
		r.spent += advanceCost + len(r.Key.Group) + len(r.Key.Name)
		if r.spent > stepBudget && r.Phase != closed {
			r.send(r.Key, note{Kind: noteResume})
			break
		}
	}
	r.save()
}

// advance does one thing, and reports whether there was one.
func (r *run) advance() bool {
	if r.tell() || r.settleEffect() {
		return true
	}
	switch r.Phase {
	case fresh:
		r.beginScope()
		return true
	case running:
		if r.List != nil {
			return r.advanceList()
		}
		return r.judge() || r.hear() || !r.halted() && r.advanceTasks()
	case stopping:
		return r.wrapUp()
	case committing, aborting:
		return r.close()
	case admitting, taking, voting, prepared, closed:
	}
	return false
}

func (r *run) beginScope() {
	r.Phase, r.Began = running, cmp.Or(r.Began, r.now)
	if r.abandoned() {
		r.stop(plan.Failed, "its instance has stopped")
		return
	}
	if r.List != nil {
		return
	}
	r.Tasks = make([]Task, len(r.block.Tasks))
	r.tellSites(linkBegin)
	err := errors.Join(r.beginTimeout(), r.beginVote())
	if r.Vote != nil && r.Caller == nil || r.block.Transaction != "" && r.Scope.Transaction == "" {
		r.Scope.Transaction, r.Held = fmt.Sprintf("%s%x", processPrefix, hash(r.Key.Group, r.Key.Name)), false
	}
	if err == nil && r.Binds == "document" {
		err = r.accept()
	}
	if err != nil {
		r.stop(plan.Failed, err.Error())
	}
	if r.Vote != nil && r.Vote.Wait.Page == 0 && !r.Vote.Decided {
		r.await(itself, &r.Vote.Wait)
	}
}

// abandoned lets a cancellation overtake a recursion, which spreads as fast as the notes that follow it.
// An answer must begin all the same, since it has a request to refuse.
func (r *run) abandoned() bool {
	if r.Vote != nil || strings.Count(r.Key.Name, "/") < deep {
		return false
	}
	root := loadOpen[Scope](r.Reader, r.Ref().Key())
	return root != nil && root.Verdict != ""
}

func (r *run) beginTimeout() error {
	if r.block.Timeout == nil || r.follows() {
		return nil
	}
	d, err := r.duration(r.block.Timeout)
	r.Deadline = r.now.Add(d)
	return err
}

func (r *run) advanceTasks() bool {
	busy, stuck := false, r.Deadline == 0
	for _, t := range r.block.Tasks {
		state := &r.Tasks[t.Index]
		cause, ready := r.ready(t)
		switch {
		case !r.local(t.Index):
		case ready:
			r.enter(t, cause)
			return true
		case state.State == plan.Executing && state.Doom == 0 && r.isOpen(t.Cancel):
			r.force(t, stopped, "cancelled by its gate ("+t.Cancel.Source+")")
			return true
		}
		if ready || state.State == plan.Executing {
			busy, stuck = true, stuck && state.Stuck && state.Deadline == 0
		}
	}
	if r.follows() {
		return false
	}
	if !busy && r.rest() {
		return true
	}
	r.Stuck = stuck && r.Vote == nil
	return false
}

func (r *run) note(n *note) {
	switch n.Kind {
	case noteChild:
		r.childChanged(n)
	case noteCancel:
		r.halt(n.Reason)
	case noteCommit:
		r.Phase = committing
	case noteAbort:
		r.Phase, r.Verdict, r.Reason, r.Output = aborting, plan.Failed, "undone", nil
	case noteSettled:
		if r.settles(n.From) {
			r.settled()
		}
	case noteEvent:
		r.deliver(n)
	case noteOffer:
		r.offered(n.Task)
	case noteResume, noteSweep, noteSpread, notePage, noteTrigger, noteMail:
	}
}

func (r *run) childChanged(n *note) {
	child := load[Scope](r.Reader, machine.Key{Group: r.Key.Group, Name: n.From})
	switch {
	case child == nil:
	case r.settles(n.From) && child.Phase == closed:
		r.settled()
	case r.List != nil:
		r.itemChanged(n.Task, child)
	case r.Tasks[n.Task].Stage != inside || r.childKey(n.Task).Name != n.From:
	case child.Phase != closed && child.Phase != prepared:
		if state := &r.Tasks[n.Task]; state.Stuck != child.Stuck {
			state.Stuck = child.Stuck
			r.tellState(r.block.Tasks[n.Task])
		}
	case child.Verdict == plan.Failed:
		r.fail(r.block.Tasks[n.Task], child.Reason)
	case child.Binds == "document":
		r.succeed(r.block.Tasks[n.Task], child.Input, false)
	default:
		r.succeed(r.block.Tasks[n.Task], child.Output, child.Phase == prepared)
	}
}

// expire moves or clears whatever has made an entry due.
func (r *run) expire(task int) {
	passed := func(t *codec.Time) bool {
		if *t == 0 || *t > r.now {
			return false
		}
		*t = 0
		return true
	}
	if task != itself {
		r.jobs[task].due = -1 // so that it is stored anew, even if it was due only for its priority
		r.expireTask(r.block.Tasks[task], passed)
		return
	}
	passed(&r.Trouble.Until)
	if passed(&r.Deadline) {
		r.stop(plan.Failed, "timeout")
	}
}

func (r *run) answer(task int, a *Answer) {
	trouble := &r.Trouble
	if task != itself {
		trouble = &r.Tasks[task].Trouble
	}
	if task == itself && r.Settling != nil && a.Failure != "" {
		a.Fault = "it has failed, and must not: " + a.Failure
	}
	if a.Fault != "" {
		trouble.add(clip(a.Fault), r.now)
		return
	}
	switch *trouble = (Trouble{}); {
	case task != itself:
		r.answerTask(r.block.Tasks[task], a)
	case r.Settling != nil:
		r.settled()
	case r.Phase == admitting:
		r.admitted(a.Failure)
	case r.List != nil:
		r.answerList(a)
	}
}

func (r *run) save() {
	if r.Stuck != r.wasStuck && r.Phase <= stopping {
		r.tellParent()
	}
	for i := range r.Tasks {
		var was job
		if i < len(r.jobs) {
			was = r.jobs[i]
		}
		if now := r.job(i); now == (job{}) && was != now {
			r.delete(jobKey(r.Key, i))
		} else if was != now {
			r.put(jobKey(r.Key, i), now.entry())
		}
	}
	own := r.ownJob()
	entry := machine.Entry{Value: codec.Encode(r.Scope), Due: own.due.Time(), Work: own.work, Closed: r.Phase == closed}
	if _, outermost := RefOf(r.Key); outermost && entry.Closed {
		r.put(r.Key, entry, FeedEnded)
	} else {
		r.put(r.Key, entry)
	}
}
