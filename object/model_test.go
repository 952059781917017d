package object_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/object"
)

var (
	seed   = flag.Uint64("seed", 0, "of the model test's choices; 0 picks one")
	faults = flag.Int("faults", 12, "how many faults the model test injects")
)

var counters = []string{"a", "b", "c", "d", "e", "f", "g", "h"}

// A tally is a counter's value. A transaction adds one to several counters, and writes all of their new counts into each,
// so that any one image says what else must be public. It also replaces each counter's receipt, which creates and deletes.
type tally struct {
	By     string
	Counts map[string]int
}

func counter(id string) object.Ref { return object.Ref{Type: "counter", ID: id} }

func receipt(id string, count int) object.Ref {
	return object.Ref{Type: "receipt", ID: fmt.Sprint(id, count)}
}

// A model is what the stores may show, from what their callers have asked for and been told.
type model struct {
	t      *testing.T
	ctx    context.Context
	stores [2]atomic.Pointer[object.Store]
	// ended gets a value for each transaction that ends while somebody waits for one.
	ended chan struct{}

	mu         sync.Mutex
	publishing map[string]map[string]int // by transaction, from just before Publish is called
	floor      map[string]int            // what has been acknowledged or seen
	published  map[string]int
	reads      int
}

// retry repeats a call on any store until it is answered, as the package asks its callers to.
func (m *model) retry(random *rand.Rand, call func(context.Context, *object.Store) error) error {
	for {
		ctx, cancel := context.WithTimeout(m.ctx, time.Second)
		err := call(ctx, m.stores[random.IntN(len(m.stores))].Load())
		cancel()
		if err == nil || m.ctx.Err() != nil || errors.Is(err, object.ErrUnknown) || errors.As(err, new(*object.LockedError)) || errors.As(err, new(*agreement.Refusal)) {
			return err
		}
	}
}

func (m *model) raise(counts map[string]int) {
	for id, count := range counts {
		m.floor[id] = max(m.floor[id], count)
	}
}

func (m *model) transact(random *rand.Rand, name string) error {
	do := func(call func(*object.Transaction, context.Context) error) error {
		return m.retry(random, func(ctx context.Context, s *object.Store) error { return call(s.Transaction(name), ctx) })
	}
	lock := func(ref object.Ref) error {
		return do(func(tx *object.Transaction, ctx context.Context) error { return tx.Lock(ctx, ref) })
	}
	// This begins the transaction for certain, so that a call which was given up cannot begin it after its Discard.
	if err := lock(object.Ref{Type: "scratch", ID: name}); err != nil {
		return err
	}
	next := tally{name, map[string]int{}}
	for _, i := range random.Perm(len(counters))[:2+random.IntN(2)] {
		id := counters[i]
		if err := lock(counter(id)); errors.As(err, new(*object.LockedError)) {
			continue
		} else if err != nil {
			return err
		}
		var old tally
		err := do(func(tx *object.Transaction, ctx context.Context) error {
			o, err := tx.Get(ctx, counter(id))
			if err != nil {
				return err
			}
			return json.Unmarshal(o.Value, &old)
		})
		if err != nil && !errors.Is(err, object.ErrUnknown) {
			return err
		}
		next.Counts[id] = old.Counts[id] + 1
	}
	for _, id := range slices.Sorted(maps.Keys(next.Counts)) {
		if err := do(func(tx *object.Transaction, ctx context.Context) error {
			value, count := must(json.Marshal(next)), next.Counts[id]
			return cmp.Or(tx.Put(ctx, counter(id), value), tx.Delete(ctx, receipt(id, count-1)), tx.Put(ctx, receipt(id, count), value))
		}); err != nil {
			return err
		}
	}
	if random.IntN(3) == 0 {
		return do((*object.Transaction).Discard)
	}
	m.mu.Lock()
	m.publishing[name] = next.Counts
	m.mu.Unlock()
	if err := do((*object.Transaction).Publish); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.raise(next.Counts)
	for id := range next.Counts {
		m.published[id]++
	}
	return nil
}

