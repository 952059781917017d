package conversation

import (
	"context"
	"errors"
	"fmt"

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/rpc"
)

var errDigest = errors.New("the document does not have the digest that its envelope names")

// encode returns a command as input. A document that does not fit goes to the object store first.
func (l *Ledger) encode(ctx context.Context, c protocol.Command, document []byte) ([]byte, error) {
	if document != nil {
		c.Digest, c.Size = protocol.Sum(document), len(document)
	}
	if c.Size > protocol.InlineBytes {
		to := c.Responder
		if to == l.at.Party {
			to = c.Initiator
		}
		if err := l.at.Store.Put(ctx, documents.Outgoing(to, string(c.Digest)), document); err != nil {
			return nil, fmt.Errorf("the document is not stored: %w", err)
		}
	}
	return c.Encode(document), nil
}

// document returns this party's own document of a conversation, or the other's.
func (l *Ledger) document(ctx context.Context, c *protocol.Conversation, own bool) (body []byte, err error) {
	d := c.In.Document
	if own {
		d = c.Out.Document
	}
	switch {
	case d.Digest == "":
		return nil, nil
	case d.Size <= protocol.InlineBytes:
		var element []byte
		if element, err = l.reader.Input(ctx, d.At()); err == nil {
			body, _ = protocol.Inline(element) // what is not base64 fails the digest
		}
	case own:
		body, err = l.at.Store.Get(ctx, documents.Outgoing(c.Other(), string(d.Digest)))
	default:
		body, err = l.at.Store.Fetch(ctx, l.query(string(rpc.Fetch)), c.Other(), string(d.Digest))
	}
	if err == nil && (len(body) != d.Size || protocol.Sum(body) != d.Digest) {
		return nil, errDigest
	}
	return body, err
}
