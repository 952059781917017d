package runner

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
)

const (
	// prefetch bounds the decoded messages that wait for their steps.
	prefetch = 64
	// consumerHeartbeat is how often an idle consumer sends a heartbeat. After two missed ones it is replaced.
	consumerHeartbeat = time.Second
	// pollEvery is how often a replicated stream is polled while no consumer delivers.
	pollEvery = 100 * time.Millisecond
	// idleCheck is when a silent consumer is replaced: one that cannot read its stream's last messages looks idle too.
	idleCheck = 30 * time.Second
)

type storedMessage = *jetstream.RawStreamMsg

// errStopFollowing, from take, makes follow return nil.
var errStopFollowing = errors.New("read enough")

// follow gives take every message of a stream from next on, in order and without gaps, through any passing fault.
// It returns when ctx ends, take fails, or a message is missing.
//
// nats.go's ordered consumer is not used: it skips gaps silently, and is slow to notice a dead server.
func follow(ctx context.Context, stream link.Stream, next uint64, take func(storedMessage) error) error {
	ctx, stop := context.WithCancel(ctx)
	f := &follower{stream: stream, take: take, stop: stop}
	f.next.Store(next)
	var polling sync.WaitGroup
	if replicated(stream) {
		polling.Go(func() { f.poll(ctx) })
	}
	err := f.consumeAll(ctx)
	stop()
	polling.Wait()
	if errors.Is(f.takeErr, errStopFollowing) {
		return nil
	}
	return cmp.Or(f.takeErr, err)
}

// A follower merges two sources, each without gaps: a consumer and, in a cluster, polling while the consumer fails.
type follower struct {
	stream link.Stream
	stop   context.CancelFunc
	next   atomic.Uint64
	// consuming means that a consumer exists, and that the last message did not come from polling.
	consuming atomic.Bool

	mu      sync.Mutex
	take    func(storedMessage) error
	takeErr error
}

// offer passes a message to take, unless the other source has already done so. It reports whether to go on.
func (f *follower) offer(m storedMessage, fromConsumer bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.takeErr == nil && m.Sequence == f.next.Load() {
		f.consuming.Store(fromConsumer)
		f.next.Add(1)
		f.takeErr = f.take(m)
		if f.takeErr != nil {
			f.stop()
		}
	}
	return f.takeErr == nil
}

func (f *follower) consumeAll(ctx context.Context) error {
	for backoff := persist.Backoff(); ; {
		next := f.next.Load()
		err := f.consume(ctx, next)
		f.consuming.Store(false)
		if f.next.Load() != next {
			backoff.Reset()
		}
		if fatal(err) {
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// poll asks the stream's leader for the next message while no consumer delivers it. A consumer lives on one server, which
// may be dead or behind, and creating another needs the cluster's meta leader, whose election takes up to 9 s.
func (f *follower) poll(ctx context.Context) {
	for seen, since := f.next.Load(), time.Now(); retry.Sleep(ctx, pollEvery); {
		if next := f.next.Load(); next != seen {
			seen, since = next, time.Now()
		}
		// On a slow link, polling must not fetch what a consumer has under way.
		if f.consuming.Load() || link.Slow(f.stream.Conn) {
			if time.Since(since) < consumerHeartbeat || link.Ping(ctx, f.stream.Conn) != nil {
				continue
			}
			if retry.Sleep(ctx, link.Handover) && f.next.Load() != seen {
				continue
			}
		}
		for f.pollOnce(ctx) && !f.consuming.Load() {
		}
		since = time.Now()
	}
}

func (f *follower) pollOnce(ctx context.Context) (more bool) {
	m, err := link.Call(ctx, f.stream.Conn, consumerHeartbeat, func(ctx context.Context) (storedMessage, error) {
		return f.stream.Stream.GetMsg(ctx, f.next.Load())
	})
	return err == nil && f.offer(m, false)
}

// consume reads through one consumer, until take fails or anything else goes wrong.
func (f *follower) consume(ctx context.Context, next uint64) error {
	consumer, err := f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: consumerLife,
	})
	if err != nil {
		return err
	}
	messages, err := startPulling(f.stream.Conn, consumer.CachedInfo())
	if err != nil {
		return err
	}
	defer messages.stop()
	f.consuming.Store(true)

	for delivered := uint64(1); ; delivered++ {
		msg, err := messages.next(ctx)
		if errors.Is(err, errExpired) {
			return err
		} else if err != nil {
			m, unreadable := getMessage(ctx, f.stream, next)
			if unreadable == nil {
				f.offer(m, true)
			}
			return errors.Join(err, unreadable)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered || meta.Sequence.Stream < next {
			return errors.New("a delivery was lost")
		}
		m := &jetstream.RawStreamMsg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data}
		m.Sequence, m.Time = meta.Sequence.Stream, meta.Timestamp
		// The consumer's server has skipped messages. The stream's leader may still have them.
		for ; next < m.Sequence; next++ {
			skipped, err := getMessage(ctx, f.stream, next)
			if err != nil || !f.offer(skipped, true) {
				return err
			}
		}
		next++
		if !f.offer(m, true) {
			return nil
		}
	}
}

// Scan gives take the messages first to last of one of a queue's streams, in order, through any passing fault.
// A gap is [machine.ErrDamaged].
func Scan(ctx context.Context, stream link.Stream, first, last uint64, take func(*jetstream.RawStreamMsg) error) error {
	if last < first || last == 0 {
		return nil
	}
	// A consumer would wait for ever for a last message that is gone.
	end, err := getMessage(ctx, stream, last)
	if err != nil {
		return err
	}
	if first == last {
		return take(end)
	}
	return follow(ctx, stream, first, func(m storedMessage) error {
		if err := take(m); err != nil || m.Sequence < last {
			return err
		}
		return errStopFollowing
	})
}
