package protocol

import (
	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// A Verb says what a command does.
type Verb string

// The verbs.
const (
	Start          Verb = "start"      // begins a conversation, or corrects its rejected request
	BaseVerdict    Verb = "checked"    // the verdict of base validation
	ContentVerdict Verb = "handled"    // the verdict of content validation, with the response if one is due
	EndTaken       Verb = "handed"     // the application has been given the conversation's end
	delivered      Verb = "stored"     // an attempt has reached the other party's mailbox
	explained      Verb = "explained"  // a sealed reason has reached the other party's mailbox
	Throttled      Verb = "throttled"  // the hub has refused one of the conversation's outcomes for a limit
	Delayed        Verb = "delayed"    // a fault of the hub keeps the received document from being read
	Carry          Verb = "carry"      // only holds a document, for a Restore that follows
	Restore        Verb = "restore"    // brings back a conversation that the hub has lost
	Withdraw       Verb = "withdraw"   // ends a conversation for which this party has not said success
	Abandon        Verb = "abandon"    // fails a conversation that a bridge's firm has given up, unless it is too late for that
	Faulted        Verb = "faulted"    // the application keeps failing at the conversation's work
	Reconsider     Verb = "reconsider" // asks the application again for a decision that it has left for later
	Flag           Verb = "flag"       // stores a notice, and belongs to no conversation
	Dismiss        Verb = "dismiss"    // ends a notice, likewise
)

// A Decision is the value of a verdict on a received document.
type Decision string

// The decisions.
const (
	Accepted Decision = "accepted"
	Rejected Decision = "rejected" // this document; a correction may follow
	Refused  Decision = "refused"  // the whole conversation
	Parked   Decision = "parked"   // the verdict will come later, in another command
)

// A Command is input that a party's own processes write.
type Command struct {
	Version int  `json:"version,omitzero"`
	Verb    Verb `json:"do"`
	Ref

	// About is the received document that a decision is about.
	About    Digest   `json:"about,omitzero"`
	Decision Decision `json:"decision,omitzero"`
	Reason   string   `json:"reason,omitzero"`
	// SealedReason is the real one, where Reason is a [FixedReason].
	SealedReason []byte `json:"sealed_reason,omitzero"`

	// Digest, Size and Seal describe a document to send.
	Digest  Digest `json:"digest,omitzero"`
	Size    int    `json:"size,omitzero"`
	Seal    Seal   `json:"sealed,omitzero"`
	Attempt int    `json:"attempt,omitzero"`

	// Terms are those of a new conversation, or of the notification of failure that a rejection may start.
	Terms   *Terms   `json:"terms,omitzero"`
	Options *Options `json:"options,omitzero"`

	Kept *Kept `json:"kept,omitzero"` // of a Restore

	// Header is that of a request, in a Start or its BaseVerdict. Duplicates applies to it.
	Header     *Header    `json:"header,omitzero"`
	Duplicates Duplicates `json:"duplicates,omitzero"`
	// Derived means that a Start's id follows from its header, so that it must not correct another identity.
	Derived bool `json:"derived,omitzero"`
	// Notify names the responder's own listeners, in a BaseVerdict.
	Notify []agreement.Party `json:"notify,omitempty"`
	// Final means that a rejection is a person's, so that the same bytes need not come again.
	Final bool `json:"final,omitzero"`
	// Remarks are those of content validation, on the document that a Start sends or a ContentVerdict is about.
	Remarks Remarks `json:"remarks,omitzero"`
	// Actor is the person who has given the command.
	Actor string `json:"actor,omitzero"`
	// Inferred makes this party a stand-in, and names what its outcome rests on.
	Inferred string `json:"inferred,omitzero"`
	// Anyway lets a Start follow an attempt that was never answered.
	Anyway bool `json:"anyway,omitzero"`

	Notice    *Notice `json:"notice,omitzero"` // of a Flag
	NoticeKey string  `json:"key,omitzero"`    // of a Dismiss
}

// Clipped returns the command with its reason as it is stored.
func (c Command) Clipped() Command {
	c.Reason = clipReason(c.Reason)
	return c
}

// Document describes the one to send, which the input at a position carries.
func (c Command) Document(at machine.Position) Document {
	return Document{c.Digest, c.Size, at.Sequence, at.Element, c.Seal}
}

// Options are the initiator's own choices, which the responder does not learn.
type Options struct {
	// AwaitCorrection delays the resend after a NAck by the time to acknowledge, so that a correction can replace it.
	AwaitCorrection bool `json:"await_correction,omitzero" cbor:"1,keyasint,omitempty"`
	// Unattended means that the party ran no handler at the start, so that Rules alone may accept the response.
	Unattended bool          `json:"unattended,omitzero" cbor:"2,keyasint,omitempty"`
	Rules      []pip.RuleSet `json:"rules,omitempty" cbor:"3,keyasint,omitempty"`
	// Unflagged means that the initiator allows duplicates, whatever the responder makes of them.
	Unflagged bool `json:"unflagged,omitzero" cbor:"4,keyasint,omitempty"`
}

// Encode returns the command as an element of input. It carries the document if that fits.
func (c Command) Encode(document []byte) []byte {
	if len(document) > InlineBytes {
		document = nil
	}
	return marshal(&struct {
		Command
		Document []byte `json:"document,omitzero"`
	}{c.Clipped(), document})
}
