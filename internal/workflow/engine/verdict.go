package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// endByGates ends the scope if its "fail" or "done" gate is open, or if a task has failed that no gate can catch.
func (r *run) endByGates() bool {
	if r.awayFromHome() {
		return false
	}
	if r.block.Fail != nil {
		if cause, open := r.block.Fail.Open(r.Frame, 0); open {
			reason := "its gate for failure has opened (" + r.block.Fail.Source + ")"
			for task := range cause.Failures.All {
				reason = r.failure(r.block.Tasks[task])
			}
			return r.stop(plan.Failed, reason)
		}
	}
	if r.isOpen(r.block.Done) {
		return r.stop(plan.Done, "")
	}
	for _, t := range r.block.Tasks {
		state, uncaught := &r.Tasks[t.Index], !t.Caught && r.block.Done == nil
		if state.reached(plan.Failed) && state.Forced != forcedStop && (uncaught || state.Forced == forcedAbort) {
			return r.stop(plan.Failed, r.failure(t))
		}
	}
	return false
}

// endWhenIdle ends a scope in which no task can run any more. One whose "done" gate is still closed is stuck instead.
func (r *run) endWhenIdle() bool {
	if t := r.unhandled(); t != nil {
		return r.stop(plan.Failed, r.failure(t))
	}
	if err := r.gateError(); err != nil {
		return r.stop(plan.Failed, "a gate cannot be computed: "+err.Error())
	}
	return r.block.Done == nil && r.stop(plan.Done, "")
}

// failure is the scope's reason for the failure of a task.
func (r *run) failure(t *plan.Task) string {
	reason, prefix := r.Tasks[t.Index].Reason, t.Name+": "
	// A recursion would repeat its tasks' names until the cause is clipped off.
	repeated := strings.HasPrefix(reason, prefix) || len(reason) > store.MaxReason/2 && strings.Contains(reason, ": "+prefix)
	// The only task of an item or a part has no name of its own.
	if r.Binds == "item" || r.Part != nil || repeated {
		return reason
	}
	return prefix + reason
}

// stop gives the scope its verdict, unless it has one.
func (r *run) stop(verdict plan.State, reason string) bool {
	if r.Verdict != "" {
		return false
	}
	if verdict == plan.Done && r.block != nil && !r.awayFromHome() {
		var err error
		if r.Output, err = r.output(); err != nil {
			verdict, reason, r.Output = plan.Failed, "the output: "+err.Error(), nil
		}
	}
	r.Phase, r.Verdict, r.Reason, r.Stuck = stopping, verdict, store.Clip(reason), false
	r.OuterDeadline, r.Deadline = earliest(r.OuterDeadline, r.Deadline), 0
	r.queueForSites(peer.End)
	return true
}

// output is the block's "output", or else that of the task which was done last.
func (r *run) output() (output Data, err error) {
	if r.block.Output != nil {
		output, err = r.value(r.block.Output)
	} else if r.Binds != "document" {
		last := 0
		for _, t := range r.Tasks {
			if t.State == plan.Done && t.Order > last {
				output, last = t.Output, t.Order
			}
		}
	}
	if err == nil && r.block.Returns != nil {
		err = r.block.Returns.Check("output", expr.Read(output))
	}
	return output, err
}

// finishStopping stops the tasks that still run, one in each call, and then acts on the verdict.
func (r *run) finishStopping() bool {
	if r.List != nil && (r.stopItem() || len(r.List.Running) > 0) {
		return len(r.List.Running) > r.List.Stopped
	}
	waiting := false
	for i := range r.Tasks {
		if state := &r.Tasks[i]; state.State == plan.Executing && r.local(i) {
			waiting = true
			if !state.forcedToFail() {
				cause := strings.TrimPrefix(cmp.Or(r.Reason, r.block.Name+" is done"), "stopped, since ")
				r.force(r.block.Tasks[i], forcedStop, "stopped, since "+cause)
				return true
			}
		}
	}
	switch {
	case waiting:
		return false
	case r.Decider != nil && !r.Decider.Decided:
		r.Phase = awaitingResult
		r.submitVerdict()
	case r.Verdict == plan.Failed:
		r.Phase = aborting
	case r.Nested && (len(r.Effects) > 0 || r.List != nil && r.List.Prepared):
		r.Phase = prepared
		r.notifyParent()
	default:
		r.Phase = committing
	}
	return true
}

// close ends a scope whose effects are settled. Its own object transaction ends first, so that whoever sees that
// the scope has ended also sees its objects.
func (r *run) close() bool {
	if r.Settling != nil || r.awaitsSites() {
		return false
	}
	ownsTransaction := r.Transaction != "" && !r.Nested && r.Caller == nil
	if key := objectstore.TransactionKey(r.Transaction); ownsTransaction && store.IsOpen(r, key) {
		r.Settling = &Effect{Task: noTask}
		r.settleBy(key)
		return true
	}
	if r.awayFromHome() && !r.Sites.ClosedSent {
		r.Sites.ClosedSent = true
		r.queueForHome(peer.Closed)
		return true
	}
	if r.Decider != nil {
		r.unsubscribe(noTask, &r.Decider.Wait)
	}
	if r.Part != nil {
		r.unsubscribe(noTask, &r.Part.Wait)
	}
	r.Phase, r.Ended = closed, r.now
	if _, outermost := RefOf(r.Key); outermost && r.block != nil && len(r.definition(r.Definition).Answers) > 0 {
		r.send(r.Key, message{Kind: msgEnded})
	}
	r.notifyParent()
	return true
}

