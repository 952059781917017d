package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

func (s *step) onRequest(msg Message, at machine.Position) error {
	terms, err := msg.Terms.Canonical()
	if err == nil {
		err = terms.checkSeal(msg.Seal)
	}
	if err != nil {
		s.sendSignal(Refuse, msg.Digest, msg.Attempt, err.Error())
		s.changed = false // invalid terms start no conversation
		return err
	}
	s.dropForeignMarker(terms.Mode)
	switch {
	case s.Marker():
		return nil
	case s.Terms.Mode == "":
		s.setTerms(terms)
		s.linkRetry(terms.RetryOf)
		s.index()
		if terms.TwoAction() {
			// The initiator enforces the time to perform. This later deadline is in case the initiator is gone.
			s.PerformBy = s.now().Add(time.Duration(terms.TimeToPerform) + terms.margin())
		}
	case terms.Mode != s.Terms.Mode || terms.Limits() != s.Terms.Limits():
		return conflict("%s began with another mode or other limits, which stand", s.ID)
	}
	return s.onAction(msg, at)
}

func (s *step) onResponse(msg Message, at machine.Position) error {
	switch {
	case !s.Terms.TwoAction():
		return fmt.Errorf("PIP %s has no response here", s.PIP)
	case msg.Answers.Digest != s.Out.Digest:
		return nil
	case s.Out.Signal == NAck:
		return conflict("the response answers a request that %s has rejected", s.Other())
	}
	if s.exchanging() {
		s.onAck() // a response may overtake the Ack
	}
	return s.onAction(msg, at)
}

// onAction takes the other party's document: the first one, a repeat, or a correction.
func (s *step) onAction(msg Message, at machine.Position) error {
	if err := s.Terms.checkSeal(msg.Seal); err != nil {
		return err
	}
	event := Event{Type: msg.Type, Attempt: msg.Attempt}
	if i := s.In.rejection(msg.Digest); i >= 0 {
		s.addEvent(event)
		s.sendSignal(NAck, msg.Digest, msg.Attempt, s.In.Replaced[i].Reason)
		return nil
	}
	if msg.Digest == s.In.Digest {
		s.addEvent(event)
		if s.exchanging() && msg.Attempt > s.In.Attempt {
			s.In.Attempt, s.In.Due, s.changed = msg.Attempt, s.now().Add(s.Terms.Timeout(Communication)), true
		}
		if s.In.Signal != "" {
			s.sendSignal(s.In.Signal, msg.Digest, msg.Attempt, s.In.Reason)
			s.failIfUnsynced()
		}
		if msg.Type == Request {
			s.repeatResponse()
		}
		return nil
	}
	replaced := s.In.Replaced
	switch {
	case s.In.Digest != "" && s.In.Signal != NAck:
		return conflict("%s has another %s, which stands", s.ID, msg.Type)
	case !s.exchanging():
		return nil
	case s.In.Digest != "" && len(replaced) >= s.Terms.Retries:
		return refuse(agreement.CodeLimit, "more corrections than the conversation has retries")
	case s.In.Digest != "":
		replaced = append(replaced, Rejection{s.In.Digest, s.In.Reason})
	}
	s.In = Incoming{Document: msg.Document(), Attempt: msg.Attempt, Replaced: replaced}
	s.In.Sequence, s.In.Element = at.Sequence, at.Element
	s.changed = true
	s.addEvent(event)
	return nil
}

func (s *step) sendSignal(t Type, digest Digest, attempt int, reason string) {
	s.sendMail(s.signal(t, digest, attempt, reason), nil)
	s.addEvent(Event{Type: t, Mine: true, Attempt: attempt, Reason: reason})
}

func (s *step) signal(t Type, digest Digest, attempt int, reason string) []byte {
	msg := Message{Version: Version, Features: features, Type: t, Ref: s.Ref, Digest: digest, Attempt: attempt, Reason: reason}
	if digest == s.In.Digest {
		msg.Final, msg.DuplicateOf, msg.StandIn = s.In.Final, s.DuplicateOf, s.StandsIn
	}
	return marshal(&msg)
}

