package bridging

import (
	"cmp"
	"errors"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// MaxDocuments bounds those that one acknowledgement is about, so that they and the acknowledgement each fit one step.
const MaxDocuments = 5000

// An Incoming is a message that a transport has authenticated.
type Incoming struct {
	// Name is for people, such as "AS2 message <1@acme>".
	Name string `json:"name" cbor:"1,keyasint"`
	Raw  Stored `json:"raw" cbor:"2,keyasint"`
	// Content tells a repeat from another message with the same id.
	Content protocol.Digest `json:"content,omitzero" cbor:"3,keyasint,omitempty"`
	// ReplyHeader and Reply are the transport's receipt, which every repeat gets too.
	ReplyHeader string     `json:"reply_header,omitzero" cbor:"4,keyasint,omitempty"`
	Reply       []byte     `json:"reply,omitzero" cbor:"5,keyasint,omitempty"`
	At          codec.Time `json:"at,omitzero" cbor:"6,keyasint,omitempty"`
	// Refusal is why Reply is negative, in the transport's own form. Copy means that only Reply is new in this message.
	Refusal []byte `json:"refusal,omitzero" cbor:"7,keyasint,omitempty"`
	Copy    bool   `json:"copy,omitzero" cbor:"8,keyasint,omitempty"`
	// Instance is the one that an action belongs to.
	Instance ID `json:"instance,omitzero" cbor:"9,keyasint,omitempty"`
}

// FindIncoming returns a received message, or nil.
func FindIncoming(get Getter, with agreement.Party, id ID) (*Incoming, error) {
	return find[Incoming](get, keyOf(kindIncoming, with, id))
}

// onReceived stores a message. The first with an id stands.
func (s step) onReceived(id ID, in *Incoming, replyTo string) {
	if first := load[Incoming](s, kindIncoming, id); first != nil {
		if in.Raw.RNIF && in.Raw.Body.Digest != first.Raw.Body.Digest { // a signal names the bytes that it answers
			return
		}
		in = first
	} else {
		in.At = cmp.Or(in.At, s.now())
		entry := machine.Entry{Value: codec.Encode(in), Work: machine.Work{Kind: WorkRead}, Closed: in.Copy}
		s.tx.Put(keyOf(kindIncoming, s.with, id), entry)
		putClosed(s, kindStored, ID(in.Raw.Body.Digest), &in.Raw)
	}
	if replyTo == "" || in.Reply == nil {
		return
	}
	if in.Instance != "" {
		s.repeatException(in.Instance)
	}
	id = IDOf("reply", string(id))
	out := s.newOutgoing(Reply, in.Reply)
	out.Packed = Packed{ID: "the receipt for " + in.Name, Message: Stored{Header: in.ReplyHeader}, URL: replyTo}
	if earlier := load[Outgoing](s, kindOutgoing, id); earlier != nil {
		out.Tries = earlier.Tries + 1
	}
	s.save(id, out)
}

func (s step) onRead(id ID) {
	if in := load[Incoming](s, kindIncoming, id); in != nil {
		putClosed(s, kindIncoming, id, in)
	}
}

// FindOriginal returns the conversation whose request a received document has been found to be a copy of, or nil.
func FindOriginal(get Getter, with agreement.Party, document protocol.Digest) (*protocol.Ref, error) {
	return find[protocol.Ref](get, keyOf(kindCopy, with, ID(document)))
}

func (s step) onCopy(id ID, original *protocol.Ref) {
	if load[protocol.Ref](s, kindCopy, id) == nil {
		putClosed(s, kindCopy, id, original)
	}
}

// A Batch is the documents that one acknowledgement is due for.
type Batch struct {
	Subject edi.Subject `json:"subject" cbor:"1,keyasint"`
	// Conversations has one for each document. It is "" for one that is rejected already.
	Conversations []ID `json:"conversations,omitempty" cbor:"2,keyasint,omitempty"`
}

// An End is how a stand-in's conversation has ended.
type End struct {
	Agreed bool `json:"agreed,omitzero" cbor:"1,keyasint,omitempty"`
	// Counted means that the result rests on a receipt.
	Counted bool `json:"counted,omitzero" cbor:"2,keyasint,omitempty"`
	// Reason is that of a failure, for a transport that can report one.
	Reason string `json:"reason,omitzero" cbor:"3,keyasint,omitempty"`
}

// An ending is a conversation's end or, until that comes, the batches that wait for it.
type ending struct {
	End     *End     `cbor:"1,keyasint,omitempty"`
	Waiting []waiter `cbor:"2,keyasint,omitempty"`
	// Instances has more than one if the firm has sent a single action's document again.
	Instances []ID `cbor:"3,keyasint,omitempty"`
}

// A waiter is a batch whose documents before Next have all ended. It waits for one at a time, so that each step is small.
type waiter struct {
	Batch ID  `cbor:"1,keyasint"`
	Next  int `cbor:"2,keyasint"`
}

func (s step) ending(id ID) *ending { return cmp.Or(load[ending](s, kindEnd, id), new(ending)) }

func (s step) onBatch(id ID, b *Batch) {
	if load[Batch](s, kindBatch, id) == nil && len(b.Conversations) == len(b.Subject.Documents) {
		putClosed(s, kindBatch, id, b)
		s.advance(waiter{id, 0})
	}
}

// onEnded takes a result. The first stands.
func (s step) onEnded(id ID, end End) {
	e := s.ending(id)
	if e.End != nil {
		return
	}
	putClosed(s, kindEnd, id, &ending{End: &end, Instances: e.Instances})
	for _, w := range e.Waiting {
		s.advance(w)
	}
	if out := load[Outgoing](s, kindOutgoing, id); out != nil {
		s.checkLate(out, end)
		out.Done = true
		s.save(id, out)
	}
	for _, instance := range e.Instances {
		s.settle(instance, load[Instance](s, kindInstance, instance), end)
	}
}

// advance sends a batch's acknowledgement once all of its conversations have ended. Only a success is accepted in it.
func (s step) advance(w waiter) {
	b := load[Batch](s, kindBatch, w.Batch)
	for ; w.Next < len(b.Conversations); w.Next++ {
		if id := b.Conversations[w.Next]; id != "" {
			if e := s.ending(id); e.End == nil {
				e.Waiting = append(e.Waiting, w)
				putClosed(s, kindEnd, id, e)
				return
			}
		}
	}
	// After a restore it may have been sent already. Packing it takes no room in this step, which may end many batches.
	if load[Outgoing](s, kindOutgoing, w.Batch) == nil {
		out := s.newOutgoing(Acknowledgement, nil)
		out.Numbers.Syntax, out.Answers = edi.X12, b.Subject.Name()
		if b.Subject.Form == edi.FormCONTRL {
			out.Numbers.Syntax = edi.EDIFACT
		}
		s.number(w.Batch, out, true)
		s.save(w.Batch, out)
	}
}

// Acknowledge returns the interchange of an outgoing acknowledgement. It depends on the state alone.
func Acknowledge(get Getter, with agreement.Party, id ID, out *Outgoing) (edi.Form, []byte, error) {
	b, err := find[Batch](get, keyOf(kindBatch, with, id))
	if b == nil || err != nil {
		return "", nil, cmp.Or(err, errors.New("the acknowledgement has no batch"))
	}
	for i, conversation := range b.Conversations {
		e, err := find[ending](get, keyOf(kindEnd, with, conversation))
		if err != nil {
			return "", nil, err
		} else if e == nil || e.End == nil || !e.End.Agreed {
			b.Subject.Reject(i)
		}
	}
	return b.Subject.Form, []byte(b.Subject.Acknowledgement(out.Control(), out.Began.Time())), nil
}
