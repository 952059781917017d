package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// An incident is a fault of a definition or its data. With "incidents: true" it fails nothing, and waits for a repair.
//
// One that keeps a task from beginning, or a block from beginning or ending, is found anew at each step, so it goes as soon
// as its cause does. One that comes after a task has begun puts that task into the stage held.

// The states that people are shown, besides those in [plan.State].
const (
	stateStuck    = "stuck"
	stateIncident = "incident"
)

// A failure is an error that a definition may well expect, such as a missing object. It is never an incident.
type failure struct{ error }

func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// hasIncidents reports whether the scope's faults wait for a repair.
func (f *Frame) hasIncidents() bool {
	if f.block != nil && f.block.Incidents != nil {
		return *f.block.Incidents
	}
	return f.OuterIncidents
}

// noteIncident records why a task cannot go on. Nil means that it can.
func (r *run) noteIncident(t *plan.Task, err error) {
	state, reason := &r.Tasks[t.Index], ""
	if err != nil {
		reason = store.Clip(err.Error())
	}
	isNew := reason != "" && reason != state.Incident
	state.Incident = reason
	if isNew {
		r.recordTask(t, incident, reason)
	}
}

// noteGate makes an incident of a gate that keeps a task from beginning only because it cannot be computed.
func (r *run) noteGate(t *plan.Task) {
	var err error
	if r.hasIncidents() {
		err = gateFault(r.startError(t))
	}
	r.noteIncident(t, err)
}

// GateFault begins the reason of an incident at a gate.
const GateFault = "a gate cannot be computed: "

func gateFault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(GateFault+"%w", err)
}

// holdTask holds a task that has begun, and reports whether it has. Otherwise the caller must fail it.
func (r *run) holdTask(t *plan.Task, err error) bool {
	state := &r.Tasks[t.Index]
	if !r.hasIncidents() || state.Forced != 0 || errors.As(err, new(failure)) {
		return false
	}
	r.dropWaits(t)
	state.Stage, state.Deadline, state.Wake, state.Waits, state.Held, state.Incident = held, 0, 0, nil, false, ""
	r.noteIncident(t, err)
	return true
}

func (r *run) holdOrFail(t *plan.Task, err error) {
	if r.holdTask(t, err) {
		return
	}
	if t.Kind == plan.Call { // it was not called, so it keeps its key, under which an earlier run may have had an effect
		r.Tasks[t.Index].Serial--
	}
	r.failTask(t, err.Error())
}

// endHeld ends a held task that is forced to, after undoing its work if that stands.
func (r *run) endHeld(t *plan.Task) {
	state := &r.Tasks[t.Index]
	state.Incident = ""
	if state.Stands && r.recordEffects(t, nil, state.Prepared, true) {
		state.Stage = undoing
	} else {
		r.endForced(t)
	}
}

// holdScope makes an incident of an error in the block's own expressions, and reports whether it has.
func (r *run) holdScope(err error) bool {
	if err == nil || !r.hasIncidents() {
		return false
	}
	r.Incident, r.Stuck = store.Clip(err.Error()), false
	return true
}

// beginError computes, without any effect, what a block needs in order to begin.
func (f *Frame) beginError() error {
	if f.Binds == "document" && f.checkDocument() != nil {
		return nil // the request is refused, and its sender is told why
	}
	_, timeoutErr := f.duration(f.block.Timeout)
	_, partiesErr := f.parties(f.block.Parties)
	_, err := f.block.Scope.Text(f.vars, "")
	if err == nil && f.block.Accept != nil {
		_, err = f.block.Accept.Holds(f.vars)
	}
	return cmp.Or(timeoutErr, partiesErr, err)
}

func (s *Scope) hasIncidentInside() bool {
	return s.Incident != "" || s.List != nil && len(s.List.Held) > 0 ||
		slices.ContainsFunc(s.Tasks, func(t Task) bool { return t.Incident != "" || t.Held })
}

// An Incident is one that waits for a repair.
type Incident struct {
	// Task is a path. It is empty for an incident of the process's own expressions.
	Task   string
	Reason string
}

// Incidents lists those in a scope and inside it.
func (f *Frame) Incidents() (all []Incident) {
	if f == nil || !f.Held {
		return nil
	}
	if f.Incident != "" {
		all = append(all, Incident{f.ownPath(), f.Incident})
	}
	for _, item := range cmp.Or(f.List, &List{}).Held {
		all = append(all, f.reader.Frame(f.ItemKey(item)).Incidents()...)
	}
	for i, state := range f.Tasks {
		if state.Incident != "" {
			all = append(all, Incident{f.path(i), state.Incident})
		} else if state.Held {
			all = append(all, f.reader.Frame(f.childKey(i)).Incidents()...)
		}
	}
	return all
}
