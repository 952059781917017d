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
)

const (
	// prefetch bounds the messages that wait in memory for one reader.
	prefetch = 64
	// consumerHeartbeat is how often an idle consumer proves that it lives. Two missed ones replace it.
	consumerHeartbeat = time.Second
	// pollEvery is the delay of a message while there is no consumer.
	pollEvery = 100 * time.Millisecond
)

type stored = *jetstream.RawStreamMsg

// errEnough ends follow without an error.
var errEnough = errors.New("read enough")

// follow gives take every message of a stream from next on, in order and without gaps, through any passing fault.
// It returns when ctx ends, take fails, or a message is missing.
//
// nats.go's ordered consumer is not used: it skips gaps silently, and is slow to notice a dead server.
func follow(ctx context.Context, stream jetstream.Stream, next uint64, take func(stored) error) error {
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
	if errors.Is(f.refused, errEnough) {
		return nil
	}
	return cmp.Or(f.refused, err)
}

// A follower has two sources, each without gaps: a consumer, and in a cluster the polls that stand in for it.
type follower struct {
	stream jetstream.Stream
	stop   context.CancelFunc
	next   atomic.Uint64
	// served means that a consumer exists, and was not last seen behind the polls.
	served atomic.Bool

	mu      sync.Mutex
	take    func(stored) error
	refused error
}

// offer passes a message on unless the other source was first, and reports whether to go on.
func (f *follower) offer(m stored, fromConsumer bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refused == nil && m.Sequence == f.next.Load() {
		f.served.Store(fromConsumer)
		f.next.Add(1)
		f.refused = f.take(m)
		if f.refused != nil {
			f.stop()
		}
	}
	return f.refused == nil
}

func (f *follower) consumeAll(ctx context.Context) error {
	for backoff := persist.Backoff(); ; {
		next := f.next.Load()
		err := f.consume(ctx, next)
		f.served.Store(false)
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

// poll asks the stream's leader for the next message while no consumer brings it. A consumer lives on one server,
// which may be dead or behind, and a new one needs the cluster's own leader, whose election takes up to 9 s.
func (f *follower) poll(ctx context.Context) {
	for seen, since := f.next.Load(), time.Now(); retry.Sleep(ctx, pollEvery); {
		if next := f.next.Load(); next != seen {
			seen, since = next, time.Now()
		}
		if f.served.Load() && time.Since(since) < consumerHeartbeat {
			continue
		}
		for f.pollOnce(ctx) && !f.served.Load() {
		}
		since = time.Now()
	}
}

func (f *follower) pollOnce(ctx context.Context) (more bool) {
	ctx, cancel := context.WithTimeout(ctx, consumerHeartbeat)
	defer cancel()
	m, err := f.stream.GetMsg(ctx, f.next.Load())
	return err == nil && f.offer(m, false)
}

// consume reads through one consumer, until the taker refuses or anything goes wrong.
func (f *follower) consume(ctx context.Context, next uint64) error {
	createCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := f.stream.CreateConsumer(createCtx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Second,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch), jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(consumerHeartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	f.served.Store(true)

	for delivered := uint64(1); ; delivered++ {
		msg, err := messages.Next(jetstream.NextMaxWait(idleCheck))
		if err != nil {
			return errors.Join(err, checkReadable(ctx, f.stream, next))
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered || meta.Sequence.Stream < next {
			return errors.New("a delivery was lost")
		}
		m := &jetstream.RawStreamMsg{Sequence: meta.Sequence.Stream, Time: meta.Timestamp, Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data()}
		// The consumer's replica skipped messages. The leader may still have them.
		for ; next < m.Sequence; next++ {
			skipped, err := get(ctx, f.stream, next)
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

// idleCheck is how long a silent consumer is trusted. After that it is replaced, since a consumer that
// cannot read the last messages of its stream is as silent as one that has nothing to read.
const idleCheck = 30 * time.Second
