package machine

import (
	"errors"
	"slices"
)

// ErrArchive means that an [Archive] cannot be read. Nothing is lost, since the journal can rebuild it.
var ErrArchive = errors.New("the cache cannot be read")

// An Archive holds the part of a state that is outside memory, as it was after one record. It never changes.
// That part is the index of closed entries, the marks of the feeds, and some open entries.
type Archive interface {
	// Scan yields the rows whose keys have the prefix, in order, from the key from on. That key has the prefix too.
	// It leaves out deleted rows. If it cannot be sure to give every other one, it fails with [ErrArchive].
	Scan(prefix, from []byte, yield func(Row) bool) error
}

// An Archiver is a Machine that lets some open entries leave memory, while they have no deadline and no work.
// [State.Snapshot] leaves those out, and [State.Entries] has them.
type Archiver interface {
	Archivable(Key) bool
}

// A Rebuilder returns a new State without an archive, in which the journal is applied up to a record.
type Rebuilder func(sequence uint64) (*State, error)

// readTries bounds the archives that one read tries. The first that fails is replaced by memory.
const readTries = 3

// A recentEntry is a change to an archivable entry, which the archive does not have yet. It hides the archive's version.
type recentEntry struct {
	openEntry // without a value if the entry is closed, deleted, or among the open entries in memory
	record    uint64
}

func (e recentEntry) less(o recentEntry) bool { return e.openEntry.less(o.openEntry) }

func (e recentEntry) asChange() Change {
	c := e.openEntry.asChange()
	c.Entry.Closed = e.openValue == nil
	return c
}

// Archiving prepares a new State for an archive. If archivable is nil, all open entries stay in memory.
func (s *State) Archiving(archivable func(Key) bool, rebuild Rebuilder) *State {
	s.archivable, s.rebuild = archivable, rebuild
	return s
}

// Attach completes a State that has loaded the parts from [View.Resident] or [State.Lend], with the archive that has the rest.
func (s *State) Attach(a Archive) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.archive = a
}

// Archived frees the memory of [View.Recent], given an archive that has those rows on top of the view's own archive.
func (s *State) Archived(v *View, a Archive) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.rebuilds != s.rebuilds {
		return
	}
	closed, recent := NewTree(closedRef.less), NewTree(recentEntry.less)
	s.closed.Scan(func(p closedRef) bool {
		if p.record > v.head.Sequence {
			closed.Load(p)
		}
		return true
	})
	s.recent.Scan(func(e recentEntry) bool {
		if e.record > v.head.Sequence {
			recent.Load(e)
		}
		return true
	})
	for name, old := range v.feeds {
		f := s.feeds[name]
		s.feeds[name] = feed{f.length, append([]feedMark(nil), f.marks[len(old.marks):]...)}
	}
	s.closed, s.recent, s.archive = closed, recent, a
}

// Spillable reports whether a State that has loaded only some parts of a checkpoint may be archived now.
// A feed's rows can be made only from all of its marks, and the feeds come last.
func (s *State) Spillable() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.feeds) == 0
}

// Rebuild replaces the archive that a view has read by memory, unless that has been done since. Apply waits meanwhile.
func (s *State) Rebuild(v *View) error { return s.rebuildOnce(v.rebuilds) }

// AwaitRebuild returns once no rebuild is under way.
func (s *State) AwaitRebuild() {
	s.applying.Lock()
	defer s.applying.Unlock()
}

// viewAt loads the state after an earlier record once more, without an archive.
func (s *State) viewAt(sequence uint64) (*View, error) {
	s.applying.Lock()
	defer s.applying.Unlock()
	whole, err := s.rebuild(sequence)
	if err != nil {
		return nil, err
	}
	return whole.View(), nil
}

func (s *State) rebuildOnce(rebuilds int) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	if rebuilds != s.rebuilds {
		return nil
	}
	whole, err := s.rebuild(s.Head().Sequence)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.persistent, s.deadlines = whole.persistent, whole.deadlines
	s.rebuilds = rebuilds + 1
	return nil
}

// withRebuild calls read, and calls it again after a rebuild if the archive has failed.
func (s *State) withRebuild(read func() error) error {
	for try := 1; ; try++ {
		s.mu.RLock()
		rebuilds := s.rebuilds
		s.mu.RUnlock()
		err := read()
		if !errors.Is(err, ErrArchive) || try == readTries {
			return err
		}
		if err := s.rebuildOnce(rebuilds); err != nil {
			return err
		}
	}
}

// archivedRecords adds to records those that an archive has under a prefix of the index. It returns them newest first.
func archivedRecords(a Archive, prefix []byte, records []uint64) ([]uint64, error) {
	err := a.Scan(prefix, prefix, func(r Row) bool {
		records = append(records, r.closedRef().record)
		return true
	})
	return newestFirst(records), err
}

func newestFirst(records []uint64) []uint64 {
	slices.Sort(records)
	slices.Reverse(records)
	return slices.Compact(records)
}

func archivedEntry(a Archive, key Key) (entry Entry, found bool, _ error) {
	row := entryKey(key)
	err := a.Scan(row, row, func(r Row) bool {
		entry, found = r.change().Entry, true
		return false
	})
	return entry, found, err
}
