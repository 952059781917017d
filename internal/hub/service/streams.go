package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// maxConsumers bounds the consumers of each stream of a party. Each process has one, which outlives it by seconds.
	maxConsumers = 512
	// headroom allows for what is written to a stream between reading its size and lowering its limit.
	headroom = 3 << 20

	unlimited int64 = math.MaxInt64
)

// mailbox provisions the queues of a party that the asker wants to write to, after checking the names that it will use.
func (s *Service) mailbox(ctx context.Context, asker agreement.Party, request payload.MailboxRequest) (payload.Placement, error) {
	for _, name := range request.Notify {
		if _, err := s.address(asker, name, true); err != nil {
			return payload.Placement{}, err
		}
	}
	party, err := s.address(asker, request.Party, false)
	if err == nil {
		err = s.provision(ctx, s.streams.Party(party))
	}
	if err == nil && request.Engine {
		err = s.provision(ctx, s.streams.Engine(party))
	}
	if err == nil && request.Bridge {
		err = s.provisionBridge(ctx, asker, party)
	}
	placement, limitErr := s.placement(asker, request.Start)
	placement.Bridge = request.Bridge
	return placement, cmp.Or(err, limitErr)
}

// provisionBridge creates the queue of the asker's bridge, if the hub lets that run a stand-in with a name.
func (s *Service) provisionBridge(ctx context.Context, asker, standIn agreement.Party) error {
	registry, err := s.Registry()
	if err != nil {
		return err
	}
	if registry != nil && registry.Find(standIn).StandInFor != asker {
		return rpc.Finalf("%s is a party of its own on this hub, and no stand-in for %s", standIn, asker)
	}
	return s.provision(ctx, s.streams.Bridge(asker))
}

// provision makes sure that a party's manager or engine can be written to. Normally it creates only the input, and the
// party creates the rest. It creates all streams if credentials forbid the party that, or if they need a size limit.
func (s *Service) provision(ctx context.Context, owner inventory.Owner) error {
	owner.Queue.Replicas = s.Replicas
	registry, err := s.Registry()
	if err != nil {
		return err
	}
	quota, consumers := unlimited, 0
	if registry != nil {
		m := registry.Find(owner.Party)
		if m == nil || m.Kind != keys.Party {
			return rpc.Finalf("%s is not a party of this hub", owner.Party)
		}
		quota, consumers = cmp.Or(m.Limits.Bytes, unlimited), maxConsumers
	} else if s.MaxBytes == 0 {
		return runner.CreateInput(ctx, owner.JS, owner.Queue)
	}
	if known, _ := s.provisioned.Load(owner.Queue.Name); known == quota {
		return nil
	}
	store := owner.Documents(s.Replicas)
	// The journal comes last, since a manager or an engine takes it as the sign that all streams exist.
	streams := runner.Streams(owner.Queue)
	err = s.resize(ctx, owner, store.Stream(), quota, 0)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := jetstream.ObjectStoreConfig{Bucket: store.Bucket, Replicas: s.Replicas, MaxBytes: s.maxBytes(quota, nil)}
		_, err = owner.JS.CreateOrUpdateObjectStore(ctx, config)
	}
	for _, config := range []jetstream.StreamConfig{streams[0], streams[2], streams[1]} {
		if err != nil {
			return err
		}
		if err = s.resize(ctx, owner, config.Name, quota, consumers); errors.Is(err, jetstream.ErrStreamNotFound) {
			config.MaxBytes, config.MaxConsumers = s.maxBytes(quota, nil), consumers
			_, err = owner.JS.CreateStream(ctx, config)
		}
	}
	if err == nil {
		s.provisioned.Store(owner.Queue.Name, quota)
	}
	return err
}

// resize updates an existing stream's size limit and, unless consumers is 0, its limit of consumers.
func (s *Service) resize(ctx context.Context, owner inventory.Owner, name string, quota int64, consumers int) error {
	stream, err := owner.JS.Stream(ctx, name)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	config := info.Config
	config.MaxBytes, config.MaxConsumers = s.maxBytes(quota, info), cmp.Or(consumers, config.MaxConsumers)
	if config.MaxBytes != info.Config.MaxBytes || config.MaxConsumers != info.Config.MaxConsumers {
		_, err = owner.JS.UpdateStream(ctx, config)
	}
	return err
}

// maxBytes returns a stream's size limit, or -1 for none. existing is nil for a new stream.
// Only a party's quota ever lowers a limit, and never below what the stream holds.
func (s *Service) maxBytes(quota int64, existing *jetstream.StreamInfo) int64 {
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

// raiseLimits applies MaxBytes to streams that were created with less. That is how a full stream takes writes again.
func (s *Service) raiseLimits(ctx context.Context) error {
	owners, err := s.streams.Owners(ctx)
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

// addPatternSubject upgrades an outcome log from before there were patterns. It changes no log that lacks other subjects.
func (s *Service) addPatternSubject(ctx context.Context) error {
	hub, subject := s.streams.Hub(), s.Namespace.Pattern("*")
	log, err := hub.Input(ctx)
	if err != nil {
		return err
	}
	config := log.CachedInfo().Config
	present := func(subject string) bool { return slices.Contains(config.Subjects, subject) }
	missing := slices.DeleteFunc(runner.Streams(hub.Queue)[0].Subjects, present)
	if !slices.Equal(missing, []string{subject}) {
		return nil
	}
	config.Subjects = append(config.Subjects, subject)
	return inventory.Retry(ctx, s.nc, func(ctx context.Context) error {
		_, err := hub.JS.UpdateStream(ctx, config)
		return err
	})
}

// consumerTimeout is how long the party waits. If anything is lost, it asks again.
const consumerTimeout = 2 * time.Second

// consumerHandler answers, on every replica, parties' requests to create a consumer on one of their streams.
func (s *Service) consumerHandler() nats.MsgHandler {
	l := &limiter{running: map[string]int{}}
	return func(msg *nats.Msg) {
		tokens := strings.Split(msg.Subject, ".")
		stream, name := tokens[len(tokens)-2], tokens[len(tokens)-1]
		l.tryGo(stream, func() { s.createConsumer(msg, stream, name) })
	}
}

// createConsumer takes only the start sequence from the request. So the party gets a pull consumer, and never one that
// delivers to a subject of its choice.
func (s *Service) createConsumer(msg *nats.Msg, stream, name string) {
	var request struct {
		Config struct {
			Start uint64 `json:"opt_start_seq"`
		} `json:"config"`
	}
	if json.Unmarshal(msg.Data, &request) != nil {
		return
	}
	body := fmt.Appendf(nil, `{"stream_name":%q,"action":"create","config":{"name":%q,"deliver_policy":"by_start_sequence",`+
		`"opt_start_seq":%d,"ack_policy":"none","mem_storage":true,"num_replicas":1,"inactive_threshold":%d}}`,
		stream, name, max(request.Config.Start, 1), 5*time.Second)
	reply, err := s.nc.Request(jetstream.DefaultAPIPrefix+"CONSUMER.CREATE."+stream+"."+name, body, consumerTimeout)
	if err == nil {
		_ = msg.Respond(reply.Data)
	}
}
