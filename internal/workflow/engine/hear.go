package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// This file lets each site learn of tasks in an order in which one engine could have run them, however links travel.
// Otherwise a task could begin on the word of its predecessor, and read an earlier task whose output has not come.

// A past is a vector clock: for each outermost task, how much of it a site knows to have happened.
type past []progress

type progress struct {
	_ struct{} `cbor:",toarray"`
	// Changes counts what has been told of the task, and Loops how often its loop has begun anew.
	Changes int `json:"changes,omitzero"`
	Loops   int `json:"loops,omitzero"`
}

func (s *Sites) countLoop(first *plan.Task) {
	if s != nil {
		s.Past[first.Index].Loops++
	}
}

// audience is who learns of each change of a task: the home, those whose gates or expressions name it, and its loop.
func (f *Frame) audience(t *plan.Task) []agreement.Party {
	sites := []agreement.Party{f.home()}
	for reader := range (t.Readers | t.Loop).All {
		sites = append(sites, f.site(reader))
	}
	slices.Sort(sites)
	return slices.DeleteFunc(slices.Compact(sites), func(site agreement.Party) bool { return site == f.site(t.Index) })
}

func (f *Frame) hears(t *plan.Task) bool { return slices.Contains(f.audience(t), f.reader.Party) }

func (r *run) tellState(t *plan.Task) {
	if r.Sites == nil {
		return
	}
	r.Sites.Past[t.Index].Changes++
	state := &r.Tasks[t.Index]
	l := link{Kind: linkState, Ref: r.Ref(), Task: t.Index, Past: r.Sites.Past, State: state.State, Round: state.Round, Reason: state.Reason, Doom: state.Doom}
	l.Stuck = state.Stuck && state.Deadline == 0 // only this site knows that time will end it
	l.From = r.home()
	if state.State == plan.Done {
		l.Output = state.Output
	}
	r.mailAll(r.audience(t), marshal(&l))
}

func (l *link) wellFormed() bool {
	return l.Task >= 0 && l.Task < len(l.Past) && len(l.Past) <= plan.MaxTasks &&
		slices.Contains([]plan.State{plan.Executing, plan.Done, plan.Failed, plan.TimedOut}, l.State)
}

// A shelved link has come before its turn. It is a closed entry under its sender's name, so that it costs no memory,
// needs no clearing away, and cannot crowd out another's.
type shelved struct {
	State  plan.State `cbor:"1,keyasint,omitempty"`
	Output Data       `cbor:"2,keyasint,omitempty"`
	Reason string     `cbor:"3,keyasint,omitempty"`
	Round  int        `cbor:"4,keyasint,omitempty"`
	Doom   doom       `cbor:"5,keyasint,omitempty"`
	Past   past       `cbor:"6,keyasint,omitempty"`
	Stuck  bool       `cbor:"7,keyasint,omitempty"`
}

func (l *link) news() *shelved {
	return &shelved{l.State, l.Output, l.Reason, l.Round, l.Doom, l.Past, l.Stuck}
}

// shelfKey is for one change of a task, or with itself for the instance's end.
func shelfKey(instance machine.Key, from agreement.Party, task, change int) machine.Key {
	return machine.Key{Group: "\x00s" + hash(instance.Group, instance.Name, string(from), fmt.Sprint(task, change))}
}

func (s *step) shelve(instance machine.Key, from agreement.Party, l link) {
	key := shelfKey(instance, from, itself, 0)
	if l.Kind == linkState {
		key = shelfKey(instance, from, l.Task, l.Past[l.Task].Changes)
	} else if l.Past = nil; l.State != plan.Done {
		l.State = plan.Failed
	}
	if _, known := s.get(key); !known {
		s.put(key, machine.Entry{Value: codec.Encode(l.news()), Closed: true})
	}
}

// hear takes one shelved link whose turn has come, and reports whether there was one.
func (r *run) hear() bool {
	if r.Sites == nil {
		return false
	}
	if end := load[shelved](r.Reader, shelfKey(r.Key, r.home(), itself, 0)); end != nil {
		r.ended(end.State, end.Reason)
		return true
	}
	for _, t := range r.block.Tasks {
		if r.local(t.Index) || r.halted() {
			continue
		}
		next := load[shelved](r.Reader, shelfKey(r.Key, r.site(t.Index), t.Index, r.Sites.Past[t.Index].Changes+1))
		if next != nil && len(next.Past) == len(r.Tasks) && r.hears(t) && r.inTurn(t, next.Past) {
			r.apply(t, next)
			return true
		}
	}
	return false
}

// hearState reports whether it has dealt with a link: by taking it, or by dropping a repeat or a stranger's.
func (r *run) hearState(from agreement.Party, l link) bool {
	if len(l.Past) != len(r.Tasks) || r.site(l.Task) != from || r.halted() {
		return true
	}
	t := r.block.Tasks[l.Task]
	if !r.hears(t) || l.Past[l.Task].Changes <= r.Sites.Past[l.Task].Changes {
		return true
	}
	if !r.inTurn(t, l.Past) {
		return false
	}
	r.apply(t, l.news())
	return true
}

// inTurn reports whether this site has heard all that led to a change, and has no task running in a loop that it begins anew.
func (r *run) inTurn(changed *plan.Task, theirs past) bool {
	for i, t := range r.block.Tasks {
		missing := theirs[i].Changes - r.Sites.Past[i].Changes
		if t == changed && missing != 1 || t != changed && missing > 0 && (r.local(i) || r.hears(t)) {
			return false
		}
		if theirs[i].Loops > r.Sites.Past[i].Loops && (r.local(i) || r.busyIn(t.Loop)) {
			return false
		}
	}
	return true
}

func (r *run) apply(t *plan.Task, l *shelved) {
	if err := r.fits(min(len(l.Output), MaxValue)); err != nil {
		r.halt(err.Error())
		return
	}
	overtaken := false
	for i, other := range r.block.Tasks {
		ours, theirs := &r.Sites.Past[i], l.Past[i]
		if theirs.Loops > ours.Loops {
			r.resetLoop(other)
		}
		overtaken = overtaken || theirs.Loops < ours.Loops && other.Loop.Has(t.Index)
		ours.Changes, ours.Loops = max(ours.Changes, theirs.Changes), max(ours.Loops, theirs.Loops)
	}
	state := &r.Tasks[t.Index]
	state.Round = l.Round
	if l.State != plan.Executing {
		state.Output, state.Reason = l.Output, l.Reason
	}
	// Something outside its loop has started it, while the loop began anew elsewhere. Only a fatal failure still counts.
	if overtaken && (l.State == plan.Executing || l.State == plan.Done || t.Caught || l.Doom == stopped) {
		return
	}
	state.State, state.Stuck, state.Began = l.State, l.Stuck && l.State == plan.Executing, cmp.Or(state.Began, r.now)
	if state.ended() {
		r.Ends++
		state.Doom, state.Order, state.Ended = l.Doom, r.Ends, r.now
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
