package link

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
)

const (
	// promptAnswer is the time within which an answer costs no ping.
	promptAnswer = 250 * time.Millisecond
	// Handover allows for a message that has arrived to get from the connection to the goroutine that waits for it.
	Handover = 50 * time.Millisecond
	// reconnectPoll is how often a call checks whether its connection is back.
	reconnectPoll = 10 * time.Millisecond
	// idleBytes is less than any transfer moves in a second, and more than heartbeats do.
	idleBytes = 4 << 10
)

var errLost = errors.New("the request or its answer is lost")

// A Request sends something to the broker, and waits for the answer until ctx ends.
type Request[T any] func(ctx context.Context) (T, error)

// Call makes one request, with a timeout that does not count the time spent on the link. It returns
// [context.DeadlineExceeded] if the server has had the request for that long without an answer, or if the connection breaks.
// The request may have taken effect then.
func Call[T any](ctx context.Context, nc *nats.Conn, timeout time.Duration, request Request[T]) (none T, _ error) {
	// nats.go would buffer each repeat during an outage, and send them all over the link afterwards.
	for start := time.Now(); nc.IsReconnecting(); {
		if !retry.Sleep(ctx, reconnectPoll) {
			return none, ctx.Err()
		} else if time.Since(start) > timeout {
			return none, context.DeadlineExceeded
		}
	}
	// Without a deadline, nats.go would set its own of 5 s.
	ctx, stop := context.WithTimeout(ctx, timeout+2*MaxDelay)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	reconnects := nc.Stats().Reconnects
	defer time.AfterFunc(promptAnswer, func() {
		awaitLoss(ctx, nc, reconnects, timeout-promptAnswer)
		cancel(errLost)
	}).Stop()

	start := time.Now()
	answer, err := request(ctx)
	if err == nil {
		stateOf(nc).answered(time.Since(start), false)
	} else if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errLost) {
		err = context.DeadlineExceeded
	}
	return answer, err
}

// Ask is [Call] for a plain request.
func Ask(ctx context.Context, nc *nats.Conn, timeout time.Duration, subject string, data []byte) (*nats.Msg, error) {
	return Call(ctx, nc, timeout, func(ctx context.Context) (*nats.Msg, error) {
		return nc.RequestWithContext(ctx, subject, data)
	})
}

// awaitLoss returns once the server has had all that was sent for a time, and all that it sent meanwhile has arrived.
// It returns at once if the connection is no longer the one that had so many reconnects.
func awaitLoss(ctx context.Context, nc *nats.Conn, reconnects uint64, patience time.Duration) {
	broken := nc.StatusChanged(nats.RECONNECTING)
	defer nc.RemoveStatusListener(broken)
	if nc.Stats().Reconnects == reconnects && Ping(ctx, nc) == nil {
		select {
		case <-time.After(patience):
			_ = Ping(ctx, nc) // if this fails, the answer is lost too
		case <-broken:
		case <-ctx.Done():
		}
	}
	retry.Sleep(ctx, Handover)
}

// WithIdleTimeout bounds a wait that takes many requests. Its context ends with [context.DeadlineExceeded] after a
// whole timeout in which the connection has moved next to nothing.
func WithIdleTimeout(parent context.Context, nc *nats.Conn, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	moved := func() float64 {
		stats := nc.Stats()
		return float64(stats.InBytes + stats.OutBytes)
	}
	before := moved()
	go func() {
		for retry.Sleep(ctx, timeout) {
			now := moved()
			if now-before < idleBytes*timeout.Seconds() {
				cancel(context.DeadlineExceeded)
			}
			before = now
		}
	}()
	return idleContext{ctx}, func() { cancel(nil) }
}

type idleContext struct{ context.Context }

func (c idleContext) Err() error {
	if errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}
