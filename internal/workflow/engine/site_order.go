package engine

import (
	"cmp"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// Each site applies the changes of remote tasks in causal order, however their messages travel. Otherwise a task could
// start on the report of its predecessor, and read an earlier task whose output has not arrived.

// audience lists the other sites that get each change of a task: the home, those with tasks whose gates or expressions
// name it, and those with tasks in its loop.
func (f *Frame) audience(t *plan.Task) []agreement.Party {
	sites := []agreement.Party{f.home()}
	for reader := range (t.Readers | t.Loop).All {
		sites = append(sites, f.site(reader))
	}
	slices.Sort(sites)
	return slices.DeleteFunc(slices.Compact(sites), func(site agreement.Party) bool { return site == f.site(t.Index) })
}

func (f *Frame) inAudience(t *plan.Task) bool { return slices.Contains(f.audience(t), f.reader.Party) }

// broadcastState reports a change of a local task to its audience.
func (r *run) broadcastState(t *plan.Task) {
	if r.Sites == nil {
		return
	}
	r.Sites.Clock[t.Index].Changes++
	state := &r.Tasks[t.Index]
	m := peer.Message{
		Kind: peer.State, Instance: r.instance(), Task: t.Index, Clock: r.Sites.Clock,
		State: state.State, Round: state.Round, Reason: state.Reason, Forced: int(state.Forced),
		Stuck: state.Stuck && state.Deadline == 0, // a deadline will end it, and the other sites do not know of that
	}
	if state.State == plan.Done {
		m.Output = state.Output
	}
	r.sendToPeers(jsondata.Marshal(&m), r.audience(t)...)
}

// applyBuffered applies one buffered message that is now in order, and reports whether there was one.
func (r *run) applyBuffered() bool {
	if r.Sites == nil {
		return false
	}
	if end := peer.BufferedEnd(r, r.Key, r.home()); end != nil {
		r.stop(end.State, end.Reason)
		return true
	}
	for _, t := range r.block.Tasks {
		if r.local(t.Index) || r.halted() {
			continue
		}
		next := peer.BufferedChange(r, r.Key, r.site(t.Index), t.Index, r.Sites.Clock[t.Index].Changes+1)
		if next != nil && len(next.Clock) == len(r.Tasks) && r.inAudience(t) && r.inOrder(t, next.Clock) {
			r.apply(t, next)
			return true
		}
	}
	return false
}

// applyIfInOrder reports false for a State message that has come early. It applies any other, or drops it if it is
// a repeat or is not from the task's site.
func (r *run) applyIfInOrder(from agreement.Party, m peer.Message) bool {
	if len(m.Clock) != len(r.Tasks) || r.site(m.Task) != from || r.halted() {
		return true
	}
	t := r.block.Tasks[m.Task]
	if !r.inAudience(t) || m.Clock[m.Task].Changes <= r.Sites.Clock[m.Task].Changes {
		return true
	}
	if !r.inOrder(t, m.Clock) {
		return false
	}
	r.apply(t, m.Update())
	return true
}

// inOrder reports whether this site has applied all that led to a change. If the change restarts a loop,
// that loop must also have no task running here.
func (r *run) inOrder(changed *plan.Task, theirs peer.Clock) bool {
	for i, t := range r.block.Tasks {
		missing := theirs[i].Changes - r.Sites.Clock[i].Changes
		notNext := t == changed && missing != 1
		causeMissing := t != changed && missing > 0 && (r.local(i) || r.inAudience(t))
		loopBusy := theirs[i].Loops > r.Sites.Clock[i].Loops && (r.local(i) || r.busyIn(t.Loop))
		if notNext || causeMissing || loopBusy {
			return false
		}
	}
	return true
}

func (r *run) apply(t *plan.Task, u *peer.Update) {
	if err := r.fits(min(len(u.Output), jsondata.MaxBytes)); err != nil {
		r.halt(err.Error())
		return
	}
	overtaken := false
	for i, other := range r.block.Tasks {
		ours, theirs := &r.Sites.Clock[i], u.Clock[i]
		if theirs.Loops > ours.Loops {
			r.resetLoop(other)
		}
		overtaken = overtaken || theirs.Loops < ours.Loops && other.Loop.Has(t.Index)
		ours.Changes, ours.Loops = max(ours.Changes, theirs.Changes), max(ours.Loops, theirs.Loops)
	}
	state, forced := &r.Tasks[t.Index], forcedEnd(u.Forced)
	state.Round = u.Round
	if u.State != plan.Executing {
		state.Output, state.Reason = u.Output, u.Reason
	}
	// Overtaken means that a task outside the loop started this one, while the loop restarted at another site.
	// The change then belongs to an earlier iteration, and counts only if it is a failure that ends the instance.
	fatal := u.State != plan.Executing && u.State != plan.Done && !t.Caught && forced != forcedStop
	if overtaken && !fatal {
		return
	}
	state.State, state.Stuck, state.Began = u.State, u.Stuck && u.State == plan.Executing, cmp.Or(state.Began, r.now)
	if state.ended() {
		r.Ends++
		state.Forced, state.Order, state.Ended = forced, r.Ends, r.now
	}
}

func (r *run) busyIn(loop plan.Group) bool {
	for task := range loop.All {
		if r.local(task) && r.Tasks[task].State == plan.Executing {
			return true
		}
	}
	return false
}
