package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// maxRounds ends an endless loop.
	maxRounds = 100_000
	// maxPath bounds a scope's name, and so ends a process that calls itself for ever.
	maxPath = 512
)

// beginRound starts an iteration of a task whose gate has opened. It reports false if an incident keeps it from that.
func (r *run) beginRound(t *plan.Task, cause plan.Cause) bool {
	state := &r.Tasks[t.Index]
	if state.Kept != "" {
		r.endAsKept(t)
		return true
	}
	input, err := r.inputOf(t, cause)
	err = cmp.Or(err, r.fits(len(input)), r.fits(1)) // each round may leave an effect, even without data
	if err != nil && r.hasIncidents() && (state.ended() || !r.isOpen(t.Cancel)) {
		r.noteIncident(t, err)
		return false
	}
	r.enterRound(t)
	if err == nil {
		state.Input = input
	}
	if state.Round > maxRounds {
		state.Forced = forcedAbort
		r.endTask(t, plan.Failed, fmt.Sprintf("it has looped %d times, which is the limit", maxRounds))
		return true
	}
	r.broadcastState(t)
	var at time.Time
	if t.At != nil && err == nil {
		var written string
		if written, err = t.At.Text(r.vars, ""); err == nil {
			at, err = plan.ParseStart(written, r.now.Time())
		}
	}
	switch {
	case err != nil:
		if !r.holdTask(t, err) {
			r.endTask(t, plan.Failed, err.Error())
		}
	case r.isOpen(t.Cancel):
		state.Forced = forcedStop
		r.endTask(t, plan.Failed, "cancelled by its gate ("+t.Cancel.Source+")")
	case codec.At(at) > r.now:
		state.Stage, state.Wake = delayed, codec.At(at)
	default:
		r.beginTry(t)
	}
	return true
}

func (r *run) enterRound(t *plan.Task) {
	state := &r.Tasks[t.Index]
	if given := state.Given; state.ended() {
		r.resetLoop(t)
		state.Given = given
		if r.Sites != nil {
			r.Sites.Clock[t.Index].Loops++
		}
	}
	state.State, state.Round, state.Serial, state.Began, state.Incident = plan.Executing, state.Round+1, state.Serial+1, r.now, ""
	if t.Kind == plan.Call {
		state.Key = max(state.Key, keyFree)
	}
}

func (r *run) resetLoop(first *plan.Task) {
	for task := range first.Loop.All {
		old := r.Tasks[task]
		r.Tasks[task] = Task{Round: old.Round, Run: old.Run, Serial: old.Serial, Output: old.Output, Reason: old.Reason}
	}
}

// inputOf is the input of a task's next round.
func (r *run) inputOf(t *plan.Task, cause plan.Cause) (Data, error) {
	switch state := &r.Tasks[t.Index]; {
	case state.State == "" && state.Key == keyUsed && state.Input != nil: // the same key must have the same input
		return state.Input, nil
	case state.Given != nil && takesInput(t):
		return state.Given, nil
	}
	return r.computeInput(t, cause)
}

// computeInput is the task's "with", or else the outputs of the tasks that opened its gate, or else the scope's own input.
func (f *Frame) computeInput(t *plan.Task, cause plan.Cause) (Data, error) {
	if !takesInput(t) {
		return nil, nil
	} else if t.With != nil {
		return f.value(t.With)
	}
	var enablers []*Task
	for task := range cause.Tasks.All {
		if other := &f.Tasks[task]; other.State == plan.Done && other.Output != nil {
			enablers = append(enablers, other)
		}
	}
	if len(enablers) == 0 {
		return f.Input, nil
	}
	if len(enablers) == 1 {
		return enablers[0].Output, nil
	}
	// The outputs are merged in the definition's order, so that the input does not depend on which task was faster.
	merged := map[string]Data{}
	for _, other := range enablers {
		var fields map[string]Data
		if json.Unmarshal(other.Output, &fields) != nil || jsondata.IsReference(other.Output) {
			return nil, errors.New("several tasks enable it, and their outputs are not all objects: say what it gets, under with")
		}
		maps.Copy(merged, fields)
	}
	return jsondata.Marshal(merged), nil
}

