package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// advanceCost is charged to the step's budget for each advance. It stands for the task entry that may change,
	// and it makes a loop that writes nothing yield too.
	advanceCost = 256
	// deepNesting is the depth from which a new scope checks whether its instance still runs.
	deepNesting = 6
)

// A run is one scope while a step changes it.
type run struct {
	*step
	*Frame
	stored []pending // what the tasks' entries held when the step began
	// These are as they were when the step began.
	wasStuck    bool
	hadIncident string
}

// open is run for a stored scope. It returns nil if that is absent or closed.
func (s *step) open(key machine.Key) *run { return s.run(key, store.LoadOpen[Scope](s, key)) }

func (s *step) run(key machine.Key, scope *Scope) *run {
	f := s.frame(key, scope)
	if f == nil {
		return nil
	}
	r := &run{step: s, Frame: f, stored: make([]pending, len(f.Tasks)), wasStuck: scope.Stuck, hadIncident: scope.Incident}
	for i := range f.Tasks {
		r.stored[i] = r.taskPending(i)
	}
	return r
}

// advanceAndSave does all that the scope can do now, or as much as the step's budget allows, and stores it.
func (r *run) advanceAndSave() {
	for r.advance() {
		r.spent += advanceCost + len(r.Key.Group) + len(r.Key.Name)
		if r.spent > stepBudget && r.Phase != closed {
			r.send(r.Key, message{Kind: msgResume})
			break
		}
	}
	r.save()
}

// advance makes one transition, and reports whether there was one.
func (r *run) advance() bool {
	if r.sendQueued() || r.settleEffect() {
		return true
	}
	switch r.Phase {
	case fresh:
		return r.beginScope()
	case running:
		if r.List != nil {
			return r.advanceList()
		}
		r.Incident = ""
		return r.endByGates() || r.applyBuffered() || !r.halted() && r.Incident == "" && r.advanceTasks()
	case stopping:
		return r.finishStopping()
	case committing, aborting:
		return r.close()
	}
	return false
}

// beginScope reports false if an incident keeps the scope from beginning.
func (r *run) beginScope() bool {
	r.Phase, r.Began, r.Incident = running, cmp.Or(r.Began, r.now), ""
	if r.abandoned() {
		r.stop(plan.Failed, "its instance has stopped")
	}
	if r.Phase != running || r.List != nil {
		return true
	}
	if len(r.Tasks) == 0 { // a rerun brings its own
		r.Tasks, r.stored = make([]Task, len(r.block.Tasks)), make([]pending, len(r.block.Tasks))
	}
	defer r.awaitDecider()
	if r.hasIncidents() && r.Sites == nil && r.holdScope(r.beginError()) {
		r.Phase = fresh
		return false
	}
	r.queueForSites(peer.Begin)
	var err error
	if r.block.Timeout != nil && !r.awayFromHome() {
		var timeout time.Duration
		timeout, err = r.duration(r.block.Timeout)
		r.Deadline = r.now.Add(timeout)
	}
	err = errors.Join(err, r.beginTwoPhase())
	// What other parties have agreed on is final, so a scope with a decider has a transaction of its own.
	if r.Decider != nil && r.Caller == nil || r.block.Transaction != "" && r.Transaction == "" {
		r.Transaction, r.Nested = fmt.Sprintf("%s%x", objectstore.ProcessPrefix, store.Hash(r.Key.Group, r.Key.Name)), false
		if r.Reruns > 0 {
			r.Transaction += fmt.Sprint("-", r.Reruns)
		}
	}
	if err == nil && r.Binds == "document" {
		err = r.accept()
	}
	if err != nil {
		r.stop(plan.Failed, err.Error())
	}
	return true
}

func (r *run) awaitDecider() {
	if r.Decider != nil && r.Decider.Wait.Page == 0 && !r.Decider.Decided {
		r.subscribe(noTask, &r.Decider.Wait)
	}
}

// abandoned lets a cancellation stop a recursion, which would otherwise grow as fast as the cancel messages follow it.
// An answer's scope must begin all the same, since it has a request to refuse.
func (r *run) abandoned() bool {
	if r.Decider != nil || strings.Count(r.Key.Name, "/") < deepNesting {
		return false
	}
	root := store.LoadOpen[Scope](r, r.Ref().Key())
	return root != nil && root.Verdict != ""
}

