package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// communicationFailed starts the reason of an application outcome that follows from the first sync's failure.
const communicationFailed = "communication failed: "

// communicated ends this party's part well. The last action's sender has nothing more to add, and may go offline.
func (s *step) communicated() {
	s.say(Communication, agreement.Success, "")
	if s.ReceivesLast() {
		s.startValidationClock()
	} else {
		s.conclude(agreement.Success, "")
	}
}

func (s *step) startValidationClock() { s.In.Due = s.now().Add(time.Duration(s.Terms.TimeToValidate)) }

// notValidated ends the wait for the application. In mode communication the result is there already, and stands.
func (s *step) notValidated() {
	_, theirs := s.actions()
	reason := fmt.Sprintf("the %s was not validated within the time to validate (%v)", theirs, s.Terms.TimeToValidate)
	if s.Terms.Mode != CommunicationOnly {
		s.conclude(agreement.Failure, reason)
		return
	}
	s.In.Lapsed = true
	s.note(Event{Type: EventDecision, Mine: true, Value: "undecided", Reason: reason + ", and is handed over without a decision"})
}

// fail ends this party's part badly. It is never called once the party has said success.
func (s *step) fail(reason string) {
	s.say(Communication, agreement.Failure, reason)
	s.conclude(agreement.Failure, reason)
}

// conclude is this party's last word. Only in mode none is that also the end.
func (s *step) conclude(verdict agreement.Verdict, reason string) {
	switch s.Terms.Mode {
	case Full:
		s.say(Application, verdict, reason)
	case None:
		s.End, s.Why, s.changed = verdict, clipReason(reason), true
	case CommunicationOnly:
	}
}

// say submits this party's outcome, unless it has one.
func (s *step) say(sync Sync, verdict agreement.Verdict, reason string) {
	vote := s.vote(sync)
	if vote.Outcome != "" {
		return
	}
	vote.Outcome, vote.Reason, s.changed = verdict, clipReason(reason), true
	if s.Terms.Mode != None {
		s.note(Event{Type: EventOutcome, Mine: true, Sync: sync, Value: string(verdict), Reason: vote.Reason})
		s.publish(sync)
	}
}

func (s *step) publish(sync Sync) {
	vote := s.vote(sync)
	o := agreement.Outcome{
		ID: s.ID, Scope: s.Scope(s.Terms.Mode, sync), Parties: []agreement.Party{s.Initiator, s.Responder}, Rule: agreement.All,
		Outcome: vote.Outcome, Reason: vote.Reason, Timeout: s.Terms.Timeout(sync),
	}
	if vote.Outcome == agreement.Success {
		o.Digest = s.OutcomeDigest()
	}
	if sync == s.Terms.Mode.Final() {
		o.Notify = s.Terms.Notify
	}
	data, err := o.MarshalJSON()
	s.tx.Fail(err)
	s.tx.Send(machine.Output{Subject: s.ns.Outcome(string(s.Self)), Data: data})
	s.RemindAt, s.changed = s.now().Add(o.Timeout+s.Terms.margin()), true
}

// remind repeats the outcomes whose results are overdue. A hub that was restored from a backup may have lost them.
func (s *step) remind() {
	s.RemindAt = 0
	for _, sync := range []Sync{Communication, Application} {
		if vote := s.vote(sync); vote.Outcome != "" && vote.Result == "" {
			s.publish(sync)
		}
	}
}

// result takes a result from the service. Its terms must be exactly those of one of a conversation's syncs.
func (m Machine) result(tx *machine.Tx, data []byte) (string, error) {
	result, err := agreement.ParseResult(data)
	if err != nil {
		return "", err
	}
	ref, mode, sync, ok := ParseScope(result.Terms)
	if !ok || ref.Initiator != m.Party && ref.Responder != m.Party {
		return result.ID, errors.New("the result belongs to no conversation")
	}
	s := m.load(tx, ref)
	defer s.save()
	if s.Terms.Mode == "" && !result.Succeeded() {
		s.Terms.Mode, s.End, s.Why, s.Handed = mode, agreement.Failure, Explain(result), true
	}
	if s.Terms.Mode == "" { // reinstated after a restore; whoever sends it again is told of it again
		return result.ID, nil
	}
	if s.Terms.Mode != mode {
		return result.ID, errors.New("the result belongs to no conversation with this mode")
	}
	if s.vote(sync).Result == "" {
		s.decided(sync, result)
	}
	return result.ID, nil
}

func (s *step) decided(sync Sync, result agreement.Result) {
	why := Explain(result)
	s.vote(sync).Result = result.Result
	s.note(Event{Type: EventResult, Sync: sync, Value: string(result.Result), Reason: why})
	if sync == s.Terms.Mode.Final() {
		if s.Initiates() && len(s.Terms.Notify) > 0 && !result.Succeeded() {
			s.say(sync, agreement.Failure, why) // the responder may never have learnt of the listeners
		}
		s.End, s.Why, s.Result = result.Result, why, result.Bytes()
		if result.Succeeded() && result.Digest() != s.OutcomeDigest() {
			s.OtherBytes, s.Why = true, "the success is from before a restore of the hub, and is not about the documents that it has now"
		}
		if s.Deciding() {
			s.startValidationClock()
		}
		return
	}
	switch {
	case s.End != "":
	case result.Succeeded():
		s.SyncedAt = codec.At(result.Outcomes[s.Other()].At)
		s.startValidationClock()
	default:
		s.conclude(agreement.Failure, communicationFailed+why)
	}
}

// Explain says in one line why a result is failure. For a success it is empty.
func Explain(r agreement.Result) string {
	switch r.Reason {
	case agreement.Agreed:
		return ""
	case agreement.Timeout:
		return "timeout: no outcome from " + text.Join(r.Missing, ", ")
	case agreement.DigestMismatch:
		return "digest-mismatch: the parties did not mean the same bytes"
	case agreement.Refused:
	}
	for _, party := range r.Parties {
		if o := r.Outcomes[party]; o.Outcome == agreement.Failure && o.Reason != "" {
			return clipReason(fmt.Sprintf("%s: %s", party, o.Reason))
		} else if o.Outcome == agreement.Failure {
			return fmt.Sprintf("%s said failure", party)
		}
	}
	return string(r.Reason)
}
