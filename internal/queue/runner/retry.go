package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// requestTimeout gives up on a request that a dead server swallowed. Every request here is safe to repeat.
const requestTimeout = 2 * time.Second

// persist never gives up. Its pauses are short, so that work goes on soon after the broker's return.
var persist = retry.Policy{MaxPause: 500 * time.Millisecond}

// fatal tells faults that need a person from those that pass.
func fatal(err error) bool {
	for _, target := range []error{machine.ErrDamaged, machine.ErrNewer, machine.ErrMachine, ErrUnsafe, nats.ErrConnectionClosed} {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func publish(ctx context.Context, js jetstream.JetStream, subject string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := js.Publish(ctx, subject, data, append(opts, jetstream.WithRetryAttempts(0))...)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// A signal wakes everyone who waits for the next change.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

// next must be called before looking at what may change, or a change in between is missed.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}
