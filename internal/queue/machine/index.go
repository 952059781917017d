package machine

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A pointer says that a record closed an entry with this hash. Hashes may collide: the record has the whole key.
type pointer struct{ hash, record uint64 }

func (p pointer) less(o pointer) bool {
	return p.hash < o.hash || p.hash == o.hash && p.record < o.record
}

// hashKey puts the group in the high half, so that a group is one range of the index.
func hashKey(k Key) uint64 {
	return xxhash.Sum64String(k.Group)<<32 | xxhash.Sum64String(k.Name)&math.MaxUint32
}

// recordsBetween lists the records that closed entries with hashes in [low, high], newest first.
func (s *State) recordsBetween(low, high uint64) []uint64 {
	var records []uint64
	s.closed.Ascend(pointer{hash: low}, func(p pointer) bool {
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
	r, err := s.archive(sequence)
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
			if c := &r.Changes[i]; c.Key == key && c.Entry.Closed && !c.Entry.Deleted {
				return c.Entry, true, nil
			}
		}
	}
	return o.change().Entry, open, nil
}

func (s *State) getOpen(key Key) (Entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	o, ok := s.open.Get(openEntry{key: key})
	return o.change().Entry, ok
}

// Group returns a group's entries, open and closed, in order of name.
func (s *State) Group(group string) ([]Change, error) {
	found := map[string]Change{}
	s.mu.RLock()
	s.open.Ascend(openEntry{key: Key{Group: group}}, func(o openEntry) bool {
		if o.key.Group == group {
			found[o.key.Name] = o.change()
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
			if c.Key.Group != group || !c.Entry.Closed || c.Entry.Deleted {
				continue
			}
			if _, newer := found[c.Key.Name]; !newer {
				found[c.Key.Name] = c
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Change) int { return a.Key.compare(b.Key) }), nil
}
