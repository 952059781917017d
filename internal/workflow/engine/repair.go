package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// A RepairVerb says what a [Repair] does. Its values are stored in the history.
type RepairVerb string

// The verbs.
const (
	Retry        RepairVerb = "retry"
	Skip         RepairVerb = "skip"
	DiscardEvent RepairVerb = "discard"
)

// A Repair changes the course of an instance. On one that has failed, it runs the instance again.
type Repair struct {
	Ref  `cbor:"-"`
	Verb RepairVerb `json:"do" cbor:"1,keyasint"`
	// Task is a path, or a name that only one task has. Empty or "." means the process itself.
	Task string `json:"task,omitzero" cbor:"2,keyasint,omitempty"`
	// Data is the input for Retry, and the output for Skip.
	Data   Data   `json:"data,omitzero" cbor:"3,keyasint,omitempty"`
	Reason string `json:"reason,omitzero" cbor:"-"`
	// OpenGate lets Retry start a task whose gate cannot be computed.
	OpenGate bool `json:"open_gate,omitzero" cbor:"-"`
	// AnyIncident means that the user has named no task, and that Task was found to have an incident.
	AnyIncident bool `json:"any_incident,omitzero" cbor:"-"`
	// Key is the user's name for this repair, among those of the instance. One that is refused does not use it up.
	Key string `json:"key,omitzero" cbor:"-"`
}

// hash is the same whenever a user asks for the same repair.
func (p *Repair) hash() string {
	task := strings.TrimSpace(p.Task)
	if p.AnyIncident || task == "." {
		task = ""
	}
	return fmt.Sprintf("%x", store.Hash(string(p.Verb), task, string(hashOf(p.Data)), fmt.Sprint(p.OpenGate)))
}

func cannot(format string, args ...any) error {
	return store.Refuse(agreement.CodeConflict, format, args...)
}

func noInstance(ref Ref) error {
	return store.Refuse(store.CodeUnknown, "process %s has no instance %s", ref.Process, ref.ID)
}

func (s *step) onRepair(p Repair) (err error) {
	p.Ref, err = p.Canonical()
	if err = cmp.Or(err, jsondata.Normalize("the data", &p.Data)); err != nil {
		return err
	}
	if p.Key == "" {
		return s.applyRepair(p)
	}
	key, hash := machine.Key{Group: "\x00k" + store.Hash(p.ID, p.Ref.Key().Name, p.Key)}, p.hash()
	switch earlier := store.Load[string](s, key); {
	case earlier == nil:
		if err = s.applyRepair(p); err == nil {
			store.PutClosed(s, key, &hash)
		}
		return err
	case *earlier != hash:
		return cannot("the key %.80q was used for another repair of %s: give this one a key of its own", p.Key, p.ID)
	}
	s.receipt.Repeat = true
	return nil
}

func (s *step) applyRepair(p Repair) error {
	root := s.Frame(p.Ref.Key())
	switch {
	case !slices.Contains([]RepairVerb{Retry, Skip, DiscardEvent}, p.Verb):
		return fmt.Errorf("%.40q is no repair: use retry, skip or discard", p.Verb)
	case root == nil:
		return noInstance(p.Ref)
	}
	if p.AnyIncident && !slices.ContainsFunc(root.Incidents(), func(one Incident) bool { return one.Task == p.Task }) {
		return nil // it has gone meanwhile, and the user has not asked for a rerun
	}
	f, t, err := root.locate(p.Task)
	if err != nil {
		return err
	}
	p.Task = ""
	if t != nil {
		p.Task = f.path(t.Index)
	}
	if done, err := f.checkRepair(t, &p); done || err != nil {
		s.receipt.Repeat = done
		return err
	}
	switch {
	case root.Phase == closed && root.Verdict == plan.Failed:
		return s.rerun(root, p)
	case root.Verdict != "":
		return cannot("%s has ended, or is ending: only an instance that has failed can run again", p.ID)
	case f.Phase != closed:
		return s.run(f.Key, f.Scope).repair(t, p)
	}
	for f.Phase == closed {
		f = f.parent()
	}
	return s.run(f.Key, f.Scope).rewindOpen(p)
}

