// Package runner runs state machines as queued transactions on NATS JetStream:
//
//	read input in stream order -> step -> commit {cursor, changed state, outputs} -> deliver
//
// A commit is one message, appended to the queue's journal on condition that the journal ends where the writer expects. So
// taking input, changing state and giving output happen together or not at all, and a stale replica's commit is refused
// whole. Correctness rests on no consumer ack, message id or lease.
//
// Package machine is the pure half. The public package queues offers a small part of both to users.
package runner

import (
	"cmp"
	"context"
	"errors"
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

	// Kinds are prefixes of the kinds of work that this process takes. The process with the longest prefix gets the work.
	// Work does one work item. Its answer, a JSON object, comes back as input on [machine.Queue.Self]. After an error it
	// is called again later, and a crash can make it run twice. ctx ends when the work is no longer wanted.
	Kinds []string
	Work  func(ctx context.Context, key machine.Key, entry machine.Entry) (answer []byte, err error)
	// Slots says how many work items of a kind may run at once, up to 512, which is also the default. Waiting items start
	// in order of Due. Call [Runner.Wake] when the number has risen.
	Slots func(kind string) int
	// Harmless, unless nil, selects the kinds that may run although unread input has made them needless. New work of those
	// kinds starts without a question to the broker.
	Harmless func(kind string) bool
	// Unhurried, unless nil, selects the kinds whose answers nobody waits for. Those wait briefly to share a write.
	Unhurried func(kind string) bool
	// Owner, unless nil, names the counterpart on whose behalf an entry asks for work, or returns "" for the queue's own.
	// Counterparts share the slots of each kind as [MayStart] says.
	Owner func(key machine.Key) string
	// Fallback, unless nil, gives this process further slots for the work of some entries.
	Fallback *Fallback
	// Waiting, unless nil, tells a [Clock] whether some work listens for news without end, and if so, whether it has none.
	Waiting func(ctx context.Context, work machine.Work) (listens, idle bool)

	// Prepare turns an output's data into what is sent, so that the journal can hold a document by reference.
	Prepare func(ctx context.Context, out machine.Output) ([]byte, error)
	// MayBeThrottled, unless nil, selects the outputs that the broker may hold back. The others do not wait behind them.
	MayBeThrottled func(out machine.Output) bool
	// Forward may deliver the first outputs for a subject in another way. It returns how many of them are stored.
	Forward func(ctx context.Context, outputs []machine.Undelivered) int
	// OnMissingQueue is called before a retry, when no queue seems to take an output's subject. The queue may exist.
	OnMissingQueue func(ctx context.Context, subject string) error
	// WhileLeader runs while this replica is the leader. Its ctx ends with the term.
	WhileLeader func(ctx context.Context)
	// OnCommit is called with the time that each commit took to be stored.
	OnCommit func(time.Duration)
	// Lend lets other processes borrow this replica's state, as [Caching.Brief] ones do.
	Lend bool
	// StallAfter is how long a [Stall] lasts before [Runner.Err] reports it. The default is a minute.
	StallAfter time.Duration

	Logger *slog.Logger
}

// A Runner is one replica of a machine. The leader runs the steps, and the standbys follow the journal.
type Runner struct {
	*Reader
	config   Config
	self     *Writer
	replicas *replicas
	work     *dispatcher
	progress progress

	wasLeader bool // its last role was leader
	fault     atomic.Pointer[error]
	flushing  chan struct{}
	stopped   chan struct{}
}

// Open creates the queue's streams where they are missing, recovers the state, and joins the other replicas.
// It waits through passing faults until ctx ends. Call Run next.
func Open(ctx context.Context, js jetstream.JetStream, config Config) (_ *Runner, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("queue", config.Queue.Name)
	disk := newDiskCache(ctx, config)
	defer func() {
		if err != nil {
			disk.close()
		}
	}()
	reader, err := openReader(ctx, &Reader{js: js, queue: config.Queue, log: config.Logger, disk: disk}, true)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		Reader: reader, config: config, self: NewWriter(js, config.Queue.Self()),
		flushing: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	r.self.queueExists.Store(true)
	if r.replicas, err = join(js.Conn(), config.Queue, config.Kinds); err != nil {
		return nil, err
	}
	r.work = newDispatcher(r)
	r.beforeApply = r.work.observe
	r.clock = clockOf(js.Conn())
	return r, nil
}

