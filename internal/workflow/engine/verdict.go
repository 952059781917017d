package engine

import (
	"cmp"
	"errors"
	"strings"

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
	if r.hasIncidents() {
		r.holdScope(gateFault(cmp.Or(r.closedByError(r.block.Fail, 0), r.closedByError(r.block.Done, 0))))
	}
	return false
}

// endWhenIdle ends a scope in which no task can run any more. One whose "done" gate is still closed is stuck instead.
func (r *run) endWhenIdle() bool {
	err := gateFault(r.gateError())
	if r.holdScope(err) {
		return false
	}
	if t := r.unhandled(); t != nil {
		return r.stop(plan.Failed, r.failure(t))
	}
	if err != nil {
		return r.stop(plan.Failed, err.Error())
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

// stop gives the scope its verdict, and reports whether it has. It does not if there is one, or if its output is an incident.
func (r *run) stop(verdict plan.State, reason string) bool {
	if r.Verdict != "" {
		return false
	}
	if verdict == plan.Done && r.block != nil && !r.awayFromHome() {
		var err error
		if r.Output, err = r.output(); err != nil {
			verdict, reason, r.Output = plan.Failed, outputFault+err.Error(), nil
			if r.holdScope(errors.New(reason)) {
				return false
			}
		}
	}
	r.beginStopping(verdict, reason)
	return true
}

func (r *run) beginStopping(verdict plan.State, reason string) {
	r.Phase, r.Verdict, r.Reason, r.Stuck, r.Incident = stopping, verdict, store.Clip(reason), false, ""
	for i := range r.Tasks {
		r.Tasks[i].Incident = ""
	}
	r.OuterDeadline, r.Deadline = earliest(r.OuterDeadline, r.Deadline), 0
	r.queueForSites(peer.End)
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
	r.Phase, r.Ended, r.Repair = closed, r.now, nil
	if _, outermost := RefOf(r.Key); outermost {
		r.recordScope(Happening(r.Verdict), cmp.Or(r.Reason, excerpt(r.Output)))
		if r.block != nil && len(r.definition(r.Definition).Answers) > 0 {
			r.send(r.Key, message{Kind: msgEnded})
		}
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
