package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

func (s *step) request(msg Message, at machine.Position) error {
	terms, err := msg.Terms.Canonical()
	if err != nil {
		s.signal(Refuse, msg.Digest, msg.Attempt, err.Error())
		s.changed = false // terms that cannot be kept make no conversation
		return err
	}
	s.replacesMarker(terms.Mode)
	switch {
	case s.Marker():
		return nil
	case s.Terms.Mode == "":
		s.Terms = terms
		s.noteRetry(terms.RetryOf)
		if terms.TwoAction() {
			// The initiator enforces the time to perform. This deadline is for an initiator that is gone.
			s.PerformBy = s.now().Add(time.Duration(terms.TimeToPerform) + terms.margin())
		}
	case terms.Mode != s.Terms.Mode || terms.Limits() != s.Terms.Limits():
		return conflict("%s began with another mode or other limits, which stand", s.ID)
	}
	return s.action(msg, at)
}

func (s *step) response(msg Message, at machine.Position) error {
	switch {
	case !s.Terms.TwoAction():
		return fmt.Errorf("PIP %s has no response here", s.PIP)
	case msg.Answers.Digest != s.Out.Digest:
		return nil
	case s.Out.Signal == NAck:
		return conflict("the response answers a request that %s has rejected", s.Other())
	}
	if s.talking() {
		s.acknowledged() // a response may overtake the Ack
	}
	return s.action(msg, at)
}

// action takes the other party's document: the first, the same again, or a correction.
func (s *step) action(msg Message, at machine.Position) error {
	event := Event{Type: msg.Type, Attempt: msg.Attempt}
	if i := slices.IndexFunc(s.In.Replaced, func(r Rejection) bool { return r.Digest == msg.Digest }); i >= 0 {
		s.note(event)
		s.signal(NAck, msg.Digest, msg.Attempt, s.In.Replaced[i].Reason)
		return nil
	}
	if msg.Digest == s.In.Digest {
		s.note(event)
		if s.talking() && msg.Attempt > s.In.Attempt {
			s.In.Attempt, s.In.Due, s.changed = msg.Attempt, s.now().Add(s.Terms.Timeout(Communication)), true
		}
		if s.In.Signal != "" {
			s.signal(s.In.Signal, msg.Digest, msg.Attempt, s.In.Reason)
			s.giveUpWithoutSync()
		}
		return nil
	}
	replaced := s.In.Replaced
	switch {
	case s.In.Digest != "" && s.In.Signal != NAck:
		return conflict("%s has another %s, which stands", s.ID, msg.Type)
	case !s.talking():
		return nil
	case s.In.Digest != "" && len(replaced) >= s.Terms.Retries:
		return &agreement.Refusal{Code: agreement.CodeLimit, Message: "more corrections than the conversation has retries"}
	case s.In.Digest != "":
		replaced = append(replaced, Rejection{s.In.Digest, s.In.Reason})
	}
	s.In = Incoming{Document: Document{msg.Digest, msg.Size, at.Sequence, at.Element}, Attempt: msg.Attempt, Replaced: replaced}
	s.changed = true
	s.note(event)
	return nil
}

func (s *step) signal(t Type, digest Digest, attempt int, reason string) {
	s.mail(marshal(&Message{Version: Version, Type: t, Ref: s.Ref, Digest: digest, Attempt: attempt, Reason: reason}), nil)
	s.note(Event{Type: t, Mine: true, Attempt: attempt, Reason: reason})
}

// answer makes a signal the one that stands for the received document.
func (s *step) answer(t Type, reason string) {
	s.In.Signal, s.In.Reason, s.In.Due, s.changed = t, reason, s.now().Add(s.Terms.Timeout(Communication)), true
	s.signal(t, s.In.Digest, s.In.Attempt, reason)
	if t == Refuse {
		s.fail("refused the conversation: " + reason)
	}
	s.giveUpWithoutSync()
}

// giveUpWithoutSync ends it when the last attempt is rejected. In the other modes the sender's failure does that.
func (s *step) giveUpWithoutSync() {
	if s.Terms.Mode == None && s.talking() && s.In.Signal == NAck && s.In.Attempt > s.Terms.Retries {
		_, theirs := s.actions()
		s.fail(fmt.Sprintf("rejected the %s: %s", theirs, s.In.Reason))
	}
}

func (s *step) checked(c Command) {
	if !s.checking() || c.About != s.In.Digest {
		return
	}
	switch c.Decision {
	case Accepted:
		s.answer(Ack, "")
		if s.ReceivesLast() {
			s.communicated()
		}
	case Refused:
		s.answer(Refuse, c.Reason)
	default:
		s.answer(NAck, c.Reason)
	}
}

// handled takes the application's decision. The first one stands.
func (s *step) handled(c Command, response Document) error {
	_, theirs := s.actions()
	responds := !s.ReceivesLast() && c.Decision == Accepted
	switch {
	case responds && !c.Digest.valid():
		return errors.New("a two-action request is accepted with a response")
	case c.Decision == Rejected && slices.ContainsFunc(s.In.Replaced, func(r Rejection) bool { return r.Digest == c.About }):
		return nil // said again, after the correction has come
	case c.About != s.In.Digest:
		return conflict("the decision is about a %s that has been replaced", theirs)
	case responds && s.Out.Digest != "":
		return s.resubmit(response)
	case c.Decision == s.In.Decision || c.Decision == Parked && !s.Deciding():
		return nil
	case !s.Deciding() && s.In.Decision != "" && s.In.Decision != Parked:
		return conflict("the %s has been %s, which stands", theirs, s.In.Decision)
	case !s.Deciding():
		return conflict("%s awaits no decision on its %s: it is too early, or too late", s.ID, theirs)
	}
	s.In.Decision = c.Decision
	s.note(Event{Type: EventDecision, Mine: true, Value: string(c.Decision), Reason: c.Reason})
	switch {
	case c.Decision == Parked:
	case responds:
		s.send(response)
	case !s.ReceivesLast() && c.Decision == Refused:
		s.answer(Refuse, c.Reason)
	case !s.ReceivesLast():
		s.answer(NAck, c.Reason)
	case s.Terms.Mode == CommunicationOnly && c.Decision != Accepted:
		s.report(c.Terms, cmp.Or(c.Reason, "no reason was given"))
	case c.Decision == Accepted:
		s.conclude(agreement.Success, "")
	default:
		s.conclude(agreement.Failure, fmt.Sprintf("rejected the %s: %s", theirs, c.Reason))
	}
	return nil
}
