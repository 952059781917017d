package protocol

import (
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Conversation is one party's side of one run of a PIP, as it is stored.
type Conversation struct {
	Ref  `cbor:"-"`
	Self agreement.Party `cbor:"-"`

	Terms   Terms    `cbor:"1,keyasint"`
	Options Options  `cbor:"2,keyasint,omitempty"`
	Out     Outgoing `cbor:"3,keyasint,omitempty"`
	In      Incoming `cbor:"4,keyasint,omitempty"`

	PerformBy     codec.Time `cbor:"5,keyasint,omitempty"`
	Communication SyncState  `cbor:"6,keyasint,omitempty"`
	Application   SyncState  `cbor:"7,keyasint,omitempty"`
	RepeatAt      codec.Time `cbor:"8,keyasint,omitempty"` // when to repeat the outcomes, if no result has come

	// End is the final result or, in mode none, this party's own outcome.
	End      agreement.Verdict `cbor:"9,keyasint,omitempty"`
	Why      string            `cbor:"10,keyasint,omitempty"` // of a failure
	Result   []byte            `cbor:"11,keyasint,omitempty"`
	EndTaken bool              `cbor:"12,keyasint,omitempty"` // by the application, which closes the entry

	Events Timeline `cbor:"13,keyasint,omitempty"`
	// Reported is why the last action's content was found invalid after a success, in mode communication.
	Reported string `cbor:"14,keyasint,omitempty"`
	// RetriedAs is the id of the latest conversation that tries this one again.
	RetriedAs string `cbor:"15,keyasint,omitempty"`
	// OtherBytes means that the result is a success, and that these documents are not the agreed ones.
	OtherBytes bool `cbor:"16,keyasint,omitempty"`
	// SyncedAt is when the other party's communication success was stored, in mode full.
	SyncedAt codec.Time `cbor:"17,keyasint,omitempty"`
	// Restored means that the party has brought the conversation back after a restore of the hub.
	Restored bool `cbor:"18,keyasint,omitempty"`
	// Earlier is the conversation as it had ended before a restore, if the present result contradicts that.
	Earlier *Conversation `cbor:"19,keyasint,omitempty"`
	// Listed means that FeedEnded has the conversation, from a marker that the restored one has replaced.
	Listed bool `cbor:"20,keyasint,omitempty"`

	// Header is nil until the request has passed base validation here.
	Header      *Header `cbor:"21,keyasint,omitempty"`
	DuplicateOf string  `cbor:"22,keyasint,omitempty"`
	// Listeners are the responder's own, besides those in the terms.
	Listeners []agreement.Party `cbor:"23,keyasint,omitempty"`
	Actors    []Actor           `cbor:"24,keyasint,omitempty"`
	Withdrawn bool              `cbor:"25,keyasint,omitempty"` // by this party
	// Outdated means that the other party's messages are those of release 0.1.0.
	Outdated bool `cbor:"26,keyasint,omitempty"`
	// Faulty names the work that has kept failing, for FaultReason.
	Faulty      string `cbor:"27,keyasint,omitempty"`
	FaultReason string `cbor:"28,keyasint,omitempty"`
	// Inferred names what the stand-in's outcome rests on, if one of the parties is a stand-in. StandsIn means that it is
	// this one.
	Inferred string `cbor:"29,keyasint,omitempty"`
	StandsIn bool   `cbor:"30,keyasint,omitempty"`
	// AnsweredLate means that the firm has said something after the receipt that the result rests on, or after the result.
	AnsweredLate bool `cbor:"31,keyasint,omitempty"`
	// Corrected has the documents that this party has replaced after a NAck.
	Corrected []Digest `cbor:"32,keyasint,omitempty"`
	// Reasons are those of both parties, in a sealed conversation.
	Reasons []SealedReason `cbor:"33,keyasint,omitempty"`
}

// A Document refers to a document by its digest, and by the position of the input that carried it.
type Document struct {
	Digest   Digest `cbor:"1,keyasint,omitempty"`
	Size     int    `cbor:"2,keyasint,omitempty"`
	Sequence uint64 `cbor:"3,keyasint,omitempty"`
	Element  int    `cbor:"4,keyasint,omitempty"`
	Seal     Seal   `cbor:"20,keyasint,omitempty" json:",omitzero"` // the numbers below 20 are for the types that embed this one
}

// At is the position of the input that carried the document.
func (d Document) At() machine.Position {
	return machine.Position{Sequence: d.Sequence, Element: d.Element}
}

// Outgoing is the state of the action that this party sends.
type Outgoing struct {
	Document
	Attempt int        `cbor:"5,keyasint,omitempty"`
	Stored  bool       `cbor:"6,keyasint,omitempty"` // this attempt has reached the mailbox
	Due     codec.Time `cbor:"7,keyasint,omitempty"`
	Signal  Type       `cbor:"8,keyasint,omitempty"` // the Ack or NAck in force for this digest
	Reason  string     `cbor:"9,keyasint,omitempty"`
	NAcked  int        `cbor:"10,keyasint,omitempty"` // the last attempt whose NAck has been counted
	Delay   string     `cbor:"11,keyasint,omitempty"` // the reason of the recipient's latest delay
	Final   bool       `cbor:"12,keyasint,omitempty"` // the NAck is a person's
}

// Incoming is the state of the action that this party receives.
type Incoming struct {
	Document
	Attempt  int         `cbor:"5,keyasint,omitempty"`
	Signal   Type        `cbor:"6,keyasint,omitempty"` // empty until base validation has answered
	Reason   string      `cbor:"7,keyasint,omitempty"`
	Decision Decision    `cbor:"8,keyasint,omitempty"` // the application's
	Due      codec.Time  `cbor:"9,keyasint,omitempty"` // of a correction, or of the application's decision
	Replaced []Rejection `cbor:"10,keyasint,omitempty"`
	Lapsed   bool        `cbor:"11,keyasint,omitempty"` // the time to validate passed after the success, in mode communication
	Delayed  int         `cbor:"12,keyasint,omitempty"` // the last attempt for which a delay was sent
	Delay    string      `cbor:"13,keyasint,omitempty"` // its reason
	Final    bool        `cbor:"14,keyasint,omitempty"` // the NAck is a person's
}

func (in *Incoming) decided() bool { return in.Decision != "" && in.Decision != Parked }

// rejection returns the index in Replaced of a document, or -1.
func (in *Incoming) rejection(d Digest) int {
	return slices.IndexFunc(in.Replaced, func(r Rejection) bool { return r.Digest == d })
}

// A Rejection remembers the NAck of a document that has been replaced, since a NAck is final for its digest.
type Rejection struct {
	Digest Digest `cbor:"1,keyasint"`
	Reason string `cbor:"2,keyasint"`
}

// A SyncState is this party's outcome in one sync, and that sync's result.
type SyncState struct {
	Outcome agreement.Verdict `cbor:"1,keyasint,omitempty"`
	Reason  string            `cbor:"2,keyasint,omitempty"`
	Result  agreement.Verdict `cbor:"3,keyasint,omitempty"`
}

// Load reads a conversation's entry.
func Load(self agreement.Party, key machine.Key, entry machine.Entry) (*Conversation, error) {
	c, err := codec.Decode[Conversation](entry.Value)
	c.Ref, _ = RefOf(key)
	c.Self = self
	if c.Earlier != nil {
		c.Earlier.Ref, c.Earlier.Self = c.Ref, self
	}
	return c, err
}

// Began is the time of the first event, which every stored conversation has.
func (c *Conversation) Began() time.Time { return c.Events[0].At.Time() }

// Initiates reports whether this party sends the request.
func (c *Conversation) Initiates() bool { return c.Self == c.Initiator }

// Other is the counterpart.
func (c *Conversation) Other() agreement.Party {
	if c.Initiates() {
		return c.Responder
	}
	return c.Initiator
}

// Marker reports whether the entry only records a result of failure, for a conversation that this party never saw.
func (c *Conversation) Marker() bool { return c.End != "" && c.In.Digest == "" && c.Out.Digest == "" }

// ReceivesLast reports whether the last action comes to this party.
func (c *Conversation) ReceivesLast() bool { return c.Initiates() == c.Terms.TwoAction() }

// exchanging reports whether actions and signals can still change this party's outcome.
func (c *Conversation) exchanging() bool { return c.End == "" && c.Communication == SyncState{} }

// checking reports whether the received document awaits base validation.
func (c *Conversation) checking() bool {
	return c.exchanging() && c.In.Digest != "" && c.In.Signal == ""
}

// AwaitsAnswer reports whether the application has left its decision for later.
func (c *Conversation) AwaitsAnswer() bool { return c.Deciding() && c.In.Decision == Parked }

// Postponed reports whether the application has ever left its decision for later.
func (c *Conversation) Postponed() bool {
	return slices.ContainsFunc(c.Events, func(e Event) bool { return e.Type == EventDecision && e.Value == string(Parked) })
}

// WaitBegan is when the conversation came to wait for this party's answer or correction.
func (c *Conversation) WaitBegan() time.Time {
	for _, e := range slices.Backward(c.Events) {
		if e.Type == EventDecision && e.Value == string(Parked) || e.Type == NAck && !e.Mine {
			return e.At.Time()
		}
	}
	return c.Began()
}

// Deciding reports whether the application owes a decision on the received document.
func (c *Conversation) Deciding() bool {
	switch {
	case c.OtherBytes || c.In.Signal != Ack || c.In.decided():
		return false
	case !c.ReceivesLast():
		return c.exchanging()
	case c.Terms.Mode == CommunicationOnly:
		return c.End == agreement.Success && !c.In.Lapsed
	case c.Terms.Mode == Full && c.Communication.Result != agreement.Success:
		return false
	}
	return c.End == "" && c.Application.Outcome == ""
}

// OutcomeDigest is the digest of the terms and both documents.
func (c *Conversation) OutcomeDigest() string {
	if c.Initiates() {
		return c.Terms.OutcomeDigest(c.Out.Digest, c.In.Digest)
	}
	return c.Terms.OutcomeDigest(c.In.Digest, c.Out.Digest)
}

func (c *Conversation) request() Digest {
	if c.Initiates() {
		return c.Out.Digest
	}
	return c.In.Digest
}

func (c *Conversation) ownAction() Type   { return actionOf(c.Initiates()) }
func (c *Conversation) theirAction() Type { return actionOf(!c.Initiates()) }

func actionOf(initiator bool) Type {
	if initiator {
		return Request
	}
	return Response
}

func (c *Conversation) syncState(sync Sync) *SyncState {
	if sync == Application {
		return &c.Application
	}
	return &c.Communication
}

// AwaitsCorrection reports whether the action has a NAck, and its resend is held back for a corrected document.
func (c *Conversation) AwaitsCorrection() bool {
	return c.exchanging() && c.Out.Signal == NAck && c.Out.NAcked == c.Out.Attempt
}

// Correctable reports whether another document can replace this party's action.
func (c *Conversation) Correctable() bool {
	return c.exchanging() && c.Out.Signal == NAck && c.Out.Attempt <= c.Terms.Retries
}

// FinalOutcome is this party's outcome in the final agreement, or "" while its manager has yet to submit one.
func (c *Conversation) FinalOutcome() agreement.Verdict {
	if c.Terms.Mode == None {
		return c.End
	}
	return c.syncState(c.Terms.Mode.Final()).Outcome
}
