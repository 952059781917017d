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
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// refOf names the conversation of a file from outbox/.
func (s *scanner) refOf(d drop) conversation.Ref {
	return conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: s.party, Responder: d.party}
}

// send starts the conversation of a file from outbox/ or retry/. Sending the same file again does no harm.
func (s *scanner) send(ctx context.Context, from claim, d drop, body []byte) error {
	request, err := s.policy.Request(d.party, d.pip.Code)
	if err != nil {
		return inputError{err}
	}
	request.ID, request.To, request.PIP, request.Document, request.Retry = d.id, d.party, d.pip.Code, body, d.folder == retry
	request.FailAtLimit = true // a wait here would hold up the answers in respond/ and reject/
	if d.pip.Kind(pip.Request).Bills() {
		request.Duplicates = cmp.Or(request.Duplicates, conversation.RefuseDuplicates)
	}
	if from.isPart() || d.unnamed {
		request.ID = ""
	} else if d.folder == outbox {
		if request.ID, err = s.outboxID(ctx, d, body); err != nil {
			return err
		}
	}
	ref, err := s.manager.Start(ctx, request)
	if d.unnamed && errors.Is(err, conversation.ErrUnknown) { // it is in retry/, and was never sent
		request.Retry = false
		ref, err = s.manager.Start(ctx, request)
	}
	switch {
	case errors.Is(err, conversation.ErrUnknown):
		return inputError{fmt.Errorf("%w: use the name that it has in failed/", err)}
	case errors.Is(err, conversation.ErrNoNumber):
		return inputError{fmt.Errorf("%w: drop it in a file of its own, named after that", err)}
	case err != nil:
		if c, unknown := s.manager.Get(ref); unknown == nil && hasFailed(c) && errors.As(err, new(*agreement.Refusal)) {
			return afterFailure(c)
		}
		return err
	}
	c, err := s.manager.Get(ref)
	switch {
	case err != nil:
		return err
	case hasFailed(c):
		if own, err := exists(claimedBefore(from.batch, ref)); own || err != nil {
			return err
		}
		return afterFailure(c)
	case c.Succeeded():
		s.log.Info("already agreed, so it is not sent again", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID)
	case c.DuplicateOf != "":
		s.log.Warn("sending a duplicate", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID, "of", c.DuplicateOf)
	default:
		s.log.Info("sending", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID)
	}
	// An earlier file with this name may have been another document.
	if c.Number != "" && c.Number != d.id && !from.isPart() && !d.unnamed {
		return nil
	}
	return s.dismissNotTaken(ctx, refusedMark.ReplaceAllString(from.path, "$2"))
}

// outboxID returns the id in a file's name, or "" if that is in use, so that the document's identity must decide.
func (s *scanner) outboxID(ctx context.Context, d drop, body []byte) (string, error) {
	earlier, err := s.manager.Get(s.refOf(d))
	isRepeat := err == nil && earlier.Request.Digest == digestOf(body) && earlier.RetriedAs == ""
	if isRepeat || errors.Is(err, conversation.ErrUnknown) {
		return d.id, nil
	} else if err != nil {
		return "", err
	}
	document, err := d.pip.Check(ctx, pip.Request, body)
	if err != nil {
		return "", err
	}
	h := protocol.NewHeader(d.pip.Code, document.Header())
	number := h.Identity(d.pip.Code).Number
	// Of a conversation without a number nothing is known, so it may well be this document's.
	if number == "" || earlier.Rejection != "" && earlier.Kind == h.Kind || earlier.Number == "" && number != d.id {
		return d.id, nil
	}
	return "", nil
}

// hasFailed leaves out a failure that is so fresh that the file may be its own, which a crash has left claimed.
func hasFailed(c *conversation.Conversation) bool {
	return c.State == agreement.StateFailure && (c.EndTaken || c.Fault != "")
}

// claimedBefore names the mark that a batch was claimed before a conversation's failure was delivered.
func claimedBefore(batch string, ref conversation.Ref) string {
	return filepath.Join(batch, tag(ref)+".failed")
}

// markClaims lets a file that a crash or an outage has left claimed be told from one that is dropped again after its failure.
func (f *Folders) markClaims(c *conversation.Conversation) error {
	if c.Initiator != f.party || c.State != agreement.StateFailure || hasFailed(c) {
		return nil
	}
	batches, err := os.ReadDir(f.path(string(claimed)))
	for _, batch := range batches {
		mark := claimedBefore(f.path(string(claimed), batch.Name()), c.Ref)
		err = errors.Join(err, ignoreMissing(os.WriteFile(mark, nil, 0o666))) // the batch may be done by now
	}
	return err
}

func afterFailure(c *conversation.Conversation) error {
	if c.RetriedAs != "" {
		return inputError{fmt.Errorf("the conversation with this id has failed, and has been tried again as %s", c.RetriedAs)}
	}
	name, _ := Escape(c.ID)
	reason := c.Reason
	if c.Sealed { // the error goes into a notice, which the hub stores
		reason = `"partner status" shows the sealed reason`
	}
	return inputError{fmt.Errorf("the conversation with this id has failed, and a result never changes: "+
		"drop the document into retry/%s/%s/ under the name %s (it failed because: %s)", c.With, c.PIP, name, reason)}
}
