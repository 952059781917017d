package machine

import (
	"errors"
	"fmt"
	"testing"
	"time"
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

func TestKeysWithTheSameHashAreToldApart(t *testing.T) {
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

func TestOutputWaitsUntilACommitMarksItDelivered(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Send: "one"}, command{Name: "b", Send: "two"})
	batch := m.State.Begin(scripted{})
	batch.MarkDelivered([]uint64{1})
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

func TestFeedBackwardsStartsAtAnyPositionAndCrossesItsChunks(t *testing.T) {
	const length = 100
	m := NewMemory(scripted{})
	for i := range length / 2 {
		give(m, 0, command{Name: fmt.Sprint(2*i + 1), Feed: "f"}, command{Name: fmt.Sprint(2*i + 2), Feed: "f"})
	}
	for _, from := range []uint64{0, 1, 32, 33, length, length + 1} {
		want := min(from, length)
		same(t, m.State.FeedReverse("f", from, func(position uint64, c Change) bool {
			same(t, []any{position, c.Key.Name}, fmt.Sprint([]uint64{want, want}))
			want--
			return true
		}), "<nil>")
		same(t, want, "0")
	}
	same(t, len(m.State.feeds["f"].marks), fmt.Sprint(length/2))
}

func TestAFeedStopsWhenItsReaderDoes(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Feed: "f"}, command{Name: "b", Feed: "f"})
	var seen []uint64
	first := func(position uint64, _ Change) bool {
		seen = append(seen, position)
		return false
	}
	same(t, errors.Join(m.State.Feed("f", 0, first), m.State.FeedReverse("f", 2, first)), "<nil>")
	same(t, seen, "[1 2]")
}

func TestAnUnreadableJournalFailsEveryLookUp(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Group: "g", Name: "a", Closed: true, Feed: "f"})
	m.journal = nil
	all := func(uint64, Change) bool { return true }
	_, groupErr := m.State.Group("g")
	for _, err := range []error{groupErr, m.State.Feed("f", 0, all), m.State.FeedReverse("f", 1, all)} {
		if !errors.Is(err, ErrDamaged) {
			t.Errorf("got %v, want ErrDamaged", err)
		}
	}
	// These need no record: the feed has ended, and the index has no such hash.
	_, _, getErr := m.State.Get(Key{"g", "b"})
	_, groupErr = m.State.Group("h")
	same(t, errors.Join(m.State.Feed("f", 1, all), getErr, groupErr), "<nil>")
}

func TestAGroupHasOnlyItsOwnEntries(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Group: "g", Name: "a", Closed: true}, command{Group: "h", Name: "b", Closed: true},
		command{Group: "f", Name: "c"}, command{Group: "g", Name: "d"}, command{Group: "h", Name: "e"},
		command{Group: "g", Name: "f"})
	same(t, names(must(m.State.Group("g"))), "[a d f]")
}

func TestAnOpenEntryKeepsItsWorkUntilItIsRewrittenWithout(t *testing.T) {
	m := NewMemory(scripted{})
	for _, kind := range []string{"validate", ""} {
		give(m, 0, command{Name: "a", Work: kind})
		entry, _, err := m.State.Get(Key{Name: "a"})
		same(t, must(entry, err).Work.Kind, kind)
	}
}

func names(changes []Change) (list []string) {
	for _, c := range changes {
		list = append(list, c.Key.Name)
	}
	return list
}

func TestDueEntriesComeInPagesByDeadlineAndKey(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "d", Due: 5}, command{Name: "c", Due: 6}, command{Name: "b", Due: 6}, command{Name: "a", Due: 7},
		command{Name: "never"})
	same(t, names(m.State.Due(time.Time{}, 0, 9)), "[d b c a]")
	same(t, names(m.State.Due(time.Time{}, 0, 2)), "[d b]")
	same(t, names(m.State.Due(second(6), 0, 9)), "[b c a]")
	same(t, names(m.State.Due(second(6), 1, 9)), "[c a]")
	same(t, names(m.State.Due(second(6), 3, 9)), "[a]")
}

func TestUndeliveredOutputsComeInPagesByID(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 3, command{Name: "a", Send: "one"}, command{Name: "b", Send: "two"}, command{Name: "c", Send: "three"})
	page := m.State.Undelivered(1, 1)
	same(t, []any{len(page), page[0].ID, page[0].Subject, page[0].Since}, fmt.Sprint([]any{1, 2, "two", second(3)}))
	same(t, len(m.State.Undelivered(3, 9)), "0")
}

func TestApplyTakesOnlyTheNextRecord(t *testing.T) {
	for sequence, want := range []error{ErrDamaged, nil, ErrDamaged} {
		if err := NewState(nil).Apply(&Record{Head: Head{Sequence: uint64(sequence)}}); !errors.Is(err, want) {
			t.Errorf("record %d: got %v, want %v", sequence, err, want)
		}
	}
}

func TestAStepReadsItsOwnLastWrite(t *testing.T) {
	tx, key := &NewState(nil).Begin(scripted{}).tx, Key{Name: "a"}
	found := func() []bool {
		_, atAll := tx.Get(key)
		_, open := tx.GetOpen(key)
		return []bool{atAll, open}
	}
	same(t, found(), "[false false]")
	tx.Put(key, Entry{})
	same(t, found(), "[true true]")
	tx.Delete(key)
	same(t, found(), "[false false]")
	tx.Put(key, Entry{Closed: true, Due: start, Work: Work{Kind: "w"}})
	entry, _ := tx.Get(key)
	same(t, []any{found(), entry.Due.IsZero(), entry.Work == Work{}}, "[[true false] true true]")
}
