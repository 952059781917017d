package conversation

import (
	"context"
	"fmt"

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

// encode returns a command as input. A document that does not fit, or is large for a slow link, goes to the object store first.
// It is sealed for a pair of keys, unless that is zero.
func (l *Ledger) encode(ctx context.Context, c protocol.Command, document []byte, pair seal.Pair) (_ []byte, err error) {
	if document == nil {
		return c.Encode(nil), nil
	}
	c.Digest, c.Size = protocol.Sum(document), len(document)
	if document, c.Seal, err = l.sealDocument(pair, document); err != nil {
		return nil, err
	}
	digest, size := c.Document(machine.Position{}).Stored()
	if size > protocol.InlineBytes || size > protocol.SlowInlineBytes && link.Slow(l.nc) {
		to := c.Responder
		if to == l.own.Party {
			to = c.Initiator
		}
		if err := l.own.Store.Put(ctx, documents.Outgoing(to, string(digest)), document); err != nil {
			return nil, fmt.Errorf("the document is not stored: %w", err)
		}
		document = nil
	}
	return c.Encode(document), nil
}

// command stores c, and returns once it has been read. A refused command gives an [*agreement.Refusal].
func (m *Manager) command(ctx context.Context, c protocol.Command) error {
	return m.commandWith(ctx, c, nil, seal.Pair{})
}

// commandWith is command with a document, as encode takes it.
func (m *Manager) commandWith(ctx context.Context, c protocol.Command, document []byte, pair seal.Pair) error {
	element, err := m.encode(ctx, c, document, pair)
	if err != nil {
		return err
	}
	at, err := m.runner.Append(ctx, element)
	if err != nil {
		return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
	}
	if err := m.runner.AwaitInput(ctx, at.Sequence); err != nil {
		return &PendingError{cause: err}
	}
	return m.refusal(at)
}

// verdictCommand returns a verdict as a command. In mode communication a rejection starts a notification of failure,
// so it carries the terms for that.
func (m *Manager) verdictCommand(
	ctx context.Context, c *protocol.Conversation, verb protocol.Verb, d protocol.Digest, v verdict,
) (protocol.Command, error) {
	command := protocol.Command{Verb: verb, Ref: c.Ref, About: d, Decision: v.decision, Reason: v.reason}
	if c.Terms.Mode == protocol.CommunicationOnly && v.decision != protocol.Accepted {
		if p, err := m.config.Catalogue.Lookup(protocol.FailurePIP); err == nil { // every catalogue extends the built-in one
			command.Terms = new(protocol.NewTerms(protocol.CommunicationOnly, p.Limits))
		}
	}
	if v.plain {
		return command, nil
	}
	err := m.sealReason(ctx, c, &command)
	return command, err
}
