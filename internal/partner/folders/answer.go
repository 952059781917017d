package folders

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
)

// A binding ties a claimed answer to the request that it was dropped for.
// Without it, a replay after a crash would answer a corrected request that nobody has seen.
type binding struct {
	Ref    conversation.Ref `json:"ref"`
	Digest string           `json:"digest"`
	// Mistake says why there was no request to answer.
	Mistake string `json:"mistake,omitempty"`
}

// bind returns a claim's binding. The first call makes it, and stores it in the claim's batch.
func (s *scanner) bind(c claim, d drop) (b binding, err error) {
	file := filepath.Join(c.batch, digestOf([]byte(c.path))+receiptExt)
	if data, err := os.ReadFile(file); err == nil {
		err = json.Unmarshal(data, &b)
		return b, err
	} else if !errors.Is(err, os.ErrNotExist) {
		return b, err
	}
	request, err := s.request(d)
	switch _, mistaken := errors.AsType[mistake](err); {
	case mistaken:
		b.Mistake = err.Error()
	case err != nil:
		return b, err
	case request.State == agreement.StateFailure:
		b.Mistake = tooLate(request).Error()
	default:
		b.Ref, b.Digest = request.Ref, request.Request.Digest
	}
	data, err := json.Marshal(&b)
	if err != nil {
		return b, err
	}
	return b, writeRecord(file, data)
}

func tooLate(c *conversation.Conversation) error {
	return mistake{fmt.Errorf("the conversation has failed: %s", c.Reason)}
}

// answer obeys a file from respond/ or reject/. The manager takes a decision that it has already as done.
func (s *scanner) answer(ctx context.Context, from claim, d drop, body []byte) error {
	b, err := s.bind(from, d)
	if err != nil {
		return err
	} else if b.Mistake != "" {
		return mistake{errors.New(b.Mistake)}
	}
	c, err := s.manager.Get(b.Ref)
	if errors.Is(err, conversation.ErrUnknown) { // the hub has been set up anew
		return mistake{err}
	} else if err != nil {
		return err
	}
	if d.folder == respond {
		if err = s.manager.Respond(ctx, b.Ref, b.Digest, body); err == nil {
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
		return mistake{err}
	}
	// First, because a corrected request may need the name at once.
	if err := s.withdraw(c, digest); err != nil {
		return err
	}
	reason = text.Plain(reason)
	if reason == "" {
		reason = "no reason was given"
	}
	return s.manager.Reject(ctx, c.Ref, digest, reason)
}

// request finds the conversation that an answer belongs to.
func (s *scanner) request(d drop) (*conversation.Conversation, error) {
	if !d.pip.TwoAction() {
		return nil, mistake{fmt.Errorf("PIP %s takes no answer", d.pip.Code)}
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
		return nil, mistake{fmt.Errorf("no %s request from %s with the id %q awaits an answer: use the name that the request has in pending/", d.pip.Code, d.party, d.id)}
	}
	return c, err
}
