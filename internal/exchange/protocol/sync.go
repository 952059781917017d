package protocol

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// communicationFailed starts the reason of an application outcome that follows from the first sync's failure.
const communicationFailed = "communication failed: "

// succeed submits communication success. The last action's sender also submits its application outcome, so it may go
// offline.
func (s *step) succeed() {
	s.submit(Communication, agreement.Success, "")
	if s.ReceivesLast() {
		s.startValidationClock()
	} else {
		s.conclude(agreement.Success, "")
	}
}

func (s *step) startValidationClock() { s.In.Due = s.now().Add(time.Duration(s.Terms.TimeToValidate)) }

// onValidationTimeout ends the wait for the application. In mode communication the result already exists, and stands.
func (s *step) onValidationTimeout() {
	reason := fmt.Sprintf("the %s was not validated within the time to validate (%v)", s.theirAction(), s.Terms.TimeToValidate)
	if s.StandsIn {
		reason = fmt.Sprintf("no receipt that counts came within the time to validate (%v)", s.Terms.TimeToValidate)
	}
	if s.Terms.Mode != CommunicationOnly {
		s.conclude(agreement.Failure, reason)
		return
	}
	s.In.Lapsed = true
	reason += ", and is handed over without a decision"
	s.addEvent(Event{Type: EventDecision, Mine: true, Value: "undecided", Reason: reason})
}

// fail submits failure in every sync. It is never called once the party has submitted success.
func (s *step) fail(reason string) {
	s.submit(Communication, agreement.Failure, reason)
	s.conclude(agreement.Failure, reason)
}

// conclude submits this party's application outcome. In mode none, which has no syncs, that ends the conversation.
func (s *step) conclude(verdict agreement.Verdict, reason string) {
	switch s.Terms.Mode {
	case Full:
		s.submit(Application, verdict, reason)
	case None:
		s.End, s.Why, s.changed = verdict, clipReason(reason), true
	case CommunicationOnly:
	}
}

// submit submits this party's outcome in a sync, unless it already has one.
func (s *step) submit(sync Sync, verdict agreement.Verdict, reason string) {
	state := s.syncState(sync)
	if state.Outcome != "" {
		return
	}
	state.Outcome, state.Reason, s.changed = verdict, clipReason(reason), true
	if s.Terms.Mode != None {
		s.addEvent(Event{Type: EventOutcome, Mine: true, Sync: sync, Value: string(verdict), Reason: state.Reason})
		s.sendOutcome(sync)
	}
}

func (s *step) sendOutcome(sync Sync) {
	if s.holdsOutcomes {
		s.RepeatAt, s.changed = s.now().Add(reasonWait), true
		return
	}
	state := s.syncState(sync)
	o := agreement.Outcome{
		ID: s.ID, Scope: s.Scope(s.Terms.Mode, sync), Parties: []agreement.Party{s.Initiator, s.Responder}, Rule: agreement.All,
		Outcome: state.Outcome, Reason: state.Reason, Timeout: s.Terms.Timeout(sync),
	}
	if state.Outcome == agreement.Success {
		o.Digest = s.OutcomeDigest()
	} else if request := s.request(); request != "" { // so that the evidence of a failure names the document
		o.Digest = s.Terms.OutcomeDigest(request, "")
	}
	if s.StandsIn {
		o.Inferred = s.restsOn(state.Outcome)
	}
	if sync == s.Terms.Mode.Final() {
		o.Notify = s.Notify()
	}
	data, err := o.MarshalJSON()
	s.tx.Fail(err)
	s.tx.Send(machine.Output{Subject: s.ns.Outcome(string(s.Self)), Data: data})
	s.RepeatAt, s.changed = s.now().Add(o.Timeout+s.Terms.margin()), true
}

// Notify returns the listeners that this party names. If there are too many, the initiator's are left to the initiator.
func (c *Conversation) Notify() []agreement.Party {
	if len(c.Listeners) == 0 {
		return c.Terms.Notify
	}
	all, err := listeners(slices.Concat(c.Listeners, c.Terms.Notify))
	if err != nil {
		return c.Listeners
	}
	return all
}

// repeatOutcomes resends the outcomes whose results are overdue. A hub that was restored may have lost them.
func (s *step) repeatOutcomes() {
	s.RepeatAt = 0
	for _, sync := range []Sync{Communication, Application} {
		if state := s.syncState(sync); state.Outcome != "" && state.Result == "" {
			s.sendOutcome(sync)
		}
	}
}

// onThrottled repeats the outcomes soon, and not only when their results are overdue, which would be too late to count.
// The pause is a small part of the timeout, but grows with it, since the hub keeps each refusal.
func (s *step) onThrottled() {
	if soon := s.now().Add(s.Terms.margin()); s.End == "" && soon < s.RepeatAt {
		s.RepeatAt, s.changed = soon, true
	}
}

// onResult takes a result from the service. Its terms must be exactly those of one of a conversation's syncs.
func (m Machine) onResult(tx *machine.Tx, data []byte) (string, error) {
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
	if s.Terms.Mode == "" && !result.Succeeded() { // leave a marker
		s.Terms.Mode, s.End, s.Why, s.EndTaken = mode, agreement.Failure, Explain(result), true
	}
	if s.Terms.Mode == "" { // a success reinstated after a restore; it comes again if the conversation is repeated
		if n := s.lostNotice(); result.Outcomes[m.Party].Hosted {
			putNotice(tx, n.Key(), n)
		}
		return result.ID, nil
	}
	if s.Terms.Mode != mode {
		return result.ID, errors.New("the result belongs to no conversation with this mode")
	}
	s.takeResult(sync, result)
	return result.ID, nil
}

func (s *step) applyResult(sync Sync, result agreement.Result) {
	why := Explain(result)
	s.syncState(sync).Result = result.Result
	s.noteInferred(sync, result)
	s.addEvent(Event{Type: EventResult, Sync: sync, Value: string(result.Result), Reason: why})
	if sync == s.Terms.Mode.Final() {
		if (s.Initiates() && len(s.Terms.Notify) > 0 || len(s.Listeners) > 0) && !result.Succeeded() {
			s.submit(sync, agreement.Failure, why) // the other party may never have learnt of the listeners
		}
		s.End, s.Why, s.Result = result.Result, why, result.Bytes()
		s.settleLost(sync, result)
		if s.Unanswered() {
			s.explainDoubt()
		}
		if result.Succeeded() && result.Digest() != s.OutcomeDigest() {
			s.OtherBytes = true
			s.Why = "the success is from before a restore of the hub, and is not about the documents that it has now"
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