// checkRepair judges what a repair asks for, whatever the instance's state. It reports true for a repeated skip.
func (f *Frame) checkRepair(t *plan.Task, p *Repair) (done bool, err error) {
	if err := f.fits(len(p.Data)); err != nil {
		return false, err
	}
	switch {
	case p.Verb == DiscardEvent && (t == nil || t.Kind != plan.Wait || p.Data != nil):
		return false, errors.New("discard takes the name of the task that waits for the event, and no data")
	case p.OpenGate && (p.Verb != Retry || t == nil):
		return false, errors.New("only a retry that names a task can open a gate")
	case t == nil:
		return false, nil
	case !f.local(t.Index):
		return false, store.Refuse(agreement.CodeForbidden, "%s runs at %s, which must repair it", p.Task, f.site(t.Index))
	case p.OpenGate && !f.heldAtGate(t):
		return false, cannot("%s has no incident at its gate: only a gate that cannot be computed can be opened", p.Task)
	case p.Verb == Retry && p.Data != nil && f.keepsKey(t) && !sameData(p.Data, f.Tasks[t.Index].Input):
		return false, cannot("%s may have had its effect with the input that it has: retry it without other input, or skip it",
			p.Task)
	case p.Verb == Retry && p.Data != nil && (t.Kind == plan.Wait || t.Kind == plan.Answer || t.Kind == plan.Read):
		return false, fmt.Errorf("%s takes no input: it is a task of the kind %s", p.Task, t.Kind)
	case p.Verb == Retry && p.Data != nil && t.Kind == plan.Process:
		return false, CheckInput(t.Body, p.Data)
	case p.Verb == Retry || p.Verb == Skip && f.childLacksOutput(t) != nil:
		return false, nil
	case t.DependsOnResult():
		return false, cannot("%s ends only with a result that the other party has too: retry it, or make it fail", p.Task)
	case p.Verb == DiscardEvent:
		return false, nil
	}
	if p.Data, err = f.givenOutput(t, p.Data); err != nil {
		return false, err
	}
	state := &f.Tasks[t.Index]
	same := sameData(state.Output, p.Data)
	if t.Kind == plan.Wait && t.AnyOne { // the times differ
		same = sameData(eventData(state.Output), eventData(p.Data))
	}
	return state.State == plan.Done && state.Incident == "" && state.Reason == skipped && same, nil
}

// heldAtGate reports whether a task's incident is a gate that cannot be computed.
func (f *Frame) heldAtGate(t *plan.Task) bool {
	_, ready := f.ready(t)
	return f.Tasks[t.Index].Incident != "" && f.Tasks[t.Index].State != plan.Executing && !ready
}

// errorBesideInput returns a fault in those of a task's expressions that other input does not replace.
func (f *Frame) errorBesideInput(t *plan.Task) error {
	values := []*plan.Value{t.At, t.Timeout, t.Role, t.Width, t.Party, t.ID, t.Type, t.Notify, t.Perform}
	if takesInput(t) {
		values = append(values, t.Value)
	}
	for _, v := range values {
		if v == nil {
			continue
		}
		if _, err := v.JSON(f.vars); err != nil {
			return err
		}
	}
	return nil
}

// eventData returns what an object has under "data", or else the value itself.
func eventData(value Data) Data {
	var fields map[string]Data
	if json.Unmarshal(value, &fields) == nil && fields["data"] != nil {
		return fields["data"]
	}
	return value
}

// skipped is the reason of a task that a person has ended.
const skipped = "skipped"

// givenOutput checks the output of a skipped task. A wait for one event is given the event's data, alone or under "data".
func (f *Frame) givenOutput(t *plan.Task, data Data) (Data, error) {
	if t.Kind == plan.Process {
		return data, cmp.Or(t.Returns, t.Body.Returns).Check("output", expr.Read(data))
	} else if t.Kind != plan.Wait || !t.AnyOne {
		return data, t.Returns.Check("output", expr.Read(data))
	}
	e := eventlog.Event{Type: t.Selectors[0].Type, Key: f.Key.Group, At: f.reader.now, Data: eventData(data)}
	return e.Value(), typeError(t, &e)
}

// childLacksOutput returns a task's child scope if that has done its tasks, and cannot compute its output.
func (f *Frame) childLacksOutput(t *plan.Task) *Frame {
	if !f.Tasks[t.Index].Held {
		return nil
	}
	if child := f.child(t); child != nil && child.lacksOutput() {
		return child
	}
	return nil
}

func (s *Scope) lacksOutput() bool { return strings.HasPrefix(s.Incident, outputFault) }

const outputFault = "the output: "

func (r *run) recordRepair(p Repair) {
	detail := strings.Trim(p.Reason+": "+excerpt(p.Data), ": ")
	if p.OpenGate {
		detail = strings.TrimSpace("(opens its gate) " + detail)
	}
	r.record(r.Ref(), Record{What: Happening(p.Verb), Task: p.Task, Detail: detail})
}