func takesInput(t *plan.Task) bool {
	return !slices.Contains([]plan.Kind{plan.Set, plan.Wait, plan.Answer, plan.Read, plan.Write, plan.Each, plan.Send}, t.Kind)
}

// valueOf is the value, the document or the list of a task that takes no input.
func (r *run) valueOf(t *plan.Task) (Data, error) {
	if given := r.Tasks[t.Index].Given; given != nil {
		return given, nil
	}
	return r.value(t.Value)
}

func (f *Frame) value(v *plan.Value) (Data, error) {
	data, err := v.JSON(f.vars)
	if err != nil || string(data) == "null" {
		return nil, err
	}
	if err := f.fits(len(data)); err != nil {
		return nil, err
	}
	if err := jsondata.CheckDepth(data, jsondata.MaxValueDepth); err != nil {
		return nil, fmt.Errorf("a value is %w", err)
	}
	return data, nil
}

func (f *Frame) duration(v *plan.Value) (time.Duration, error) {
	written, err := v.Text(f.vars, "0s")
	if err != nil {
		return 0, err
	}
	return plan.ParseDuration(written)
}

func (r *run) beginTry(t *plan.Task) {
	state := &r.Tasks[t.Index]
	if !state.Resumes {
		state.Run++
	}
	r.spent += len(t.Handlers) * agreement.MaxNameLength // the task's entry will name them
	state.Stage, state.Wake, state.Deadline, state.Faults = active, 0, 0, store.Faults{}
	state.Waits, state.Choice, state.Outline, state.Incident, state.Held = nil, nil, nil, "", false
	// The first three kinds end at once, and the others are recorded once their conversation is known.
	if !slices.Contains([]plan.Kind{plan.Set, plan.Read, plan.Write, plan.Send, plan.Answer}, t.Kind) {
		r.recordTask(t, began, excerpt(state.Input))
	}
	timeout, err := r.duration(t.Timeout)
	if t.Timeout != nil && err == nil {
		state.Deadline = r.now.Add(max(timeout, 1))
	}
	if err == nil {
		err = r.beginKind(t, state)
	}
	if err != nil {
		r.holdOrFail(t, err)
	}
}

// beginKind does what is particular to each kind of task. The work of a call is asked for by taskPending.
func (r *run) beginKind(t *plan.Task, state *Task) error {
	switch t.Kind {
	case plan.Call:
		state.Key = keyUsed
	case plan.Set:
		output, err := r.valueOf(t)
		if err == nil {
			r.completeTask(t, output, false)
		}
		return err
	case plan.Ask:
		question, err := t.Value.Text(r.vars, "")
		state.Question = text.Clip(question, store.MaxReason)
		if t.Role == nil || err != nil {
			return err
		}
		role, err := t.Role.Text(r.vars, "")
		if err == nil {
			state.Role, err = plan.ParseName(role)
		}
		return err
	case plan.Sleep:
		return r.sleep(t, state)
	case plan.Wait:
		return r.beginWait(t, state)
	case plan.Send:
		return r.beginSend(t, state)
	case plan.Answer:
		return r.beginAnswer(t, state)
	case plan.Read, plan.Write:
		return r.useObject(t)
	case plan.Process:
		if err := CheckInput(t.Body, state.Input); err != nil {
			return err
		}
		fallthrough
	case plan.Tasks:
		return r.beginChild(t, &Scope{Definition: r.Definition, Block: t.Body.Path, Input: state.Input})
	case plan.Each:
		return r.beginList(t)
	case plan.Pattern:
		return r.beginPattern(t, state)
	}
	return nil
}

// sleep starts a sleep task. A computed duration is cut to the task's "max".
func (r *run) sleep(t *plan.Task, state *Task) error {
	written, err := t.Value.Text(r.vars, "")
	if err != nil {
		return err
	}
	d, err := duration.Parse(written)
	if t.Max != 0 || t.Value.Constant() == "" {
		d = min(d, t.Max)
	}
	state.Wake = r.now.Add(max(d, 1))
	return err
}

