package runner

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// clockCheck is how often an idle runner reads the wall clock, which can jump.
	clockCheck = 5 * time.Second
	// clockAlarm is how far log time may be ahead of the wall clock. Beyond that, deadlines have expired early.
	clockAlarm = time.Minute
)

// tick appends a tick when a deadline has passed on the wall clock. The deadline expires only when the tick
// is read, and so after everything that was stored before it.
func (r *Runner) tick(ctx context.Context) {
	timer := time.NewTimer(clockCheck)
	defer timer.Stop()
	alarmed := false
	for backoff := (retry.Policy{MaxPause: time.Second}).Backoff(); ctx.Err() == nil; {
		changed := r.changed.next()
		ahead := r.state.Head().Time.Sub(r.Now())
		if ahead > clockAlarm && !alarmed {
			r.log.Error("log time is ahead of the wall clock: check the clocks of this host and of the broker",
				"ahead", ahead.Round(time.Second))
		}
		alarmed = ahead > clockAlarm

		wait := clockCheck
		due, ok := r.state.NextDue()
		if ok {
			wait = min(wait, due.Sub(r.Now()))
		}
		if wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		if r.tickOnce(ctx) == nil && !r.state.Head().Time.Before(due) {
			backoff.Reset()
			continue
		}
		// The broker is away, or its clock is behind ours.
		backoff.Wait(ctx)
	}
}

// tickOnce appends a tick, and returns once it has been read.
func (r *Runner) tickOnce(ctx context.Context) error {
	sequence, err := Control(ctx, r.js, r.queue, machine.Tick)
	if err != nil {
		return err
	}
	return r.AwaitInput(ctx, sequence)
}

// Control appends a tick, a hold or a resume to q's input, and returns its sequence.
func Control(ctx context.Context, js jetstream.JetStream, q machine.Queue, c machine.Control) (uint64, error) {
	return publish(ctx, js, q.ControlSubject(), []byte(c))
}
