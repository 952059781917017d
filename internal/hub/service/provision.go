package service

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// maxConsumers bounds those of one party's stream. Each of its processes has one, for a few seconds after it has gone.
	maxConsumers = 512
	// headroom is for what is written to a stream between the reading of its size and the lowering of its limit.
	headroom = 3 << 20

	unlimited int64 = math.MaxInt64
)

// provision makes sure that a party's manager or engine can be written to.
// It creates all of its streams if the party cannot, as with credentials, or would not know their size.
func (s *Service) provision(ctx context.Context, owner inventory.Owner) error {
	owner.Queue.Replicas = s.Replicas
	registry, err := s.Registry()
	if err != nil {
		return err
	}
	quota, consumers := unlimited, 0
	if registry != nil {
		m := registry.Find(owner.Party)
		if m == nil || m.Kind != trust.Party {
			return rpc.Finalf("%s is not a party of this hub", owner.Party)
		}
		quota, consumers = cmp.Or(m.Limits.Bytes, unlimited), maxConsumers
	} else if s.MaxBytes == 0 {
		return runner.CreateInput(ctx, owner.JS, owner.Queue)
	}
	if known, _ := s.registry.provisioned.Load(owner.Queue.Name); known == quota {
		return nil
	}
	store := owner.Documents(s.Replicas)
	// The journal comes last, since a manager or an engine takes it as the sign that all is there.
	streams := runner.Streams(owner.Queue)
	err = s.resize(ctx, owner, store.Stream(), quota, 0)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := jetstream.ObjectStoreConfig{Bucket: store.Bucket, Replicas: s.Replicas, MaxBytes: s.size(quota, nil)}
		_, err = owner.JS.CreateOrUpdateObjectStore(ctx, config)
	}
	for _, config := range []jetstream.StreamConfig{streams[0], streams[2], streams[1]} {
		if err != nil {
			break
		}
		if err = s.resize(ctx, owner, config.Name, quota, consumers); errors.Is(err, jetstream.ErrStreamNotFound) {
			config.MaxBytes, config.MaxConsumers = s.size(quota, nil), consumers
			_, err = owner.JS.CreateStream(ctx, config)
		}
	}
	if err == nil {
		s.registry.provisioned.Store(owner.Queue.Name, quota)
	}
	return err
}

// resize gives an existing stream its size and, unless consumers is 0, that limit too.
func (s *Service) resize(ctx context.Context, owner inventory.Owner, name string, quota int64, consumers int) error {
	stream, err := owner.JS.Stream(ctx, name)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	config := info.Config
	config.MaxBytes, config.MaxConsumers = s.size(quota, info), cmp.Or(consumers, config.MaxConsumers)
	if config.MaxBytes != info.Config.MaxBytes || config.MaxConsumers != info.Config.MaxConsumers {
		_, err = owner.JS.UpdateStream(ctx, config)
	}
	return err
}

// size returns the max_bytes of a stream, or -1 for none. existing is nil for a new one. Only a party's quota ever lowers it.
func (s *Service) size(quota int64, existing *jetstream.StreamInfo) int64 {
	size := min(quota, cmp.Or(s.MaxBytes, unlimited))
	if existing != nil {
		present := cmp.Or(max(existing.Config.MaxBytes, 0), unlimited)
		// The server meets a limit below a stream's contents by removing the oldest messages, whatever the discard policy.
		needed := int64(existing.State.Bytes) + headroom
		size = max(size, min(present, max(quota, needed)))
	}
	if size == unlimited {
		return -1
	}
	return size
}

// grow raises the streams that were created with a smaller MaxBytes, which is how a full one gets going again.
func (s *Service) grow(ctx context.Context) error {
	owners, err := s.estate.Owners(ctx)
	for _, owner := range owners {
		if owner.Party != "" {
			err = errors.Join(err, s.provision(ctx, owner))
			continue
		}
		for _, config := range runner.Streams(owner.Queue) {
			err = errors.Join(err, s.resize(ctx, owner, config.Name, unlimited, 0))
		}
	}
	return err
}
