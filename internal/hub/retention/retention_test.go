package retention_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/retention"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a broker with the hub's streams, on which the test itself writes the queues' input and journals.
type site struct {
	testing.TB
	ctx context.Context
	inv *inventory.Inventory
	hub *queue
}

func newSite(t testing.TB) *site {
	s := &site{TB: t, ctx: t.Context(), inv: inventory.New(hubtest.Broker(t).Connect(), "")}
	s.hub = s.queue(s.inv.Hub())
	return s
}

// sweep pretends that it is so much later.
func (s *site) sweep(later time.Duration) error {
	return retention.Sweep(s.ctx, s.inv, s.hub.state, time.Now().Add(later))
}

type queue struct {
	*site
	inventory.Owner
	state *machine.State
}

func (s *site) queue(owner inventory.Owner) *queue {
	for _, config := range runner.Streams(owner.Queue) {
		must(owner.JS.CreateStream(s.ctx, config))
	}
	return &queue{s, owner, machine.NewState(nil)}
}

// A step runs as a machine's only step.
type step func(*machine.Tx)

func (s step) Step(tx *machine.Tx, _ machine.Input) { s(tx) }
func (step) Expire(*machine.Tx, machine.Key)        {}

// read stores a message in the input, and commits what a machine makes of it.
func (q *queue) read(m machine.Machine, subject, data string) {
	ack := must(q.JS.Publish(q.ctx, subject, []byte(data)))
	batch := q.state.Begin(m)
	must(batch.Read(runner.Decode(q.Queue, must(must(q.Input(q.ctx)).GetMsg(q.ctx, ack.Sequence)))))
	record, _ := batch.Seal()
	must(q.JS.Publish(q.ctx, q.Queue.Subject("journal"), record.Encode()))
	must(0, q.state.Apply(record))
}

func (q *queue) commit(s step) { q.read(s, q.Queue.Self(), "{}") }

func (q *queue) put(name string, entry machine.Entry) {
	q.commit(func(tx *machine.Tx) { tx.Put(machine.Key{Group: name}, entry) })
}

func (q *queue) startsAt(want uint64) {
	q.Helper()
	if got := must(q.Input(q.ctx)).CachedInfo().State.FirstSeq; got != want {
		q.Errorf("the input of %s starts at %d, want %d", q.Owner, got, want)
	}
}

func digest(name string) string { return string(protocol.Sum([]byte(name))) }

func reference(name string) []byte { return fmt.Appendf(nil, `{"$ref":"%s@buyer"}`, digest(name)) }

func conversation(document string, input uint64) machine.Entry {
	var c protocol.Conversation
	c.In.Document = protocol.Document{Digest: protocol.Digest(digest(document)), Sequence: input}
	return machine.Entry{Value: codec.Encode(&c)}
}

// store uploads documents, and returns a check of which are left.
func (q *queue) store(names ...string) (left func(...string)) {
	store := q.Documents(1)
	for _, name := range names {
		must(0, store.Put(q.ctx, documents.Value(digest(name)), []byte(name)))
	}
	return func(want ...string) {
		q.Helper()
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, err := store.Get(q.ctx, documents.Value(digest(name)))
			return err != nil
		})
		if !slices.Equal(got, want) {
			q.Errorf("the documents %q are left, want %q", got, want)
		}
	}
}

func TestTheOutcomeLogIsKeptFromTheFirstOpenOrUnreadOutcome(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	submit := func(party, id, outcome string) {
		data := fmt.Sprintf(`{"id": %q, "parties": ["a", "b"], "outcome": %q}`, id, outcome)
		s.hub.read(decide.Machine{}, "syn.outcome."+party, data)
	}
	submit("a", "1", "failure")
	submit("a", "open", "success")
	submit("a", "3", "failure")
	must(0, s.sweep(-time.Hour))
	s.hub.startsAt(1)
	must(0, s.sweep(time.Hour))
	s.hub.startsAt(2)
	submit("b", "open", "success")
	must(s.hub.JS.Publish(s.ctx, "syn.outcome.a", []byte("unread")))
	must(0, s.sweep(time.Hour))
	s.hub.startsAt(5)
}

