// Package inventory finds all streams of one namespace, for what concerns them all: backup, audit, retention and repair.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// An Inventory finds the hub's streams and every party's.
type Inventory struct {
	Namespace subject.Namespace
	js        jetstream.JetStream
}

// An Owner is the hub, or a party's manager, process engine or bridge, together with its queue.
type Owner struct {
	Party  agreement.Party // empty for the hub
	Engine bool
	Bridge bool
	JS     jetstream.JetStream
	Queue  machine.Queue
	ns     subject.Namespace
}

// New returns the inventory of a namespace. nc must have an operator's rights.
func New(nc *nats.Conn, ns subject.Namespace) *Inventory {
	js, _ := jetstream.New(nc) // fails only for a bad option
	return &Inventory{ns, js}
}

// Hub returns the owner of the outcome log.
func (inv *Inventory) Hub() Owner { return Owner{JS: inv.js, Queue: inv.Namespace.HubQueue(0)} }

// Party returns a party's manager, whose streams need not exist.
func (inv *Inventory) Party(party agreement.Party) Owner {
	return Owner{Party: party, JS: inv.js, Queue: inv.Namespace.PartyQueue(string(party), 0), ns: inv.Namespace}
}

// Engine returns a party's process engine, whose streams need not exist.
func (inv *Inventory) Engine(party agreement.Party) Owner {
	return Owner{Party: party, Engine: true, JS: inv.js, Queue: inv.Namespace.EngineQueue(string(party), 0), ns: inv.Namespace}
}

// Bridge returns a party's bridge, whose streams need not exist.
func (inv *Inventory) Bridge(party agreement.Party) Owner {
	return Owner{Party: party, Bridge: true, JS: inv.js, Queue: inv.Namespace.BridgeQueue(string(party), 0), ns: inv.Namespace}
}

// Owners returns the hub, and then each manager, engine and bridge that has an input, by party. A party may have only one
// of them.
func (inv *Inventory) Owners(ctx context.Context) ([]Owner, error) {
	if _, err := inv.Hub().Input(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, rpc.NoService(rpc.Address(inv.js.Conn()))
	} else if err != nil {
		return nil, err
	}
	managers, managersErr := inv.list(ctx, inv.Party)
	engines, enginesErr := inv.list(ctx, inv.Engine)
	bridges, bridgesErr := inv.list(ctx, inv.Bridge)
	owners := slices.Concat([]Owner{inv.Hub()}, managers, engines, bridges)
	slices.SortStableFunc(owners, func(a, b Owner) int { return cmp.Compare(a.Party, b.Party) })
	return owners, cmp.Or(managersErr, enginesErr, bridgesErr)
}

// list finds the owners of one kind by their inputs.
func (inv *Inventory) list(ctx context.Context, owner func(agreement.Party) Owner) (owners []Owner, err error) {
	every := owner("*").Queue
	prefix, suffix, _ := strings.Cut(every.InputStream(), "*")
	filter := machine.Queue{Name: "*"}.Self()
	if len(every.Subjects) > 0 {
		filter = every.Subjects[0]
	}
	// The list comes from JetStream's meta leader, whose election may take longer than those of the streams' leaders.
	err = Retry(ctx, inv.js.Conn(), func(ctx context.Context) error {
		owners = nil
		names := inv.js.StreamNames(ctx, jetstream.WithStreamListSubject(filter))
		for name := range names.Name() {
			if party, ok := strings.CutPrefix(strings.TrimSuffix(name, suffix), prefix); ok {
				owners = append(owners, owner(agreement.Party(party)))
			}
		}
		return names.Err()
	})
	return owners, err
}

// PartyJournals returns where the journal of each party's manager ends.
func (inv *Inventory) PartyJournals(ctx context.Context) (ends map[agreement.Party]uint64, err error) {
	prefix, suffix, _ := strings.Cut(inv.Party("*").Queue.JournalStream(), "*")
	err = Retry(ctx, inv.js.Conn(), func(ctx context.Context) error {
		ends = map[agreement.Party]uint64{}
		streams := inv.js.ListStreams(ctx, jetstream.WithStreamListSubject(machine.Queue{Name: "*"}.Subject("journal")))
		for info := range streams.Info() {
			if party, ok := strings.CutPrefix(strings.TrimSuffix(info.Config.Name, suffix), prefix); ok {
				ends[agreement.Party(party)] = info.State.LastSeq
			}
		}
		return streams.Err()
	})
	return ends, err
}

func (o Owner) String() string {
	if o.Party == "" {
		return "the hub"
	}
	if o.Engine {
		return "the engine of party " + string(o.Party)
	}
	if o.Bridge {
		return "the bridge of party " + string(o.Party)
	}
	return "party " + string(o.Party)
}

// Input returns the owner's input stream, with freshly fetched info.
func (o Owner) Input(ctx context.Context) (link.Stream, error) {
	return o.Stream(ctx, o.Queue.InputStream())
}

// Journal returns the owner's journal. A machine that has never run may have none.
func (o Owner) Journal(ctx context.Context) (link.Stream, error) {
	return o.Stream(ctx, o.Queue.JournalStream())
}

// Stream returns one of the owner's streams. It waits while that has no leader, since any replica may be behind.
func (o Owner) Stream(ctx context.Context, name string) (stream link.Stream, err error) {
	stream.Conn = o.JS.Conn()
	err = Retry(ctx, o.JS.Conn(), func(ctx context.Context) error {
		if stream.Stream, err = o.JS.Stream(ctx, name); err != nil {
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

const (
	// requestTimeout gives up on a request that a server without a leader never answers.
	requestTimeout                     = 2 * time.Second
	errNoPeers     jetstream.ErrorCode = 10005
)

var election = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 30 * time.Second}

// Retry repeats a request to JetStream through an election, during which a cluster stays silent or reports no peers.
func Retry(ctx context.Context, nc *nats.Conn, request func(context.Context) error) error {
	if nc.ConnectedClusterName() == "" {
		return request(ctx)
	}
	return election.Do(ctx, func() error {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		err := request(limited)
		refusal, answered := errors.AsType[*jetstream.APIError](err)
		if answered && refusal.Code != http.StatusServiceUnavailable && refusal.ErrorCode != errNoPeers {
			return retry.Permanent(err)
		}
		return err
	})
}
