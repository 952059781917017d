package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// ErrStopped means that Run has returned.
var ErrStopped = errors.New("the runner has stopped")

// Await returns once done is true. It calls done now, and again after each commit.
func (r *Runner) Await(ctx context.Context, done func() bool) error {
	for {
		changed := r.changed.next()
		if done() {
			return nil
		}
		if err := r.wait(ctx, changed); err != nil {
			return err
		}
	}
}

// AwaitEntry returns an entry once it exists and done is true. It calls done now, and after each change to the entry.
func (r *Runner) AwaitEntry(ctx context.Context, key machine.Key, done func(machine.Entry) bool) (machine.Entry, error) {
	watch := r.watch(key)
	defer r.unwatch(key, watch)
	for backoff := persist.Backoff(); ; {
		changed := watch.next()
		entry, ok, err := r.state.Get(key)
		if err != nil {
			if fatal(err) || !backoff.Wait(ctx) {
				return entry, cmp.Or(ctx.Err(), err)
			}
			continue
		}
		if ok && done(entry) {
			return entry, nil
		}
		if err := r.wait(ctx, changed); err != nil {
			return entry, err
		}
	}
}

func (r *Runner) wait(ctx context.Context, changed <-chan struct{}) error {
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.stopped:
		if err := r.fault.Load(); err != nil && fatal(*err) {
			return fmt.Errorf("%w: %w", ErrStopped, *err)
		}
		return ErrStopped
	}
}

// AwaitInput returns once the input message with this sequence has been read and committed.
func (r *Runner) AwaitInput(ctx context.Context, sequence uint64) error {
	return r.Await(ctx, func() bool { return r.state.Head().Cursor.Sequence > sequence })
}

// While a broker reloads its accounts, as after each change to the members, nobody answers JetStream's API for a moment.
const reloadTries, reloadPause = 20, 25 * time.Millisecond

// Sync returns once all input stored before the call has been read, and all that was due then has expired.
func (r *Runner) Sync(ctx context.Context) error {
	start := r.Now()
	end, err := lastSequence(ctx, r.streams.input)
	for try := 0; errors.Is(err, nats.ErrNoResponders) && try < reloadTries && retry.Sleep(ctx, reloadPause); try++ {
		end, err = lastSequence(ctx, r.streams.input)
	}
	if err != nil {
		return err
	}
	if err := r.AwaitInput(ctx, end); err != nil {
		return err
	}
	// Check deadlines only now, since the input that was unread may have set one that has already passed.
	if due, ok := r.state.NextDue(); !ok || due.After(start) {
		return nil
	}
	return r.tickOnce(ctx)
}

// Flush returns once no output waits for delivery. A short-lived process calls it before it exits.
func (r *Runner) Flush(ctx context.Context) error {
	return r.Await(ctx, func() bool {
		r.hurry()
		return len(r.state.Undelivered(0, 1)) == 0
	})
}

// hurry ends the waits for a shared write.
func (r *Runner) hurry() {
	Notify(r.flushing)
	r.self.hurry()
}

type watch struct {
	signal
	users int
}

func (r *Reader) watch(key machine.Key) *watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[key]
	if w == nil {
		w = &watch{}
		r.watches[key] = w
	}
	w.users++
	return w
}

func (r *Reader) unwatch(key machine.Key, w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.users--
	if w.users == 0 {
		delete(r.watches, key)
	}
}

// A signal wakes everyone who waits for the next change.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

// next returns a channel that the next change closes. Call it before reading the state, or a change can be missed.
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

// Notify wakes the one receiver of a channel that has a buffer of one. It never blocks.
func Notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
