// Package inventory finds all streams of one namespace, for the work that concerns them all: backups, retention, repair.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// An Estate is the hub's streams and every party's.
type Estate struct {
	Namespace subject.Namespace
	js        jetstream.JetStream
}

// An Owner is the hub, a party's manager or a party's process engine, with the way to its queue.
type Owner struct {
	Party  agreement.Party // empty for the hub
	Engine bool
	JS     jetstream.JetStream
	Queue  machine.Queue
	ns     subject.Namespace
}

// New returns the estate that an operator's connection reaches.
func New(nc *nats.Conn, ns subject.Namespace) (*Estate, error) {
	js, err := jetstream.New(nc)
	return &Estate{ns, js}, err
}

// Hub returns the owner of the outcome log.
func (e *Estate) Hub() Owner { return Owner{JS: e.js, Queue: e.Namespace.HubQueue(0)} }

// Party returns a party's manager, whose streams need not exist.
func (e *Estate) Party(party agreement.Party) Owner {
	return Owner{Party: party, JS: e.js, Queue: e.Namespace.PartyQueue(string(party), 0), ns: e.Namespace}
}

// Engine returns a party's process engine, whose streams need not exist.
func (e *Estate) Engine(party agreement.Party) Owner {
	return Owner{Party: party, Engine: true, JS: e.js, Queue: e.Namespace.EngineQueue(string(party), 0), ns: e.Namespace}
}

// Owners returns the hub, and then by party each manager and each engine that has an input. A party may have either alone.
func (e *Estate) Owners(ctx context.Context) ([]Owner, error) {
	if _, err := e.Hub().Input(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, rpc.NoService(rpc.Address(e.js.Conn()))
	} else if err != nil {
		return nil, err
	}
	managers, err := e.list(ctx, e.Party)
	if err != nil {
		return nil, err
	}
	engines, err := e.list(ctx, e.Engine)
	owners := slices.Concat([]Owner{e.Hub()}, managers, engines)
	slices.SortStableFunc(owners, func(a, b Owner) int { return cmp.Compare(a.Party, b.Party) })
	return owners, err
}

// list finds the owners of one kind by their inputs.
func (e *Estate) list(ctx context.Context, owner func(agreement.Party) Owner) (owners []Owner, err error) {
	every := owner("*").Queue
	prefix, suffix, _ := strings.Cut(every.InputStream(), "*")
	// The list comes from the cluster's own leader, whose election may outlast those of the streams.
	err = Insist(ctx, e.js.Conn(), func(ctx context.Context) error {
		owners = nil
		names := e.js.StreamNames(ctx, jetstream.WithStreamListSubject(every.Subjects[0]))
		for name := range names.Name() {
			if party, ok := strings.CutPrefix(strings.TrimSuffix(name, suffix), prefix); ok {
				owners = append(owners, owner(agreement.Party(party)))
			}
		}
		return names.Err()
	})
	return owners, err
}

func (o Owner) String() string {
	if o.Party == "" {
		return "the hub"
	}
	if o.Engine {
		return "the engine of party " + string(o.Party)
	}
	return "party " + string(o.Party)
}

// Input returns the owner's log, with its state as it is now.
func (o Owner) Input(ctx context.Context) (jetstream.Stream, error) {
	return o.Stream(ctx, o.Queue.InputStream())
}

// Journal returns the owner's journal. A machine that has never run may have none.
func (o Owner) Journal(ctx context.Context) (jetstream.Stream, error) {
	return o.Stream(ctx, o.Queue.JournalStream())
}

// Stream returns one of the owner's streams. It waits while that has no leader, since any replica may be behind.
func (o Owner) Stream(ctx context.Context, name string) (stream jetstream.Stream, err error) {
	err = Insist(ctx, o.JS.Conn(), func(ctx context.Context) error {
		if stream, err = o.JS.Stream(ctx, name); err != nil {
			return fmt.Errorf("stream %s: %w", name, err)
		}
		if info := stream.CachedInfo(); info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
			return fmt.Errorf("stream %s has no leader: try again", name)
		}
		return nil
	})
	return stream, err
}

// Documents returns a party's store for large documents, which its manager and its engine share.
func (o Owner) Documents(replicas int) documents.Store {
	return documents.Store{JS: o.JS, Bucket: o.ns.Documents(string(o.Party)), Replicas: replicas}
}

// API returns the subject of a call to the owner's JetStream for which nats.go has no method.
func (o Owner) API(call string) string {
	return cmp.Or(o.JS.Options().APIPrefix, jetstream.DefaultAPIPrefix) + call
}
