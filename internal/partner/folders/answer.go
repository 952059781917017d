package folders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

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
		b.Ref, b.Digest = request.Ref, request.Received().Digest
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
	ctx = conversation.WithActor(ctx, "a file in "+string(d.folder)+"/")
	if d.folder == respond {
		if !c.NeedsResponse() { // the file only says that the document is accepted
			body = nil
		}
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

// request finds the conversation that an answer belongs to: the latest with its name, and preferably one that awaits it.
func (s *scanner) request(d drop) (found *conversation.Conversation, _ error) {
	if d.tag != "" {
		for c, err := range s.manager.Open() {
			if err != nil || tag(c.Ref) == d.tag {
				return c, err
			}
		}
	}
	all, err := s.manager.Search(d.id)
	if err != nil {
		return nil, err
	}
	// A handler's document is in pending/ a moment before the conversation is known to await its answer.
	rank := func(c *conversation.Conversation) int {
		return slices.Index([]bool{c.AwaitsAnswer, c.State == agreement.StateOpen, c.With == c.Initiator, true}, true)
	}
	for _, c := range all {
		named := c.PIP == d.pip.Code && c.With == d.party && (c.ID == d.id || c.FirstID == d.id)
		if named && (c.With == c.Initiator || c.Response.Digest != "") && (found == nil || rank(c) <= rank(found)) {
			found = c
		}
	}
	if found == nil {
		return nil, inputError{fmt.Errorf("no %s request from %s with the id %q awaits an answer: "+
			"use the name that the request has in pending/", d.pip.Code, d.party, d.id)}
	}
	return found, nil
}
