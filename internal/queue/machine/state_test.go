package machine

import (
	"errors"
	"fmt"
	"testing"
)

func TestClosedEntryLeavesMemoryAndItsLatestValueIsFound(t *testing.T) {
	m := NewMemory(scripted{})
	for _, c := range []command{
		{Group: "g", Name: "b", Value: "open", Due: 9},
		{Group: "g", Name: "b", Value: "closed", Closed: true},
		{Group: "g", Name: "b", Value: "amended", Closed: true},
		{Group: "g", Name: "a", Value: "closed", Closed: true},
		{Group: "g", Name: "a", Value: "reopened"},
		{Group: "h", Name: "c", Closed: true},
	} {
		give(m, 0, c)
	}
	_, due := m.State.NextDue()
	entry, _, _ := m.State.Get(Key{"g", "b"})
	same(t, []any{m.State.OpenCount(), due, string(entry.Value)}, "[1 false amended]")
	var group []string
	for _, c := range must(m.State.Group("g")) {
		group = append(group, c.Key.Name+"="+string(c.Entry.Value))
	}
	same(t, group, "[a=reopened b=amended]")
}

func TestKeysWithOneHashStayApart(t *testing.T) {
	var first, twin string
	for i, seen := 0, map[uint64]string{}; first == ""; i++ {
		twin = fmt.Sprint("n", i)
		hash := hashKey(Key{Name: twin})
		first, seen[hash] = seen[hash], twin
	}
	m := NewMemory(scripted{})
	give(m, 0, command{Name: first, Value: "first", Closed: true})
	_, found, _ := m.State.Get(Key{Name: twin})
	same(t, found, "false")
	give(m, 0, command{Name: twin, Value: "twin", Closed: true})
	entry, _, _ := m.State.Get(Key{Name: first})
	same(t, string(entry.Value), "first")
}

type reading struct{ scripted }

func (r reading) Step(tx *Tx, in Input) {
	if _, ok := tx.Get(Key{Name: "a"}); !ok {
		r.scripted.Step(tx, in)
	}
}

func TestUnreadableClosedEntryIsNeverTakenForAnAbsentOne(t *testing.T) {
	m := NewMemory(reading{})
	give(m, 0, command{Name: "a", Closed: true})
	m.journal = nil
	effects, err := m.Append(start, "in", []byte(`{"Name":"a"}`))
	if !errors.Is(err, ErrDamaged) || len(effects.Announcements) > 0 || m.State.Head().Sequence != 1 {
		t.Errorf("got %v, %v; want ErrDamaged and no commit", effects, err)
	}
}

func TestFeedResumesFromAnyPosition(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Feed: "f"}, command{Name: "x", Feed: "other"}, command{Name: "b", Feed: "f other"})
	give(m, 0, command{Name: "y"})
	give(m, 0, command{Name: "c", Feed: "f"}, command{Name: "d", Feed: "f"})
	all := []string{"1:a", "2:b", "3:c", "4:d"}
	for after := range 6 {
		same(t, feedOf(t, m.State, "f", uint64(after)), fmt.Sprint(all[min(after, 4):]))
	}
	same(t, feedOf(t, m.State, "unknown", 0), "[]")
}

func TestOutputWaitsUntilACommitNotesItsDelivery(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Send: "one"}, command{Name: "b", Send: "two"})
	batch := m.State.Begin(scripted{})
	batch.Delivered([]uint64{1})
	same(t, len(m.State.Undelivered(0, 9)), "2")
	r, _ := batch.Seal()
	same(t, m.State.Apply(r), "<nil>")
	if left := m.State.Undelivered(0, 9); len(left) != 1 || left[0].Subject != "two" {
		t.Errorf("got %v, want only the second", left)
	}
}

func TestADeletedEntryLeavesNothingBehind(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 1, command{Group: "g", Name: "a", Due: 5}, command{Group: "g", Name: "b", Closed: true})
	give(m, 2, command{Group: "g", Name: "a", Delete: true}, command{Group: "g", Name: "c", Closed: true})
	_, found, err := m.State.Get(Key{"g", "a"})
	_, due := m.State.NextDue()
	same(t, []any{found, err, due, m.State.OpenCount(), m.State.closed.Len(), len(must(m.State.Group("g")))}, "[false <nil> false 0 2 2]")
}

func TestASnapshotShowsNoLaterCommit(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 1, command{Name: "a", Value: "1"}, command{Name: "b", Value: "1"}, command{Name: "c", Value: "1"})
	var seen []string
	for c := range m.State.Snapshot(Key{Name: "b"}) {
		give(m, 2, command{Name: "c", Value: "2"}, command{Name: "d", Value: "2"})
		seen = append(seen, c.Key.Name+string(c.Entry.Value))
	}
	same(t, seen, "[b1 c1]")
}
