package bridging

import (
	"fmt"
	"strconv"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Kind says what an outgoing message carries.
type Kind string

// The kinds.
const (
	Document        Kind = "document"
	Acknowledgement Kind = "acknowledgement"
	Reply           Kind = "reply" // the transport's own receipt, which has none in turn
	// These report that an [Instance] has failed: to a firm that still waits for a response, and to one that may have finished.
	Exception    Kind = "exception"
	Notification Kind = "notification"
)

const (
	// After a fault of the transport the pause starts at firstPause, and doubles up to longestPause.
	firstPause, longestPause = 500 * time.Millisecond, 5 * time.Minute
	// faultsToReport is how often one message fails before a person is told.
	faultsToReport = 3
	// An acknowledgement or a reply belongs to no conversation. It has the usual limits of one, and outlasts a long weekend.
	ownWait, ownResends, ownLifetime = 2 * time.Hour, 3, 5 * 24 * time.Hour
)

// An Outgoing is a message to the other firm.
type Outgoing struct {
	Kind Kind `json:"kind" cbor:"1,keyasint"`
	// Ref and About are the conversation and the digest of a Document.
	Ref   protocol.Ref    `json:"ref,omitzero" cbor:"2,keyasint,omitempty"`
	About protocol.Digest `json:"about,omitzero" cbor:"3,keyasint,omitempty"`
	// Text is the body of a Reply, or the reason of an Exception or a Notification.
	Text []byte `json:"text,omitzero" cbor:"4,keyasint,omitempty"`
	// Numbers are those that it is sent with, if it is EDI. Number is set if the bridge has chosen them.
	Numbers edi.Numbers `json:"numbers,omitzero" cbor:"5,keyasint,omitempty"`
	Number  uint64      `json:"number,omitzero" cbor:"6,keyasint,omitempty"`
	// AwaitsAcknowledgement means that a positive receipt of the transport does not decide, since an acknowledgement of
	// EDI or a response is due.
	AwaitsAcknowledgement bool `json:"awaits_acknowledgement,omitzero" cbor:"7,keyasint,omitempty"`
	// Wait is the time for a receipt, after which it is sent again while Resends are left. Nothing is sent after Deadline.
	Wait     duration.Duration `json:"wait" cbor:"8,keyasint"`
	Resends  int               `json:"resends,omitzero" cbor:"9,keyasint,omitempty"`
	Deadline codec.Time        `json:"deadline" cbor:"10,keyasint"`
	Began    codec.Time        `json:"began,omitzero" cbor:"11,keyasint,omitempty"`

	Packed Packed `json:"packed,omitzero" cbor:"12,keyasint,omitempty"`
	// Tries counts all transmissions, and Faults those that have failed in a row. The next waits until Next.
	Tries  int        `json:"-" cbor:"13,keyasint,omitempty"`
	Faults int        `json:"-" cbor:"14,keyasint,omitempty"`
	Next   codec.Time `json:"-" cbor:"15,keyasint,omitempty"`
	// Done means that it is not transmitted any more.
	Done bool `json:"-" cbor:"16,keyasint,omitempty"`
	// Receipt is the digest of the transport's first receipt, and Verdict the first answer that counts.
	Receipt protocol.Digest `json:"-" cbor:"17,keyasint,omitempty"`
	Verdict *verdict        `json:"-" cbor:"18,keyasint,omitempty"`
	// Arrivals counts the transmissions that may have reached the firm. Unclear means that an answer did not count.
	Arrivals int  `json:"-" cbor:"19,keyasint,omitempty"`
	Unclear  bool `json:"-" cbor:"20,keyasint,omitempty"`
	// Answers says, for people, what an Acknowledgement or a report of failure is about.
	Answers string `json:"answers,omitzero" cbor:"21,keyasint,omitempty"`
	// Failed is the instance that an Exception or a Notification reports.
	Failed ID `json:"failed,omitzero" cbor:"22,keyasint,omitempty"`
	// LastTry means that it is given up at Next, since its instance ends when no resend is left.
	LastTry bool `json:"-" cbor:"23,keyasint,omitempty"`
}

// A Packed is a message in its transport's form. It is stored before it is sent, so that each resend has the same bytes.
type Packed struct {
	ID      string `json:"id" cbor:"1,keyasint,omitempty"`
	Message Stored `json:"message,omitzero" cbor:"2,keyasint,omitempty"`
	// Covered is what a receipt must have the hash of, and MIC is the hash that is expected.
	Covered Stored `json:"covered,omitzero" cbor:"3,keyasint,omitempty"`
	MIC     []byte `json:"mic,omitzero" cbor:"4,keyasint,omitempty"`
	URL     string `json:"url,omitzero" cbor:"5,keyasint,omitempty"` // that a Reply was asked for at
	// Instance is the one that an action belongs to, and Header describes the action in the transport's own form.
	Instance ID     `json:"instance,omitzero" cbor:"6,keyasint,omitempty"`
	Header   []byte `json:"header,omitzero" cbor:"7,keyasint,omitempty"`
}

// FindOutgoing returns a message to the other firm, or nil.
func FindOutgoing(get Getter, with agreement.Party, id ID) (*Outgoing, error) {
	return find[Outgoing](get, keyOf(kindOutgoing, with, id))
}

func (s step) newOutgoing(kind Kind, text []byte) *Outgoing {
	return &Outgoing{
		Kind: kind, Text: text, Wait: duration.Duration(ownWait), Resends: ownResends, Began: s.now(),
		Deadline: s.now().Add(ownLifetime),
	}
}

func (s step) save(id ID, out *Outgoing) {
	entry := machine.Entry{Value: codec.Encode(out), Due: out.Deadline.Time(), Closed: out.Done}
	switch {
	case out.Packed.ID == "":
		entry.Work = machine.Work{Kind: WorkPack}
	case out.Next == 0:
		entry.Work = machine.Work{Kind: WorkTransmit, ID: strconv.Itoa(out.Tries)}
	default:
		entry.Due = min(out.Next, out.Deadline).Time()
	}
	s.tx.Put(keyOf(kindOutgoing, s.with, id), entry)
}

func (s step) onSend(id ID, out *Outgoing) {
	if load[Outgoing](s, kindOutgoing, id) != nil || s.ending(id).End != nil || out.Deadline <= s.now() {
		return
	}
	out.Began, out.Packed = s.now(), Packed{}
	s.number(id, out, false)
	s.save(id, out)
}

// onPacked takes the first packing of a message. If a restore has lost the entry, it comes back with its numbers.
func (s step) onPacked(id ID, packed *Outgoing) {
	out := load[Outgoing](s, kindOutgoing, id)
	if packed.Packed.ID == "" || out != nil && out.Packed.ID != "" {
		return
	} else if out == nil {
		out = packed
		out.Done = s.ending(id).End != nil || out.Deadline <= s.now()
	}
	out.Packed, out.Numbers, out.Number = packed.Packed, packed.Numbers, packed.Number
	out.Wait, out.Resends, out.Next, out.Faults = packed.Wait, packed.Resends, 0, 0
	s.claim(id, out)
	if out.Packed.Instance != "" {
		s.onActionPacked(id, out)
	}
	if out.Failed != "" { // a restore may have lost that
		in := s.instance(out.Failed)
		in.Reported = true
		putClosed(s, kindInstance, out.Failed, in)
	}
	s.save(id, out)
}

// Sent is how one transmission has gone, or why a message could not be packed.
type Sent struct {
	Try int `json:"try,omitzero"`
	// Fault is why it has failed, or "". It may have arrived all the same, unless Unsent is set.
	Fault  string `json:"fault,omitzero"`
	Unsent bool   `json:"unsent,omitzero"`
	// Final means that the transport has no receipt for it.
	Final   bool     `json:"final,omitzero"`
	Receipt *Receipt `json:"receipt,omitzero"`
}

func (s step) onSent(id ID, sent *Sent) {
	if out := load[Outgoing](s, kindOutgoing, id); out != nil && out.Packed.ID != "" && sent.Try == out.Tries && !out.Done &&
		!sent.Unsent {
		out.Arrivals++
		s.save(id, out)
	}
	if sent.Receipt != nil {
		s.onReceipt(id, sent.Receipt)
	}
	out := load[Outgoing](s, kindOutgoing, id)
	if out != nil && sent.Fault == "" {
		s.setFault("transport", "")
	}
	if out == nil || out.Done || sent.Try != out.Tries && !sent.Final {
		return
	}
	if out.Packed.ID != "" {
		out.Tries++
	}
	switch {
	case sent.Final:
		out.Done = true
	case sent.Fault != "":
		out.Next = s.now().Add(min(firstPause<<min(out.Faults, 16), longestPause))
		out.Faults++
		if out.Faults >= faultsToReport {
			s.setFault("transport", fmt.Sprintf("%s cannot be reached, and its messages wait: %s", s.with, sent.Fault))
		}
	case out.Resends > 0:
		out.Resends, out.Faults, out.Next = out.Resends-1, 0, s.now().Add(time.Duration(out.Wait))
	case out.Packed.Instance != "":
		out.LastTry, out.Next = true, s.now().Add(time.Duration(out.Wait))
	default:
		out.Next = out.Deadline
	}
	s.save(id, out)
}

// onDue resends a message, or gives it up. A conversation ends by its own deadline.
func (s step) onDue(id ID, out *Outgoing) {
	out.Next, out.Done = 0, out.Deadline <= s.now() || out.LastTry
	switch {
	case out.Done && out.Kind != Document:
		s.flag(s.notice(string(id), "%s has not been confirmed by %s in %v, and is given up", out.name(), s.with,
			duration.Duration(s.tx.Now().Sub(out.Began.Time()).Round(time.Second))))
	case out.LastTry:
		reason := fmt.Sprintf("no acknowledgment came (%d sent, %v each)", out.Arrivals, out.Wait)
		s.tell(s.with, protocol.Command{Verb: protocol.Abandon, Ref: out.Ref, Reason: reason})
	}
	s.save(id, out)
}

func (out *Outgoing) name() string {
	if out.Kind == Acknowledgement {
		return fmt.Sprintf("our acknowledgement %s of its %s", out.Numbers.Interchange, out.Answers)
	} else if out.Failed != "" {
		return "our report that " + out.Answers + " has failed"
	}
	return out.Packed.ID
}
