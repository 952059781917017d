// Package retry repeats an operation after a transient fault, with exponential backoff.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const firstPause = 10 * time.Millisecond

// A Policy says how often and for how long an operation is retried.
type Policy struct {
	// MaxPause is the longest pause between two tries.
	MaxPause time.Duration
	// Timeout is the time after which no further try begins. Zero means no limit.
	Timeout time.Duration
}

// Do calls try until it succeeds, its error is [Permanent], ctx ends, or the timeout has passed. It returns try's last
// error, even if ctx has ended, since that is the more informative one.
func (p Policy) Do(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(&p.Backoff().pauses), backoff.WithMaxElapsedTime(p.Timeout))
	if stopped, ok := errors.AsType[*backoff.RetryError](err); ok {
		return stopped.LastErr
	}
	return err
}

// Permanent marks an error that another try will not cure. It returns nil for nil.
func Permanent(err error) error { return backoff.Permanent(err) }

// A Backoff paces a loop that never gives up, and that starts again with short pauses after progress.
type Backoff struct{ pauses backoff.ExponentialBackOff }

// Backoff returns the policy's pauses, without its timeout.
func (p Policy) Backoff() *Backoff {
	return &Backoff{backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: p.MaxPause}}
}

// Wait pauses, and reports false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.pauses.NextBackOff()) }

// Skip leaves out the next n pauses, so that a costly operation starts with a longer one.
func (b *Backoff) Skip(n int) *Backoff {
	for range n {
		b.pauses.NextBackOff()
	}
	return b
}

// Reset makes the next pause the shortest.
func (b *Backoff) Reset() { b.pauses.Reset() }

// Sleep waits for d, and reports false if ctx has ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
