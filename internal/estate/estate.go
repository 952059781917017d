// Package estate finds all streams of one namespace, for the work that concerns them all: backups, retention, repair.
package estate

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
	"github.com/synservice/synservice/internal/documents"
	"github.com/synservice/synservice/internal/subject"
	"github.com/synservice/synservice/internal/wire"
	"github.com/synservice/synservice/queues"
)

// An Estate is the hub's streams and every party's.
type Estate struct {
	Namespace subject.Namespace
	js        jetstream.JetStream
}

// An Owner is the hub or a party, with the way to its streams.
type Owner struct {
	Party agreement.Party // empty for the hub
	JS    jetstream.JetStream
	Queue queues.Queue
	ns    subject.Namespace
}

// New returns the estate that an operator's connection reaches.
func New(nc *nats.Conn, ns subject.Namespace) (*Estate, error) {
	js, err := jetstream.New(nc)
	return &Estate{ns, js}, err
}

// Hub returns the owner of the outcome log.
func (e *Estate) Hub() Owner { return Owner{JS: e.js, Queue: e.Namespace.HubQueue(0)} }

// Party returns a party, whose streams need not exist.
func (e *Estate) Party(party agreement.Party) Owner {
	return Owner{party, e.js, e.Namespace.PartyQueue(string(party), 0), e.Namespace}
}

// Owners returns the hub, and then each party that has a mailbox.
func (e *Estate) Owners(ctx context.Context) ([]Owner, error) {
	if _, err := e.Hub().Input(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, wire.NoService(wire.Address(e.js.Conn()))
	} else if err != nil {
		return nil, err
	}
	var parties []string
	prefix, suffix, _ := strings.Cut(e.Party("*").Queue.Streams()[0].Name, "*")
	// The list comes from the cluster's own leader, whose election may outlast those of the streams.
	err := Insist(ctx, e.js.Conn(), func(ctx context.Context) error {
		parties = nil
		names := e.js.StreamNames(ctx, jetstream.WithStreamListSubject(e.Namespace.Mail("*", "*")))
		for name := range names.Name() {
			if party, ok := strings.CutPrefix(strings.TrimSuffix(name, suffix), prefix); ok {
				parties = append(parties, party)
			}
		}
		return names.Err()
	})
	slices.Sort(parties)
	owners := []Owner{e.Hub()}
	for _, party := range parties {
		owners = append(owners, e.Party(agreement.Party(party)))
	}
	return owners, err
}

func (o Owner) String() string {
	if o.Party == "" {
		return "the hub"
	}
	return "party " + string(o.Party)
}

// Input returns the owner's log, with its state as it is now.
func (o Owner) Input(ctx context.Context) (jetstream.Stream, error) {
	return o.Stream(ctx, o.Queue.Streams()[0].Name)
}

// Journal returns the owner's journal. A party whose manager has never run has none.
func (o Owner) Journal(ctx context.Context) (jetstream.Stream, error) {
	return o.Stream(ctx, o.Queue.Streams()[1].Name)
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

// Documents returns a party's store for large documents.
func (o Owner) Documents(replicas int) documents.Store {
	return documents.Store{JS: o.JS, Bucket: o.ns.Documents(string(o.Party)), Replicas: replicas}
}

// API returns the subject of a call to the owner's JetStream for which nats.go has no method.
func (o Owner) API(call string) string {
	return cmp.Or(o.JS.Options().APIPrefix, jetstream.DefaultAPIPrefix) + call
}
