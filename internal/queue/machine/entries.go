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

// recordsBetween lists the records that closed entries with hashes in [low, high], newest first, without the archive's.
func (s *State) recordsBetween(low, high uint64) []uint64 {
	var records []uint64
	s.closed.Ascend(closedRef{hash: low}, func(p closedRef) bool {
		if p.hash <= high {
			records = append(records, p.record)
		}
		return p.hash <= high
	})
	return newestFirst(records)
}

func (s *State) record(sequence uint64) (*Record, error) {
	r, err := s.readRecord(sequence)
	if err != nil {
		return nil, fmt.Errorf("journal record %d: %w", sequence, err)
	}
	return r, nil
}

// locate returns an open entry, or else, if closedToo is set, the records that may have closed it.
func (s *State) locate(key Key, closedToo bool) (entry Entry, open bool, records []uint64, err error) {
	var hash uint64
	s.mu.RLock()
	archive := s.archive
	o, open := s.open.Get(openEntry{key: key})
	inArchive := !open && s.archivable != nil && s.archivable(key)
	if inArchive {
		e, changed := s.recent.Get(recentEntry{openEntry: openEntry{key: key}})
		o, open, inArchive = e.openEntry, e.openValue != nil, !changed
	}
	if !open && closedToo {
		hash = hashKey(key)
		records = s.recordsBetween(hash, hash)
	}
	s.mu.RUnlock()

	if open || archive == nil {
		return o.asChange().Entry, open, records, nil
	}
	if inArchive {
		if entry, open, err = archivedEntry(archive, key); open || err != nil {
			return entry, open, nil, err
		}
	}
	if closedToo {
		records, err = archivedRecords(archive, closedKey(closedRef{hash: hash})[:hashPrefix], records)
	}
	return Entry{}, false, records, err
}

// Get returns an entry. For one that is not in memory it reads the archive or the journal, which can fail.
func (s *State) Get(key Key) (Entry, bool, error) { return s.get(key, true) }

func (s *State) get(key Key, closedToo bool) (Entry, bool, error) {
	entry, open, records, err := s.locate(key, closedToo)
	if err != nil {
		err = s.withRebuild(func() (err error) {
			entry, open, records, err = s.locate(key, closedToo)
			return err
		})
	}
	if err != nil {
		return Entry{}, false, err
	}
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
	return entry, open, nil
}

// locateGroup returns a group's open entries by name, and the records that may have closed others.
func (s *State) locateGroup(group string) (open map[string]Change, records []uint64, err error) {
	low := hashKey(Key{Group: group}) &^ math.MaxUint32
	open = map[string]Change{}
	take := func(c Change) bool {
		if c.Key.Group == group {
			open[c.Key.Name] = c
		}
		return c.Key.Group == group
	}
	var v View
	s.mu.Lock()
	v.archive, v.archivable, records = s.archive, s.archivable, s.recordsBetween(low, low|math.MaxUint32)
	if v.archivable == nil {
		s.open.Ascend(openEntry{key: Key{Group: group}}, func(o openEntry) bool { return take(o.asChange()) })
	} else {
		v.open, v.recent = s.open.Copy(), s.recent.Copy()
	}
	s.mu.Unlock()

	if v.archivable != nil {
		err = v.entries(Key{Group: group})(take)
	}
	if err == nil && v.archive != nil {
		records, err = archivedRecords(v.archive, closedKey(closedRef{hash: low})[:groupPrefix], records)
	}
	return open, records, err
}

// Group returns a group's entries, open and closed, in order of name.
func (s *State) Group(group string) ([]Change, error) {
	var found map[string]Change
	var records []uint64
	if err := s.withRebuild(func() (err error) {
		found, records, err = s.locateGroup(group)
		return err
	}); err != nil {
		return nil, err
	}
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
