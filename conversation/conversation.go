package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/pip"
)

// A Mode says how the parties agree on a conversation's end.
type Mode string

const (
	// Full agrees that every message was timely and well-formed, and then that the last document's content is valid.
	Full Mode = "full"
	// Communication agrees only on the first of those. It is faster, and the application may meet invalid content.
	Communication Mode = "communication"
	// None agrees on nothing, so the parties can end with different answers. It exists to demonstrate that.
	None Mode = "none"
)

// ParseMode reads a mode in either letter case. Empty means Full.
func ParseMode(s string) (Mode, error) {
	mode, err := protocol.ParseMode(s)
	return Mode(mode), err
}

// A Sync is one of a conversation's two agreements. Mode Full has both.
type Sync string

// The syncs.
const (
	SyncCommunication Sync = "communication"
	SyncApplication   Sync = "application"
)

// A Ref identifies a conversation, in the same way at both parties.
type Ref struct {
	ID        string          `json:"id"`
	PIP       pip.Code        `json:"pip"`
	Initiator agreement.Party `json:"initiator"`
	Responder agreement.Party `json:"responder"`
}

func (r Ref) String() string {
	return fmt.Sprintf("%s (%s, %s to %s)", r.ID, r.PIP, r.Initiator, r.Responder)
}

// A Conversation is one party's view of a conversation at one moment.
type Conversation struct {
	Ref
	// With is the other party.
	With    agreement.Party   `json:"with"`
	Sync    Mode              `json:"sync"`
	Limits  pip.Limits        `json:"limits"`
	Notify  []agreement.Party `json:"notify,omitempty"`
	RetryOf string            `json:"retry_of,omitempty"`
	// RetriedAs is the id of the latest conversation that tries this one again.
	RetriedAs string `json:"retried_as,omitempty"`
	// FirstID is the id under which the document was first sent, and Attempt counts from there. See [Request.Retry].
	FirstID string `json:"first_id"`
	Attempt int    `json:"attempt"`
	// Header is what the request says of itself. Only Kind is known of a request that has not passed base validation here,
	// and of one from before release 0.2.0.
	pip.Header
	// DuplicateOf is the id under which the same document was open or agreed when this one came. See [Duplicates].
	DuplicateOf string `json:"duplicate_of,omitempty"`
	// Skipped names the rule sets of this party that have judged nothing in one of the documents.
	Skipped []string `json:"skipped,omitempty"`
	// Outdated means that the other party runs release 0.1.0, which knows neither attempts nor duplicates.
	Outdated bool `json:"counterpart_outdated,omitzero"`
	// Sealed means that the hub cannot read the documents. Header then has no amounts, and refers to no other document.
	// Reasons are the real ones if this program has the key, but never in Result.
	Sealed bool `json:"sealed,omitzero"`
	// Began is when this party first learnt of it.
	Began time.Time `json:"began"`

	// State is the same at both parties once it is not open, except in mode None.
	State agreement.State `json:"state"`
	// Reason says why it failed.
	Reason string `json:"reason,omitempty"`
	// Result is that of the final agreement, or nil.
	Result *agreement.Result `json:"-"`
	// Inferred means that the other party is a stand-in, which a bridge runs for a firm that has installed nothing. It names
	// the receipt that the stand-in's outcome rests on, or is [agreement.NoReceipt].
	Inferred string `json:"inferred,omitempty"`
	// Unanswered means that it has failed for want of a receipt, so that the firm may have the document all the same.
	Unanswered bool `json:"unanswered,omitzero"`
	// AnsweredLate means that the firm has answered after the result, or has contradicted the answer that it rests on.
	AnsweredLate bool `json:"answered_late,omitzero"`
	// Reported is why the receiver of the last action found its content invalid after the success, in mode Communication.
	// The receiver has reported that with PIP 0A1.
	Reported string `json:"reported_with_0a1,omitempty"`
	// OtherBytes means that the success was reinstated after a restore, and is not about the documents held here.
	OtherBytes bool `json:"other_bytes,omitzero"`
	// Conflict says how the result contradicts the end that this party had before a restore of the hub, and Earlier is
	// the conversation as it was then. A person must settle it.
	Conflict string        `json:"conflict,omitempty"`
	Earlier  *Conversation `json:"-"`
	// Overruled means that this party's outcome was success, and the result is failure.
	Overruled bool `json:"overruled,omitzero"`

	// Awaiting says what the conversation waits for, and Until is the deadline for that, if it has one.
	Awaiting string    `json:"awaiting,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	// Deadline is the earliest moment at which a time limit can make the conversation fail. It is after Until while
	// resends remain. It is before Until if a message that arrived now would need this party's manager sooner. In that
	// case it keeps moving forward for as long as a manager runs.
	Deadline time.Time `json:"deadline,omitzero"`
	// InDoubt means that this party has submitted success in the final agreement, and must wait for the result.
	InDoubt bool `json:"in_doubt,omitzero"`
	// AwaitsAnswer means that Handle has left its decision for later, so that [Manager.Respond] or [Manager.Reject] is due.
	AwaitsAnswer bool `json:"awaits_answer,omitzero"`
	// Fault is why this party's application keeps failing at the conversation's work.
	Fault string `json:"fault,omitempty"`
	// Rejection is the other party's reason, while this party's document awaits its correction.
	Rejection string `json:"rejection,omitempty"`
	// EndTaken means that the application has been given the end, so that Ended is not called again.
	EndTaken bool `json:"end_taken,omitzero"`
	// TookEnd means that the end was given to the caller of this Send or Wait, so that no Ended function gets it.
	TookEnd bool `json:"-"`

	Request  DocumentInfo `json:"request,omitzero"`
	Response DocumentInfo `json:"response,omitzero"`
	Timeline []Event      `json:"timeline"`

	ledger *Ledger
	stored *protocol.Conversation
}

// DocumentInfo identifies a document's bytes. It is zero while there is no document.
type DocumentInfo struct {
	Digest string `json:"sha256"`
	Size   int    `json:"size"`
}

// An EventType says what happened in an [Event], or what an [Envelope] holds. Later releases may add types.
type EventType string

// The types.
const (
	EventRequest  EventType = "request"
	EventResponse EventType = "response"
	EventAck      EventType = "ack"
	EventNAck     EventType = "nack"
	EventRefuse   EventType = "refuse"
	EventDelay    EventType = "delay"    // the recipient cannot read the document yet, and keeps trying
	EventReason   EventType = "reason"   // only in an Envelope: the sealed reason of a rejection
	EventDecision EventType = "decision" // of this party's application
	EventReport   EventType = "report"   // of invalid content, with PIP 0A1
	EventOutcome  EventType = "outcome"
	EventResult   EventType = "result"
	EventSkipped  EventType = "skipped" // the rule set in Value has judged nothing
	EventWarning  EventType = "warning" // of a Schematron
)

// An Event is one line of a timeline.
type Event struct {
	At   time.Time `json:"at"`
	Type EventType `json:"type"`
	// By is the party that the event comes from. It is empty for a result.
	By      agreement.Party `json:"by,omitempty"`
	Attempt int             `json:"attempt,omitzero"`
	// Sync is set for an outcome or a result.
	Sync Sync `json:"sync,omitempty"`
	// Value is "success" or "failure" for an outcome or a result. For a decision it is "accepted", "rejected", "refused",
	// "parked" or "withdrawn", or "undecided" if the time to validate passed in mode Communication.
	Value  string `json:"value,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Actor is the person at this party who has caused it. See [WithActor].
	Actor string `json:"actor,omitempty"`
}