func TestAPartyKeepsWhatEitherOfItsQueuesNeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	manager, engine := s.queue(s.inv.Party("buyer")), s.queue(s.inv.Engine("buyer"))
	left := manager.store("open", "replaced", "held", "closed", "sent", "unused")
	manager.put("1", conversation("replaced", 1))
	manager.commit(func(tx *machine.Tx) { tx.Send(machine.Output{Data: []byte("@2 0\n{}")}) })
	manager.put("1", conversation("open", 3))
	engine.put("held", machine.Entry{Value: reference("held")})
	engine.put("closed", machine.Entry{Value: reference("closed")})
	engine.put("closed", machine.Entry{Value: reference("closed"), Closed: true})
	engine.commit(func(tx *machine.Tx) { tx.Send(machine.Output{Data: reference("sent")}) })

	must(0, s.sweep(4*time.Minute)) // within the grace for uploads
	left("open", "replaced", "held", "closed", "sent", "unused")
	must(0, s.sweep(time.Hour))
	left("open", "held", "sent")
	manager.startsAt(2)
	engine.startsAt(5)
}

func TestAnOpenConversationKeepsItsSealedBytes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	manager := s.queue(s.inv.Party("buyer"))
	left := manager.store("sealed", "unused")
	var c protocol.Conversation
	c.Out.Digest, c.Out.Seal = protocol.Sum([]byte("plain")), protocol.NewSeal([]byte("sealed"), []byte("plain"))
	manager.put("1", machine.Entry{Value: codec.Encode(&c)})
	must(0, s.sweep(time.Hour))
	left("sealed")
}

func TestUnreadInputOrAnUnreadableEntryKeepsAllOfThatPartysDocuments(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	damaged, behind, sound := s.queue(s.inv.Party("a")), s.queue(s.inv.Party("b")), s.queue(s.inv.Party("c"))
	damaged.put("1", machine.Entry{Value: []byte("damage")})
	behind.put("1", machine.Entry{Closed: true})
	must(behind.JS.Publish(s.ctx, behind.Queue.Self(), []byte("{}")))
	sound.put("1", machine.Entry{Value: []byte("damage")})
	sound.put("1", conversation("other", 2))
	damagedHas, behindHas, soundHas := damaged.store("x"), behind.store("x"), sound.store("x")

	err := s.sweep(time.Hour)
	if err == nil || !strings.HasPrefix(err.Error(), "party a: ") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want an error about party a alone", err)
	}
	damagedHas("x")
	damaged.startsAt(1)
	behindHas("x")
	soundHas()
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second one empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkMemoryOfOneQueue reports the memory that a sweep holds for an engine, beside that of the engine's whole state.
// Open entries have 2 KB each, and one in ten refers to a document. There are ten closed entries for each open one.
func BenchmarkMemoryOfOneQueue(b *testing.B) {
	for _, open := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("open=", open), func(b *testing.B) {
			s := newSite(b)
			engine, padding := s.queue(s.inv.Engine("buyer")), make([]byte, 2000)
			for first := 0; first < open; first += 100 {
				engine.commit(func(tx *machine.Tx) {
					for i := first; i < first+100; i++ {
						value := padding
						if i%10 == 0 {
							value = append(reference(fmt.Sprint(i)), padding...)
						}
						tx.Put(machine.Key{Group: fmt.Sprint("open", i)}, machine.Entry{Value: value})
						for j := range 10 {
							tx.Put(machine.Key{Group: fmt.Sprint("closed", i, j)}, machine.Entry{Closed: true}, "feed")
						}
					}
				})
			}
			held := func(read func() *machine.State) float64 {
				state := read()
				with := liveHeap()
				runtime.KeepAlive(state)
				return with - liveHeap()
			}
			var reduced float64
			for b.Loop() {
				reduced = held(func() *machine.State { return must(retention.ReadNeeds(s.ctx, engine.Owner)) })
			}
			b.ReportMetric(reduced, "MB-sweep")
			whole := held(func() *machine.State { return must(runner.Read(s.ctx, engine.JS, engine.Queue)).State() })
			b.ReportMetric(whole, "MB-whole")
		})
	}
}
