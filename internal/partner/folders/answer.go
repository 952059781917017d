package folders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
)

// A binding records which request a claimed answer was dropped for. Without it, an answer that is processed again after
// a crash could be applied to a corrected request that nobody has seen.
type binding struct {
	Ref    conversation.Ref `json:"ref"`
	Digest string           `json:"digest"`
	// Error says why there was no request to answer.
	Error string `json:"mistake,omitempty"`
}

// bind returns a claim's binding. The first call creates it, and stores it in the claim's batch.
func (s *scanner) bind(c claim, d drop) (binding, error) {
	file := filepath.Join(c.batch, digestOf([]byte(c.path))+recordExt)
	b, err := readJSON[binding](file)
	if !errors.Is(err, os.ErrNotExist) {
		return b, err
	}
	request, err := s.request(d)
	switch {
	case errors.As(err, new(inputError)):
		b.Error = err.Error()
	case err != nil:
		return b, err
	case request.State == agreement.StateFailure:
		b.Error = tooLate(request).Error()
	default:
		b.Ref, b.Digest = request.Ref, request.Request.Digest
	}
	return b, writeJSON(file, b)
}

func tooLate(c *conversation.Conversation) error {
	return inputError{fmt.Errorf("the conversation has failed: %s", c.Reason)}
}

// answer submits a file from respond/ or reject/. Submitting the same answer again does no harm.
func (s *scanner) answer(ctx context.Context, from claim, d drop, body []byte) error {
	b, err := s.bind(from, d)
	if err != nil {
		return err
	}
	if b.Error != "" {
		return inputError{errors.New(b.Error)}
	}
	c, err := s.manager.Get(b.Ref)
	if errors.Is(err, conversation.ErrUnknown) { // the hub has been reset
		return inputError{err}
	} else if err != nil {
		return err
	}
	if d.folder == respond {
		err = s.manager.Respond(ctx, b.Ref, b.Digest, body)
		if err == nil {
			err = s.withdraw(c, b.Digest)
		}
	} else {
		err = s.reject(ctx, c, b.Digest, body)
	}
	if _, refused := errors.AsType[*agreement.Refusal](err); refused && c.State == agreement.StateFailure {
		return tooLate(c)
	}
	return err
}

func (s *scanner) reject(ctx context.Context, c *conversation.Conversation, digest string, body []byte) error {
	reason, err := text.Decode(body)
	if err != nil {
		return inputError{err}
	}
	// Withdraw before rejecting, because a corrected request may arrive at once and need the file's name.
	if err := s.withdraw(c, digest); err != nil {
		return err
	}
	return s.manager.Reject(ctx, c.Ref, digest, cmp.Or(text.Sanitize(reason), "no reason was given"))
}

// request finds the conversation that an answer belongs to.
func (s *scanner) request(d drop) (*conversation.Conversation, error) {
	if !d.pip.TwoAction() {
		return nil, inputError{fmt.Errorf("PIP %s takes no answer", d.pip.Code)}
	}
	if d.tag != "" {
		for c, err := range s.manager.Open() {
			if err != nil || tag(c.Ref) == d.tag {
				return c, err
			}
		}
	}
	c, err := s.manager.Get(conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: d.party, Responder: s.party})
	if errors.Is(err, conversation.ErrUnknown) {
		return nil, inputError{fmt.Errorf("no %s request from %s with the id %q awaits an answer: "+
			"use the name that the request has in pending/", d.pip.Code, d.party, d.id)}
	}
	return c, err
}