// Run works until ctx ends, and then returns nil. It outlasts passing faults, and returns an error
// only for one that needs a person, such as [machine.ErrDamaged].
func (r *Runner) Run(ctx context.Context) error {
	r.clock.join(r)
	ctx, cancel := context.WithCancelCause(ctx)
	var goroutines sync.WaitGroup
	brief := r.disk != nil && r.disk.Brief
	defer func() {
		cancel(nil)
		goroutines.Wait()
		if !brief {
			r.disk.close()
		}
		r.replicas.leave()
		r.clock.leave(r)
		close(r.stopped)
	}()
	goroutines.Go(func() { r.replicas.run(ctx) })
	goroutines.Go(func() { r.work.run(ctx) })
	goroutines.Go(func() { r.measureProgress(ctx) })
	goroutines.Go(func() { cancel(r.watchForRestore(ctx)) })
	if r.disk != nil {
		goroutines.Go(func() { r.keepCache(ctx) })
	}
	if r.config.Lend && !brief {
		stopLending := r.lend()
		defer stopLending()
	}

	for backoff := persist.Backoff(); ; {
		before := r.state.Head().Sequence
		err := r.runRole(ctx)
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
			r.reportFault(err)
		}
		if err != nil {
			backoff.Wait(ctx)
		}
	}
}

// runRole runs as the leader or as a standby, until the role changes.
func (r *Runner) runRole(ctx context.Context) error {
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	leading := r.replicas.isLeader()
	if leading {
		if err := r.ownState(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		r.replicas.awaitRole(ctx, !leading)
		cancel()
	}()
	var err error
	if leading {
		r.wasLeader = true
		err = r.lead(ctx)
	} else {
		if r.wasLeader { // its term may have ended with a fault, before it learnt of the new leader
			r.log.Info("standing by, since another replica works")
		}
		r.wasLeader = false
		r.reportFault(nil)
		err = follow(ctx, r.streams.journal, r.state.Head().Sequence+1, r.applier(ctx))
	}
	if ctx.Err() != nil && !fatal(err) {
		return nil
	}
	return err
}

// reportFault logs a passing fault when it begins, and when it ends with a nil err, but not at each retry.
func (r *Runner) reportFault(err error) {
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
	unread := r.state.Head().Cursor.Sequence
	at, err := r.self.Append(ctx, element)
	if err == nil && at.Sequence < unread { // the state would answer for the lost input that had this place
		return machine.Position{}, errInputShrunk
	}
	return at, err
}

// IsLeader reports whether this replica is the leader. For a short time, two may both believe it.
func (r *Runner) IsLeader() bool { return r.replicas.isLeader() }

// AnyReplicaTakes reports whether a single live replica takes all of these kinds of work.
func (r *Runner) AnyReplicaTakes(kinds ...string) bool { return r.replicas.anyTakes(kinds) }

// IsAssigned reports whether this replica is the one that does a kind of work now.
func (r *Runner) IsAssigned(kind string) bool { return r.replicas.assigned(kind) }

// Wake makes the runner ask [Config.Slots] again.
func (r *Runner) Wake() { Notify(r.work.wake) }

// Err returns what keeps the runner from working now, or nil. That includes [ErrStalled].
func (r *Runner) Err() error {
	if err := r.fault.Load(); err != nil {
		return *err
	}
	if !r.js.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	return r.stallError()
}

// flushWait bounds how long Close waits for deliveries. The journal keeps the rest for the next runner.
const flushWait = 2 * time.Second

// A Background is a runner that works in a goroutine of its own.
type Background struct {
	runner *Runner
	stop   context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// Start calls Run in the background, until Close, and then cleanUp. It ignores the cancellation of ctx.
func (r *Runner) Start(ctx context.Context, cleanUp func()) *Background {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	b := &Background{runner: r, stop: stop, done: make(chan struct{})}
	r.clock.join(r) // a skip right after Start must not miss a goroutine that has yet to run
	go func() {
		defer close(b.done)
		defer cleanUp()
		b.err = r.Run(ctx)
	}()
	return b
}

// Done is closed when the runner has stopped: on request, or after an error that needs a person.
func (b *Background) Done() <-chan struct{} { return b.done }

// Stop stops the runner without waiting for deliveries, and returns the error of Run.
func (b *Background) Stop() error {
	b.stop()
	<-b.done
	return b.err
}

// Abort stops the runner without waiting for it.
func (b *Background) Abort() { b.stop() }

// Close delivers what it can within two seconds, stops the runner, and returns the error of Run.
func (b *Background) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushWait)
	defer cancel()
	if b.runner.IsLeader() && b.runner.js.Conn().IsConnected() {
		_ = b.runner.Flush(ctx)
	}
	return b.Stop()
}
