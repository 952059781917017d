package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

// An Event is a fact that processes can wait for, or start on. Type and Key are required.
// It wakes every instance that waits for it, once each, and is kept for those that wait later.
type Event struct {
	Type string `json:"type"`
	// Key says what it is about. Unless a wait names another, it waits for its instance's id.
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
	// From keeps it to the instances that this party has started, and an instance that it starts is from that party.
	// It is the Source too, unless there is another.
	From agreement.Party `json:"from,omitempty"`
}

func event(e engine.Event) Event {
	return Event{e.Type, e.Key, e.Source, e.ID, json.RawMessage(e.Data), e.Error, time.Duration(e.Keep), e.At.Time(), e.From}
}

// Post returns once the event is stored, and has woken those who wait for it.
func (e *Engine) Post(ctx context.Context, posted Event) error {
	event, err := e.checkEvent(ctx, posted)
	if err != nil {
		return err
	}
	return e.do(ctx, engine.Command{Post: event})
}

// A Receipt says what became of an event.
type Receipt struct {
	// Repeat means that an event with its type, key, source and id was stored before. That one stands.
	Repeat bool `json:"repeat,omitzero"`
	// Warning says why it has not started an instance.
	Warning string `json:"warning,omitempty"`
}

// Signal is Post for an event that is about one counterpart's business. It refuses one that has neither Source nor From,
// if its key is the id of running instances from several parties.
func (e *Engine) Signal(ctx context.Context, posted Event) (Receipt, error) {
	event, err := e.checkEvent(ctx, posted)
	if err == nil && event.Source == "" {
		err = e.checkKey(ctx, event)
	}
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := e.host().Post(ctx, event)
	return Receipt(receipt), host.Public(err)
}

func (e *Engine) checkEvent(ctx context.Context, posted Event) (*engine.Event, error) {
	data, err := e.value(ctx, "the data", posted.Data, nil)
	if err != nil {
		return nil, err
	}
	event := &engine.Event{
		Type: posted.Type, Key: posted.Key, Source: posted.Source, From: posted.From, ID: posted.ID,
		Data: data, Error: posted.Error, Keep: duration.Duration(posted.Keep),
	}
	if err := event.Check(); err != nil {
		if _, refused := errors.AsType[*engine.Refused](err); !refused {
			err = &agreement.Refusal{Code: agreement.CodeInvalid, Message: err.Error()}
		}
		return nil, host.Public(err)
	}
	return event, nil
}

// checkKey refuses an event whose key is ambiguous, unless it is a repeat.
func (e *Engine) checkKey(ctx context.Context, event *engine.Event) error {
	r, err := e.host().Read(ctx)
	if err != nil || r.Repeats(event) {
		return err
	}
	var parties []agreement.Party
	for c := range e.host().Runner().State().Snapshot(machine.Key{Group: event.Key}) {
		if c.Key.Group != event.Key {
			break
		}
		if ref, _ := engine.RefOf(c.Key); ref.From != "" && !slices.Contains(parties, ref.From) {
			parties = append(parties, ref.From)
		}
	}
	if len(parties) < 2 {
		return r.Err
	}
	return &agreement.Refusal{Code: agreement.CodeConflict, Message: fmt.Sprintf(
		"several parties have a running instance %s, so say which the event is from: %s",
		event.Key, text.Clip(text.Join(parties, ", "), 400))}
}

// Events yields all events, the latest first. An error is the last thing that it yields.
func (e *Engine) Events(ctx context.Context) iter.Seq2[*Event, error] {
	return recent(ctx, e, engine.FeedEvents, func(_ *engine.Reader, c machine.Change) (*Event, error) {
		e, err := codec.Decode[engine.Event](c.Entry.Value)
		return new(event(*e)), err
	})
}
