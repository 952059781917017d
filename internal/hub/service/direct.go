package service

import (
	"context"
	"errors"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// readWait is how long Submit waits for an outcome to be read. It outlasts the replacement of a dead service.
const readWait = 5 * time.Second

// ErrUnknownToken means that the hub demands credentials, and that the token is none of a member's.
var ErrUnknownToken = errors.New("the token is missing, revoked or replaced")

// Authenticate returns the member with a token. Without credentials it returns nil, and anyone may do anything.
func (s *Service) Authenticate(token string) (*trust.Member, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return nil, err
	}
	hash, now := keys.HashToken(token), time.Now()
	for _, m := range registry.Members {
		for _, key := range m.Keys {
			if key.Token == hash && !m.Revoked && (key.Until.IsZero() || now.Before(key.Until)) {
				return m, nil
			}
		}
	}
	return nil, ErrUnknownToken
}

// Submit stores one outcome as its party would, and waits up to wait for the result. Any replica can do that.
// Concurrent calls share a message. An empty Fate means that the outcome is stored, and that no service has read it.
func (s *Service) Submit(ctx context.Context, party agreement.Party, o agreement.Outcome, wait time.Duration) (payload.Fate, error) {
	data, err := o.MarshalJSON()
	if err != nil {
		return payload.Fate{}, err
	}
	writer, known := s.writers.Get(party)
	if !known {
		writer = runner.NewWriter(s.estate.Hub().JS, s.Namespace.Outcome(string(party)))
		s.writers.Add(party, writer)
	}
	at, err := writer.Append(ctx, data)
	if err != nil {
		return payload.Fate{}, err
	}
	start := time.Now()
	reading, cancel := context.WithTimeout(ctx, max(wait, readWait))
	defer cancel()
	if read := s.runner.Reach(reading, at.Sequence) == nil; !read {
		return payload.Fate{}, nil
	}
	submitted := payload.Submitted{ID: o.ID, Key: string(o.Terms().Key()), At: at}
	fate, err := s.fate(party, submitted)
	if err != nil || fate.Open == nil || wait == 0 {
		return fate, err
	}
	waiting, cancel := context.WithDeadline(ctx, start.Add(wait))
	defer cancel()
	// However the wait ends, the answer is what stands then.
	_, _ = s.runner.AwaitEntry(waiting, decide.EntryKey(o.ID, o.Terms().Key()), func(e machine.Entry) bool { return e.Closed })
	return s.fate(party, submitted)
}

// Keep stores bytes that are no outcome, so that they are refused and kept as they would be on NATS.
func (s *Service) Keep(ctx context.Context, party agreement.Party, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	_, err := s.estate.Hub().JS.Publish(ctx, s.Namespace.Outcome(string(party)), data)
	return err
}

// Client returns a client that asks in a member's name, on the service's own connection.
func (s *Service) Client(name agreement.Party) (*agreement.Client, error) {
	return agreement.NewClient(s.nc, name, agreement.WithNamespace(string(s.Namespace)))
}
