package protocol

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
)

// onStart begins a conversation. A repeat can only add listeners, or correct a rejected request.
func (s *step) onStart(c Command, request Document) error {
	if c.Terms == nil || !c.Digest.valid() || !s.Initiates() {
		return errors.New("a start needs terms and a document, and comes from the initiator")
	}
	terms, err := c.Terms.Canonical()
	if err != nil {
		return err
	}
	s.dropForeignMarker(terms.Mode)
	switch {
	case s.Terms.Mode == "":
		s.setTerms(terms)
		last, err := s.lastAttempt(terms.RetryOf, c.Anyway)
		if err == nil {
			err = s.identifyOwn(c)
		}
		if err != nil {
			return err
		}
		s.linkRetry(last)
		s.linkRetry(terms.RetryOf)
		if c.Options != nil {
			s.Options = *c.Options
		}
		s.infer(c)
		s.sendNew(request)
		s.addRemarks(c.Remarks, Request)
		return nil
	case s.Marker():
		return nil
	case terms.Mode != s.Terms.Mode:
		return conflict("%s was started with sync %s, which stands", s.ID, s.Terms.Mode)
	case terms.Sealed() != s.Terms.Sealed():
		return s.Terms.checkSeal(request.Seal)
	case request.Digest == s.Out.Digest || !s.Correctable() || slices.Contains(s.Corrected, request.Digest):
	case c.Derived && s.Header != nil && s.Identity() != c.Header.Identity(s.PIP):
		return conflict("%s is the id of another document", s.ID)
	default:
		if err := s.identifyOwn(c); err != nil {
			return err
		}
		defer s.addRemarks(c.Remarks, Request)
	}
	if err := s.resubmit(request); err != nil {
		return err
	}
	return s.addListeners(terms.Notify)
}

// resubmit takes a document after one has been sent: a repeat, or a correction.
func (s *step) resubmit(d Document) error {
	switch {
	case d.Digest == s.Out.Digest:
	case slices.Contains(s.Corrected, d.Digest): // a late repeat must not replace its own correction
		return conflict("this %s was rejected, and %s has had a corrected one since", s.ownAction(), s.ID)
	case s.Correctable():
		s.Corrected = append(s.Corrected, s.Out.Digest)
		s.sendNew(d)
	default:
		return conflict("%s has another %s, which stands", s.ID, s.ownAction())
	}
	return nil
}

func (s *step) addListeners(names []agreement.Party) error {
	all, err := listeners(slices.Concat(s.Terms.Notify, names))
	if err != nil || len(all) == len(s.Terms.Notify) {
		return err
	}
	s.Terms.Notify, s.changed = all, true
	switch final := s.Terms.Mode.Final(); {
	case final == "":
	case s.syncState(final).Outcome != "":
		s.sendOutcome(final)
	case s.End != "": // it failed before this party's outcome, and only an outcome can name listeners
		s.submit(final, agreement.Failure, s.Why)
	}
	return nil
}

// sendNew sends a new document, which uses up one attempt.
func (s *step) sendNew(d Document) {
	s.Out = Outgoing{Document: d, Attempt: s.Out.Attempt}
	s.sendAttempt()
}

func (s *step) sendAttempt() {
	s.Out.Attempt++
	// Until the attempt is stored in the mailbox, Due bounds the delivery itself.
	s.Out.Stored, s.Out.Due, s.changed = false, s.now().Add(s.Terms.Timeout(Communication)), true
	s.sendMail(s.action(), Command{Verb: delivered, Ref: s.Ref, Attempt: s.Out.Attempt}.Encode(nil))
	s.addEvent(Event{Type: s.ownAction(), Mine: true, Attempt: s.Out.Attempt})
}

// action returns the present attempt as an output.
func (s *step) action() []byte {
	msg := Message{Version: Version, Features: features, Type: s.ownAction(), Ref: s.Ref}
	msg.Digest, msg.Attempt, msg.Seal = s.Out.Digest, s.Out.Attempt, s.Out.Seal
	if !s.Terms.Sealed() {
		msg.Size = s.Out.Size
	}
	if msg.Type == Request {
		msg.Terms = &s.Terms
	} else {
		msg.Answers = &RequestRef{s.In.Digest, s.In.Attempt}
	}
	data := marshal(&msg)
	if _, size := s.Out.Document.Stored(); size <= InlineBytes {
		data = attach(data, s.Out.At())
	}
	return data
}

