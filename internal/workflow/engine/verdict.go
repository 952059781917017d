package engine

import (
	"cmp"
	"strings"

	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// This file has how a scope comes to its verdict, and to its end.

// judge ends the scope if its own gates say so, or if a task has failed that nothing is there to catch.
func (r *run) judge() bool {
	if r.follows() {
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
		if state := &r.Tasks[t.Index]; state.reached(plan.Failed) && state.Doom != stopped && (!t.Caught && r.block.Done == nil || state.Doom == aborted) {
			return r.stop(plan.Failed, r.failure(t))
		}
	}
	return false
}

// rest ends a scope in which nothing can happen any more, unless it is stuck before its gate.
func (r *run) rest() bool {
	if t := r.unhandled(); t != nil {
		return r.stop(plan.Failed, r.failure(t))
	}
	if err := r.brokenCondition(); err != nil {
		return r.stop(plan.Failed, "a gate cannot be computed: "+err.Error())
	}
	return r.block.Done == nil && r.stop(plan.Done, "")
}

func (r *run) failure(t *plan.Task) string {
	reason, prefix := r.Tasks[t.Index].Reason, t.Name+": "
	// A recursion would repeat its tasks' names until the cause is clipped off.
	repeated := strings.HasPrefix(reason, prefix) || len(reason) > maxReason/2 && strings.Contains(reason, ": "+prefix)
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
	if verdict == plan.Done && r.block != nil && !r.follows() {
		var err error
		if r.Output, err = r.output(); err != nil {
			verdict, reason, r.Output = plan.Failed, "the output: "+err.Error(), nil
		}
	}
	r.Phase, r.Verdict, r.Reason, r.Stuck = stopping, verdict, clip(reason), false
	r.Urgency, r.Deadline = earliest(r.Urgency, r.Deadline), 0
	r.tellEnd()
	return true
}

// output is what the block names, or else that of the task which was done last.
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

// wrapUp stops the tasks that still run, and then acts on the verdict.
func (r *run) wrapUp() bool {
	if r.List != nil && (r.stopItem() || len(r.List.Running) > 0) {
		return len(r.List.Running) > r.List.Stopped
	}
	waiting := false
	for i := range r.Tasks {
		if state := &r.Tasks[i]; state.State == plan.Executing && r.local(i) {
			waiting = true
			if state.Doom == 0 || state.Doom == retried || state.Doom == ignored {
				r.force(r.block.Tasks[i], stopped, "stopped, since "+strings.TrimPrefix(cmp.Or(r.Reason, r.block.Name+" is done"), "stopped, since "))
				return true
			}
		}
	}
	switch {
	case waiting:
		return false
	case r.Vote != nil && !r.Vote.Decided:
		r.Phase = voting
		r.vote()
	case r.Verdict == plan.Failed:
		r.Phase = aborting
	case r.Held && (len(r.Effects) > 0 || r.List != nil && r.List.Held):
		r.Phase = prepared
		r.tellParent()
	default:
		r.Phase = committing
	}
	return true
}

// close follows the last effect. The objects of the scope's own transaction go first, so that whoever sees the end sees them.
func (r *run) close() bool {
	if r.Settling != nil || r.awaitsSites() {
		return false
	}
	if key := TransactionKey(r.Scope.Transaction); r.Scope.Transaction != "" && !r.Held && r.Caller == nil {
		if _, written := r.getOpen(key); written {
			r.Settling = &Effect{Task: itself}
			r.settleBy(key)
			return true
		}
	}
	if r.follows() && !r.Sites.Told {
		r.Sites.Told, r.Untold = true, append(r.Untold, Untold{To: r.home(), Kind: linkClosed})
		return true
	}
	if r.Vote != nil {
		r.unwait(itself, &r.Vote.Wait)
	}
	if r.Part != nil {
		r.unwait(itself, &r.Part.Wait)
	}
	r.Phase, r.Ended = closed, r.now
	if _, outermost := RefOf(r.Key); outermost && r.block != nil && len(r.Reader.Definition(r.Scope.Definition).Answers()) > 0 {
		r.send(r.Key, note{Kind: noteSweep})
	}
	r.tellParent()
	return true
}

func (r *run) tellParent() {
	if parent, ok := r.parentKey(); ok {
		r.send(parent, note{Kind: noteChild, From: r.Key.Name, Task: r.Task})
	} else if r.Caller != nil {
		r.send(r.Caller.key(), note{Kind: noteChild, From: r.Key.Name})
	}
}
