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

// Conversations reads the conversations with a canonical id from a party's journal.
func (s *Service) Conversations(ctx context.Context, party agreement.Party, id string) ([]*protocol.Conversation, error) {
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
	group, err := reader.State().Group(id)
	if err != nil {
		return nil, err
	}
	found := make([]*protocol.Conversation, len(group))
	for i, c := range group {
		if found[i], err = protocol.Load(party, c.Key, c.Entry); err != nil {
			return nil, err
		}
	}
	return found, nil
}
