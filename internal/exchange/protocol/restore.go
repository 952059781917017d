package protocol

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Kept is a conversation as its party kept it outside the hub, so that it outlasts a restore of the hub.
type Kept struct {
	// Entry is the conversation, and Next the command that was about to change it. Before a first Start there is no Entry.
	Entry []byte   `json:"entry,omitzero"`
	Next  *Command `json:"next,omitzero"`

	// The rest is filled in after the restore. Sent and Received are the Carry commands that hold the documents.
	EndTaken bool             `json:"end_taken,omitzero"`
	Sent     machine.Position `json:"sent,omitzero"`
	Received machine.Position `json:"received,omitzero"`
	// A party keeps plain text, so the documents of a sealed conversation are sealed anew.
	SentSeal     Seal `json:"sent_seal,omitzero"`
	ReceivedSeal Seal `json:"received_seal,omitzero"`
}

// Keep returns what restores c and then applies next. Either may be nil.
func Keep(c *Conversation, next *Command) Kept {
	if c == nil {
		return Kept{Next: next}
	}
	return Kept{Entry: codec.Encode(c), Next: next}
}

// Load returns the kept conversation, with its documents at their new positions.
func (k Kept) Load(self agreement.Party, ref Ref) (*Conversation, error) {
	if k.Entry == nil {
		if k.Next == nil || k.Next.Verb != Start {
			return nil, errors.New("a kept conversation needs an entry or a start")
		}
		return &Conversation{Ref: ref, Self: self}, nil
	}
	c, err := Load(self, ref.Key(), machine.Entry{Value: k.Entry})
	if err != nil {
		return nil, fmt.Errorf("the kept conversation is unreadable: %s", err.Error()) // the hub's store is not damaged
	}
	if _, err := c.Terms.Canonical(); err != nil || len(c.Events) == 0 || c.Earlier != nil {
		return nil, errors.New("the kept conversation is not one that a manager has stored")
	}
	c.Out.Sequence, c.Out.Element = k.Sent.Sequence, k.Sent.Element
	c.In.Sequence, c.In.Element = k.Received.Sequence, k.Received.Element
	c.Out.Seal, c.In.Seal = k.SentSeal, k.ReceivedSeal
	c.EndTaken = k.EndTaken && c.settled()
	return c, nil
}

// settled reports whether the conversation has reached the end that its application is given.
func (c *Conversation) settled() bool { return c.End != "" && !c.Deciding() }

// agreed reports whether it has succeeded with the documents that it holds.
func (c *Conversation) agreed() bool { return c.End == agreement.Success && !c.OtherBytes }

func (c *Conversation) endedLike(o *Conversation) bool {
	return c.End == o.End && c.agreed() == o.agreed() && (!c.agreed() || c.OutcomeDigest() == o.OutcomeDigest())
}

// Lacks reports whether c, which is what a restored hub has, is behind a kept conversation and its next command.
func (c *Conversation) Lacks(kept *Conversation, next *Command) bool {
	switch {
	case c.Terms.Mode == "" || c.Marker():
		return true
	case c.Earlier != nil || kept.Terms.Mode == "":
		return false
	case kept.settled():
		return !c.EndTaken || !c.endedLike(kept)
	case c.EndTaken:
		return false
	case c.OtherBytes: // the other party has handed back the success first
		return true
	case c.End == agreement.Failure || c.FinalOutcome() == agreement.Failure:
		return false
	case next != nil && next.Verb == Start: // a correction
		return c.exchanging() && c.Out.Digest != next.Digest && c.Out.Attempt <= kept.Out.Attempt
	case c.In.Digest == "":
		return true
	case c.In.Digest == kept.In.Digest:
		return !c.In.decided() && !c.In.Lapsed && c.In.Signal != NAck
	}
	// The other document is a correction of the kept one, or an earlier one, or was sent anew after the restore.
	rejected := next != nil && next.Decision == Rejected
	corrected := c.In.rejection(kept.In.Digest) >= 0 || rejected && kept.In.rejection(c.In.Digest) < 0
	return !corrected && c.In.Decision != Accepted
}

// onRestore puts a kept conversation in the place of what the backup has, and repeats what others may have lost of it.
func (s *step) onRestore(k *Kept, at machine.Position) error {
	if k == nil || k.Sent.Compare(at) >= 0 || k.Received.Compare(at) >= 0 {
		return errors.New("a restore needs a kept conversation, and comes after its documents")
	}
	kept, err := k.Load(s.Self, s.Ref)
	if err != nil || !s.Lacks(kept, k.Next) {
		return err
	}
	backup := *s.Conversation
	s.changed = true
	if kept.settled() && backup.agreed() && !backup.endedLike(kept) {
		s.Earlier, s.EndTaken = kept, false
		return nil
	}
	*s.Conversation = *kept
	s.Restored, s.Listed = true, s.wasEnded
	s.RetriedAs, s.Reported = cmp.Or(backup.RetriedAs, s.RetriedAs), cmp.Or(s.Reported, backup.Reported)
	for _, r := range backup.Reasons {
		s.addReason(r.Text, r.Mine)
	}
	s.linkRetry(s.Terms.RetryOf)
	s.identify(kept.Header, s.claimOf(kept.Header), AllowDuplicates)
	s.DuplicateOf = kept.DuplicateOf
	s.repeatKept(&backup)
	if k.Next != nil {
		k.Next.Seal = k.SentSeal
		if err := s.replay(*k.Next, k.Sent); err != nil {
			*s.Conversation, s.changed = backup, false
			return err
		}
	}
	if s.exchanging() && s.Out.Digest != "" && s.Out == kept.Out {
		s.Out.Attempt-- // the restore uses up no attempt
		s.sendAttempt()
	}
	return s.retakeResults(&backup)
}