func (r *run) beginChild(t *plan.Task, child *Scope) error {
	child.Task, child.Round, child.OuterDeadline = t.Index, r.Tasks[t.Index].Round, r.Tasks[t.Index].Deadline
	if err := r.spawn(r.childKey(t.Index), child); err != nil {
		return err
	}
	r.Tasks[t.Index].Stage = inChild
	return nil
}

func (r *run) spawn(key machine.Key, child *Scope) error {
	if len(key.Name) > maxPath {
		return errors.New("it is nested too deeply: does a process or a pattern call itself without end?")
	}
	child.OuterDeadline = earliest(child.OuterDeadline, r.OuterDeadline, r.Deadline)
	child.Transaction, child.Nested, child.OuterIncidents = r.Transaction, r.Transaction != "", r.hasIncidents()
	if r.Reruns > 0 {
		if done, err := r.resume(key, child); done || err != nil {
			return asFailure(err)
		}
	}
	store.PutOpen(r, key, child)
	r.send(key, message{Kind: msgResume})
	return nil
}

// completeTask ends a try that has succeeded. childPrepared means that its child scope waits for this scope's verdict.
func (r *run) completeTask(t *plan.Task, output Data, childPrepared bool) {
	state := &r.Tasks[t.Index]
	state.Output, state.Partial = nil, false
	var err error
	if state.Stage != awaitingEnd { // a part's output had room when this party submitted success
		err = r.fits(len(output))
	}
	switch agreed := t.Kind == plan.Send || t.Kind == plan.Answer; {
	case agreed && err != nil: // what the parties have agreed on stands, even if its document has no room here
		output, err = nil, nil
	case !agreed && err == nil && t.Returns != nil:
		err = t.Returns.Check("output", expr.Read(output))
	}
	if err != nil && r.holdTask(t, err) {
		state.Stands, state.Prepared = !harmless(t), childPrepared
		return
	} else if err != nil {
		state.Forced, state.Reason, output = forcedBadOutput, store.Clip(err.Error()), nil
	}
	mustUndo := state.forcedToFail()
	hasEffects := r.recordEffects(t, output, childPrepared, mustUndo)
	switch {
	case hasEffects && mustUndo:
		r.dropWaits(t)
		state.Stage, state.Deadline, state.Wake = undoing, 0, 0
	case err != nil:
		r.endForced(t)
	default:
		state.Output, state.Forced = output, 0
		r.endTask(t, plan.Done, "")
	}
}

func (t *Task) forcedToFail() bool {
	return t.Forced != 0 && t.Forced != forcedRetry && t.Forced != forcedIgnore
}

// failTask ends a try that has failed. It is known to have had no effect, so the next try gets a new call key.
func (r *run) failTask(t *plan.Task, reason string) {
	state := &r.Tasks[t.Index]
	state.Serial++
	switch {
	case state.Forced != 0:
		r.endForced(t)
	case state.Retries < t.Retries:
		state.Reason = store.Clip(reason)
		r.retry(t)
	default:
		r.endTask(t, plan.Failed, reason)
	}
}

func (r *run) retry(t *plan.Task) {
	state := &r.Tasks[t.Index]
	r.dropWaits(t)
	r.recordTask(t, retrying, state.Reason)
	state.Retries++
	state.Stage, state.Wake = delayed, r.now.Add(max(t.Pause(state.Retries), 1))
	state.Deadline, state.Forced, state.Stuck, state.Held, state.Resumes = 0, 0, false, false, false
}

