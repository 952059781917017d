package service

import (
	"context"
	"errors"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/runner"
)

// journalReaders bounds the memory for parties' states, each of which is loaded whole.
var journalReaders = make(chan struct{}, 2)

// Conversation reads a conversation from its party's journal. It returns nil if that does not have it.
func (s *Service) Conversation(ctx context.Context, party agreement.Party, ref protocol.Ref) (*protocol.Conversation, error) {
	select {
	case journalReaders <- struct{}{}:
		defer func() { <-journalReaders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	owner := s.estate.Party(party)
	reader, err := runner.Read(ctx, owner.JS, owner.Queue)
	if errors.Is(err, runner.ErrNeverRan) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entry, ok, err := reader.State().Get(ref.Key())
	if err != nil || !ok {
		return nil, err
	}
	return protocol.Load(party, ref.Key(), entry)
}
