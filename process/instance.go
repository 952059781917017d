package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

// viewDepth is how far into compound tasks an instance is shown.
const viewDepth = 12

// A Ref identifies an instance. Several processes, and several other parties, may use the same id.
type Ref struct {
	ID      string `json:"id"`
	Process string `json:"process"`
	// From is the party whose document or engine has started it, and is empty for this party's own.
	From agreement.Party `json:"from,omitzero"`
	// Part distinguishes the patterns that one instance of that party has handed to this gateway.
	Part string `json:"part,omitzero"`
}

func canonical(ref Ref) (engine.Ref, error) {
	c, err := engine.Ref(ref).Canonical()
	return c, host.Invalid(err)
}

// A State says how far an instance or a task has come.
type State string

// The states. An instance is Executing, Stuck, Held, Done or Failed. A task in a transaction ends Committed or Aborted.
const (
	Initial   State = "initial"
	Executing State = "executing"
	Stuck     State = "stuck"    // nothing can happen any more, and it has not ended
	Held      State = "incident" // it has an [Incident]; other tasks may still run
	Done      State = "done"
	Failed    State = "failed"
	TimedOut  State = "timed_out"
	Prepared  State = "prepared"
	Committed State = "committed"
	Aborted   State = "aborted"
)

// An Instance is one run of a process, at one moment.
type Instance struct {
	Ref
	Version int `json:"version,omitzero"`
	Progress
	Incidents []Incident `json:"incidents,omitempty"`
}

