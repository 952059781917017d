package service

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/admission"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
)

// refusalOf returns the asker's refusal that matches, or nil. at is the sequence that the broker has acknowledged, with
// the element's index in what the asker sent. The gate may have stored the element at another position.
func (s *Service) refusalOf(
	ctx context.Context, asker agreement.Party, at machine.Position, matches func(*agreement.Refusal) bool,
) ([]byte, error) {
	if at.Sequence == 0 {
		return nil, nil
	}
	acknowledged, err := s.runner.Message(ctx, at.Sequence)
	if errors.Is(err, runner.ErrRemoved) || errors.Is(err, jetstream.ErrMsgNotFound) {
		acknowledged = machine.Message{Sequence: at.Sequence}
	} else if err != nil {
		return nil, err
	}
	for _, position := range admission.Positions(acknowledged, at.Element) {
		r, data, err := s.refusalAt(position)
		if err != nil || r != nil && r.Party == asker && matches(r) {
			return data, err
		}
	}
	return nil, nil
}

// awaited reports for each agreement whether it is open, and lacks the asker's outcome. The gate asks that before it
// throttles an outcome.
func (s *Service) awaited(ctx context.Context, asker agreement.Party, outcomes []payload.Submitted) ([]bool, error) {
	// The outcome that opens the agreement may be stored, and not yet read.
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	answers := make([]bool, len(outcomes))
	for i, o := range outcomes {
		key := decide.EntryKey(o.ID, agreement.Key(o.Key))
		entry, found, err := s.runner.State().Get(key)
		if err != nil {
			return nil, err
		}
		if !found || entry.Closed {
			continue
		}
		status, shown, err := s.viewOf(asker).status(machine.Change{Key: key, Entry: entry})
		if err != nil {
			return nil, err
		}
		_, counted := status.Outcomes[asker]
		answers[i] = shown && !counted
	}
	return answers, nil
}
