package protocol

import (
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

// infer records what a stand-in's next outcome rests on. It does nothing for any other party.
func (s *step) infer(c Command) {
	if c.Inferred != "" {
		s.Inferred, s.StandsIn = clipReason(c.Inferred), true
	}
}

// restsOn is what a stand-in's outcome cites. A failure cites no response that the other party may never have seen, since
// that would read as the firm's refusal.
func (c *Conversation) restsOn(outcome agreement.Verdict) string {
	if outcome == agreement.Failure && !c.Initiates() && c.Out.Digest != "" && c.Out.Signal == "" {
		return agreement.NoReceipt
	}
	return c.Inferred
}

// noteInferred takes from a result what the other party's outcome rests on. The final result has the last word.
func (s *step) noteInferred(sync Sync, result agreement.Result) {
	unknown := s.Inferred == "" || s.Inferred == agreement.NoReceipt && !s.StandsIn
	if theirs := result.Outcomes[s.Other()].Inferred; theirs != "" && (unknown || sync == s.Terms.Mode.Final()) {
		s.Inferred = theirs
	}
}

// noteStandIn takes the Ack of a two-action request. If no response follows, the result has no outcome of the stand-in.
func (s *step) noteStandIn(ack Message) {
	if ack.StandIn && s.ReceivesLast() && s.Inferred == "" {
		s.Inferred, s.changed = agreement.NoReceipt, true
	}
}

// noteLateAck takes that Ack after this party has failed. The bridge has not waited for it to be read, so the firm may have
// the request.
func (s *step) noteLateAck(msg Message) {
	if msg.Type != Ack || !msg.StandIn || !s.ReceivesLast() || s.Out.Signal != "" {
		return
	}
	s.noteStandIn(msg)
	s.Out.Signal, s.changed = Ack, true
	if !s.Unanswered() {
		return
	}
	s.explainDoubt()
	if n := s.failureNotice(); s.troubles().failed && !s.AnsweredLate {
		s.dismiss(s.Notice(CauseFailed, "").Key())
		putNotice(s.tx, n.Key(), n)
	}
}

func (s *step) explainDoubt() {
	s.Why = clipReason(fmt.Sprintf("unanswered, so %s may or may not have the document (%s)", s.Other(), s.Why))
}

// onAbandon makes this party's outcome failure, unless it has one.
func (s *step) onAbandon(c Command) {
	if s.End == "" && s.FinalOutcome() == "" {
		s.infer(c)
		s.fail(c.Reason)
	}
}

// Unanswered reports whether a bridge has taken this party's document, and has had no answer that counts until the failure.
// The other firm may have the document all the same.
func (c *Conversation) Unanswered() bool {
	taken := c.Communication.Result == agreement.Success
	if c.ReceivesLast() {
		taken = c.Out.Signal == Ack && c.In.Digest == "" && !c.Withdrawn
	}
	return taken && c.End == agreement.Failure && c.Inferred == agreement.NoReceipt && !c.StandsIn
}

// CheckDoubt refuses to send the document of an unanswered conversation again, unless a person has said so.
func (c *Conversation) CheckDoubt(anyway bool) error {
	// Unlike a firm on the hub, this one may have acted on a request whose conversation has failed here.
	endedHere := c.Inferred != "" && !c.StandsIn && c.Initiates() && c.ReceivesLast() && (c.Withdrawn || c.In.Digest != "")
	switch {
	case anyway || c.RetriedAs != "":
		return nil
	case endedHere:
		return conflict("%s has failed after its request had left, so %s may have acted on it: "+
			"ask there, and then retry with --anyway, or in the console", c.ID, c.Other())
	case !c.Unanswered() && !c.AnsweredLate:
		return nil
	case !c.Unanswered():
		return conflict("%s was refused, and %s has said otherwise since, so it may have it already: "+
			"ask there, and then retry with --anyway, or in the console", c.ID, c.Other())
	}
	return conflict("%s had no answer in time, so %s may have it already: "+
		"ask there, and then retry with --anyway, or in the console", c.ID, c.Other())
}

// LateNotice says that a receipt has come after a conversation's result.
func LateNotice(r Ref, detail string) Notice { return Notice{Cause: CauseLate, Ref: r, Detail: detail} }

// flag stores a notice. One of a late answer replaces that of the failure, and makes a retry need a person's word.
func (m Machine) flag(tx *machine.Tx, n Notice) {
	if n.Cause == CauseLate || n.Cause == CauseBridge && n.Ref.ID != "" {
		s := m.load(tx, n.Ref)
		known := s.Notice(n.Cause, "")
		n.Kind, n.Number = known.Kind, known.Number
		if n.Cause == CauseLate && s.Terms.Mode != "" {
			s.AnsweredLate, s.changed = true, true
			s.dismiss(s.Notice(CauseUnanswered, "").Key())
			s.dismiss(s.Notice(CauseFailed, "").Key())
			s.save()
		}
	}
	putNotice(tx, n.Key(), n)
}
