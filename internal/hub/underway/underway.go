// Package underway finds the conversations that have not ended. The hub learns of one only with its first outcome, so this
// reads the parties' journals. It does so on demand, and costs trade nothing while nobody asks.
package underway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/pip"
)

const (
	// maxReaders bounds the journals that are kept ready, so that only their new records need reading.
	maxReaders = 16
	// maxReading bounds the journals that are read at once.
	maxReading = 2
	// readWait bounds one look at all journals.
	readWait = 10 * time.Minute
)

// A Conversation is what one party's journal says of it. It has only what both parties know, or may.
type Conversation struct {
	protocol.Ref
	Kind   pip.Kind
	Number string
	// Turn is the party that it waits for, or empty if it waits for a result.
	Turn         agreement.Party
	Began, Until time.Time
	// Answer is the digest of the document that awaits this party's answer or correction, or empty.
	Answer protocol.Digest
	// Since is when that wait began.
	Since time.Time
	// Delivered means that the other party's mailbox has something of it.
	Delivered, Ended bool
}

// An Index caches each party's conversations until its journal grows.
type Index struct {
	streams *inventory.Inventory
	reading *semaphore.Weighted
	calls   singleflight.Group
	readers *lru.Cache[agreement.Party, *runner.Reader]

	mu      sync.Mutex
	parties map[agreement.Party]journal
}

type journal struct {
	sequence      uint64
	conversations []Conversation
}

// New returns an index that has read nothing yet.
func New(streams *inventory.Inventory) *Index {
	x := &Index{streams: streams, reading: semaphore.NewWeighted(maxReading), parties: map[agreement.Party]journal{}}
	x.readers, _ = lru.New[agreement.Party, *runner.Reader](maxReaders) // fails only for a size below 1
	return x
}

// Of returns a party's own conversations. It includes those that have ended, and still await its answer.
func (x *Index) Of(ctx context.Context, party agreement.Party) ([]Conversation, error) {
	stream, err := x.streams.Party(party).Journal(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err == nil {
		err = x.update(ctx, party, stream.CachedInfo().State.LastSeq)
	}
	return x.cached(party).conversations, err
}

// All returns each open conversation that a party may see once, the soonest deadline first. The empty party sees all.
// If ctx ends first, it returns what it has read so far, with the error, and goes on reading.
func (x *Index) All(ctx context.Context, party agreement.Party) (all []Conversation, err error) {
	select {
	case result := <-x.calls.DoChan("", func() (any, error) { return nil, x.updateAll(context.WithoutCancel(ctx)) }):
		err = result.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	found := map[protocol.Ref]Conversation{}
	for owner, j := range x.parties {
		for _, c := range j.conversations {
			shown := party == "" || party == owner || c.Delivered && (c.Initiator == party || c.Responder == party)
			// The responder's view counts if it has one, since the request is there already.
			if _, seen := found[c.Ref]; shown && !c.Ended && (!seen || owner == c.Responder) {
				found[c.Ref] = c
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Conversation) int {
		return cmp.Or(a.Until.Compare(b.Until), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Key().Name, b.Key().Name))
	}), err
}

func (x *Index) updateAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	ends, err := x.streams.PartyJournals(ctx)
	for party, end := range ends {
		err = cmp.Or(err, x.update(ctx, party, end))
	}
	return err
}

func (x *Index) cached(party agreement.Party) journal {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.parties[party]
}

// update reads a journal, unless it has been read up to end.
func (x *Index) update(ctx context.Context, party agreement.Party, end uint64) error {
	if x.cached(party).sequence >= end {
		return nil
	}
	_, err, _ := x.calls.Do(string(party), func() (any, error) {
		if err := x.reading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer x.reading.Release(1)
		j, err := x.read(ctx, party)
		if err == nil {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.parties[party] = j
		}
		return nil, err
	})
	return err
}

func (x *Index) read(ctx context.Context, party agreement.Party) (j journal, err error) {
	reader, ready := x.readers.Get(party)
	if owner := x.streams.Party(party); ready {
		err = reader.CatchUp(ctx)
	} else {
		reader, err = runner.ReadReduced(ctx, owner.JS, owner.Queue, openEntries)
	}
	if err != nil {
		return j, err
	}
	x.readers.Add(party, reader)
	j.sequence = reader.State().Head().Sequence
	for change := range reader.State().Snapshot(machine.Key{}) {
		c, err := protocol.Load(party, change.Key, change.Entry)
		if err != nil {
			return j, err
		} else if c.End == "" || c.AwaitsAnswer() {
			j.conversations = append(j.conversations, describe(c))
		}
	}
	return j, nil
}

var openEntries = &machine.Reducer{
	Entry:  func(c machine.Change) []byte { return bytes.Clone(c.Entry.Value) },
	Output: func(machine.Output) []byte { return nil },
}

func describe(c *protocol.Conversation) Conversation {
	d := Conversation{Ref: c.Ref, Began: c.Began(), Since: c.WaitBegan(), Turn: c.Turn(), Ended: c.End != ""}
	d.Delivered = !c.Initiates() || c.Out.Stored || c.Out.Attempt > 1
	_, d.Until = c.Awaiting()
	if c.Header != nil {
		d.Kind, d.Number = c.Header.Kind, c.Header.Number
	}
	if c.AwaitsAnswer() {
		d.Answer = c.In.Digest
	} else if c.AwaitsCorrection() {
		d.Answer = c.Out.Digest
	}
	return d
}
