package conversation

import (
	"context"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// These bound the large documents in memory.
const (
	// counterpartBytes is what one counterpart's documents may take.
	counterpartBytes = pip.MaxDocumentBytes
	// applicationBytes leaves room for the largest document, while one counterpart's handlers hang.
	applicationBytes = 2 * counterpartBytes
	// validationBytes leaves the same room for base validation, and so for Acks, however many handlers hang.
	validationBytes = applicationBytes + pip.MaxDocumentBytes
)

// counterpart names the other party of an entry's conversation.
func (m *Manager) counterpart(key machine.Key) string {
	ref, _ := protocol.RefOf(key)
	if ref.Initiator == m.own.Party {
		return string(ref.Responder)
	}
	return string(ref.Initiator)
}

// leaseFor waits until there is memory for the documents of a conversation's work.
func (m *Manager) leaseFor(ctx context.Context, c *protocol.Conversation) (*memory.Lease, error) {
	total, size := int64(applicationBytes), int64(max(c.In.Size, c.Out.Size))
	if c.Work() == protocol.WorkBaseValidation {
		total = validationBytes
	}
	lease := m.largeDocuments.Lease(string(c.Other()), total)
	if size <= protocol.InlineBytes {
		lease.Reload = func(ctx context.Context) ([]byte, error) { return m.document(ctx, c, false) }
		return lease, nil
	}
	lease.Reload = func(ctx context.Context) ([]byte, error) {
		if err := lease.Resize(ctx, size); err != nil {
			return nil, err
		}
		return m.document(ctx, c, false)
	}
	return lease, lease.Resize(ctx, size)
}
