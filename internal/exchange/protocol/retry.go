package protocol

import (
	"cmp"
	"fmt"

	"github.com/synservice/synservice/agreement"
)

// sibling loads the conversation with the same parties and PIP, and another id.
func (s *step) sibling(id string) *step {
	ref := s.Ref
	ref.ID = id
	return Machine{s.ns, s.Self}.load(s.tx, ref)
}

// AttemptID is the id of a document's attempt with a number. The first attempt has number 1.
func AttemptID(firstID string, attempt int) string {
	if attempt == 1 {
		return firstID
	}
	return withSuffix(firstID, fmt.Sprint("_attempt-", attempt))
}

// FirstID is the id of the first attempt, which is the conversation's own unless it is a later one.
func (c *Conversation) FirstID() string { return cmp.Or(c.Terms.FirstID, c.ID) }

// Attempt is the number of this conversation among the attempts with its FirstID.
func (c *Conversation) Attempt() int { return max(c.Terms.Attempt, 1) }

// setTerms takes a first id only if the conversation's id bears it out, since the document is handed over under it.
func (s *step) setTerms(t Terms) {
	if t.RetryOf == "" || t.Attempt < 2 || t.FirstID != asID(t.FirstID) || s.ID != AttemptID(t.FirstID, t.Attempt) {
		t.FirstID, t.Attempt = "", 0
	}
	s.Terms = t
}

// lastAttempt returns the id that a new retry of a failure follows. All retries of one failure, and their own retries,
// form a chain through RetriedAs. Only a failure at its end can be extended, so no two of them can succeed.
func (s *step) lastAttempt(oldID string, anyway bool) (string, error) {
	if oldID == "" {
		return "", nil
	}
	last, err := s.sibling(oldID).LastAttempt(func(id string) (*Conversation, error) { return s.sibling(id).Conversation, nil })
	if err != nil {
		return "", err
	}
	if last.Terms.Mode == "" {
		return "", fmt.Errorf("there is no conversation %s to try again", oldID)
	}
	return last.ID, cmp.Or(last.CheckRetry(oldID), last.CheckDoubt(anyway))
}

// LastAttempt follows RetriedAs to its end. A restore can join two histories whose attempts follow each other in a circle.
func (c *Conversation) LastAttempt(load func(id string) (*Conversation, error)) (last *Conversation, err error) {
	seen := map[string]bool{}
	for last = c; err == nil && last.RetriedAs != ""; last, err = load(last.RetriedAs) {
		if seen[last.ID] {
			return nil, conflict("a restore has mixed up the attempts at %s: check them, and send under a new id", c.ID)
		}
		seen[last.ID] = true
	}
	return last, err
}

// CheckRetry returns why the conversation, which is the last attempt at oldID, cannot be tried again, or nil.
func (c *Conversation) CheckRetry(oldID string) error {
	subject := oldID
	if c.ID != oldID {
		subject = fmt.Sprintf("%s was tried again as %s, which", oldID, c.ID)
	}
	switch {
	case c.End == "":
		return conflict("%s may still succeed: wait for its result", subject)
	case c.End == agreement.Success && c.Reported == "":
		return conflict("%s has succeeded, so there is nothing to try again", subject)
	}
	return nil
}

// linkRetry points an earlier conversation, if this party has it, to this one.
func (s *step) linkRetry(oldID string) {
	if oldID == "" || oldID == s.ID {
		return
	}
	if old := s.sibling(oldID); old.Terms.Mode != "" && old.RetriedAs != s.ID {
		old.RetriedAs, old.changed = s.ID, true
		old.save()
	}
}