// advanceTasks starts or cancels one task, and reports whether it has. If nothing can happen, the scope ends or is stuck.
func (r *run) advanceTasks() bool {
	busy, stuck := false, r.Deadline == 0
	for _, t := range r.block.Tasks {
		state := &r.Tasks[t.Index]
		cause, ready := r.ready(t)
		switch {
		case !r.local(t.Index):
		case ready:
			if r.beginRound(t, cause) {
				return true
			}
		case state.State != plan.Executing:
			r.noteGate(t)
		case state.Forced == 0 && r.isOpen(t.Cancel):
			r.force(t, forcedStop, "cancelled by its gate ("+t.Cancel.Source+")")
			return true
		}
		if ready || state.busy() {
			busy, stuck = true, stuck && state.Stuck && state.Deadline == 0
		}
	}
	if r.awayFromHome() {
		return false
	}
	if !busy && r.endWhenIdle() {
		return true
	}
	r.Stuck = stuck && r.Decider == nil && r.Incident == ""
	return false
}

func (r *run) handle(m *message) {
	switch m.Kind {
	case msgChild:
		r.onChildChange(m)
	case msgCancel:
		r.halt(m.Reason)
	case msgCommit:
		r.Phase = committing
	case msgAbort:
		r.Phase, r.Verdict, r.Reason, r.Output = aborting, plan.Failed, "undone", nil
	case msgSettled:
		if r.settles(m.From) {
			r.settled()
		}
	case msgEvent:
		r.onEvent(m)
	case msgOffer:
		r.takeOffer(m.Task)
	}
}

func (r *run) onChildChange(m *message) {
	child := store.Load[Scope](r, machine.Key{Group: r.Key.Group, Name: m.From})
	switch {
	case child == nil:
	case r.settles(m.From) && child.Phase == closed:
		r.settled()
	case r.List != nil:
		r.onItemChange(m.Task, child)
	case r.Tasks[m.Task].Stage != inChild || r.childKey(m.Task).Name != m.From: // it belongs to an earlier try
	case child.Phase != closed && child.Phase != prepared:
		r.Tasks[m.Task].Held = child.Held
		if state := &r.Tasks[m.Task]; state.Stuck != child.Stuck {
			state.Stuck = child.Stuck
			r.broadcastState(r.block.Tasks[m.Task])
		}
	case child.Verdict == plan.Failed:
		r.failTask(r.block.Tasks[m.Task], child.Reason)
	case child.Binds == "document": // an answer's output is the request that it has accepted
		r.completeTask(r.block.Tasks[m.Task], child.Input, false)
	default:
		r.completeTask(r.block.Tasks[m.Task], child.Output, child.Phase == prepared)
	}
}

// expire clears or moves each time that has made the scope's entry, or a task's, due.
func (r *run) expire(task int) {
	if task != noTask {
		r.stored[task].due = -1 // so that the entry is stored anew, even if it was due only for its priority
		r.expireTask(r.block.Tasks[task])
		return
	}
	r.clearIfPassed(&r.Faults.Until)
	if r.clearIfPassed(&r.Deadline) {
		r.stop(plan.Failed, "timeout")
	}
}

func (s *step) clearIfPassed(t *codec.Time) bool {
	if *t == 0 || *t > s.now {
		return false
	}
	*t = 0
	return true
}

func (r *run) onAnswer(task int, a *Answer) {
	faults := &r.Faults
	if task != noTask {
		faults = &r.Tasks[task].Faults
	} else if r.Settling != nil && a.Failure != "" { // a commit or undo handler is repeated until it succeeds
		a.Fault = "it has failed, and must not: " + a.Failure
	}
	if a.Fault != "" {
		faults.Add(store.Clip(a.Fault), r.now)
		return
	}
	*faults = store.Faults{}
	switch {
	case task != noTask:
		r.onTaskAnswer(r.block.Tasks[task], a)
	case r.Settling != nil:
		r.settled()
	case r.Phase == admitting:
		r.onAdmission(a.Failure)
	case r.List != nil:
		r.onListAnswer(a)
	}
}

func (r *run) save() {
	if r.Incident != "" && r.Incident != r.hadIncident {
		r.recordScope(incident, r.Incident)
	}
	wasHeld := r.Held
	r.Held = r.Phase < stopping && r.hasIncidentInside()
	if (r.Stuck != r.wasStuck || r.Held != wasHeld) && r.Phase <= stopping {
		r.notifyParent()
	}
	for i := range r.Tasks {
		if now := r.taskPending(i); now != r.stored[i] && now == (pending{}) {
			r.Delete(taskKey(r.Key, i))
		} else if now != r.stored[i] {
			r.Put(taskKey(r.Key, i), now.entry())
		}
	}
	own := r.ownPending()
	entry := machine.Entry{Value: codec.Encode(r.Scope), Due: own.due.Time(), Work: own.work, Closed: r.Phase == closed}
	if _, outermost := RefOf(r.Key); outermost && entry.Closed {
		r.Put(r.Key, entry, FeedEnded)
	} else {
		r.Put(r.Key, entry)
	}
}
