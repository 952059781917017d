package process

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/host"
)

// An Event is a fact that processes can wait for, or start on. Type and Key are required.
// It wakes every instance that waits for it, once each, and is kept for those that wait later.
type Event struct {
	Type string `json:"type"`
	// Key says what it is about. By default, a task waits for events whose key is its instance's id.
	Key    string `json:"key"`
	Source string `json:"source,omitempty"`
	// ID makes a repeated Post safe. Without one, or from another Source, each Post is an event of its own.
	ID   string          `json:"id,omitempty"`
	Data json.RawMessage `json:"data,omitzero"`
	// Error makes the task that takes it fail. Such an event starts nothing.
	Error string `json:"error,omitempty"`
	// Keep is how long it can wake a wait that begins after it. Zero means seven days.
	Keep time.Duration `json:"-"`
	// At is when it was stored. Post ignores it.
	At time.Time `json:"at,omitzero"`
	// From limits it to the instances that the named party has started. An instance that it starts has the same From.
	// It is also the default for Source.
	From agreement.Party `json:"from,omitempty"`
}

func event(e eventlog.Event) Event {
	return Event{e.Type, e.Key, e.Source, e.ID, json.RawMessage(e.Data), e.Error, time.Duration(e.Keep), e.At.Time(), e.From}
}

// Post returns once the event is stored, and has woken the tasks that wait for it. It is refused if all of those have
// "returns", and its data is of another type.
func (e *Engine) Post(ctx context.Context, posted Event) error {
	event, err := checkEvent(posted)
	if err != nil {
		return err
	}
	command := engine.Command{Post: event}
	if err := e.shrink(ctx, command, &event.Data); err != nil {
		return err
	}
	return e.do(ctx, command)
}

// A Receipt says what became of an event or a repair.
type Receipt struct {
	// Repeat means that an event with its type, key, source and id was stored before, or that the repair was made
	// before. That one stands.
	Repeat bool `json:"repeat,omitzero"`
	// Warning says why it may not have the intended effect: it has started no instance, or no instance has its From.
	// After a repair, it tells of an incident or a failure that has come again at once.
	Warning string `json:"warning,omitempty"`
}

// Signal is Post for an event that concerns one party, where several may use the same id. Among the instances whose id is
// the event's key, it reaches only those that this one party has started, now or later.
//
// From names the party. Without From, it is the party that has an instance, running or ended, with a wait for this type.
// If several have one, the event is refused. If none has, it is the first party whose instance takes the event.
// The limit does not apply to a wait that computes its source, or whose condition reads sender.
func (e *Engine) Signal(ctx context.Context, posted Event) (Receipt, error) {
	event, err := checkEvent(posted)
	if err != nil {
		return Receipt{}, err
	}
	command := engine.Command{Post: event}
	warning, err := e.address(ctx, &command)
	if err != nil {
		return Receipt{}, host.Public(err)
	}
	if err := e.shrink(ctx, command, &event.Data); err != nil {
		return Receipt{}, err
	}
	receipt, err := e.host().Submit(ctx, command)
	if err != nil {
		return Receipt{}, host.Public(err)
	}
	return Receipt{Repeat: receipt.Repeat, Warning: cmp.Or(receipt.Warning, warning)}, nil
}

func checkEvent(posted Event) (_ *eventlog.Event, err error) {
	event := &eventlog.Event{
		Type: posted.Type, Key: posted.Key, Source: posted.Source, From: posted.From, ID: posted.ID,
		Error: posted.Error, Keep: duration.Duration(posted.Keep),
	}
	if err := event.Check(); err != nil { // without the data, which may be too large until it is a reference
		return nil, host.Invalid(err)
	}
	event.Data, err = compact("the data", posted.Data)
	return event, err
}

// address finds the party that an event is for, unless it is a repeat.
func (e *Engine) address(ctx context.Context, c *engine.Command) (warning string, err error) {
	event := c.Post
	r, err := e.host().Read(ctx)
	if err != nil || eventlog.IsRepeat(r, event) {
		return "", err
	}
	group, err := e.host().Runner().State().Group(event.Key)
	if err != nil {
		return "", err
	}
	return r.Restrict(c, group)
}

// Events yields all events, the latest first. An error is the last thing that it yields.
func (e *Engine) Events(ctx context.Context) iter.Seq2[*Event, error] {
	return recent(ctx, e, eventlog.FeedEvents, func(_ *engine.Reader, c machine.Change) (*Event, error) {
		e, err := codec.Decode[eventlog.Event](c.Entry.Value)
		return new(event(*e)), err
	})
}
