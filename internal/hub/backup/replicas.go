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
	// maxProbes bounds the streams that are probed at one time.
	maxProbes  = 16
	probeEvery = 20 * time.Millisecond
	// stallTimeout is how long a stream's replicas may make no progress. A server asks again for lost data after 5 s.
	stallTimeout = time.Minute
)

// A restored stream is at first on one server only. The others copy it after JetStream has answered.
type restored struct {
	owner    inventory.Owner
	name     string
	messages uint64
}

// awaitReplicas returns once each stream is complete on so many servers.
func awaitReplicas(ctx context.Context, streams []restored, replicas int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxProbes)
	for _, s := range streams {
		group.Go(func() error { return s.awaitReplicas(ctx, replicas) })
	}
	return group.Wait()
}

func (s restored) awaitReplicas(ctx context.Context, replicas int) error {
	held, complete := map[string]uint64{}, 0
	for progressed := time.Now(); complete < replicas; time.Sleep(probeEvery) {
		server, messages, err := s.probe(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil && held[server] < min(messages, s.messages):
			held[server], progressed = messages, time.Now()
			if messages >= s.messages {
				complete++
			}
		case time.Since(progressed) > stallTimeout:
			err = errors.Join(fmt.Errorf("stream %s is on only %d of its %d servers", s.name, complete, replicas), err)
			return hint.Wrap(err, "this restore would not outlast a node: start all nodes with empty folders, and restore again")
		}
	}
	return nil
}

// probe counts the messages on a random one of the stream's servers, by creating a consumer there.
// The stream's own info is no help, since it calls a follower "current" before that has begun to copy.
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