// read checks one Get of a counter, or with "" one List of everything. It returns the counts that it has seen.
func (m *model) read(random *rand.Rand, only string) map[string]int {
	m.mu.Lock()
	floor := maps.Clone(m.floor)
	m.mu.Unlock()
	var seen []*object.Object
	err := m.retry(random, func(ctx context.Context, s *object.Store) error {
		seen = nil
		if only != "" {
			o, err := s.Get(ctx, counter(only))
			if err == nil {
				seen = append(seen, o)
			}
			return err
		}
		for o, err := range s.List(ctx, "", "") {
			if err != nil {
				return err
			}
			seen = append(seen, o)
		}
		return nil
	})
	if err != nil && !errors.Is(err, object.ErrUnknown) {
		m.t.Errorf("a read has failed: %v", err)
		return nil
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.reads++
	counts := map[string]int{}
	var receipts, due []object.Ref
	for _, o := range seen {
		var v tally
		check(json.Unmarshal(o.Value, &v))
		if asked, ok := m.publishing[v.By]; !ok || !maps.Equal(asked, v.Counts) || o.State != object.Public {
			m.t.Errorf("a private image is visible: %s is %s %s", o.Ref, o.State, o.Value)
		}
		if o.Type == "receipt" {
			receipts = append(receipts, o.Ref)
		} else if counts[o.ID], due = v.Counts[o.ID], append(due, receipt(o.ID, v.Counts[o.ID])); o.Version != counts[o.ID] {
			m.t.Errorf("%s has version %d after %d publishes", o.Ref, o.Version, counts[o.ID])
		}
		m.raise(v.Counts)
		for id, count := range v.Counts {
			floor[id] = max(floor[id], count)
		}
	}
	for id, least := range floor {
		if (only == "" || only == id) && counts[id] < least {
			m.t.Errorf("a publish is lost, or shows in part: %s is at %d, and must be at %d", id, counts[id], least)
		}
	}
	if only == "" && !slices.Equal(receipts, due) {
		m.t.Errorf("half a publish: the receipts are %v, and the counters call for %v", receipts, due)
	}
	return counts
}

func TestNoReaderSeesAPrivateImageOrHalfAPublishWhateverFails(t *testing.T) {
	if testing.Short() {
		t.Skip("it crashes stores and the broker for several seconds")
	}
	t.Parallel()
	chosen := cmp.Or(*seed, rand.Uint64())
	t.Logf("-seed %d", chosen)
	random := rand.New(rand.NewPCG(chosen, 0))
	ctx, cancel := context.WithTimeout(t.Context(), hubtest.Timeout+time.Duration(*faults)*10*time.Second)
	m := &model{t: t, ctx: ctx, ended: make(chan struct{}), publishing: map[string]map[string]int{}, floor: map[string]int{}, published: map[string]int{}}

	hub := hubtest.Start(t)
	links := [len(m.stores)]*hubtest.Link{hub.Link(), hub.Link()}
	var hangUp [len(m.stores)]func()
	reopen := func(i int, crash bool) {
		if old := m.stores[i].Load(); old != nil {
			if crash { // it gets no chance to finish anything
				hangUp[i]()
			}
			old.Close()
			hangUp[i]()
		}
		nc := links[i].Connect()
		s := must(object.Open(ctx, nc, object.Config{Party: "seller", Logger: slog.New(slog.DiscardHandler)}))
		t.Cleanup(func() { s.Close() })
		m.stores[i].Store(s)
		hangUp[i] = nc.Close
	}
	reopen(0, false)
	reopen(1, false)

	var callers sync.WaitGroup
	var over atomic.Bool
	defer callers.Wait()
	defer cancel()
	defer over.Store(true)
	for c := range uint64(7) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(chosen, c+1))
			for n := 0; !over.Load() && !t.Failed(); n++ {
				if c == 0 {
					m.read(random, "")
				} else if c < 3 {
					m.read(random, counters[random.IntN(len(counters))])
				} else if err := m.transact(random, fmt.Sprint("T", c, "-", n)); err != nil {
					t.Errorf("transaction %d of caller %d: %v", n, c, err)
				} else {
					select {
					case m.ended <- struct{}{}:
					default:
					}
				}
			}
		})
	}
	go func() { // a failure stops the callers, and then nothing is to be waited for
		callers.Wait()
		close(m.ended)
	}()
	for n := 0; n < *faults && !t.Failed(); n++ {
		for range 1 + random.IntN(12) {
			hubtest.Receive(t, "the end of a transaction", m.ended)
		}
		switch i, messages := random.IntN(len(links)), random.IntN(50); n % 4 {
		case 0, 1:
			reopen(i, n%4 == 0)
		case 2:
			hubtest.Receive(t, "the cut", links[i].At(hubtest.Cut, func(hubtest.Message) bool { messages--; return messages < 0 }))
			links[i].Heal()
		case 3:
			hub.StopNode(0)
			hub.StartNode(0)
		}
	}
	over.Store(true)
	callers.Wait()

	// What is left comes from the broker's disk alone.
	for i := range m.stores {
		m.stores[i].Load().Close()
	}
	hub.StopNode(0)
	hub.StartNode(0)
	reopen(0, true)
	reopen(1, true)
	if counts := m.read(random, ""); !maps.Equal(counts, m.published) || len(counts) == 0 {
		t.Errorf("the counters are at %v, after these publishes: %v", counts, m.published)
	}
	for s, err := range m.stores[0].Load().Transactions(ctx) {
		t.Errorf("a transaction is left open: %+v, %v", s, err)
	}
	t.Logf("%d publishes and %d reads", len(m.publishing), m.reads)
}
