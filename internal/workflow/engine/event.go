package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// FeedEvents lists all events in order.
	FeedEvents = "EVENTS"
	// DefaultKeep is how long an event can wake a wait that begins after it.
	DefaultKeep = 7 * 24 * time.Hour
	// lookBack bounds the earlier events of one type and key that a wait looks at.
	lookBack = 1000
	// maxEventData leaves room for the rest of an event in a task's output.
	maxEventData = MaxValue - 4<<10
	// anyKey selects events whatever their key.
	anyKey = "*"
)

// The types of event that only the engine posts.
const (
	TypeResult       = "result"
	TypeConversation = "conversation"
	TypeObject       = "object"
)

// An Event is a fact for processes. Events cost no memory but the index: they are closed entries, numbered by topic.
type Event struct {
	Version int    `json:"version,omitzero" cbor:"-"`
	Type    string `json:"type" cbor:"1,keyasint"`
	Key     string `json:"key" cbor:"2,keyasint"`
	Source  string `json:"source,omitzero" cbor:"3,keyasint,omitempty"`
	// From keeps the event to the instances that this party has started. It is the source too, unless there is another.
	From agreement.Party `json:"from,omitzero" cbor:"9,keyasint,omitempty"`
	// ID makes a repeat from the same source harmless.
	ID   string `json:"id,omitzero" cbor:"4,keyasint,omitempty"`
	Data Data   `json:"data,omitzero" cbor:"5,keyasint,omitempty"`
	// Error makes a wait fail.
	Error string            `json:"error,omitzero" cbor:"6,keyasint,omitempty"`
	Keep  duration.Duration `json:"keep,omitzero" cbor:"7,keyasint,omitempty"`
	At    codec.Time        `json:"at,omitzero" cbor:"8,keyasint"`

	Exclusive *Exclusive `json:"-" cbor:"10,keyasint,omitempty"`
}

func (e *Event) expires() codec.Time { return e.At.Add(cmp.Or(time.Duration(e.Keep), DefaultKeep)) }

// data is the event as expressions and outputs have it.
func (e *Event) data() Data {
	return marshal(struct {
		At     time.Time `json:"at"`
		Data   Data      `json:"data"`
		ID     string    `json:"id"`
		Key    string    `json:"key"`
		Source string    `json:"source"`
		Type   string    `json:"type"`
	}{e.At.Time(), e.Data, e.ID, e.Key, e.Source, e.Type})
}

// A topic is the hash of a type and a key, or of those and one event's id.
type topic [16]byte

func topicOf(parts ...string) topic { return topic([]byte(hash(parts...))) }

func (t topic) key(prefix string, n int) machine.Key {
	return machine.Key{Group: prefix + string(t[:]), Name: strconv.Itoa(n)}
}

func (t topic) event(n int) machine.Key { return t.key("\x00e", n) }

// head holds the number of the topic's events.
func (t topic) head() machine.Key { return t.key("\x00h", 0) }

// pointer leads from an id's topic to its event.
func (t topic) pointer() machine.Key { return t.key("\x00i", 0) }

// roll numbers the events of any key that came while some wait was on this topic, by pointers.
func (t topic) roll() topic { return topicOf(string(t[:])) }

func (s *step) enrol(roll topic, event address) {
	n := s.count(roll) + 1
	s.put(roll.event(n), machine.Entry{Value: codec.Encode(&event), Closed: true})
	s.put(roll.head(), machine.Entry{Value: codec.Encode(&n), Closed: true})
}

func (r *Reader) count(t topic) int {
	if n := load[int](r, t.head()); n != nil {
		return *n
	}
	return 0
}

// posted reads an event from the party's subject.
func (s *step) posted(data []byte) (string, error) {
	var e Event
	if jsontext.Value(data).Kind() != '{' {
		return "", refuse(agreement.CodeMalformed, "an event is a JSON object with a type and a key")
	}
	err := json.Unmarshal(data, &e, json.RejectUnknownMembers(true))
	switch {
	case e.Version > Version:
		return e.Key, refuse(agreement.CodeVersion, "the event has version %d, and this release knows %d", e.Version, Version)
	case errors.Is(err, json.ErrUnknownName):
		return e.Key, refuse(agreement.CodeUnknownField, "%v: an event has type, key, source, from, id, data, error and keep", err)
	case err != nil:
		return e.Key, refuse(agreement.CodeMalformed, "%v", err)
	}
	return e.Key, s.postOwn(e)
}

// Check makes an event canonical.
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
			return errors.New("the key, the source and the id of an event have up to 255 characters each, and no control characters")
		}
	}
	e.Error = clip(e.Error)
	if e.Keep < 0 || time.Duration(e.Keep) > plan.MaxWait {
		return errors.New("keep must be between zero and ten years")
	}
	if err := admit("the data", &e.Data); err != nil || len(e.Data) <= maxEventData {
		return err
	}
	return refuse(agreement.CodeLimit, "the data has %d bytes, and the limit is %d", len(e.Data), maxEventData)
}

