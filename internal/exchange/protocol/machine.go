// Package protocol is the conversation manager's state machine: one party's side of every conversation.
// It reads the party's mailbox and its own commands, and has no clock, no broker and no application code.
package protocol

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
)

// FeedEnded lists conversations in the order in which they ended.
const FeedEnded = "ENDED"

// Machine is one party's conversation manager. Input that it cannot accept goes to the dead letters.
type Machine struct {
	Namespace subject.Namespace
	Party     agreement.Party
}

// Step implements [machine.Machine].
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	_, from, mail := m.Namespace.ParseMail(in.Subject)
	var id string
	var err error
	switch {
	case !mail:
		from = string(m.Party)
		id, err = m.onCommand(tx, in)
	case from == subject.Hub:
		id, err = m.onResult(tx, in.Data)
	default:
		id, err = m.onMail(tx, in, agreement.Party(from))
	}
	if err == nil {
		return
	}
	r, ok := errors.AsType[*agreement.Refusal](err)
	if !ok {
		r = &agreement.Refusal{Code: agreement.CodeInvalid, Message: err.Error()}
	}
	r.Party = agreement.Party(from)
	r.ID, _ = agreement.ParseID(id)
	deadletter.Keep(tx, in.Position, *r)
}

func refuse(code agreement.Code, format string, args ...any) error {
	return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error {
	return refuse(agreement.CodeConflict, format, args...)
}

func (m Machine) onMail(tx *machine.Tx, in machine.Input, from agreement.Party) (string, error) {
	msg, err := ParseMessage(in.Data)
	if err != nil {
		return msg.ID, err
	}
	fromInitiator := msg.Initiator == from && msg.Responder == m.Party && msg.Type != Response
	fromResponder := msg.Initiator == m.Party && msg.Responder == from && msg.Type != Request
	if !fromInitiator && !fromResponder {
		return msg.ID, refuse(agreement.CodeNotAParty, "a %s from %.70s to %s has no place in a conversation of %s with %s",
			msg.Type, from, m.Party, msg.Initiator, msg.Responder)
	}
	if msg.Type == Request && msg.PIP == FailurePIP && msg.Terms.About != nil {
		if about, err := msg.Terms.About.canonical(); err == nil {
			m.onReport(tx, from, *about)
		}
	}
	s := m.load(tx, msg.Ref)
	defer s.save()
	s.Outdated = msg.Features < features
	switch {
	case msg.Type == Request:
		return msg.ID, s.onRequest(msg, in.Position)
	case msg.Type == Reason:
		return msg.ID, s.onReason(msg)
	case s.Out.Digest == "" && tx.Held(): // after a restore, this party's own repeat will ask for it again
		return msg.ID, nil
	case s.Out.Digest == "":
		return msg.ID, fmt.Errorf("the %s answers nothing that %s has sent", msg.Type, m.Party)
	case msg.Type == Response:
		return msg.ID, s.onResponse(msg, in.Position)
	}
	s.onSignal(msg)
	return msg.ID, nil
}

func (m Machine) onCommand(tx *machine.Tx, in machine.Input) (string, error) {
	var c Command
	err := json.Unmarshal(in.Data, &c)
	if c.Version > Version {
		tx.Fail(fmt.Errorf("%w: a command has version %d", machine.ErrNewer, c.Version))
	}
	switch {
	case err != nil:
	case c.Verb == Flag && c.Notice != nil:
		m.flag(tx, *c.Notice)
		return "", nil
	case c.Verb == Dismiss:
		putNotice(tx, c.NoticeKey, Notice{Dismissed: true})
		return "", nil
	default:
		c.Ref, err = c.Canonical()
	}
	if err != nil {
		return c.ID, err
	}
	c.Reason = clipReason(c.Reason)
	if c.Verb == Start && c.Terms != nil && c.Terms.About != nil {
		c.Ref = m.reportRef(tx, c)
	}
	s := m.load(tx, c.Ref)
	defer s.save()
	s.actor = c.Actor
	document := c.Document(in.Position)
	switch {
	case c.Verb == Start:
		return c.ID, s.onStart(c, document)
	case c.Verb == Carry:
	case c.Verb == Restore:
		return c.ID, s.onRestore(c.Kept, in.Position)
	case s.Terms.Mode == "":
		return c.ID, fmt.Errorf("%s has no such conversation", m.Party)
	case c.Verb == delivered:
		s.onDelivered(c.Attempt)
	case c.Verb == explained:
		s.repeatOutcomes()
	case c.Verb == Throttled:
		s.onThrottled()
	case c.Verb == Withdraw:
		return c.ID, s.onWithdraw(c)
	case c.Verb == Abandon:
		s.onAbandon(c)
	case c.Verb == Faulted:
		s.onFault(c.Reason)
	case c.Verb == Delayed:
		s.onDelayed(c)
	case c.Verb == BaseVerdict:
		s.onBaseVerdict(c)
	case c.Verb == ContentVerdict:
		return c.ID, s.onContentVerdict(c, document)
	case c.Verb == Reconsider && s.AwaitsAnswer():
		s.In.Decision, s.changed = "", true
	case c.Verb == EndTaken && s.Work() == WorkEnd:
		s.EndTaken, s.changed = true, true
	}
	return c.ID, nil
}

// Expire implements [machine.Machine].
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	ref, _ := RefOf(key)
	s := m.load(tx, ref)
	defer s.save()
	s.changed = true
	switch t, _ := s.nextTimer(); t {
	case signalTimer:
		if !s.Out.Stored {
			s.fail(fmt.Sprintf("the %s could not be delivered to the mailbox of %s", s.ownAction(), s.Other()))
		} else {
			s.resendOrFail()
		}
	case performTimer:
		s.fail(s.withDelay(fmt.Sprintf("no valid response within the time to perform (%v)", s.Terms.TimeToPerform)))
	case correctionTimer:
		s.fail(fmt.Sprintf("the %s was rejected, and no correction came: %s", s.theirAction(), s.In.Reason))
	case validationTimer:
		s.onValidationTimeout()
	case resultTimer:
		s.repeatOutcomes()
	case noTimer:
	}
}

