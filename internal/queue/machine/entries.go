package machine

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A closedRef names the journal record that closed an entry. Hashes may collide, but the record has the whole key.
type closedRef struct{ hash, record uint64 }

func (p closedRef) less(o closedRef) bool {
	return p.hash < o.hash || p.hash == o.hash && p.record < o.record
}

func (c *Change) indexed() bool { return c.Entry.Closed && !c.Entry.Deleted }

// hashKey puts the group in the high half, so that a group is one range of the index.
func hashKey(k Key) uint64 {
	return xxhash.Sum64String(k.Group)<<32 | xxhash.Sum64String(k.Name)&math.MaxUint32
}

// recordsBetween lists the records that closed entries with hashes in [low, high], newest first.
func (s *State) recordsBetween(low, high uint64) []uint64 {
	var records []uint64
	s.closed.Ascend(closedRef{hash: low}, func(p closedRef) bool {
		if p.hash <= high {
			records = append(records, p.record)
		}
		return p.hash <= high
	})
	slices.Sort(records)
	slices.Reverse(records)
	return slices.Compact(records)
}

func (s *State) record(sequence uint64) (*Record, error) {
	r, err := s.readRecord(sequence)
	if err != nil {
		return nil, fmt.Errorf("journal record %d: %w", sequence, err)
	}
	return r, nil
}

// Get returns an entry. For a closed one it reads the journal, which can fail.
func (s *State) Get(key Key) (Entry, bool, error) {
	s.mu.RLock()
	o, open := s.open.Get(openEntry{key: key})
	var records []uint64
	if !open {
		hash := hashKey(key)
		records = s.recordsBetween(hash, hash)
	}
	s.mu.RUnlock()

	for _, sequence := range records {
		r, err := s.record(sequence)
		if err != nil {
			return Entry{}, false, err
		}
		for i := range r.Changes {
			if c := &r.Changes[i]; c.Key == key && c.indexed() {
				return c.Entry, true, nil
			}
		}
	}
	return o.asChange().Entry, open, nil
}

func (s *State) getOpen(key Key) (Entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	o, ok := s.open.Get(openEntry{key: key})
	return o.asChange().Entry, ok
}

// Group returns a group's entries, open and closed, in order of name.
func (s *State) Group(group string) ([]Change, error) {
	found := map[string]Change{}
	s.mu.RLock()
	s.open.Ascend(openEntry{key: Key{Group: group}}, func(o openEntry) bool {
		if o.key.Group == group {
			found[o.key.Name] = o.asChange()
		}
		return o.key.Group == group
	})
	low := hashKey(Key{Group: group}) &^ math.MaxUint32
	records := s.recordsBetween(low, low|math.MaxUint32)
	s.mu.RUnlock()

	for _, sequence := range records {
		r, err := s.record(sequence)
		if err != nil {
			return nil, err
		}
		for _, c := range r.Changes {
			if c.Key.Group != group || !c.indexed() {
				continue
			}
			if _, newer := found[c.Key.Name]; !newer {
				found[c.Key.Name] = c
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Change) int { return a.Key.compare(b.Key) }), nil
}

// An openEntry is a Change at a third of the size. That matters, since a B-tree copies items and has empty slots.
type openEntry struct {
	key Key
	*openValue
}

type openValue struct {
	value []byte
	due   int64 // zero for never
	work  *Work
}

func (o openEntry) less(p openEntry) bool { return o.key.compare(p.key) < 0 }

// newOpenEntry copies c, so that it keeps neither the input nor the record that it came from in memory.
func newOpenEntry(c Change) openEntry {
	both := c.Key.Group + c.Key.Name
	key := Key{both[:len(c.Key.Group)], both[len(c.Key.Group):]}
	o := openEntry{key, &openValue{value: bytes.Clone(c.Entry.Value), due: ToNanos(c.Entry.Due)}}
	if c.Entry.Work != (Work{}) {
		o.work = new(c.Entry.Work)
	}
	return o
}

func (o openEntry) asChange() Change {
	c := Change{Key: o.key}
	if o.openValue == nil {
		return c
	}
	c.Entry.Value, c.Entry.Due = o.value, FromNanos(o.due)
	if o.work != nil {
		c.Entry.Work = *o.work
	}
	return c
}

// dueAt returns zero for an entry that has no deadline, or is absent.
func (o openEntry) dueAt() int64 {
	if o.openValue == nil {
		return 0
	}
	return o.due
}