func (s *step) replay(c Command, sent machine.Position) error {
	document := c.Document(sent)
	s.actor = c.Actor
	switch c.Verb {
	case Start:
		if c.Duplicates == RefuseDuplicates { // it has been sent, and the failure of its original may not be restored yet
			c.Duplicates = AllowDuplicates
		}
		return s.onStart(c, document)
	case BaseVerdict:
		s.onBaseVerdict(c)
		return nil
	case ContentVerdict:
		return s.onContentVerdict(c, document)
	}
	return fmt.Errorf("a command %.40q is never kept", c.Verb)
}

// repeatKept sends the signal and the outcomes again. The final outcome also names the listeners, and makes the hub
// send the result that it has now, which shows any conflict.
func (s *step) repeatKept(backup *Conversation) {
	s.repeatReasons()
	if s.In.Signal != "" {
		// The other party may be back at its first attempt, and ignores a signal for a later one.
		s.sendMail(s.signal(s.In.Signal, s.In.Digest, 1, s.In.Reason), nil)
	}
	final := s.Terms.Mode.Final()
	// A success without a signature must be agreed again, also with a party that has kept nothing. No hosted one has.
	if final != "" && s.agreed() && (!s.signed() || s.withHosted()) && s.Out.Digest != "" {
		s.sendMail(s.action(), nil)
	}
	if final == Application && s.Communication.Outcome != "" {
		s.sendOutcome(Communication)
	}
	if final == "" || backup.Result != nil && len(s.Notify()) == 0 {
		return
	}
	state := s.syncState(final)
	// A failure without a signature cannot be reinstated. An outcome of failure brings it about again.
	if s.End == agreement.Failure && (state.Outcome == "" || !s.signed()) {
		own := *state
		*state = SyncState{Outcome: agreement.Failure, Reason: clipReason("failed before the hub was restored: " + s.Why)}
		s.sendOutcome(final)
		*state = own
	} else if state.Outcome != "" {
		s.sendOutcome(final)
	}
}

func (c *Conversation) signed() bool {
	result, err := agreement.ParseResult(c.Result)
	return err == nil && result.Signature != ""
}

func (c *Conversation) withHosted() bool {
	result, err := agreement.ParseResult(c.Result)
	return err == nil && result.Outcomes[c.Other()].Hosted
}

// lostNotice tells a hosted party of a success that it has no copy of.
func (c *Conversation) lostNotice() Notice {
	n := c.Notice(CauseConflict, "it was agreed before the hub was restored, and the backup lacks its documents. "+
		"It stays agreed: give the same document or answer again, and do not book it twice")
	n.Subject = "lost"
	return n
}

// settleLost ends that notice once the conversation has been repeated, unless the party has now said no.
func (s *step) settleLost(sync Sync, result agreement.Result) {
	if !result.Outcomes[s.Self].Hosted {
		return
	}
	switch n := s.lostNotice(); {
	case result.Succeeded() && s.syncState(sync).Outcome == agreement.Failure:
		s.dismiss(n.Key())
		n.Subject, n.Detail = "overruled", "it was agreed before the hub was restored, so your rejection or withdrawal "+
			"has not counted. It stays agreed: check that it is booked once"
		putNotice(s.tx, n.Key(), n)
	case result.Digest() == s.OutcomeDigest():
		s.dismiss(n.Key())
	}
}

// retakeResults applies the results that had come before the kept conversation did.
func (s *step) retakeResults(backup *Conversation) error {
	if backup.Terms.Mode != s.Terms.Mode {
		return nil
	}
	if backup.Result != nil {
		result, err := agreement.ParseResult(backup.Result)
		if err == nil {
			s.takeResult(s.Terms.Mode.Final(), result)
		}
		return err
	}
	if backup.Communication.Result == agreement.Failure && s.End == "" && s.Communication.Result == "" {
		s.Communication.Result = agreement.Failure
		s.conclude(agreement.Failure, communicationFailed+cmp.Or(backup.Why, "its result is failure"))
	}
	return nil
}

// takeResult applies a sync's first result. A later one matters only if it contradicts the end, as it can after a restore.
func (s *step) takeResult(sync Sync, result agreement.Result) {
	if !s.Restored || sync != s.Terms.Mode.Final() || s.End == "" {
		if s.syncState(sync).Result == "" {
			s.applyResult(sync, result)
		}
		return
	}
	otherBytes := result.Succeeded() && result.Digest() != s.OutcomeDigest()
	if result.Result == s.End && otherBytes == s.OtherBytes {
		if !bytes.Equal(s.Result, result.Bytes()) { // it was decided again, with the same end
			s.Result, s.changed = result.Bytes(), true
		}
		return
	}
	if s.Earlier == nil {
		s.Earlier = new(*s.Conversation)
	}
	s.EndTaken, s.OtherBytes = false, false
	s.applyResult(sync, result)
}

// Conflict says how the end contradicts the one that this party had before a restore of the hub, or is "".
func (c *Conversation) Conflict() string {
	if c.Earlier == nil {
		return ""
	}
	before, now := agreement.Failure, string(c.End)
	if c.Earlier.agreed() {
		before = agreement.Success
	}
	if c.End == agreement.Failure {
		now += ": " + c.Why
	} else if c.OtherBytes || c.Earlier.agreed() {
		now += ", with other documents"
	}
	return fmt.Sprintf("it ended in %s before the hub was restored, and its result is now %s", before, now)
}

// repeatResponse answers a repeated request after a restore, in which the initiator may have lost the response.
func (s *step) repeatResponse() {
	if s.Restored && s.Out.Digest != "" && s.Out.Signal != NAck {
		s.sendMail(s.action(), nil)
	}
}
