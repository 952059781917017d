package engine

import (
	"strconv"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// No id starts with a control character, so these groups are no instance's.
const noteGroup = "\x00note"

var clockKey = machine.Key{Group: "\x00clock"}

// maxBurst is about how much notes may do at one instant. The rest waits a millisecond, so that input gets its turn.
const maxBurst = 4 << 20

// A noteClock gives each note a later Due than the last, which keeps them in order.
type noteClock struct {
	Last  codec.Time `cbor:"1,keyasint"`
	At    codec.Time `cbor:"2,keyasint"`
	Burst int        `cbor:"3,keyasint"`
}

type noteKind int

const (
	noteResume  noteKind = iota + 1 // go on
	noteChild                       // the scope named From has ended, is prepared, or is stuck
	noteCancel                      // stop, for Reason
	noteCommit                      // to a prepared scope, or to a transaction
	noteAbort                       //
	noteSettled                     // answers noteCommit and noteAbort
	noteSpread                      // find those who wait for Event
	notePage                        // give Event to one page of them
	noteEvent                       // Event has come for Task, on Topic
	noteTrigger                     // Event starts the process named From
	noteOffer                       // a document has come for Task
	noteMail                        // send Link to Parties
	noteSweep                       // an instance has ended
)

// An address is a key in a stored value.
type address struct {
	_           struct{} `cbor:",toarray"`
	Group, Name []byte
}

func addressOf(key machine.Key) address {
	return address{Group: []byte(key.Group), Name: []byte(key.Name)}
}

func (a address) key() machine.Key { return machine.Key{Group: string(a.Group), Name: string(a.Name)} }

type note struct {
	Kind   noteKind `cbor:"1,keyasint"`
	To     address  `cbor:"2,keyasint"`
	Task   int      `cbor:"3,keyasint,omitempty"`
	From   string   `cbor:"4,keyasint,omitempty"`
	Reason string   `cbor:"5,keyasint,omitempty"`
	Event  *address `cbor:"6,keyasint,omitempty"`
	Topic  topic    `cbor:"7,keyasint,omitzero"`
	Page   int      `cbor:"8,keyasint,omitempty"`
	Reply  *address `cbor:"9,keyasint,omitempty"`

	Link    Data              `cbor:"10,keyasint,omitempty"`
	Parties []agreement.Party `cbor:"11,keyasint,omitempty"`
}

func (s *step) send(to machine.Key, n note) {
	if s.notes == nil {
		s.notes = loadOpen[noteClock](s.Reader, clockKey)
		if s.notes == nil {
			s.notes = &noteClock{}
		}
		if s.notes.At != s.now {
			s.notes.At, s.notes.Burst = s.now, 0
		}
		s.notes.Burst += s.spent + 1024
		if s.notes.Burst > maxBurst {
			s.notes.Last = max(s.notes.Last, s.now.Add(time.Millisecond))
		}
	}
	s.notes.Last++
	n.To = addressOf(to)
	s.put(machine.Key{Group: noteGroup, Name: strconv.FormatInt(int64(s.notes.Last), 36)}, machine.Entry{Value: codec.Encode(&n), Due: s.notes.Last.Time()})
}

func (s *step) readNote(key machine.Key) {
	n := loadOpen[note](s.Reader, key)
	s.delete(key)
	if n == nil {
		return
	}
	switch to := n.To.key(); {
	case n.Kind == noteSpread:
		s.spread(*n.Event)
	case n.Kind == notePage:
		s.spreadPage(*n.Event, n.Topic, n.Page)
	case n.Kind == noteMail:
		s.mailAll(n.Parties, n.Link)
	case n.Kind == noteSweep:
		s.sweep(to)
	case n.Kind == noteTrigger:
		s.trigger(n.From, *n.Event)
	case to.Group == transactionGroup:
		s.transactionNote(to.Name, n)
	case to.Group == wfGroup:
		s.wfNote(to, n)
	default:
		if r := s.open(to); r != nil {
			r.note(n)
			r.settle()
		} else if n.Reply != nil { // it had nothing to hold, and has closed
			s.send(n.Reply.key(), note{Kind: noteSettled, From: to.Name})
		}
	}
}