// onDelivered starts the ack and perform timers, now that an attempt is in the other party's mailbox.
func (s *step) onDelivered(attempt int) {
	if !s.exchanging() || attempt != s.Out.Attempt || s.Out.Stored {
		return
	}
	s.Out.Stored, s.Out.Due, s.changed = true, s.now().Add(time.Duration(s.Terms.TimeToAck)), true
	s.startPerformClock()
}

func (s *step) startPerformClock() {
	if s.Initiates() && s.Terms.TwoAction() && s.PerformBy == 0 {
		s.PerformBy = s.now().Add(time.Duration(s.Terms.TimeToPerform))
	}
}

// resendOrFail sends the same bytes again, or fails if no attempt is left.
func (s *step) resendOrFail() {
	switch {
	case s.Out.Attempt <= s.Terms.Retries && !s.Out.Final:
		s.sendAttempt()
	case s.Out.Signal == NAck:
		s.fail(fmt.Sprintf("%s rejected the %s: %s", s.Other(), s.ownAction(), s.Out.Reason))
	case s.Out.Delay != "":
		s.fail(s.withDelay(fmt.Sprintf("the %s was not acknowledged (%d sent, %v each)",
			s.ownAction(), s.Out.Attempt, s.Terms.TimeToAck)))
	default:
		s.fail(fmt.Sprintf("%s did not acknowledge the %s (%d sent, %v each)",
			s.Other(), s.ownAction(), s.Out.Attempt, s.Terms.TimeToAck))
	}
}

// onSignal takes any signal. It ignores one for a replaced document, or for an attempt not yet made.
func (s *step) onSignal(msg Message) {
	if msg.Digest != s.Out.Digest || msg.Attempt > s.Out.Attempt {
		return
	} else if !s.exchanging() {
		s.noteLateAck(msg)
		return
	}
	if msg.StandIn && msg.Type == Ack {
		msg.Reason = "from the bridge, and not yet from the firm"
	}
	s.addEvent(Event{Type: msg.Type, Attempt: msg.Attempt, Reason: msg.Reason})
	if s.Initiates() && s.DuplicateOf == "" && msg.DuplicateOf != "" && !s.Options.Unflagged {
		s.DuplicateOf, s.changed = msg.DuplicateOf, true
	}
	switch {
	case s.Outdated && s.Terms.Sealed():
		s.fail(fmt.Sprintf("%s runs release 0.1.0, which cannot open sealed documents", s.Other()))
	case msg.Type == Refuse:
		s.fail(fmt.Sprintf("%s refused the conversation: %s", s.Other(), msg.Reason))
	case msg.Type == Delay:
		s.Out.Delay, s.changed = msg.Reason, true
	case msg.Type == Ack:
		s.noteStandIn(msg)
		s.onAck()
	case s.In.Digest == "" || !s.Initiates(): // once a response has come, its request cannot be rejected
		s.onNAck(msg)
	}
}

func (s *step) onAck() {
	if s.Out.Signal != "" { // a NAck is final, even if the Ack that it overrode comes after it
		return
	}
	s.Out.Signal, s.changed = Ack, true
	s.startPerformClock()
	if !s.ReceivesLast() {
		s.succeed()
	}
}

func (s *step) onNAck(msg Message) {
	overridesAck := s.Out.Signal == Ack
	s.Out.Signal, s.Out.Reason, s.Out.Final, s.changed = NAck, msg.Reason, msg.Final, true
	s.startPerformClock()
	if repeat := msg.Attempt < s.Out.Attempt || s.Out.NAcked == s.Out.Attempt; repeat && !overridesAck {
		return
	}
	s.Out.NAcked = s.Out.Attempt
	if s.Options.AwaitCorrection && s.Out.Attempt <= s.Terms.Retries {
		s.Out.Stored, s.Out.Due = true, s.now().Add(time.Duration(s.Terms.TimeToAck))
		return
	}
	s.resendOrFail()
}
