package protocol

import (
	"fmt"

	"github.com/synservice/synservice/agreement"
)

// sibling loads the conversation with the same parties and PIP, and another id.
func (s *step) sibling(id string) *step {
	ref := s.Ref
	ref.ID = id
	return Machine{s.ns, s.Self}.load(s.tx, ref)
}

// claimRetry makes this new conversation the only open retry of a failure. All retries of one failure, and their own
// retries, form a chain through RetriedAs. Only a failure at its end can be extended, so no two of them can succeed.
func (s *step) claimRetry(oldID string) error {
	if oldID == "" {
		return nil
	}
	last := s.sibling(oldID)
	for last.RetriedAs != "" {
		last = s.sibling(last.RetriedAs)
	}
	subject := oldID
	if last.ID != oldID {
		subject = fmt.Sprintf("%s was tried again as %s, which", oldID, last.ID)
	}
	switch {
	case last.Terms.Mode == "":
		return fmt.Errorf("there is no conversation %s to try again", oldID)
	case last.End == "":
		return conflict("%s may still succeed: wait for its result", subject)
	case last.End == agreement.Success && last.Reported == "":
		return conflict("%s has succeeded, so there is nothing to try again", subject)
	}
	s.linkRetry(last.ID)
	s.linkRetry(oldID)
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