// Progress is what instances and tasks have in common.
type Progress struct {
	State State `json:"state"`
	// Awaiting says what it waits for, and Until is the next deadline of that, if it has one.
	Awaiting string    `json:"awaiting,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	// Reason says why it has failed.
	Reason string    `json:"reason,omitempty"`
	Began  time.Time `json:"began,omitzero"`
	Ended  time.Time `json:"ended,omitzero"`
	// A task has its Input only while it runs. Large values are references, which [Engine.Resolve] replaces.
	Input  json.RawMessage `json:"input,omitzero"`
	Output json.RawMessage `json:"output,omitzero"`
	// Tasks are the tasks inside it. For a task with each, they are a few of the list's items.
	Tasks []Task `json:"tasks,omitempty"`
}

// A Task is one step of an instance, in the latest round of its loop, if it is in one.
type Task struct {
	Name string `json:"name"`
	// Path names it within its instance.
	Path string `json:"path,omitempty"`
	// Kind is the key that says what it does, such as "call".
	Kind  string `json:"kind,omitempty"`
	Round int    `json:"round,omitzero"`
	Gate  string `json:"gate,omitempty"`
	After []Edge `json:"after,omitempty"`
	Progress

	// Site is the party at which it runs, where an instance has several.
	Site agreement.Party `json:"site,omitempty"`
	// Chosen says how its pattern is carried out.
	Chosen string `json:"chosen,omitempty"`
	// Question is what a person is asked. Holder has taken the task, and Draft is their saved work.
	Question string          `json:"question,omitempty"`
	Holder   string          `json:"holder,omitempty"`
	Draft    json.RawMessage `json:"draft,omitzero"`
	// Role names the people whom it asks.
	Role string `json:"role,omitempty"`
	// Late has events that it waited for, and that came after its timeout.
	Late []Event `json:"late,omitempty"`
}

// An Edge leads to a task from one that its gate names. State is empty where only a condition reads that one.
type Edge struct {
	From  string `json:"from"`
	State State  `json:"state,omitempty"`
	// Condition is what the gate asks of that task's data.
	Condition string `json:"condition,omitempty"`
	// Back means that it begins a new round of a loop.
	Back bool `json:"back,omitzero"`
}

func progress(n engine.Node) Progress {
	input, output := json.RawMessage(n.Input), json.RawMessage(n.Output)
	return Progress{State(n.State), n.Awaiting, n.Until, n.Reason, n.Began, n.Ended, input, output, tasks(n.Tasks)}
}

func tasks(nodes []engine.Node) (all []Task) {
	for _, n := range nodes {
		t := Task{
			Name: n.Name, Path: n.Path, Kind: string(n.Kind), Round: n.Round, Gate: n.Gate, Progress: progress(n),
			Site: n.Site, Chosen: n.Choice.String(), Question: n.Question, Holder: n.Holder, Draft: json.RawMessage(n.Draft),
			Role: n.Role,
		}
		for _, e := range n.After {
			t.After = append(t.After, Edge{e.From, State(e.State), e.Condition, e.Back})
		}
		for _, e := range n.Late {
			t.Late = append(t.Late, event(e))
		}
		all = append(all, t)
	}
	return all
}

// Tasks shows the definition as an instance that has not begun.
func (d *Definition) Tasks() []Task { return tasks(engine.Outline(d.plan.Root)) }

func view(r *engine.Reader, key machine.Key, depth int) (*Instance, error) {
	f := r.Frame(key)
	if f == nil {
		ref, _ := engine.RefOf(key)
		return nil, cmp.Or(r.Err, host.Unknown(ErrUnknown, fmt.Sprintf("process %s has no instance %s", ref.Process, ref.ID)))
	}
	i := &Instance{Ref: Ref(f.Ref()), Version: f.Version, Progress: progress(f.View(depth))}
	for _, incident := range f.Incidents() {
		i.Incidents = append(i.Incidents, Incident(incident))
	}
	return i, r.Err
}

// Get returns an instance, or [ErrUnknown].
func (e *Engine) Get(ctx context.Context, ref Ref) (*Instance, error) {
	if err := e.host().Runner().Sync(ctx); err != nil {
		return nil, err
	}
	return e.Peek(ref)
}

// Peek is Get without waiting for what was stored before. It may be a moment behind, and works while the hub is away.
func (e *Engine) Peek(ref Ref) (*Instance, error) {
	c, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	return view(e.host().Peek(), c.Key(), viewDepth)
}

// A PendingError means that the wait has ended before the instance has. You can wait again, in any program.
type PendingError struct {
	// Instance is its state when the wait ended, or nil if it had not begun.
	Instance *Instance

	cause error
}

func (e *PendingError) Error() string {
	if e.Instance == nil {
		return "the instance has not begun"
	}
	return "the instance has not ended: it waits for " + e.Instance.Awaiting
}

// Unwrap returns why the wait ended, such as [context.DeadlineExceeded].
func (e *PendingError) Unwrap() error { return e.cause }

// Wait returns an instance once it is done, has failed, is stuck or has an incident. It need not have begun.
// If ctx ends first, the error is a [*PendingError].
func (e *Engine) Wait(ctx context.Context, ref Ref) (*Instance, error) {
	c, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	_, waitErr := e.host().Runner().AwaitEntry(ctx, c.Key(), engine.AtRest)
	instance, err := e.Peek(ref)
	if waitErr != nil && (err != nil || instance.State == Executing) {
		return nil, &PendingError{instance, waitErr}
	}
	return instance, err
}

// Find returns the instances with an id.
func (e *Engine) Find(ctx context.Context, id string) (found []*Instance, err error) {
	if id, err = agreement.ParseID(id); err != nil {
		return nil, err
	}
	r, err := e.host().Read(ctx)
	if err != nil {
		return nil, err
	}
	group, err := e.host().Runner().State().Group(id)
	for _, c := range group {
		if _, outermost := engine.RefOf(c.Key); outermost {
			instance, viewErr := view(r, c.Key, viewDepth)
			found, err = append(found, instance), errors.Join(err, viewErr)
		}
	}
	return found, err
}

// Running yields the instances that have not ended, by id. An error is the last thing that it yields.
func (e *Engine) Running(ctx context.Context) iter.Seq2[*Instance, error] {
	return scan(ctx, e, func(r *engine.Reader, c machine.Change) (*Instance, error) {
		if _, outermost := engine.RefOf(c.Key); !outermost {
			return nil, nil
		}
		return view(r, c.Key, 2)
	})
}

type readFunc[T any] = func(*engine.Reader, machine.Change) (*T, error)

// scan yields what read makes of each open entry of an instance, and skips those for which it returns nil.
func scan[T any](ctx context.Context, e *Engine, read readFunc[T]) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		r, err := e.host().Read(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for c, err := range e.host().Runner().State().Entries(engine.FirstInstance) {
			if err != nil {
				yield(nil, err)
				return
			}
			if item, err := read(r, c); (item != nil || err != nil) && (!yield(item, err) || err != nil) {
				return
			}
		}
	}
}

// Ended yields the instances that have ended, the latest first, without what is inside their compound tasks.
func (e *Engine) Ended(ctx context.Context) iter.Seq2[*Instance, error] {
	return recent(ctx, e, engine.FeedEnded, func(r *engine.Reader, c machine.Change) (*Instance, error) {
		if !e.host().IsLatestEnd(c) {
			return nil, nil
		}
		return view(r, c.Key, 0)
	})
}

// recent yields what read makes of each entry in a feed, the latest first.
func recent[T any](ctx context.Context, e *Engine, feed string, read readFunc[T]) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		r, err := e.host().Read(ctx)
		if err == nil {
			err = e.host().Runner().State().FeedReverse(feed, math.MaxUint64, func(_ uint64, c machine.Change) bool {
				item, err := read(r, c)
				return item == nil && err == nil || yield(item, err) && err == nil
			})
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// Resolve replaces the references in an input or an output with their values.
func (e *Engine) Resolve(ctx context.Context, value []byte) ([]byte, error) {
	return e.host().Values().Resolve(ctx, value)
}
