// Package bridging is the bridge's state machine. It stands between the managers of a party's stand-ins and the transports
// that reach their firms. It knows no transport: it keeps messages, numbers them, resends them, and turns receipts into
// verdicts and results into acknowledgements.
package bridging

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Machine is one party's bridge. Only that party's own processes write its input.
type Machine struct {
	Namespace subject.Namespace
	Party     agreement.Party
}

// The kinds of work.
const (
	WorkRead     = "read" // starts the conversations of a received message, and reads its acknowledgements
	WorkPack     = "pack"
	WorkTransmit = "transmit"
)

// The kinds of entry. Only the first two are ever open.
const (
	kindIncoming = "in"
	kindOutgoing = "out"
	kindBatch    = "batch"
	kindEnd      = "end"
	kindStored   = "stored"
	kindNumber   = "number"
	kindCounter  = "counter"
	kindFault    = "fault"
	kindCopy     = "copy"
	kindInstance = "instance"
)

// An ID is a short hash that names a message or a conversation, among those of one counterpart.
type ID string

// IDOf hashes some names.
func IDOf(names ...string) ID { return ID(protocol.Sum([]byte(strings.Join(names, "\n")))[:24]) }

// ConversationID names a conversation, and the message that carries its request to the other firm.
func ConversationID(r protocol.Ref) ID { return IDOf(r.ID, r.Key().Name) }

func keyOf(kind string, with agreement.Party, id ID) machine.Key {
	return machine.Key{Group: kind + "/" + string(with) + "/" + string(id)}
}

// ParseKey returns the counterpart and the id of an entry.
func ParseKey(key machine.Key) (with agreement.Party, id ID) {
	_, rest, _ := strings.Cut(key.Group, "/")
	party, name, _ := strings.Cut(rest, "/")
	return agreement.Party(party), ID(name)
}

// A Getter reads an entry, as [machine.State.Get] does.
type Getter = protocol.Getter

// find returns an entry's value, or nil.
func find[T any](get Getter, key machine.Key) (*T, error) {
	entry, ok, err := get(key)
	if !ok || err != nil {
		return nil, err
	}
	return codec.Decode[T](entry.Value)
}

// Blobs returns what an open entry needs of the input and the object store.
func Blobs(c machine.Change) ([]Blob, error) {
	if strings.HasPrefix(c.Key.Group, kindIncoming+"/") {
		in, err := codec.Decode[Incoming](c.Entry.Value)
		return []Blob{in.Raw.Body}, err
	}
	out, err := codec.Decode[Outgoing](c.Entry.Value)
	return []Blob{out.Packed.Message.Body, out.Packed.Covered.Body}, err
}

// A step is one command or one timer, for one counterpart.
type step struct {
	Machine
	tx   *machine.Tx
	with agreement.Party
}

// load is find inside a step.
func load[T any](s step, kind string, id ID) *T {
	entry, ok := s.tx.Get(keyOf(kind, s.with, id))
	if !ok {
		return nil
	}
	v, err := codec.Decode[T](entry.Value)
	s.tx.Fail(err)
	return v
}

func putClosed[T any](s step, kind string, id ID, v *T) {
	s.tx.Put(keyOf(kind, s.with, id), machine.Entry{Value: codec.Encode(v), Closed: true})
}

func (s step) now() codec.Time { return codec.At(s.tx.Now()) }

// Step implements [machine.Machine]. Every command may come any number of times.
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	var c Command
	err := json.Unmarshal(in.Data, &c)
	if c.Version > version {
		tx.Fail(fmt.Errorf("%w: a command of the bridge has version %d", machine.ErrNewer, c.Version))
	}
	if with, nameErr := agreement.ParseParty(string(c.With)); err != nil || nameErr != nil || with != c.With {
		deadletter.Keep(tx, in.Position,
			agreement.Refusal{Code: agreement.CodeInvalid, Message: "this is no command of a bridge"})
		return
	}
	for _, blob := range c.Blobs() {
		blob.Sequence, blob.Element = in.Position.Sequence, in.Position.Element
	}
	switch s := (step{m, tx, c.With}); {
	case c.Received != nil:
		s.onReceived(c.ID, c.Received, c.ReplyTo)
	case c.Batch != nil:
		s.onBatch(c.ID, c.Batch)
	case c.Answer != nil:
		s.onAnswer(c.Answer)
	case c.CopyOf != nil:
		s.onCopy(c.ID, c.CopyOf)
	case c.Read:
		s.onRead(c.ID)
	case c.Send != nil:
		s.onSend(c.ID, c.Send)
	case c.Packed != nil:
		s.onPacked(c.ID, c.Packed)
	case c.Sent != nil:
		s.onSent(c.ID, c.Sent)
	case c.Receipt != nil:
		s.onReceipt(c.ID, c.Receipt)
	case c.Action != nil:
		s.onAction(c.ID, c.Action)
	case c.Failure != nil:
		s.onFailure(c.ID, c.Failure)
	case c.Ended != nil:
		s.onEnded(c.ID, *c.Ended)
	}
}

// Expire implements [machine.Machine]. Only an outgoing message has timers.
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	with, id := ParseKey(key)
	s := step{m, tx, with}
	s.onDue(id, load[Outgoing](s, kindOutgoing, id))
}

// tell gives a command to the manager of this party, or of its stand-in.
func (s step) tell(party agreement.Party, c protocol.Command) {
	s.tx.Send(machine.Output{Subject: s.Namespace.PartyQueue(string(party), 0).Self(), Data: c.Encode(nil)})
}

func (s step) flag(n protocol.Notice) {
	s.tell(s.Party, protocol.Command{Verb: protocol.Flag, Notice: &n})
}

func (s step) dismiss(key string) {
	s.tell(s.Party, protocol.Command{Verb: protocol.Dismiss, NoticeKey: key})
}

// notice is about the counterpart, and about none of its conversations.
func (s step) notice(subject, format string, args ...any) protocol.Notice {
	ref := protocol.Ref{Initiator: s.Party, Responder: s.with}
	detail := text.Clip(fmt.Sprintf(format, args...), agreement.MaxReasonBytes)
	return protocol.Notice{Cause: protocol.CauseBridge, Ref: ref, Subject: subject, Detail: detail}
}

// setFault keeps one notice for each subject and counterpart, however many messages meet the fault. "" ends it.
func (s step) setFault(subject, detail string) {
	flagged := load[bool](s, kindFault, ID(subject))
	if stands := flagged != nil && *flagged; stands == (detail != "") {
		return
	}
	putClosed(s, kindFault, ID(subject), new(detail != ""))
	if n := s.notice(subject, "%s", detail); detail == "" {
		s.dismiss(n.Key())
	} else {
		s.flag(n)
	}
}
