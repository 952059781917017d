package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// maxDigest is the length of a SHA-256 in hex. A digest becomes part of a subject.
	maxDigest = 64
	// forwardWait is shorter than the asker's timeout, so that it learns how far its messages have got.
	forwardWait = 2 * time.Second
)

// A copier copies large documents from their senders' stores to their recipients', so that no two parties share a store.
type copier struct {
	*Service
	copies singleflight.Group
}

// fetch answers once the asker's store has the document. A repeated question joins the copying that is under way.
func (c *copier) fetch(ctx context.Context, asker agreement.Party, request payload.FetchRequest) (none struct{}, _ error) {
	from, err := parseName(request.From)
	if err != nil {
		return none, err
	}
	if len(request.Digest) > maxDigest {
		return none, rpc.Finalf("%v", documents.ErrMissing)
	}
	source, target := c.streams.Party(from).Documents(0), c.streams.Party(asker).Documents(c.Replicas)
	name, as := documents.Outgoing(asker, request.Digest), documents.Incoming(from, request.Digest)
	_, err, _ = c.copies.Do(fmt.Sprint(asker, " ", as), func() (any, error) { return nil, source.Copy(ctx, name, target, as) })
	if errors.Is(err, documents.ErrDamaged) {
		c.Logger.Error("a stored document is damaged; sending it again replaces it", "party", from, "error", err)
	}
	if errors.Is(err, documents.ErrNoRoom) {
		c.Logger.Warn("a party's document store has no room for the copy of a document; "+
			"raise --max-bytes of the hub or of the party, or free the disk", "party", asker, "from", from, "error", err)
	}
	if errors.Is(err, documents.ErrMissing) || errors.Is(err, documents.ErrDamaged) {
		err = rpc.Finalf("%v", err)
	}
	return none, err
}

// forward stores the asker's messages in a mailbox, each with its document, and returns how many it has stored.
// The asker sends the rest itself, and so learns what is wrong.
func (s *Service) forward(ctx context.Context, asker agreement.Party, request payload.ForwardRequest) (int, error) {
	to, err := s.address(asker, request.To, false)
	if err != nil {
		return 0, err
	}
	registry, err := s.Registry()
	if err != nil {
		return 0, err
	}
	// The service writes with the hub's rights, so it checks what the asker's own account would allow.
	if registry != nil {
		from, recipient := registry.Find(asker), registry.Find(to)
		if from == nil || recipient == nil || from.Kind != keys.Party || !from.TradedWith(recipient) {
			return 0, rpc.Finalf("%s may not write to %s", asker, to)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, forwardWait)
	defer cancel()
	sender, stored := s.streams.Party(asker), 0
	for _, message := range request.Messages[:min(len(request.Messages), payload.MaxForwarded)] {
		data, err := sender.Documents(0).Complete(ctx, to, message)
		if err == nil {
			_, err = sender.JS.Publish(ctx, s.Namespace.Mail(string(to), string(asker)), data)
		}
		if err != nil {
			break
		}
		stored++
	}
	return stored, nil
}
