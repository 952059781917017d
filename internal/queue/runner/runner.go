package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

// Config says what a Runner runs. Only Queue and Machine are required.
type Config struct {
	Queue   machine.Queue
	Machine machine.Machine

	// Kinds are prefixes of the kinds of work that this process takes, and Work does it.
	// Its answer, a JSON object, comes back as input on [machine.Queue.Self]. After an error it is called again, later.
	// ctx ends when the work is no longer wanted. A crash can make it run twice.
	// Of several processes, the one with the longest prefix gets the work.
	Kinds []string
	Work  func(ctx context.Context, key machine.Key, entry machine.Entry) (answer []byte, err error)
	// Slots says how much work of a kind may run at once, up to 512, which is also the default. Of the work that waits,
	// that with the earliest Due goes first. Call [Runner.Wake] when the number has risen.
	Slots func(kind string) int
	// Fallback, unless nil, gives this process further slots for the work of some entries.
	Fallback *Fallback

	// Prepare turns an output's data into what is sent, so that the journal can hold a document by reference.
	Prepare func(ctx context.Context, out machine.Output) ([]byte, error)
	// Missing is called when no queue seems to take an output's subject, before it is tried again. The queue may exist.
	Missing func(ctx context.Context, subject string) error
	// Leading runs while this replica is the one that steps. Its ctx ends when that is over.
	Leading func(ctx context.Context)
	// Committed is told how long each commit took to be stored.
	Committed func(time.Duration)

	Logger *slog.Logger
}

// A Runner is one replica of a machine. Of all replicas one steps, and the others follow the journal.
type Runner struct {
	*Reader
	config   Config
	self     *Writer
	replicas *replicas
	work     *dispatcher

	led      bool // in its last turn
	fault    atomic.Pointer[error]
	flushing chan struct{}
	stopped  chan struct{}
}

// Open creates the queue's streams where they are missing, recovers the state, and joins the other replicas.
// It waits through passing faults until ctx ends. Call Run next.
func Open(ctx context.Context, js jetstream.JetStream, config Config) (*Runner, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("queue", config.Queue.Name)
	reader, err := openReader(ctx, js, config.Queue, config.Logger, true)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		Reader: reader, config: config, self: NewWriter(js, config.Queue.Self()),
		flushing: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	r.self.proven.Store(true)
	if r.replicas, err = join(js.Conn(), config.Queue, config.Kinds); err != nil {
		return nil, err
	}
	r.work = newDispatcher(r)
	r.applying = r.work.observe
	return r, nil
}

// Run works until ctx ends, and then returns nil. It outlasts passing faults, and returns an error
// only for one that needs a person, such as [machine.ErrDamaged].
func (r *Runner) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer func() {
		cancel(nil)
		helpers.Wait()
		r.replicas.leave()
		close(r.stopped)
	}()
	helpers.Go(func() { r.replicas.run(ctx) })
	helpers.Go(func() { r.work.run(ctx) })
	helpers.Go(func() { cancel(r.watchForRestore(ctx)) })

	for backoff := persist.Backoff(); ; {
		before := r.state.Head().Sequence
		err := r.takeTurn(ctx)
		if r.state.Head().Sequence != before || err == nil {
			backoff.Reset()
		}
		if cause := context.Cause(ctx); errors.Is(cause, errJournalShrunk) {
			err = cause
		} else if cause != nil {
			return nil
		}
		switch {
		case fatal(err):
			r.fault.Store(&err)
			return err
		case errors.Is(err, errFenced):
			r.log.Info("another replica committed first; catching up")
		default:
			r.report(err)
		}
		if err != nil {
			backoff.Wait(ctx)
		}
	}
}

// takeTurn leads or stands by, until that changes.
func (r *Runner) takeTurn(ctx context.Context) error {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	leading := r.replicas.isLeader()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		r.replicas.awaitRole(ctx, !leading)
		cancel()
	}()
	var err error
	if leading {
		r.led = true
		err = r.lead(ctx)
	} else {
		if r.led { // its lead may have ended with a fault, before it heard of the other
			r.log.Info("standing by, since another replica works")
		}
		r.led = false
		r.report(nil)
		err = follow(ctx, r.streams.journal, r.state.Head().Sequence+1, r.applyStored)
	}
	if ctx.Err() != nil && !fatal(err) {
		return nil
	}
	return err
}

// report logs a passing fault when it begins and when it ends, not at each try.
func (r *Runner) report(err error) {
	if err == nil {
		if r.fault.Load() != nil && r.fault.Swap(nil) != nil {
			r.log.Info("working again")
		}
	} else if old := r.fault.Swap(&err); old == nil || (*old).Error() != err.Error() {
		r.log.Warn("cannot work for now; trying again", "error", err)
	}
}

// Append stores an element in the queue's own input, as [Writer.Append] does.
func (r *Runner) Append(ctx context.Context, element []byte) (machine.Position, error) {
	return r.self.Append(ctx, element)
}

// IsLeader reports whether this replica is the one that should step. Briefly, two may both think so.
func (r *Runner) IsLeader() bool { return r.replicas.isLeader() }

// Takes reports whether some one live replica takes all of these kinds of work.
func (r *Runner) Takes(kinds ...string) bool { return r.replicas.anyTakes(kinds) }

// Chosen reports whether this process is the one that does a kind of work now.
func (r *Runner) Chosen(kind string) bool { return r.replicas.assigned(kind) }

// Wake makes the runner ask [Config.Slots] again.
func (r *Runner) Wake() { r.work.poke() }

// Err returns what keeps the runner from working now, or nil.
func (r *Runner) Err() error {
	if err := r.fault.Load(); err != nil {
		return *err
	}
	if !r.js.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	return nil
}

// ErrStopped means that Run has returned.
var ErrStopped = errors.New("the runner has stopped")

// Await returns once done holds. It asks now, and again after each commit.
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

// AwaitEntry returns the entry once it exists and done holds. It asks now, and again after each change to it.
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

// Reach returns once the input's message with this sequence has been read and committed.
func (r *Runner) Reach(ctx context.Context, sequence uint64) error {
	return r.Await(ctx, func() bool { return r.state.Head().Cursor.Sequence > sequence })
}

// Sync returns once all input stored before the call has been read, and all that was due then has expired.
func (r *Runner) Sync(ctx context.Context) error {
	start := time.Now()
	end, err := lastSequence(ctx, r.streams.input)
	if err != nil {
		return err
	}
	if err := r.Reach(ctx, end); err != nil {
		return err
	}
	// Only now are all deadlines known: the unread input may have set one that has passed.
	if due, ok := r.state.NextDue(); !ok || due.After(start) {
		return nil
	}
	if end, err = Control(ctx, r.js, r.queue, machine.Tick); err != nil {
		return err
	}
	return r.Reach(ctx, end)
}

// Flush returns once no output waits for delivery. A short-lived process calls it before it leaves.
func (r *Runner) Flush(ctx context.Context) error {
	return r.Await(ctx, func() bool {
		select {
		case r.flushing <- struct{}{}:
		default:
		}
		return len(r.state.Undelivered(0, 1)) == 0
	})
}

// Control appends a tick, a hold or a resume to q's input, and returns its sequence.
func Control(ctx context.Context, js jetstream.JetStream, q machine.Queue, c machine.Control) (uint64, error) {
	return publish(ctx, js, q.ControlSubject(), []byte(c))
}
