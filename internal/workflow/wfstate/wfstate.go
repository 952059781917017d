// Package wfstate has the stored state of Wf-XML transactions. Each drives the object transaction of the same name.
// The engine runs their processes, and package wfxml speaks the protocol.
package wfstate

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// Group has a [Transaction] under each id.
	Group = "\x00wfxml"
	// WorkNotify is the kind of work that notifies a transaction's observer of its end.
	WorkNotify = "notify"
	// maxRequest keeps an entry small.
	maxRequest = 32 << 10
)

// A State is one of Wf-XML's five.
type State string

// The states.
const (
	NotRunning State = "open.notrunning"
	Running    State = "open.running"
	Completed  State = "closed.completed"
	Abnormal   State = "closed.abnormalCompleted"
	Terminated State = "closed.abnormalCompleted.terminated"
)

// Open reports whether a transaction in this state has not ended.
func (s State) Open() bool { return s == NotRunning || s == Running }

// A Request is what a transaction was created with, its action's configuration included.
type Request struct {
	Target   objectstore.Ref `json:"target" cbor:"1,keyasint"`
	Action   string          `json:"action" cbor:"2,keyasint"`
	Observer string          `json:"observer" cbor:"3,keyasint"`
	// Key is the ProcessInstanceKey that the observer is given.
	Key     string `json:"key" cbor:"4,keyasint"`
	Process string `json:"process,omitzero" cbor:"5,keyasint,omitempty"`
	// Field is the one in the target that is set to Success or Failure at the end.
	Field   string `json:"field" cbor:"6,keyasint"`
	Success string `json:"success" cbor:"7,keyasint"`
	Failure string `json:"failure,omitzero" cbor:"8,keyasint,omitempty"`
	// Creates lets the target be absent.
	Creates bool `json:"creates,omitzero" cbor:"9,keyasint,omitempty"`
	// The notification repeats these three fields of the creating message.
	Version     string  `json:"version,omitzero" cbor:"10,keyasint,omitempty"`
	Namespace   string  `json:"namespace,omitzero" cbor:"11,keyasint,omitempty"`
	Correlation *string `json:"correlation,omitzero" cbor:"12,keyasint,omitempty"`
}

// A Transaction is the state of one request.
type Transaction struct {
	Request   Request      `cbor:"1,keyasint"`
	State     State        `cbor:"2,keyasint"`
	Created   codec.Time   `cbor:"3,keyasint"`
	Ran       bool         `cbor:"4,keyasint,omitempty"`
	Succeeded bool         `cbor:"5,keyasint,omitempty"`
	Reason    string       `cbor:"6,keyasint,omitempty"`
	Notified  bool         `cbor:"7,keyasint,omitempty"`
	Faults    store.Faults `cbor:"8,keyasint,omitzero"` // of the notification
}

// A Command creates a transaction, or else asks it to change to a state.
type Command struct {
	ID     string   `json:"id"`
	Create *Request `json:"create,omitzero"`
	State  State    `json:"state,omitzero"`
}

// Key is a transaction's entry.
func Key(id string) machine.Key { return machine.Key{Group: Group, Name: id} }

// Get returns a transaction, or nil.
func Get(r store.Reader, id string) *Transaction { return store.Load[Transaction](r, Key(id)) }

// Put stores a transaction. Once that has ended, its entry asks for the notification, and is closed when that is done.
func Put(w store.Writer, id string, t *Transaction) {
	entry := machine.Entry{Value: codec.Encode(t), Due: t.Faults.Until.Time(), Closed: t.Notified}
	if !t.State.Open() && t.Faults.Until == 0 {
		entry.Work = machine.Work{Kind: WorkNotify, ID: fmt.Sprint(t.Faults.Count)}
	}
	w.Put(Key(id), entry)
}

// Create begins a transaction, and locks its target. A repeat does nothing.
func Create(w objectstore.Writer, id string, r Request) (err error) {
	if r.Target, err = r.Target.Canonical(); err != nil {
		return err
	}
	old, target := Get(w, id), objectstore.Get(w, r.Target)
	switch {
	case len(jsondata.Marshal(&r)) > maxRequest:
		return store.Refuse(agreement.CodeLimit,
			"the request's keys and CorrelationData have more than %d bytes together", maxRequest)
	case old != nil && old.Request.Target == r.Target && old.Request.Action == r.Action && old.Request.Observer == r.Observer:
		return nil
	case old != nil || objectstore.GetTransaction(w, id) != nil || strings.HasPrefix(id, objectstore.ProcessPrefix):
		return store.Refuse(agreement.CodeConflict, "the id %s stands for another transaction: use a new one", id)
	case target.Lock == nil && target.Public == nil && !r.Creates:
		return store.Refuse(store.CodeUnknown, "there is no object %s", r.Target)
	}
	if err := objectstore.Write(w, id, "a Wf-XML request", r.Target, nil); err != nil {
		return err
	}
	Put(w, id, &Transaction{Request: r, State: NotRunning, Created: w.Now()})
	return nil
}

// TargetWith returns the target's image with its Field set to a value. It returns nil if the target is to stay as it is,
// because the value is empty or the transaction has deleted the object.
func (r Request) TargetWith(reader store.Reader, id, value string) (jsondata.Value, error) {
	o := objectstore.Get(reader, r.Target)
	image := o.SeenBy(id)
	if value == "" || image == nil && o.Written {
		return nil, nil
	}
	fields := map[string]jsondata.Value{}
	if image != nil && json.Unmarshal(image, &fields) != nil {
		return nil, errors.New(r.Target.String() + " is no JSON object, so it cannot have a state")
	}
	fields[r.Field] = jsondata.Marshal(value)
	image = jsondata.Marshal(fields)
	if len(image) > objectstore.MaxBytes {
		return nil, errors.New(r.Target.String() + " has no room for its state")
	}
	return image, nil
}

// OnNotified takes the answer to a notification: a fault, or "" if the observer has confirmed it.
func OnNotified(w store.Writer, id, fault string) {
	if t := Get(w, id); t != nil {
		t.Notified = fault == ""
		if !t.Notified {
			t.Faults.Add(fault, w.Now())
		}
		Put(w, id, t)
	}
}

// Retry asks for the notification again, when the pause after a fault is over.
func Retry(w store.Writer, id string) {
	if t := Get(w, id); t != nil {
		t.Faults.Until = 0
		Put(w, id, t)
	}
}
