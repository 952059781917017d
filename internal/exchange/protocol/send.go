package protocol

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
)

// start begins a conversation. Said again, it changes nothing but the listeners, unless it corrects a rejected request.
func (s *step) start(c Command, request Document) error {
	if c.Terms == nil || !c.Digest.valid() || !s.Initiates() {
		return errors.New("a start needs terms and a document, and comes from the initiator")
	}
	terms, err := c.Terms.Canonical()
	if err != nil {
		return err
	}
	s.replacesMarker(terms.Mode)
	switch {
	case s.Terms.Mode == "":
		if err := s.claimRetry(terms.RetryOf); err != nil {
			return err
		}
		s.Terms = terms
		if c.Options != nil {
			s.Options = *c.Options
		}
		s.send(request)
		return nil
	case s.Marker():
		return nil
	case terms.Mode != s.Terms.Mode:
		return conflict("%s was started with sync %s, which stands", s.ID, s.Terms.Mode)
	}
	if err := s.resubmit(request); err != nil {
		return err
	}
	return s.addListeners(terms.Notify)
}

// resubmit takes a document where one has been sent: the same again, or a correction.
func (s *step) resubmit(d Document) error {
	own, _ := s.actions()
	switch {
	case d.Digest == s.Out.Digest:
	case s.talking() && s.Out.Signal == NAck && s.Out.Attempt <= s.Terms.Retries:
		s.send(d)
	default:
		return conflict("%s has another %s, which stands", s.ID, own)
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
	case s.vote(final).Outcome != "":
		s.publish(final)
	case s.End != "": // it failed before this party spoke, and only an outcome can name listeners
		s.say(final, agreement.Failure, s.Why)
	}
	return nil
}

// send spends an attempt on a new document.
func (s *step) send(d Document) {
	s.Out = Outgoing{Document: d, Attempt: s.Out.Attempt}
	s.transmit()
}

func (s *step) transmit() {
	s.Out.Attempt++
	// Until the attempt is stored, the deadline is that of delivery itself.
	s.Out.Stored, s.Out.Due, s.changed = false, s.now().Add(s.Terms.Timeout(Communication)), true
	msg := Message{Version: Version, Ref: s.Ref, Digest: s.Out.Digest, Attempt: s.Out.Attempt, Size: s.Out.Size}
	msg.Type, _ = s.actions()
	if msg.Type == Request {
		msg.Terms = &s.Terms
	} else {
		msg.Answers = &Answer{s.In.Digest, s.In.Attempt}
	}
	data := marshal(&msg)
	if s.Out.Size <= InlineBytes {
		data = attach(data, s.Out.At())
	}
	s.mail(data, Command{Verb: stowed, Ref: s.Ref, Attempt: s.Out.Attempt}.Encode(nil))
	s.note(Event{Type: msg.Type, Mine: true, Attempt: s.Out.Attempt})
}

// stowed starts the clocks, now that an attempt is in the other party's mailbox.
func (s *step) stowed(attempt int) {
	if !s.talking() || attempt != s.Out.Attempt || s.Out.Stored {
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

// retry sends the same bytes again, or gives up.
func (s *step) retry() {
	own, _ := s.actions()
	switch {
	case s.Out.Attempt <= s.Terms.Retries:
		s.transmit()
	case s.Out.Signal == NAck:
		s.fail(fmt.Sprintf("%s rejected the %s: %s", s.Other(), own, s.Out.Reason))
	default:
		s.fail(fmt.Sprintf("%s did not acknowledge the %s (%d sent, %v each)", s.Other(), own, s.Out.Attempt, s.Terms.TimeToAck))
	}
}

// signalled takes an Ack, a NAck or a refusal. One for a replaced document, or for an attempt not made, is ignored.
func (s *step) signalled(msg Message) {
	if !s.talking() || msg.Digest != s.Out.Digest || msg.Attempt > s.Out.Attempt {
		return
	}
	s.note(Event{Type: msg.Type, Attempt: msg.Attempt, Reason: msg.Reason})
	switch {
	case msg.Type == Refuse:
		s.fail(fmt.Sprintf("%s refused the conversation: %s", s.Other(), msg.Reason))
	case msg.Type == Ack:
		s.acknowledged()
	case s.In.Digest == "" || !s.Initiates(): // a response has settled the request
		s.rejected(msg)
	}
}

func (s *step) acknowledged() {
	if s.Out.Signal != "" { // a NAck is final, even if the Ack that it overrode comes after it
		return
	}
	s.Out.Signal, s.changed = Ack, true
	s.startPerformClock()
	if !s.ReceivesLast() {
		s.communicated()
	}
}

func (s *step) rejected(msg Message) {
	overrides := s.Out.Signal == Ack
	s.Out.Signal, s.Out.Reason, s.changed = NAck, msg.Reason, true
	s.startPerformClock()
	if !overrides && (msg.Attempt < s.Out.Attempt || s.Out.NAcked == s.Out.Attempt) {
		return
	}
	s.Out.NAcked = s.Out.Attempt
	if s.Options.AwaitCorrection && s.Out.Attempt <= s.Terms.Retries {
		s.Out.Stored, s.Out.Due = true, s.now().Add(time.Duration(s.Terms.TimeToAck))
		return
	}
	s.retry()
}