func (s *step) postOwn(e Event) error {
	if err := e.Check(); err != nil {
		return err
	}
	if slices.Contains([]string{TypeResult, TypeConversation, TypeObject}, e.Type) {
		return refuse(agreement.CodeForbidden, "only the engine posts events of type %s: choose another", e.Type)
	}
	e.At = s.now
	s.receipt.Repeat = s.Repeats(&e)
	if !s.receipt.Repeat {
		s.warnOfTakenIDs(&e)
		s.post(e, 0)
	}
	return nil
}

// post stores an event, unless it is a repeat. n is its number in its topic, or 0 to look that up.
func (s *step) post(e Event, n int) {
	t, exact := topicOf(e.Type, e.Key), topicOf(e.Type, e.Key, e.ID)
	var pointer machine.Key
	if e.ID != "" {
		var repeat bool
		pointer, repeat = s.pointerFor(&e)
		if repeat {
			return
		}
	}
	if n == 0 {
		n = s.count(t) + 1
	}
	at := addressOf(t.event(n))
	s.put(at.key(), machine.Entry{Value: codec.Encode(&e), Closed: true}, FeedEvents)
	s.put(t.head(), machine.Entry{Value: codec.Encode(&n), Closed: true})
	if e.ID != "" {
		s.put(pointer, machine.Entry{Value: codec.Encode(&at), Closed: true})
		s.decided(&e, exact)
	}
	wanted := len(s.triggered(eventTrigger(e.Type))) > 0
	for _, t := range e.topics() {
		_, waiting := s.getOpen(t.page(0))
		wanted = wanted || waiting
		if waiting && t == topicOf(e.Type, anyKey) {
			s.enrol(t.roll(), at)
		}
	}
	if wanted {
		s.send(machine.Key{}, note{Kind: noteSpread, Event: &at})
	}
}

func (e *Event) topics() [3]topic {
	return [3]topic{topicOf(e.Type, e.Key, e.ID), topicOf(e.Type, e.Key), topicOf(e.Type, anyKey)}
}

func (s *step) spread(at address) {
	e := load[Event](s.Reader, at.key())
	if e == nil {
		return
	}
	for _, t := range e.topics() { // a key of "*" is spread twice, which does no harm
		s.spreadPage(at, t, 0)
	}
	for _, name := range s.triggered(eventTrigger(e.Type)) {
		s.send(machine.Key{}, note{Kind: noteTrigger, From: name, Event: &at})
	}
}

// startedBy returns the instance of a process that an event is to start, if the process selects it.
// After an error the instance has the event's key as its id.
func (r *Reader) startedBy(name string, e *Event) (ref Ref, selected bool, err error) {
	d := r.Current(name)
	if d == nil || d.Start == nil || d.Start.Event == nil || e.Error != "" {
		return ref, false, nil
	}
	vars := func(string) expr.Value { return expr.Read(e.data()) }
	selector := d.Start.Event
	key, keyErr := selector.Key.Text(vars, anyKey)
	source, sourceErr := selector.Source.Text(vars, "")
	if keyErr != nil || sourceErr != nil || e.Type != selector.Type || key != anyKey && key != e.Key || !selects(selector, source, e, vars) {
		return ref, false, nil
	}
	id, err := d.Start.ID.Text(vars, e.Key)
	if err == nil {
		id, err = agreement.ParseID(id)
	}
	ref = Ref{ID: id, Process: name}
	if err != nil {
		ref.ID = e.Key
	}
	if e.From != r.Party {
		ref.From = e.From
	}
	return ref, true, err
}

// startedByEvent lists the instances that an event is to start, whether or not they exist already.
func (r *Reader) startedByEvent(e *Event) (instances []Ref) {
	for _, name := range r.triggered(eventTrigger(e.Type)) {
		if ref, selected, _ := r.startedBy(name, e); selected {
			instances = append(instances, ref)
		}
	}
	return instances
}

// trigger is the event-based process adapter. The instance's id makes it start once.
func (s *step) trigger(name string, at address) {
	e := load[Event](s.Reader, at.key())
	if e == nil {
		return
	}
	ref, selected, err := s.startedBy(name, e)
	if !selected || e.At < s.Process(name).Since {
		return
	}
	if _, started := s.get(ref.Key()); started {
		return
	}
	if err == nil {
		err = s.start(Start{Ref: ref, Input: e.Data})
	}
	if err != nil {
		s.failAtStart(ref, e.Data, "the event cannot start it: "+err.Error())
	}
}

func selects(selector *plan.Selector, source string, e *Event, vars expr.Vars) bool {
	if source != "" && source != e.Source {
		return false
	}
	if selector.If == nil {
		return true
	}
	holds, _ := selector.If.Holds(func(name string) expr.Value {
		if name == "event" {
			return expr.Read(e.data())
		}
		return vars(name)
	})
	return holds
}
