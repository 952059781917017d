package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	requestGroup = "\x00errand"
	// resubmitMargin is how long after its deadline a result may be missing, before the outcome is submitted again.
	resubmitMargin = 30 * time.Second
)

// A Verb says what a request does.
type Verb string

// The verbs. Their values are stored.
const (
	Submit  Verb = "say"     // submit an outcome
	Respond Verb = "respond" // accept a received document, or with Reason refuse it
	LookUp  Verb = "ask"     // look up whether an agreement or a conversation has ended already
)

// A Request is a durable call to the hub or the manager. It survives the task that made it.
type Request struct {
	Verb Verb `cbor:"1,keyasint"`
	// Wait identifies the agreement or the conversation, by the event that will end it.
	Wait         eventlog.Wait `cbor:"2,keyasint"`
	Outcome      Data          `cbor:"3,keyasint,omitempty"`
	Conversation *Conversation `cbor:"4,keyasint,omitempty"`
	Digest       string        `cbor:"5,keyasint,omitempty"` // of the received document
	Document     Data          `cbor:"6,keyasint,omitempty"` // the response to it
	Reason       string        `cbor:"7,keyasint,omitempty"`
	Faults       store.Faults  `cbor:"8,keyasint,omitzero"`
	Round        int           `cbor:"9,keyasint,omitempty"` // counts the tries, so that each is a new work item
}

func requestKey(verb Verb, t eventlog.Topic) machine.Key {
	return machine.Key{Group: requestGroup, Name: string(verb) + string(t[:])}
}

// Request returns the request under a key, or nil.
func (r *Reader) Request(key machine.Key) *Request { return store.LoadOpen[Request](r, key) }

// request stores a request, unless the same kind is under way for that agreement or conversation, or that has ended.
func (s *step) request(q Request) {
	q.Wait.Page = 0
	topic := q.Wait.Topic()
	if key := requestKey(q.Verb, topic); !store.IsOpen(s, key) && eventlog.Find(s, topic) == nil {
		s.putRequest(key, &q)
	}
}

func (s *step) putRequest(key machine.Key, q *Request) {
	entry := machine.Entry{Due: q.Faults.Until.Time()}
	if q.Faults.Until == 0 {
		q.Round++
		entry.Work = machine.Work{Kind: WorkRequest + string(q.Verb), ID: fmt.Sprint(q.Round, q.Digest)}
	}
	entry.Value = codec.Encode(q)
	s.Put(key, entry)
}

func resultWait(terms agreement.Terms) eventlog.Wait {
	return eventlog.Wait{Type: eventlog.TypeResult, Key: terms.ID, ID: string(terms.Key())}
}

func (s *step) onRequestAnswer(key machine.Key, a *Answer) {
	switch q := s.Request(key); {
	case q == nil:
	case a.Fault != "":
		q.Faults.Add(a.Fault, s.now)
		s.putRequest(key, q)
	case a.Event == nil && q.Verb == Submit:
		// The request stays until the result, since a hub that is restored from a backup may have lost the outcome.
		q.Faults = store.Faults{Until: max(codec.At(a.Until), s.now).Add(resubmitMargin)}
		s.putRequest(key, q)
	default:
		s.Delete(key)
		s.postEnd(a)
	}
}

// postEnd posts the end of an agreement or a conversation, if a work item has found one.
func (s *step) postEnd(a *Answer) {
	if a.Event != nil && a.Event.CheckResult() == nil {
		s.Post(*a.Event, 0)
	}
}

func (s *step) retryRequest(key machine.Key) {
	if q := s.Request(key); q != nil {
		q.Faults.Until = 0
		s.putRequest(key, q)
	}
}

// clearRequests deletes the requests and the binding of an agreement or a conversation that has ended.
func (s *step) clearRequests(end eventlog.Topic) {
	// A conversation can end before its send task has learnt that it has started. No other task may take it meanwhile.
	if b := store.LoadOpen[binding](s, bindingKey(end)); b != nil && b.Holder != nil {
		holder := store.LoadOpen[Scope](s, b.Holder.To.Key())
		if holder != nil && holder.Tasks[b.Holder.Task].Stage == sending {
			s.markUsed(*holder.Tasks[b.Holder.Task].Conversation)
		}
	}
	keys := []machine.Key{requestKey(Submit, end), requestKey(Respond, end), requestKey(LookUp, end), bindingKey(end)}
	for _, key := range keys {
		if store.IsOpen(s, key) {
			s.Delete(key)
		}
	}
}

// requestFaults says why the outcome or the response that a wait depends on has not got through.
func (r *Reader) requestFaults(w eventlog.Wait) store.Faults {
	return cmp.Or(r.Request(requestKey(Respond, w.Topic())), r.Request(requestKey(Submit, w.Topic())), &Request{}).Faults
}
