package service

import (
	"context"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
)

// readWait is how long Submit waits for an outcome to be read. It is longer than a standby needs to take over.
const readWait = 5 * time.Second

// Submit stores one outcome as its party would, and waits up to wait for the result. Any replica can do that.
// Concurrent calls share a message. An empty status means that the outcome is stored, and that no service has read it.
func (s *Service) Submit(
	ctx context.Context, party agreement.Party, o agreement.Outcome, wait time.Duration,
) (payload.LookupResult, error) {
	data, err := o.MarshalJSON()
	if err != nil {
		return payload.LookupResult{}, err
	}
	writer, known := s.writers.Get(party)
	if !known {
		writer = s.newWriter(party)
		s.writers.Add(party, writer)
	}
	at, err := writer.Append(ctx, data)
	if runner.RetryAfter(err) > 0 { // perhaps only because of the outcomes that shared its message
		at, err = s.newWriter(party).Append(ctx, data)
	}
	if err != nil {
		return payload.LookupResult{}, err
	}
	start := time.Now()
	reading, cancel := context.WithTimeout(ctx, max(wait, readWait))
	defer cancel()
	if s.runner.AwaitInput(reading, at.Sequence) != nil {
		return payload.LookupResult{}, nil
	}
	submitted := payload.Submitted{ID: o.ID, Key: string(o.Terms().Key()), At: at}
	status, err := s.lookupOne(ctx, party, submitted)
	if err != nil || status.Open == nil || wait == 0 {
		return status, err
	}
	waiting, cancel := context.WithDeadline(ctx, start.Add(wait))
	defer cancel()
	// However the wait ends, the answer is the status at that time.
	_, _ = s.runner.AwaitEntry(waiting, decide.EntryKey(o.ID, o.Terms().Key()), func(e machine.Entry) bool { return e.Closed })
	return s.lookupOne(context.WithoutCancel(ctx), party, submitted)
}

func (s *Service) newWriter(party agreement.Party) *runner.Writer {
	writer := runner.NewWriter(s.streams.Hub().JS, s.Namespace.Outcome(string(party)))
	writer.FailThrottled = true
	return writer
}

// SubmitInvalid stores bytes that are no valid outcome, so that they are refused and kept, as they would be over NATS.
func (s *Service) SubmitInvalid(ctx context.Context, party agreement.Party, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	_, err := s.streams.Hub().JS.Publish(ctx, s.Namespace.Outcome(string(party)), data)
	return err
}

// Client returns a client that asks in a member's name, on the service's own connection.
func (s *Service) Client(name agreement.Party) (*agreement.Client, error) {
	return agreement.NewClient(s.nc, name, agreement.WithNamespace(string(s.Namespace)))
}
