package conversation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// failedAttempt returns the conversation that a retry is for. The document's identity counts before the id, which may be
// the name of a file. A correction may have changed the identity, and then the id decides, or else the number.
func (l *Ledger) failedAttempt(start protocol.Command) (*protocol.Conversation, error) {
	identity := start.Header.Identity(start.PIP)
	id := cmp.Or(start.ID, identity.Number)
	if id == "" {
		return nil, ErrNoNumber
	}
	named, err := l.lookUp(start.Ref, id)
	if err != nil || named != nil && start.ID != "" && named.Identity() == identity {
		return named, err
	}
	if holder, err := l.holderOf(start); holder != nil || err != nil {
		return holder, err
	}
	otherKind := named != nil && named.Header != nil && id == identity.Number && named.Identity().Type != identity.Type
	if named != nil && !otherKind && start.ID != "" && (id != identity.Number || named.CheckRetry(id) == nil) {
		return named, nil
	}
	failure, err := l.onlyFailure(start, id)
	switch {
	case failure != nil || err != nil:
		return failure, err
	case named != nil && !otherKind:
		return named, nil
	}
	start.ID = id
	return nil, fmt.Errorf("%w to try again: %s", ErrUnknown, Ref(start.Ref))
}

// onlyFailure returns the one failure of a start's kind that has a number, and has not been retried, or nil.
func (l *Ledger) onlyFailure(start protocol.Command, number string) (*protocol.Conversation, error) {
	found, err := l.Search(number)
	found = slices.DeleteFunc(found, func(c *Conversation) bool {
		return c.Number != number || c.PIP != start.PIP || c.With != start.Responder || !c.Retryable() ||
			c.stored.Identity().Type != start.Header.Identity(start.PIP).Type
	})
	if len(found) == 0 {
		return nil, err
	} else if len(found) == 1 {
		return found[0].stored, nil
	}
	var ids []string
	for _, c := range found {
		ids = append(ids, c.ID)
	}
	return nil, conflict(number,
		"several documents with this number have failed, so name one by its id: "+strings.Join(ids, ", "))
}

// nextAttempt turns a start into a retry. That is a new attempt, or a repeat of one that has begun.
func (l *Ledger) nextAttempt(start *protocol.Command, r Request) error {
	last, err := l.failedAttempt(*start)
	if err != nil {
		return err
	}
	named, wanted := last.ID, r.Attempt
	if last.ID == start.ID && last.Attempt() > 1 && wanted == 0 {
		wanted = last.Attempt() + 1
	}
	last, err = last.LastAttempt(func(id string) (*protocol.Conversation, error) {
		start.ID = id
		return l.load(Ref(start.Ref))
	})
	if err != nil {
		return err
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
		err = cmp.Or(last.CheckRetry(named), last.CheckDoubt(r.Anyway))
	}
	t := start.Terms
	t.FirstID, t.Attempt, t.RetryOf = last.FirstID(), wanted, protocol.AttemptID(last.FirstID(), wanted-1)
	start.ID = protocol.AttemptID(t.FirstID, wanted)
	if r.Sync == "" {
		t.Mode = last.Terms.Mode
	}
	t.TimeToAck = cmp.Or(duration.Duration(r.TimeToAck), last.Terms.TimeToAck)
	t.TimeToValidate = cmp.Or(duration.Duration(r.TimeToValidate), last.Terms.TimeToValidate)
	if t.TwoAction() {
		t.TimeToPerform = cmp.Or(duration.Duration(r.TimeToPerform), last.Terms.TimeToPerform, t.TimeToPerform)
	}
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