// A step is one conversation, loaded in one transaction. save writes it back if it has changed.
type step struct {
	*Conversation
	tx            *machine.Tx
	ns            subject.Namespace
	changed       bool
	wasEnded      bool
	hadTroubles   troubles
	actor         string // of the next event
	holdsOutcomes bool   // until a sealed reason has been delivered
}

func (m Machine) load(tx *machine.Tx, ref Ref) *step {
	s := &step{Conversation: &Conversation{Ref: ref, Self: m.Party}, tx: tx, ns: m.Namespace}
	if entry, ok := tx.Get(ref.Key()); ok {
		var err error
		s.Conversation, err = Load(m.Party, ref.Key(), entry)
		tx.Fail(err)
	}
	s.wasEnded, s.hadTroubles = s.End != "" || s.Listed, s.troubles()
	return s
}

func (s *step) save() {
	if !s.changed {
		return
	}
	s.updateNotices()
	_, due := s.nextTimer()
	entry := machine.Entry{Value: codec.Encode(s.Conversation), Due: due.Time(), Work: s.entryWork(), Closed: s.EndTaken}
	if s.End != "" && !s.wasEnded {
		s.tx.Put(s.Key(), entry, FeedEnded)
	} else {
		s.tx.Put(s.Key(), entry)
	}
}

func (s *step) now() codec.Time { return codec.At(s.tx.Now()) }

// addEvent adds to the timeline. Actions and signals are left out once it is full, or the conversation has ended.
func (s *step) addEvent(e Event) {
	e.At = s.now()
	essential := e.Sync != "" || e.Type == EventDecision || e.Type == EventReport || e.Type == EventSkipped
	if essential || s.End == "" && len(s.Events) < maxEvents {
		if s.actor != "" {
			s.Actors, s.actor = append(s.Actors, Actor{len(s.Events), s.actor}), ""
		}
		s.Events, s.changed = append(s.Events, e), true
	}
}

// dropForeignMarker forgets a marker from another mode, since that failure was of other agreements.
func (s *step) dropForeignMarker(mode Mode) {
	if s.Marker() && s.Terms.Mode != mode {
		*s.Conversation, s.wasEnded = Conversation{Ref: s.Ref, Self: s.Self}, false
	}
}

func (s *step) sendMail(data, receipt []byte) {
	s.tx.Send(machine.Output{Subject: s.ns.Mail(string(s.Other()), string(s.Self)), Data: data, Receipt: receipt})
}
