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
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// maxRounds ends a loop that never would.
	maxRounds = 100_000
	// maxPath bounds a scope's name, and so ends a process that calls itself for ever.
	maxPath = 512
)

// enter starts a task's iteration.
func (r *run) enter(t *plan.Task, cause plan.Cause) {
	input, err := r.inputOf(t, cause)
	if r.Tasks[t.Index].ended() {
		r.resetLoop(t)
		r.Sites.countLoop(t)
	}
	state := &r.Tasks[t.Index]
	state.State, state.Round, state.Serial, state.Began = plan.Executing, state.Round+1, state.Serial+1, r.now
	if err = cmp.Or(err, r.fits(len(input)), r.fits(1)); err == nil { // each round may leave an effect, even without data
		state.Input = input
	}
	if state.Round > maxRounds {
		state.Doom = aborted
		r.end(t, plan.Failed, fmt.Sprintf("it has looped %d times, which is the limit", maxRounds))
		return
	}
	r.tellState(t)
	var at time.Time
	if t.At != nil && err == nil {
		var written string
		if written, err = t.At.Text(r.vars, ""); err == nil {
			at, err = plan.ParseStart(written, r.now.Time())
		}
	}
	switch {
	case err != nil:
		r.end(t, plan.Failed, err.Error())
	case r.isOpen(t.Cancel):
		state.Doom = stopped
		r.end(t, plan.Failed, "cancelled by its gate ("+t.Cancel.Source+")")
	case codec.At(at) > r.now:
		state.Stage, state.Wake = delayed, codec.At(at)
	default:
		r.beginTask(t)
	}
}

func (r *run) resetLoop(first *plan.Task) {
	for member := range first.Loop.All {
		old := r.Tasks[member]
		r.Tasks[member] = Task{Round: old.Round, Run: old.Run, Serial: old.Serial, Output: old.Output, Reason: old.Reason}
	}
}

// inputOf is what the task names, or else the outputs of those that enabled it, or else the scope's own input.
func (r *run) inputOf(t *plan.Task, cause plan.Cause) (Data, error) {
	switch {
	case t.With != nil:
		return r.value(t.With)
	case slices.Contains([]plan.Kind{plan.Set, plan.Wait, plan.Answer, plan.Read, plan.Write, plan.Each, plan.Send}, t.Kind):
		return nil, nil
	}
	var enablers []*Task
	for task := range cause.Tasks.All {
		if other := &r.Tasks[task]; other.State == plan.Done && other.Output != nil {
			enablers = append(enablers, other)
		}
	}
	if len(enablers) == 0 {
		return r.Input, nil
	}
	if len(enablers) == 1 {
		return enablers[0].Output, nil
	}
	// In the definition's order, so that the input does not depend on which was faster.
	merged := map[string]Data{}
	for _, other := range enablers {
		var fields map[string]Data
		if json.Unmarshal(other.Output, &fields) != nil || fields[expr.RefField] != nil {
			return nil, errors.New("several tasks enable it, and their outputs are not all objects: say what it gets, under with")
		}
		maps.Copy(merged, fields)
	}
	return marshal(merged), nil
}

func (r *run) value(v *plan.Value) (Data, error) {
	data, err := v.JSON(r.vars)
	if err != nil || string(data) == "null" {
		return nil, err
	}
	if err := r.fits(len(data)); err != nil {
		return nil, err
	}
	if err := checkDepth(data, maxValueDepth); err != nil {
		return nil, fmt.Errorf("a value is %w", err)
	}
	return data, nil
}

func (r *run) duration(v *plan.Value) (time.Duration, error) {
	written, err := v.Text(r.vars, "0s")
	if err != nil {
		return 0, err
	}
	return plan.ParseDuration(written)
}

// beginTask starts one try.
func (r *run) beginTask(t *plan.Task) {
	state := &r.Tasks[t.Index]
	state.Run++
	r.spent += len(t.Handlers) * agreement.MaxNameLength // its job names them
	state.Stage, state.Wake, state.Deadline, state.Trouble, state.Waits, state.Choice, state.Outline = active, 0, 0, Trouble{}, nil, nil, nil
	timeout, err := r.duration(t.Timeout)
	if t.Timeout != nil && err == nil {
		state.Deadline = r.now.Add(max(timeout, 1))
	}
	if err == nil {
		err = r.beginKind(t, state)
	}
	if err != nil {
		r.fail(t, err.Error())
	}
}

func (r *run) beginKind(t *plan.Task, state *Task) (err error) {
	switch t.Kind {
	case plan.Set:
		output, err := r.value(t.Value)
		if err == nil {
			r.succeed(t, output, false)
		}
		return err
	case plan.Ask:
		question, err := t.Value.Text(r.vars, "")
		state.Question = text.Clip(question, maxReason)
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
	case plan.Tasks:
		return r.beginChild(t, &Scope{Definition: r.Scope.Definition, Block: t.Body.Path, Input: state.Input})
	case plan.Process:
		if err := CheckInput(t.Body, state.Input); err != nil {
			return err
		}
		return r.beginChild(t, &Scope{Definition: r.Scope.Definition, Block: t.Body.Path, Input: state.Input})
	case plan.Each:
		return r.beginList(t)
	case plan.Pattern:
		return r.beginPattern(t, state)
	case plan.Call:
	}
	return nil
}

// sleep cuts a computed time to its bounds.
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
	child.Task, child.Urgency = t.Index, r.Tasks[t.Index].Deadline
	if err := r.spawn(r.childKey(t.Index), child); err != nil {
		return err
	}
	r.Tasks[t.Index].Stage = inside
	return nil
}

