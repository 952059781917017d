package queues

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/queues/machine"
)

const (
	// prefetch bounds the messages that wait in memory for one reader.
	prefetch = 64
	// heartbeat is how often an idle consumer proves that it lives. Two missed ones replace it.
	heartbeat = time.Second
)

type stored = *jetstream.RawStreamMsg

// removed is damage to a machine that has yet to read the message, and ErrRemoved to whoever looks it up again.
type removed struct{ error }

func (r removed) Unwrap() error { return r.error }

// errEnough ends follow without an error.
var errEnough = errors.New("read enough")

// follow gives take every message of a stream from next on, in order and without gaps, through any passing fault.
// It returns when ctx ends, take fails, or a message is missing.
//
// nats.go's ordered consumer is not used: it skips gaps silently, and is slow to notice a dead server.
func follow(ctx context.Context, stream jetstream.Stream, next uint64, take func(stored) error) error {
	var refused error
	for failures := 0; ; failures++ {
		err := consume(ctx, stream, next, func(m stored) bool {
			refused = take(m)
			next, failures = m.Sequence+1, 0
			return refused == nil
		})
		switch {
		case errors.Is(refused, errEnough):
			return nil
		case refused != nil:
			return refused
		case fatal(err):
			return err
		case !pause(ctx, failures, longestPause):
			return ctx.Err()
		}
	}
}

// consume reads through one consumer, until take returns false or anything goes wrong.
func consume(ctx context.Context, stream jetstream.Stream, next uint64, take func(stored) bool) error {
	createCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(createCtx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Second,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch), jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for delivered := uint64(1); ; delivered++ {
		msg, err := messages.Next(jetstream.NextMaxWait(idleCheck))
		if err != nil {
			return errors.Join(err, checkReadable(ctx, stream, next))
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
			skipped, err := get(ctx, stream, next)
			if err != nil || !take(skipped) {
				return err
			}
		}
		if next++; !take(m) {
			return nil
		}
	}
}

// idleCheck is how long a silent consumer is trusted. After that it is replaced, since a consumer that
// cannot read the last messages of its stream is as silent as one that has nothing to read.
const idleCheck = 30 * time.Second

// checkReadable fails if the stream has come as far as sequence and cannot return it.
func checkReadable(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	_, err := get(ctx, stream, sequence)
	return err
}

// get reads one message from the stream's leader.
func get(ctx context.Context, stream jetstream.Stream, sequence uint64) (stored, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	msg, err := stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		// A deposed leader may simply be behind. Only a miss below the stream's end is damage.
		if info, infoErr := stream.Info(ctx); infoErr == nil && info.State.LastSeq >= sequence {
			if msg, err = stream.GetMsg(ctx, sequence); errors.Is(err, jetstream.ErrMsgNotFound) {
				err = fmt.Errorf("%w: message %d of stream %s is missing", machine.ErrDamaged, sequence, info.Config.Name)
			}
			if sequence < info.State.FirstSeq {
				err = removed{err}
			}
		}
	}
	return msg, err
}

// lastSequence asks the stream's leader where the stream ends.
func lastSequence(ctx context.Context, stream jetstream.Stream) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	// Without a leader any replica answers, with what it happens to have.
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return 0, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info.State.LastSeq, nil
}