func (r *run) notifyParent() {
	if parent, ok := r.parentKey(); ok {
		r.send(parent, message{Kind: msgChild, From: r.Key.Name, Task: r.Task})
	} else if r.Caller != nil {
		r.send(r.Caller.Key(), message{Kind: msgChild, From: r.Key.Name})
	}
}

// An Effect is something that a task has done inside a transaction, and that has yet to be settled: committed or undone.
type Effect struct {
	Task int `cbor:"1,keyasint,omitempty"`
	// Child is the name of a prepared scope, relative to this one's. Write is an object as it was before the task wrote it.
	// With neither, the task's commit or undo handler settles the effect.
	Child  string                   `cbor:"2,keyasint,omitempty"`
	Write  *objectstore.BeforeImage `cbor:"3,keyasint,omitempty"`
	Serial int                      `cbor:"4,keyasint,omitempty"`
	Input  Data                     `cbor:"5,keyasint,omitempty"`
	Output Data                     `cbor:"6,keyasint,omitempty"`
	// MustUndo means that it is undone whatever the scope's verdict, because its task was forced to fail.
	MustUndo bool `cbor:"7,keyasint,omitempty"`
}

func (e *Effect) size() int {
	n := len(e.Child) + len(e.Input) + len(e.Output) + 32
	if e.Write != nil {
		n += len(e.Write.Type) + len(e.Write.ID) + len(e.Write.Value) + len(e.Write.Writer)
	}
	return n
}

// recordEffects records those of a task that has succeeded, and reports whether there are any.
func (r *run) recordEffects(t *plan.Task, output Data, childPrepared, mustUndo bool) bool {
	if childPrepared {
		child := r.childKey(t.Index).Name[len(r.Key.Name):]
		r.Effects = append(r.Effects, Effect{Task: t.Index, Child: child, MustUndo: mustUndo})
	}
	if state := &r.Tasks[t.Index]; t.Undo != "" {
		call := Effect{Task: t.Index, Serial: state.Serial, Input: state.Input, Output: output, MustUndo: mustUndo}
		r.Effects, state.Input = append(r.Effects, call), nil
	}
	return childPrepared || t.Undo != ""
}

func (s *Scope) undoes(e *Effect) bool { return e.MustUndo || s.Phase == aborting }

func (s *Scope) settlingVerb() string {
	if s.undoes(s.Settling) {
		return "undo"
	}
	return "commit"
}

// settleEffect begins to settle the next effect, and reports whether there was one. Effects commit in order,
// and are undone in reverse order.
func (r *run) settleEffect() bool {
	if r.Settling != nil {
		return false
	}
	i := len(r.Effects) - 1
	for i >= 0 && !r.undoes(&r.Effects[i]) {
		i--
	}
	if r.Phase == committing && len(r.Effects) > 0 {
		i = max(i, 0)
	}
	if i >= 0 {
		r.Settling = new(r.Effects[i])
		r.Effects = slices.Delete(r.Effects, i, i+1)
	} else if r.List != nil && (r.Phase == committing || r.Phase == aborting) {
		r.Settling = r.List.nextPrepared(r.Phase)
	}
	switch e := r.Settling; {
	case e == nil:
		return false
	case e.Child != "":
		r.settleBy(machine.Key{Group: r.Key.Group, Name: r.Key.Name + e.Child})
	case e.Write != nil && r.undoes(e):
		objectstore.Restore(r, r.Transaction, *e.Write)
		r.settled()
	case r.settlingHandler() == "":
		r.settled()
	}
	return true
}

// settlingHandler names the commit or undo handler that the scope waits for, if any.
func (f *Frame) settlingHandler() string {
	switch e := f.Settling; {
	case e == nil || e.Task == noTask || e.Child != "" || e.Write != nil:
		return ""
	case f.undoes(e):
		return f.block.Tasks[e.Task].Undo
	default:
		return f.block.Tasks[e.Task].Commit
	}
}

// settleBy asks a child scope or an object transaction to settle the current effect, and to reply when it has.
func (r *run) settleBy(key machine.Key) {
	n := message{Kind: msgCommit, Reply: new(store.AddressOf(r.Key))}
	if r.undoes(r.Settling) {
		n.Kind = msgAbort
	}
	r.send(key, n)
}

// settles reports whether the scope waits for the named child to settle, or with no name for its object transaction.
func (r *run) settles(child string) bool {
	return r.Settling != nil && r.settlingHandler() == "" && r.Settling.Child == strings.TrimPrefix(child, r.Key.Name)
}

// settled finishes the current effect. A task that was forced to fail ends when the last of its effects is undone.
func (r *run) settled() {
	e := r.Settling
	r.Settling = nil
	if e == nil || e.Task == noTask || !r.undoes(e) {
		return
	}
	r.Tasks[e.Task].Undone = true
	if e.MustUndo && !slices.ContainsFunc(r.Effects, func(other Effect) bool { return other.MustUndo && other.Task == e.Task }) {
		r.endForced(r.block.Tasks[e.Task])
	}
}
