package process

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/synservice/synservice/internal/duration"
	"github.com/synservice/synservice/internal/engine"
	"github.com/synservice/synservice/internal/machine"
	"github.com/synservice/synservice/internal/stored"
)

// An Event is a fact that processes can wait for, or start on. Type and Key are required.
// It wakes every instance that waits for it, once each, and is kept for those that wait later.
type Event struct {
	Type string `json:"type"`
	// Key says what it is about. Unless a wait names another, it waits for its instance's id.
	Key    string `json:"key"`
	Source string `json:"source,omitempty"`
	// ID makes a repeated Post safe. Without one, each Post is an event of its own.
	ID   string          `json:"id,omitempty"`
	Data json.RawMessage `json:"data,omitzero"`
	// Error makes the task that takes it fail. Such an event starts nothing.
	Error string `json:"error,omitempty"`
	// Keep is how long it can wake a wait that begins after it. Zero means seven days.
	Keep time.Duration `json:"-"`
	// At is when it was stored. Post ignores it.
	At time.Time `json:"at,omitzero"`
}

func event(e engine.Event) Event {
	return Event{e.Type, e.Key, e.Source, e.ID, json.RawMessage(e.Data), e.Error, time.Duration(e.Keep), e.At.Time()}
}

// Post returns once the event is stored, and has woken those who wait for it.
func (e *Engine) Post(ctx context.Context, posted Event) error {
	data, err := e.value(ctx, "the data", posted.Data, nil)
	if err != nil {
		return err
	}
	return e.do(ctx, engine.Command{Post: &engine.Event{
		Type: posted.Type, Key: posted.Key, Source: posted.Source, ID: posted.ID, Data: data, Error: posted.Error, Keep: duration.Duration(posted.Keep),
	}})
}

// Events yields all events, the latest first. An error is the last thing that it yields.
func (e *Engine) Events(ctx context.Context) iter.Seq2[*Event, error] {
	return recent(ctx, e, engine.FeedEvents, func(_ *engine.Reader, c machine.Change) (*Event, error) {
		e, err := stored.Decode[engine.Event](c.Entry.Value)
		return new(event(*e)), err
	})
}