func (l *Ledger) view(s *protocol.Conversation) *Conversation {
	c := &Conversation{
		Ref: Ref(s.Ref), With: s.Other(), Sync: Mode(s.Terms.Mode), Limits: s.Terms.Limits(), Notify: s.Notify(),
		RetryOf: s.Terms.RetryOf, RetriedAs: s.RetriedAs, Began: s.Began(), State: agreement.StateOpen,
		Reason: l.reveal(s, s.Why, latest), Reported: l.reveal(s, s.Reported, latest), Sealed: s.Terms.Sealed(),
		OtherBytes: s.OtherBytes, EndTaken: s.EndTaken, ledger: l, stored: s,
		Request: DocumentInfo{string(s.In.Digest), s.In.Size}, Response: DocumentInfo{string(s.Out.Digest), s.Out.Size},
		FirstID: s.FirstID(), Attempt: s.Attempt(), Header: headerOf(s), DuplicateOf: s.DuplicateOf, Outdated: s.Outdated,
		AwaitsAnswer: s.AwaitsAnswer(), Fault: s.Fault(), Inferred: s.Inferred,
		Unanswered: s.Unanswered(), AnsweredLate: s.AnsweredLate,
	}
	if s.Initiates() {
		c.Request, c.Response = c.Response, c.Request
	}
	if s.End != "" {
		c.State = agreement.State(s.End)
	}
	if s.Result != nil {
		if result, err := agreement.ParseResult(s.Result); err == nil { // it was parsed before it was stored
			c.Result = &result
		}
	}
	if s.Earlier != nil {
		c.Conflict, c.Earlier = s.Conflict(), l.view(s.Earlier)
	}
	c.Awaiting, c.Until = s.Awaiting()
	c.Deadline = s.Deadline(l.readUntil())
	c.InDoubt = s.End == "" && s.FinalOutcome() == agreement.Success
	c.Overruled = s.End == agreement.Failure && s.FinalOutcome() == agreement.Success
	if s.AwaitsCorrection() {
		c.Rejection = l.reveal(s, s.Out.Reason, latest)
	}
	for i, e := range s.Events {
		event := Event{e.At.Time(), EventType(e.Type), "", e.Attempt, Sync(e.Sync), e.Value, l.reveal(s, e.Reason, i), ""}
		if e.Mine {
			event.By = s.Self
		} else if e.Type != protocol.EventResult {
			event.By = s.Other()
		}
		c.Timeline = append(c.Timeline, event)
		if e.Type == protocol.EventSkipped && !slices.Contains(c.Skipped, e.Value) {
			c.Skipped = append(c.Skipped, e.Value)
		}
	}
	for _, actor := range s.Actors {
		if actor.Event >= 0 && actor.Event < len(c.Timeline) {
			c.Timeline[actor.Event].Actor = actor.Name
		}
	}
	return c
}

