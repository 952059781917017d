package engine

import (
	"cmp"
	"strconv"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

var clockKey = machine.Key{Group: "\x00clock"}

// A messageClock gives each message a later Due than the one before, which keeps them in order.
type messageClock struct {
	Last codec.Time `cbor:"1,keyasint"`
	// Burst counts the bytes that were written at the instant At.
	At    codec.Time `cbor:"2,keyasint"`
	Burst int        `cbor:"3,keyasint"`
	// Steps counts those that have written history, and so orders it.
	Steps int64 `cbor:"4,keyasint,omitempty"`
}

type messageKind int

const (
	msgResume  messageKind = iota + 1 // continue where the last step stopped
	msgChild                          // the child scope named From has ended, is prepared, or has changed its Stuck or Held
	msgCancel                         // stop, for Reason
	msgCommit                         // commit a prepared scope, or publish a transaction
	msgAbort                          // undo a prepared scope, or discard a transaction
	msgSettled                        // the reply to msgCommit and msgAbort
	msgFanOut                         // notify all who wait for Event
	msgPage                           // notify the waiters on one Page of Topic
	msgEvent                          // Event has come for Task, on Topic
	msgTrigger                        // Event starts the process named From
	msgOffer                          // a request has come for the answer Task
	msgToPeers                        // send ForPeers to the engines of Parties
	msgEnded                          // an instance with answer tasks has ended
)

// A message lets one step cause another, usually in another scope. It is an entry that is due at once.
type message struct {
	Kind     messageKind       `cbor:"1,keyasint"`
	To       store.Address     `cbor:"2,keyasint"`
	Task     int               `cbor:"3,keyasint,omitempty"`
	From     string            `cbor:"4,keyasint,omitempty"`
	Reason   string            `cbor:"5,keyasint,omitempty"`
	Event    *store.Address    `cbor:"6,keyasint,omitempty"`
	Topic    eventlog.Topic    `cbor:"7,keyasint,omitzero"`
	Page     int               `cbor:"8,keyasint,omitempty"`
	Reply    *store.Address    `cbor:"9,keyasint,omitempty"`
	ForPeers Data              `cbor:"10,keyasint,omitempty"`
	Parties  []agreement.Party `cbor:"11,keyasint,omitempty"`
}

// clock returns the message clock, which the step then stores.
func (s *step) clock() *messageClock {
	if s.messages == nil {
		s.messages = cmp.Or(store.LoadOpen[messageClock](s, clockKey), &messageClock{})
	}
	return s.messages
}

func (s *step) send(to machine.Key, m message) {
	if !s.hasSent {
		s.hasSent = true
		if s.clock().At != s.now {
			s.messages.At, s.messages.Burst = s.now, 0
		}
		s.messages.Burst += s.spent + 1024
		if s.messages.Burst > maxBurst {
			s.messages.Last = max(s.messages.Last, s.now.Add(time.Millisecond))
		}
	}
	s.messages.Last++
	m.To = store.AddressOf(to)
	key := machine.Key{Group: messageGroup, Name: strconv.FormatInt(int64(s.messages.Last), 36)}
	s.Put(key, machine.Entry{Value: codec.Encode(&m), Due: s.messages.Last.Time()})
}

func (s *step) receive(key machine.Key) {
	m := store.LoadOpen[message](s, key)
	s.Delete(key)
	if m == nil {
		return
	}
	switch to := m.To.Key(); {
	case m.Kind == msgFanOut:
		s.fanOut(m.Event)
	case m.Kind == msgPage:
		s.fanOutPage(m.Event, m.Topic, m.Page)
	case m.Kind == msgToPeers:
		s.sendToPeers(m.ForPeers, m.Parties...)
	case m.Kind == msgEnded:
		s.refuseUntaken(to)
	case m.Kind == msgTrigger:
		s.startOnEvent(m.From, m.Event)
	case to.Group == objectstore.TransactionGroup:
		s.onTransactionMessage(to.Name, m)
	case to.Group == wfstate.Group:
		s.onWfMessage(to.Name, m)
	default:
		if r := s.open(to); r != nil {
			r.handle(m)
			r.advanceAndSave()
		} else if m.Reply != nil { // the scope had no effects to settle, and has closed already
			s.send(m.Reply.Key(), message{Kind: msgSettled, From: to.Name})
		}
	}
}