// setSignal sends a signal for the received document, and keeps it as the answer to repeats.
func (s *step) setSignal(t Type, reason string) {
	s.In.Signal, s.In.Reason, s.In.Due, s.changed = t, reason, s.now().Add(s.Terms.Timeout(Communication)), true
	s.sendSignal(t, s.In.Digest, s.In.Attempt, reason)
	if t == Refuse {
		s.fail("refused the conversation: " + reason)
	}
	s.failIfUnsynced()
}

// failIfUnsynced ends mode none when the last attempt is rejected. In other modes the sender's outcome does that.
func (s *step) failIfUnsynced() {
	if s.Terms.Mode == None && s.exchanging() && s.In.Signal == NAck && s.In.Attempt > s.Terms.Retries {
		s.fail(fmt.Sprintf("rejected the %s: %s", s.theirAction(), s.In.Reason))
	}
}

func (s *step) onBaseVerdict(c Command) {
	if !s.checking() || c.About != s.In.Digest {
		return
	}
	if c.Decision == Accepted && !s.Initiates() {
		claim := s.claimOf(c.Header)
		if s.overtook(claim.Original) && c.Duplicates != AllowDuplicates {
			return // the work is repeated
		}
		s.identify(c.Header, claim, c.Duplicates)
		if claim.Original != nil && c.Duplicates == RefuseDuplicates {
			c.Decision, c.Reason = Refused, "it is a duplicate: "+claim.describe()
		}
	}
	s.infer(c)
	if own, err := listeners(c.Notify); err == nil && s.Terms.Mode != None && !s.Initiates() {
		s.Listeners = own
	}
	s.sendReason(c.SealedReason)
	switch c.Decision {
	case Accepted:
		s.setSignal(Ack, "")
		if s.ReceivesLast() {
			s.succeed()
		}
	case Refused:
		s.setSignal(Refuse, c.Reason)
	default:
		s.setSignal(NAck, c.Reason)
	}
}

// onContentVerdict takes the application's decision. The first one stands.
func (s *step) onContentVerdict(c Command, response Document) error {
	theirs := s.theirAction()
	responds := !s.ReceivesLast() && c.Decision == Accepted
	switch {
	case responds && !c.Digest.valid():
		return errors.New("a two-action request is accepted with a response")
	case c.Decision == Rejected && s.In.rejection(c.About) >= 0:
		return nil // a repeat of the rejection, after the correction has come
	case c.About != s.In.Digest:
		return conflict("the decision is about a %s that has been replaced", theirs)
	case responds && s.Out.Digest != "":
		return s.resubmit(response)
	case c.Decision == s.In.Decision || c.Decision == Parked && !s.Deciding():
		return nil
	case !s.Deciding() && s.In.decided():
		return conflict("the %s has been %s, which stands", theirs, s.In.Decision)
	case !s.Deciding():
		return conflict("%s awaits no decision on its %s: it is too early, or too late", s.ID, theirs)
	}
	s.In.Decision = c.Decision
	s.infer(c)
	s.addRemarks(c.Remarks, theirs)
	s.sendReason(c.SealedReason)
	s.addEvent(Event{Type: EventDecision, Mine: true, Value: string(c.Decision), Reason: c.Reason})
	switch {
	case c.Decision == Parked:
	case responds:
		s.sendNew(response)
	case !s.ReceivesLast() && c.Decision == Refused:
		s.setSignal(Refuse, c.Reason)
	case !s.ReceivesLast():
		s.In.Final = c.Final && s.Terms.Mode != None // without a sync, only the last attempt ends it here
		s.setSignal(NAck, c.Reason)
	case s.Terms.Mode == CommunicationOnly && c.Decision != Accepted:
		s.sendReport(c.Terms, cmp.Or(c.Reason, "no reason was given"))
	case c.Decision == Accepted:
		s.conclude(agreement.Success, "")
	default:
		s.conclude(agreement.Failure, fmt.Sprintf("rejected the %s: %s", theirs, c.Reason))
	}
	return nil
}