func headerOf(s *protocol.Conversation) (h pip.Header) {
	if s.Header != nil {
		return pip.Header(*s.Header)
	}
	if p, err := pip.Builtin().Lookup(s.PIP); err == nil {
		h.Kind = p.Kind(pip.Request)
	}
	return h
}

// Received identifies the other party's document.
func (c *Conversation) Received() DocumentInfo {
	if c.With == c.Initiator {
		return c.Request
	}
	return c.Response
}

// NeedsResponse reports whether this party accepts the received document by responding to it.
func (c *Conversation) NeedsResponse() bool {
	return c.With == c.Initiator && c.Limits.TimeToPerform != 0
}

// Retryable reports whether this party has sent the request, and can try it again with [Request.Retry].
func (c *Conversation) Retryable() bool {
	return c.With == c.Responder && c.RetriedAs == "" && c.stored.CheckRetry(c.ID) == nil
}

// Succeeded reports whether the conversation has ended in success.
func (c *Conversation) Succeeded() bool { return c.State == agreement.StateSuccess }

// Agreed returns the other party's document, byte for byte, once the conversation has succeeded. It returns nil before
// that, after a failure, for the sender of a single action, and if OtherBytes or Conflict is set.
func (c *Conversation) Agreed(ctx context.Context) ([]byte, error) {
	if !c.Succeeded() || c.OtherBytes || c.Conflict != "" {
		return nil, nil
	}
	return c.ledger.document(ctx, c.stored, false)
}

// Document returns the request or the response, agreed or not, for people to look at. It is nil if there is none.
func (c *Conversation) Document(ctx context.Context, d pip.Direction) ([]byte, error) {
	own := c.stored.Initiates() == (d == pip.Request)
	body, err := c.ledger.document(ctx, c.stored, own)
	if !own && errors.Is(err, errDigest) { // the document was rejected for its wrong digest
		return nil, nil
	}
	if failedWithDamage(c.stored, err) {
		return nil, nil
	}
	return body, err
}

// failedWithDamage reports whether err is the loss of a failed conversation's document, which must not hold up its end.
func failedWithDamage(c *protocol.Conversation, err error) bool {
	return c.End == agreement.Failure && (errors.Is(err, documents.ErrDamaged) || errors.Is(err, seal.ErrNoKey))
}
