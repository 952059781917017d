// Package eventlog stores a party's events by topic, the lists of those who wait for them, and how far the feeds that
// bring events from outside have been read. Delivering an event to its waiters is the engine's job.
package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	version = 1
	// defaultKeep is how long an event can wake a wait that begins after it.
	defaultKeep = 7 * 24 * time.Hour
	// maxData leaves room for the rest of an event in a task's output.
	maxData = jsondata.MaxBytes - 4<<10
)

// The types of event that only the engine posts.
const (
	TypeResult       = "result"
	TypeConversation = "conversation"
	TypeObject       = "object"
)

// An Event is a fact that processes can wait for, or start on.
type Event struct {
	Version int    `json:"version,omitzero" cbor:"-"`
	Type    string `json:"type" cbor:"1,keyasint"`
	Key     string `json:"key" cbor:"2,keyasint"`
	Source  string `json:"source,omitzero" cbor:"3,keyasint,omitempty"`
	// From restricts the event to the instances that this party has started. It is also the default Source.
	From agreement.Party `json:"from,omitzero" cbor:"9,keyasint,omitempty"`
	// ID makes a repeat from the same source harmless.
	ID   string         `json:"id,omitzero" cbor:"4,keyasint,omitempty"`
	Data jsondata.Value `json:"data,omitzero" cbor:"5,keyasint,omitempty"`
	// Error makes the task that takes the event fail.
	Error     string            `json:"error,omitzero" cbor:"6,keyasint,omitempty"`
	Keep      duration.Duration `json:"keep,omitzero" cbor:"7,keyasint,omitempty"`
	At        codec.Time        `json:"at,omitzero" cbor:"8,keyasint"`
	Exclusive *Exclusive        `json:"-" cbor:"10,keyasint,omitempty"`
}

// Exclusive marks an event that is about one party's business, although several parties may use its key as an id.
// Of the instances with that id, only those that one party has started can take it. Other instances are not affected.
type Exclusive struct {
	// Party is that one party. If it is empty, the first instance to take the event decides.
	Party agreement.Party `json:"party,omitzero" cbor:"1,keyasint,omitempty"`
}

// Parse reads an event that was published on the party's subject. After an error it has the fields that could be read.
func Parse(data jsondata.Value) (e Event, err error) {
	if data.Kind() != '{' {
		return e, store.Refuse(agreement.CodeMalformed, "an event is a JSON object with a type and a key")
	}
	err = json.Unmarshal(data, &e, json.RejectUnknownMembers(true))
	switch {
	case e.Version > version:
		err = store.Refuse(agreement.CodeVersion, "the event has version %d, and this release knows %d", e.Version, version)
	case errors.Is(err, json.ErrUnknownName):
		err = store.Refuse(agreement.CodeUnknownField, "%v: an event has type, key, source, from, id, data, error and keep", err)
	case err != nil:
		err = store.Refuse(agreement.CodeMalformed, "%v", err)
	}
	return e, err
}

// Check validates an event, and makes it canonical.
func (e *Event) Check() (err error) {
	if e.Type, err = plan.ParseName(e.Type); err != nil {
		return fmt.Errorf("type: %w", err)
	}
	if strings.TrimSpace(e.Key) == "" {
		return errors.New("an event needs a key, such as the id of the instance that it concerns")
	}
	if e.From != "" {
		if e.From, err = agreement.ParseParty(string(e.From)); err != nil {
			return fmt.Errorf("from: %w", err)
		}
		e.Source = cmp.Or(e.Source, string(e.From))
	}
	for _, field := range []*string{&e.Key, &e.Source, &e.ID} {
		if *field == "" {
			continue
		}
		if *field, err = agreement.ParseID(*field); err != nil {
			return errors.New("the key, the source and the id of an event have up to 255 characters each, " +
				"and no control characters")
		}
	}
	e.Error = store.Clip(e.Error)
	if e.Keep < 0 || time.Duration(e.Keep) > plan.MaxWait {
		return errors.New("keep must be between zero and ten years")
	}
	if err := jsondata.Normalize("the data", &e.Data); err != nil || len(e.Data) <= maxData {
		return err
	}
	return store.Refuse(agreement.CodeLimit, "the data has %d bytes, and the limit is %d", len(e.Data), maxData)
}

// CheckResult is Check for the end of an agreement or a conversation. That must count, so data that is unfit is dropped.
func (e *Event) CheckResult() error {
	if e.Check() != nil {
		e.Data = nil
	}
	return e.Check()
}

// Expires is when the event can no longer wake a new wait.
func (e *Event) Expires() codec.Time { return e.At.Add(cmp.Or(time.Duration(e.Keep), defaultKeep)) }

// Weight is about the bytes that storing the event adds to a commit.
func (e *Event) Weight() int {
	return len(e.Data) + len(e.Error) + len(e.Key) + len(e.ID) + len(e.Source) + 1024
}

// Value is the event as expressions and a wait's output have it.
func (e *Event) Value() jsondata.Value {
	return jsondata.Marshal(struct {
		At     time.Time      `json:"at"`
		Data   jsondata.Value `json:"data"`
		ID     string         `json:"id"`
		Key    string         `json:"key"`
		Source string         `json:"source"`
		Type   string         `json:"type"`
	}{e.At.Time(), e.Data, e.ID, e.Key, e.Source, e.Type})
}
