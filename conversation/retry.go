package conversation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// failedAttempt returns the conversation that a retry names: by its id, or else by the document's identity or number.
func (l *Ledger) failedAttempt(start protocol.Command) (*protocol.Conversation, error) {
	identity := start.Header.Identity(start.PIP)
	id := cmp.Or(start.ID, identity.Number)
	if id == "" {
		return nil, ErrNoNumber
	}
	named, err := l.lookUp(start.Ref, id)
	if err == nil && id == identity.Number && (named == nil || named.Identity() != identity || start.ID == "") {
		var holder *protocol.Conversation
		if err = l.deriveID(&start); err == nil {
			holder, err = l.lookUp(start.Ref, start.ID)
		}
		if holder != nil || named != nil && named.Header != nil && named.Identity().Type != identity.Type {
			named = holder
		}
	}
	if err == nil && named == nil {
		start.ID = id
		err = fmt.Errorf("%w to try again: %s", ErrUnknown, Ref(start.Ref))
	}
	return named, err
}

// nextAttempt turns a start into a retry. That is a new attempt, or a repeat of one that has begun.
func (l *Ledger) nextAttempt(start *protocol.Command, wanted int) error {
	last, err := l.failedAttempt(*start)
	if err != nil {
		return err
	}
	named := last.ID
	if last.ID == start.ID && last.Attempt() > 1 && wanted == 0 {
		wanted = last.Attempt() + 1
	}
	for last.RetriedAs != "" {
		start.ID = last.RetriedAs
		if last, err = l.load(Ref(start.Ref)); err != nil {
			return err
		}
	}
	if repeat := last.Attempt() > 1 && (last.Out.Digest == start.Digest || last.Correctable()); repeat && wanted == 0 {
		wanted = last.Attempt()
	}
	next := last.Attempt() + 1
	wanted = cmp.Or(wanted, next)
	switch {
	case wanted < 2 || wanted > next:
		return conflict(named, fmt.Sprintf("the next attempt at %s is %d, and not %d", last.FirstID(), next, wanted))
	case wanted == next:
		err = last.CheckRetry(named)
	}
	t := start.Terms
	t.FirstID, t.Attempt, t.RetryOf = last.FirstID(), wanted, protocol.AttemptID(last.FirstID(), wanted-1)
	start.ID = protocol.AttemptID(t.FirstID, wanted)
	if t.Mode != protocol.None {
		t.Notify = slices.Concat(t.Notify, last.Terms.Notify)
	}
	return err
}

// checkRetry refuses to retry a conversation that has succeeded, or still may, since that would duplicate the order. The
// state machine refuses retries that race with each other.
func (l *Ledger) checkRetry(ref protocol.Ref, oldID string) error {
	if oldID == ref.ID {
		return errors.New("a retry needs a new id, since a result never changes")
	}
	ref.ID = oldID
	old, err := l.load(Ref(ref))
	switch {
	case err != nil:
		return fmt.Errorf("retry of: %w", err)
	case old.End == "":
		return fmt.Errorf("%s has not failed, and may still succeed: wait for its result", Ref(ref))
	case old.End == agreement.Success && old.Reported == "":
		return fmt.Errorf("%s has succeeded, so there is nothing to try again", Ref(ref))
	}
	return nil
}
