package runner

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// redeliver paces the retries for a recipient that stays full or missing.
var redeliver = retry.Policy{MaxPause: 2 * time.Second}

// A relay delivers committed outputs to their queues. Each subject has a lane of its own, with its own goroutine, so that
// a recipient that is full or missing blocks no other.
type relay struct {
	*Runner
	goroutines *sync.WaitGroup
	collected  uint64
	progress   chan struct{}

	mu        sync.Mutex
	lanes     map[laneKey][]machine.Undelivered // a lane is here while its goroutine runs
	delivered []uint64
}

type laneKey struct {
	subject        string
	mayBeThrottled bool
}

// collect starts delivering the outputs that were committed since the last call.
func (r *relay) collect(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.state.Undelivered(r.collected, math.MaxInt) {
		r.collected = u.ID
		key := laneKey{u.Subject, r.config.MayBeThrottled != nil && r.config.MayBeThrottled(u.Output)}
		lane, running := r.lanes[key]
		r.lanes[key] = append(lane, u)
		if !running {
			r.goroutines.Go(func() { r.drain(ctx, key) })
		}
	}
}

func (r *relay) takeDelivered() []uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := r.delivered
	r.delivered = nil
	return ids
}

func (r *relay) drain(ctx context.Context, key laneKey) {
	subject := key.subject
	backoff := redeliver.Backoff()
	warning := rate.Sometimes{Interval: time.Minute}
	for sent, failures := 0, 0; ctx.Err() == nil; {
		r.mu.Lock()
		lane := r.lanes[key][sent:]
		r.lanes[key] = lane
		if len(lane) == 0 {
			delete(r.lanes, key)
		}
		r.mu.Unlock()
		if len(lane) == 0 {
			return
		}

		var err error
		sent, err = r.send(ctx, lane)
		r.Runner.progress.noteSend(err)
		if err == nil {
			failures = 0
			backoff.Reset()
			done := lane[:sent]
			r.goroutines.Go(func() { r.confirm(ctx, done) })
			continue
		}
		if wait := RetryAfter(err); wait > 0 {
			if wait > time.Second { // a sender that keeps to its rate still meets short waits
				warning.Do(func() {
					r.log.Warn("the hub holds back messages", "subject", subject, "waiting", len(lane), "reason", err)
				})
			}
			retry.Sleep(ctx, min(wait, throttledRelayPause))
			continue
		}
		// If the subject has a plain subscriber, a missing queue shows as a timeout.
		missing := errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, context.DeadlineExceeded)
		if missing && r.config.OnMissingQueue != nil {
			err = errors.Join(err, r.config.OnMissingQueue(ctx, subject))
		}
		failures++
		if failures == 8 {
			r.log.Warn("cannot deliver for now; trying again", "subject", subject, "waiting", len(lane), "error", err)
		}
		backoff.Wait(ctx)
	}
}

// send stores as many of the lane's outputs as fit one message, and returns their number.
func (r *relay) send(ctx context.Context, lane []machine.Undelivered) (int, error) {
	if r.config.Forward != nil {
		if stored := r.config.Forward(ctx, lane); stored > 0 {
			return stored, nil
		}
	}
	var elements [][]byte
	size := 0
	for _, u := range lane {
		data := u.Data
		if r.config.Prepare != nil {
			var err error
			data, err = r.config.Prepare(ctx, u.Output)
			if err != nil && len(elements) > 0 {
				break
			}
			if _, lost := errors.AsType[lostError](err); lost { // it can never be sent, and would block its lane for good
				r.log.Error("dropping a message whose document is gone", "subject", u.Subject, "error", err)
				return 1, nil
			} else if err != nil {
				return 0, err
			}
		}
		size += len(data) + 1
		if size > packBytes && len(elements) > 0 {
			break
		}
		elements = append(elements, data)
	}
	if _, err := publish(ctx, r.js, lane[0].Subject, machine.Pack(elements)); err != nil {
		return 0, err
	}
	return len(elements), nil
}

// confirm marks outputs as delivered. It stores their receipts first, since a marked output is never sent again.
func (r *relay) confirm(ctx context.Context, outputs []machine.Undelivered) {
	if persist.Do(ctx, func() error { return r.storeReceipts(ctx, outputs) }) != nil {
		return
	}
	r.mu.Lock()
	for _, u := range outputs {
		r.delivered = append(r.delivered, u.ID)
	}
	r.mu.Unlock()
	Notify(r.progress)
}

// storeReceipts appends to the queue's own input, in the same messages as the answers to work.
func (r *relay) storeReceipts(ctx context.Context, outputs []machine.Undelivered) (err error) {
	var pending []Pending
	for _, u := range outputs {
		if u.Receipt != nil {
			pending = append(pending, r.self.enqueue(u.Receipt, sharingDelay))
		}
	}
	for _, p := range pending {
		_, waitErr := p.Wait(ctx)
		err = cmp.Or(err, waitErr)
	}
	return err
}