// repair acts on a task of an open scope, or with nil on the scope itself.
func (r *run) repair(t *plan.Task, p Repair) error {
	switch {
	case t == nil && p.Verb == Skip && r.lacksOutput():
		return r.giveOutput(p)
	case t == nil && p.Verb == Retry && p.Data != nil && len(r.Incidents()) > 1:
		return cannot("%s has %d incidents: name the task that gets this input", p.ID, len(r.Incidents()))
	case t == nil:
		return cannot("%s is running, and waits for %s: name a task, or migrate it to a corrected definition",
			p.ID, r.View(2).Awaiting)
	case r.Phase != running:
		return cannot("the block of %s has not begun, or is ending", p.Task)
	}
	if child := r.childLacksOutput(t); child != nil && p.Verb == Skip {
		return r.step.run(child.Key, child.Scope).giveOutput(p)
	}
	switch state := &r.Tasks[t.Index]; {
	case state.ended() && (state.Incident == "" || p.Verb == DiscardEvent):
		return r.rewindOpen(p)
	case p.Verb == DiscardEvent:
		return r.discardUntaken(t, p)
	case !state.busy():
		return cannot("%s has not begun: it waits for its gate (%s)", p.Task, t.When.Source)
	case state.Held && len(r.child(t).Incidents()) > 0 && r.child(t).Incident == "":
		return cannot("the incident is inside %s: name its task, such as %s", p.Task, ShortPath(r.child(t).Incidents()[0].Task))
	case state.Stage != active && state.Stage != delayed && state.Stage != held:
		return cannot("%s waits for %s", p.Task, r.node(t, 2).Awaiting)
	case p.Verb == Skip && state.Kept != "":
		return r.keptStands(t)
	case p.Verb == Skip:
		r.recordRepair(p)
		r.skip(t, p.Data)
	case state.Stands:
		return cannot("%s has done its work, which a retry would repeat: skip it, and give its output", p.Task)
	case r.heldAtGate(t) && !p.OpenGate:
		return cannot("the gate of %s (%s) still cannot be computed: discard the event that it reads, migrate to a corrected "+
			"definition, or name the task and give --open-gate", p.Task, t.When.Source)
	case r.partlyDone(t) && state.Incident == "" && state.Stage != active:
		return r.partStands(t)
	case p.Data != nil && state.Stage == held && r.errorBesideInput(t) != nil:
		return cannot("other input does not cure the incident of %s (%v): migrate to a corrected definition, or skip the task",
			p.Task, r.errorBesideInput(t))
	case state.Stage == active && state.Incident == "" && t.Kind != plan.Call:
		return cannot("%s has no incident, and waits for %s", p.Task, r.node(t, 0).Awaiting)
	case state.State == plan.Executing && state.Stage == active && r.timeoutError(t) != nil:
		return cannot("%s is under way, and the timeout of a further attempt cannot be computed: %v", p.Task, r.timeoutError(t))
	default:
		r.recordRepair(p)
		r.retryNow(t, p.Data)
		if state.Incident != "" {
			r.receipt.Warning = store.Clip(fmt.Sprintf("%s has an incident again: %s", p.Task, state.Incident))
		}
	}
	r.advanceAndSave()
	return nil
}

func (r *run) giveOutput(p Repair) error {
	if err := r.block.Returns.Check("output", expr.Read(p.Data)); err != nil {
		return err
	}
	r.recordRepair(p)
	r.Output = p.Data
	r.beginStopping(plan.Done, "")
	r.advanceAndSave()
	return nil
}

// retryNow keeps the task's call key, so that a call whose effect is in doubt cannot have a second one.
func (r *run) retryNow(t *plan.Task, input Data) {
	state := &r.Tasks[t.Index]
	if input != nil {
		state.Given = input
	}
	if state.State != plan.Executing {
		state.Incident = ""
		cause, _ := r.ready(t)
		r.beginRound(t, cause) // also if its gate is being opened
		return
	}
	if input != nil && takesInput(t) {
		state.Input = input
	}
	if state.Stage != delayed {
		state.Repeats++
	}
	r.beginTry(t)
}

// skip ends a task as done. It is undone later only if its work may have been done.
func (r *run) skip(t *plan.Task, output Data) {
	state := &r.Tasks[t.Index]
	if state.State != plan.Executing {
		r.enterRound(t)
	} else if state.Stands || state.Stage == active && t.Kind == plan.Call {
		mustUndo := state.forcedToFail()
		if r.recordEffects(t, output, state.Prepared, mustUndo) && mustUndo {
			state.Stage, state.Deadline = undoing, 0
			return
		}
	}
	state.Output, state.Forced = output, 0
	r.endTask(t, plan.Done, skipped)
}

// failIncident makes a business failure of a task's incident, or of that of its own block. It reports whether there was one.
func (r *run) failIncident(t *plan.Task, reason string) bool {
	state := &r.Tasks[t.Index]
	if state.Incident == "" && (!state.Held || cmp.Or(r.child(t), &Frame{Scope: &Scope{}}).Incident == "") {
		return false
	}
	if state.State != plan.Executing {
		r.enterRound(t)
		state.Stage = held
	}
	r.force(t, forcedBadOutput, reason)
	return true
}

// discardUntaken drops the events that a wait has got so far, or else the stored one that it would get first.
func (r *run) discardUntaken(t *plan.Task, p Repair) error {
	state := &r.Tasks[t.Index]
	if slices.ContainsFunc(state.Waits, func(w eventlog.Wait) bool { return w.Got != nil }) {
		r.recordRepair(p)
		r.dropWaits(t)
		r.beginTry(t)
		r.advanceAndSave()
		return nil
	}
	for i := 0; state.State == "" && i < len(t.Selectors); i++ {
		s := &t.Selectors[i]
		w, err := r.waitFor(s)
		for key := range r.untaken(w.Topic()) {
			e := eventlog.Get(r, key)
			if err == nil && e != nil && e.Expires() > r.now && r.concerns(s, e, key) && selects(s, w.Source, e, r.vars) {
				p.Data = e.Data
				r.recordRepair(p)
				r.markTaken(key)
				return nil
			}
		}
	}
	return cannot("%s has no event to discard", p.Task)
}
