package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/inventory"
)

const (
	// spreadAtOnce bounds the streams that are asked about at one time.
	spreadAtOnce = 16
	spreadPoll   = 20 * time.Millisecond
	// spreadStall is how long a stream's copies may make no headway. A server asks again for lost data after 5 s.
	spreadStall = time.Minute
)

// A restored stream is at first on one server only. The others copy it after JetStream has answered.
type restored struct {
	owner    inventory.Owner
	name     string
	messages uint64
}

// spread returns once so many servers hold all of each stream.
func spread(ctx context.Context, streams []restored, replicas int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(spreadAtOnce)
	for _, s := range streams {
		group.Go(func() error { return s.spread(ctx, replicas) })
	}
	return group.Wait()
}

func (s restored) spread(ctx context.Context, replicas int) error {
	held, whole := map[string]uint64{}, 0
	for headway := time.Now(); whole < replicas; time.Sleep(spreadPoll) {
		server, messages, err := s.probe(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil && held[server] < min(messages, s.messages):
			held[server], headway = messages, time.Now()
			if messages >= s.messages {
				whole++
			}
		case time.Since(headway) > spreadStall:
			return hint.Wrap(errors.Join(fmt.Errorf("stream %s is on only %d of its %d servers", s.name, whole, replicas), err),
				"this restore would not outlast a node: start all nodes with empty folders, and restore again")
		}
	}
	return nil
}

// probe counts what one of the stream's servers holds. A consumer is put on a random one, and reads its store.
// The stream's own info is no help: there a follower is "current" before it has begun to copy.
func (s restored) probe(ctx context.Context) (server string, messages uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, routeWait)
	defer cancel()
	consumer, err := s.owner.JS.CreateConsumer(ctx, s.name, jetstream.ConsumerConfig{
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: routeWait,
	})
	if err != nil {
		return "", 0, err
	}
	info := consumer.CachedInfo()
	_ = s.owner.JS.DeleteConsumer(ctx, s.name, info.Name) // otherwise it expires
	if info.Cluster == nil {
		return "", 0, errors.New("the server has not said its name")
	}
	return info.Cluster.Leader, info.NumPending, nil
}