func (r *run) spawn(key machine.Key, child *Scope) error {
	if len(key.Name) > maxPath {
		return errors.New("it is nested too deeply: does a process or a pattern call itself without end?")
	}
	child.Urgency = earliest(child.Urgency, r.Urgency, r.Deadline)
	child.Transaction, child.Held = r.Scope.Transaction, r.Scope.Transaction != ""
	r.put(key, machine.Entry{Value: codec.Encode(child)})
	r.send(key, note{Kind: noteResume})
	return nil
}

// succeed ends a task well. held means that its scope is prepared, and waits for this one's verdict.
func (r *run) succeed(t *plan.Task, output Data, held bool) {
	state := &r.Tasks[t.Index]
	state.Output = nil
	trouble := r.fits(len(output))
	if state.Stage == reported { // it had room when this party said success
		trouble = nil
	}
	// What the parties have agreed on stands, even if it has no room here.
	if agreed := t.Kind == plan.Send || t.Kind == plan.Answer; trouble == nil && !agreed && t.Returns != nil {
		trouble = t.Returns.Check("output", expr.Read(output))
	} else if trouble != nil && agreed {
		output, trouble = nil, nil
	}
	if trouble != nil {
		state.Doom, state.Reason, output = broken, clip(trouble.Error()), nil
	}
	void := state.Doom != 0 && state.Doom != retried && state.Doom != ignored
	switch undoable := r.record(t, output, held, void); {
	case undoable && void:
		r.dropWaits(t)
		state.Stage, state.Deadline, state.Wake = undoing, 0, 0
	case trouble != nil:
		r.doomed(t)
	default:
		state.Output, state.Doom = output, 0
		r.end(t, plan.Done, "")
	}
}

// fail ends one try. Its verdict is known, so the next may have an effect of its own.
func (r *run) fail(t *plan.Task, reason string) {
	state := &r.Tasks[t.Index]
	state.Serial++
	if state.Doom != 0 {
		r.doomed(t)
	} else if state.Reason = clip(reason); state.Retries < t.Retries {
		r.retry(t, t.RetryAfter)
	} else {
		r.end(t, plan.Failed, reason)
	}
}

func (r *run) retry(t *plan.Task, after time.Duration) {
	state := &r.Tasks[t.Index]
	r.dropWaits(t)
	state.Retries++
	state.Stage, state.Wake, state.Deadline, state.Doom, state.Stuck = delayed, r.now.Add(max(after, 1)), 0, 0, false
}

// force ends a task at once if that is safe. One whose effect is in doubt must give its answer first.
func (r *run) force(t *plan.Task, why doom, reason string) {
	state := &r.Tasks[t.Index]
	state.Doom, state.Reason = why, clip(reason)
	switch {
	case state.Stage == inside:
		r.send(r.childKey(t.Index), note{Kind: noteCancel, Reason: state.Reason})
	case state.Stage == handing || state.Stage == handed:
		r.withdraw(t, state)
	case state.Stage == undoing || state.Stage == reported:
	case state.Stage == delayed, t.Kind != plan.Send && (t.Kind != plan.Call || t.Undo == ""):
		r.doomed(t)
	}
}

// doomed ends a forced task, of which nothing is left to wait for.
func (r *run) doomed(t *plan.Task) {
	switch state := &r.Tasks[t.Index]; state.Doom {
	case retried:
		r.retry(t, t.RetryAfter)
	case ignored:
		state.Output = nil
		r.end(t, plan.Done, "its timeout was ignored")
	case timedOut, aborted:
		r.end(t, plan.TimedOut, state.Reason)
	case stopped, broken:
		r.end(t, plan.Failed, state.Reason)
	}
}

func (r *run) end(t *plan.Task, reached plan.State, reason string) {
	state := &r.Tasks[t.Index]
	r.dropWaits(t)
	r.Ends++
	state.State, state.Reason, state.Order, state.Ended = reached, clip(reason), r.Ends, r.now
	state.Stage, state.Input, state.Draft, state.Wake, state.Trouble, state.Stuck = active, nil, nil, 0, Trouble{}, false
	if reached != plan.Done {
		state.Output = nil
	}
	if reached != plan.TimedOut { // which keeps them, to show what came late
		state.Waits, state.Since, state.Deadline = nil, 0, 0
	}
	r.tellState(t)
}

func (r *run) expireTask(t *plan.Task, passed func(*codec.Time) bool) {
	state := &r.Tasks[t.Index]
	passed(&state.Trouble.Until)
	switch woke := passed(&state.Wake); {
	case woke && state.Stage == delayed:
		r.beginTask(t)
	case woke:
		r.succeed(t, state.Input, false)
	case state.timer() == 0 || state.Deadline > r.now:
	case t.Kind == plan.Answer || slices.ContainsFunc(state.Waits, func(w Wait) bool { return t.Kind == plan.Wait && w.followed() }):
		state.Stage = catchingUp
	case !r.lastLook(t):
		r.timeOut(t)
	}
}

// timer is the task's deadline, until that has been acted on.
func (t *Task) timer() codec.Time {
	if t.Doom != 0 || t.Stage == catchingUp {
		return 0
	}
	return t.Deadline
}

func (r *run) answerTask(t *plan.Task, a *Answer) {
	switch state := &r.Tasks[t.Index]; {
	case state.Stage == catchingUp:
		if !r.lastLook(t) {
			r.timeOut(t)
		}
	case a.Failure != "":
		r.fail(t, a.Failure)
	case state.Stage == choosing:
		if err := r.chosen(t, state, a); err != nil {
			r.fail(t, err.Error())
		}
	case state.Stage == sending:
		r.sent(t, state, a)
	default:
		r.succeed(t, a.Output, false)
	}
}
