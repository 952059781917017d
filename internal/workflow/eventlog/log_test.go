package eventlog

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// memory is a step whose writes go straight into a map.
type memory struct {
	t       *testing.T
	entries map[machine.Key]machine.Entry
}

func newMemory(t *testing.T) *memory { return &memory{t, map[machine.Key]machine.Entry{}} }

func (m *memory) Get(key machine.Key) (machine.Entry, bool) {
	entry, ok := m.entries[key]
	return entry, ok
}

func (m *memory) GetOpen(key machine.Key) (machine.Entry, bool) {
	entry, ok := m.entries[key]
	return entry, ok && !entry.Closed
}

func (m *memory) Fail(err error) {
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *memory) Now() codec.Time                                       { return 1 }
func (m *memory) Put(key machine.Key, entry machine.Entry, _ ...string) { m.entries[key] = entry }
func (m *memory) Delete(key machine.Key)                                { delete(m.entries, key) }

func TestAnIDIsUniqueWithinItsSource(t *testing.T) {
	m := newMemory(t)
	for _, c := range []struct {
		event  Event
		repeat bool
	}{
		{Event{Type: "paid", ID: "e", Source: "acme"}, false},
		{Event{Type: "paid", ID: "e", Source: "globex"}, false},
		{Event{Type: "paid", ID: "e", Source: "globex"}, true},
		{Event{Type: "paid", ID: "e", Source: "acme"}, true},
		{Event{Type: "paid"}, false},
		{Event{Type: "paid"}, false},
		{Event{Type: TypeResult, ID: "e"}, false},
		{Event{Type: TypeResult, ID: "e", Source: "other"}, true},
	} {
		if at, _ := Append(m, &c.event, 0); (at == nil) != c.repeat {
			t.Errorf("%+v is stored at %v", c.event, at)
		}
	}
	if n := Count(m, TopicOf("paid", "")); n != 4 {
		t.Errorf("%d events are stored", n)
	}
}

func TestWaitersAreFoundPastEmptyPagesAndLeaveNothingBehind(t *testing.T) {
	m, waits := newMemory(t), make([]Wait, 12)
	waiter := machine.Key{Group: strings.Repeat("x", pageBytes/2)} // so that two fill a page
	for i := range waits {
		waits[i] = Wait{Type: "paid", Key: "1"}
		Subscribe(m, waiter, i, &waits[i])
	}
	for i := 2; i < 10; i++ {
		Unsubscribe(m, waiter, i, &waits[i])
	}
	first, next := Waiters(m, waits[0].Topic(), 0)
	last, end := Waiters(m, waits[0].Topic(), next)
	if len(first) != 2 || next != 5 || len(last) != 2 || last[1].Task != 11 || end != 0 {
		t.Errorf("%d waiters, then %d on page %d, then page %d", len(first), len(last), next, end)
	}
	for i := range waits {
		Unsubscribe(m, waiter, i, &waits[i])
	}
	if len(m.entries) > 0 {
		t.Errorf("%d entries are left", len(m.entries))
	}
}

func TestABatchCountsOnlyIfItContinuesTheFeed(t *testing.T) {
	m := newMemory(t)
	Follow(m, Results)
	for _, c := range []struct {
		from, to uint64
		counts   bool
	}{{1, 2, false}, {0, 2, true}, {0, 2, false}, {1, 3, true}} {
		posted := false
		batch := Batch{Results, c.from, c.to, []Event{{Type: TypeResult, Key: "1"}}}
		m.Fail(Advance(m, batch, func(Event, int) { posted = true }))
		if posted != c.counts {
			t.Errorf("from %d to %d: posted is %v", c.from, c.to, posted)
		}
	}
}