// force ends a task at once if that is safe. One whose effect is in doubt ends only after its answer has come.
func (r *run) force(t *plan.Task, why forcedEnd, reason string) {
	state := &r.Tasks[t.Index]
	state.Forced, state.Reason = why, store.Clip(reason)
	inDoubt := t.Kind == plan.Send || t.Kind == plan.Call && t.Undo != ""
	switch {
	case state.Stage == inChild:
		r.send(r.childKey(t.Index), message{Kind: msgCancel, Reason: state.Reason})
	case state.Stage == handingOver || state.Stage == atGateway:
		// The task ends with the result of the part's end.
		r.submit(r.partAgreements(r.part(t), state.Choice.Gateway)[waitEnd], "it has withdrawn the part", "", 0)
	case state.Stage == undoing || state.Stage == awaitingEnd:
	case state.Stage == held:
		r.endHeld(t)
	case state.Stage == delayed || !inDoubt:
		r.endForced(t)
	}
}

// endForced ends a forced task that has nothing left in doubt.
func (r *run) endForced(t *plan.Task) {
	switch state := &r.Tasks[t.Index]; state.Forced {
	case forcedRetry:
		r.retry(t)
	case forcedIgnore:
		state.Output = nil
		r.endTask(t, plan.Done, "its timeout was ignored")
	case forcedTimeout, forcedAbort:
		r.endTask(t, plan.TimedOut, state.Reason)
	case forcedStop, forcedBadOutput:
		r.endTask(t, plan.Failed, state.Reason)
	}
}

func (r *run) endTask(t *plan.Task, reached plan.State, reason string) {
	state := &r.Tasks[t.Index]
	r.dropWaits(t)
	r.Ends++
	state.State, state.Reason, state.Order, state.Ended = reached, store.Clip(reason), r.Ends, r.now
	state.Stage, state.Draft, state.Wake, state.Faults, state.Stuck = active, nil, 0, store.Faults{}, false
	state.Incident, state.Held, state.Stands, state.Prepared, state.Given, state.TurnedAway = "", false, false, false, nil, ""
	if reached != plan.Done {
		state.Output = nil
	}
	// A rerun cannot compute a loop's input again, and must not compute that of a call in doubt.
	if !r.inDoubt(t) && (reached == plan.Done || t.Back == 0 || !takesInput(t)) {
		state.Input = nil
	}
	r.recordTask(t, Happening(reached), cmp.Or(state.Reason, excerpt(state.Output)))
	if reached != plan.TimedOut { // a task that has timed out keeps them, so that its status can show late events
		state.Waits, state.Since, state.Deadline = nil, 0, 0
	}
	r.broadcastState(t)
}

func (r *run) expireTask(t *plan.Task) {
	state := &r.Tasks[t.Index]
	r.clearIfPassed(&state.Faults.Until)
	woke := r.clearIfPassed(&state.Wake)
	fromFeed := func(w eventlog.Wait) bool { return eventlog.FeedOf(w.Type) != "" }
	switch {
	case woke && state.Stage == delayed:
		r.beginTry(t)
	case woke:
		r.completeTask(t, state.Input, false)
	case state.timer() == 0 || state.Deadline > r.now:
	case t.Kind == plan.Answer || t.Kind == plan.Wait && slices.ContainsFunc(state.Waits, fromFeed):
		state.Stage = catchingUp
	case !r.takeStoredInTime(t):
		r.timeOut(t)
	}
}

// timer is the task's deadline, or zero once that has been acted on.
func (t *Task) timer() codec.Time {
	if t.Forced != 0 || t.Stage == catchingUp {
		return 0
	}
	return t.Deadline
}

func (r *run) onTaskAnswer(t *plan.Task, a *Answer) {
	switch state := &r.Tasks[t.Index]; {
	case state.Stage == catchingUp:
		if !r.takeStoredInTime(t) {
			r.timeOut(t)
		}
	case a.Failure != "" && state.Stage == sending: // the conversation has not begun, so no other party has had a say
		r.holdOrFail(t, errors.New(a.Failure))
	case a.Failure != "":
		r.failCall(t, a.Failure, a.NoEffect)
	case state.Stage == choosing:
		if err := r.onChoice(t, state, a); err != nil {
			r.failTask(t, err.Error())
		}
	case state.Stage == sending:
		r.onSent(t, state, a)
	default:
		r.completeTask(t, a.Output, false)
	}
}
