package machine

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"
)

// A RecordReader returns the journal's record with this sequence.
type RecordReader func(sequence uint64) (*Record, error)

// State is a machine's committed state: the journal's records, applied in order.
// One goroutine applies records, and any number may read.
type State struct {
	readRecord RecordReader
	reducer    *Reducer // nil for the whole state

	rebuild  Rebuilder
	applying sync.Mutex // keeps the head still during a rebuild

	mu sync.RWMutex
	persistent
	deadlines Tree[deadline]
	// lengths remembers how long a feed was before a record, since that takes a search of the archive.
	lengths map[feedAt]uint64
}

// persistent is the part of the state that a checkpoint holds.
type persistent struct {
	head       Head
	open       Tree[openEntry]
	closed     Tree[closedRef]
	feeds      map[string]feed
	outbox     Tree[Undelivered]
	lastOutput uint64

	// With an archive, closed and the feeds' marks have only what came after it.
	archive    Archive
	archivable func(Key) bool
	recent     Tree[recentEntry]
	rebuilds   int
}

// An Undelivered is a committed output that is not yet known to have arrived.
type Undelivered struct {
	Output
	ID    uint64    // rises by one with each output
	Since time.Time // log time of its commit
}

type deadline struct {
	at  int64
	key Key
}

func (d deadline) less(o deadline) bool {
	return d.at < o.at || d.at == o.at && d.key.compare(o.key) < 0
}

// NewState returns the state before the first record.
func NewState(readRecord RecordReader) *State {
	return &State{
		readRecord: readRecord,
		deadlines:  NewTree(deadline.less),
		lengths:    map[feedAt]uint64{},
		persistent: persistent{
			head:   Head{Cursor: Position{Sequence: 1}},
			open:   NewTree(openEntry.less),
			closed: NewTree(closedRef.less),
			recent: NewTree(recentEntry.less),
			outbox: NewTree(func(a, b Undelivered) bool { return a.ID < b.ID }),
			feeds:  map[string]feed{},
		},
	}
}

// Apply applies the journal's next record. It runs no step.
func (s *State) Apply(r *Record) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Sequence != s.head.Sequence+1 {
		return fmt.Errorf("%w: journal record %d follows record %d", ErrDamaged, r.Sequence, s.head.Sequence)
	}
	s.head = r.Head
	for _, c := range r.Changes {
		s.applyChange(c)
	}
	for _, item := range r.feeds {
		s.feeds[item.feed] = s.feeds[item.feed].add(r.Sequence)
	}
	for _, o := range r.outputs {
		s.lastOutput++
		s.outbox.Set(Undelivered{s.keepOutput(o), s.lastOutput, r.Time})
	}
	for _, id := range r.delivered {
		s.outbox.Delete(Undelivered{ID: id})
	}
	s.dropHistory()
	return nil
}

func (s *State) applyChange(c Change) {
	if s.reducer != nil {
		c = s.reducer.change(c)
	}
	var old, now openEntry
	switch {
	case s.noteArchivable(c):
		old, _ = s.open.Delete(openEntry{key: c.Key})
	case c.Entry.Closed:
		old, _ = s.open.Delete(openEntry{key: c.Key})
		if !c.Entry.Deleted {
			s.closed.Set(closedRef{hashKey(c.Key), s.head.Sequence})
		}
	default:
		now = newOpenEntry(c)
		old, _ = s.open.Set(now)
	}
	if old.dueAt() == now.dueAt() {
		return
	}
	if old.dueAt() != 0 {
		s.deadlines.Delete(deadline{old.due, old.key})
	}
	if now.dueAt() != 0 {
		s.deadlines.Set(deadline{now.due, now.key})
	}
}

// noteArchivable records a change to an archivable entry. It reports whether the entry is open and may leave memory.
func (s *State) noteArchivable(c Change) bool {
	if s.archivable == nil || !s.archivable(c.Key) {
		return false
	}
	e := openEntry{key: c.Key}
	idle := !c.Entry.Closed && c.Entry.Due.IsZero() && c.Entry.Work == Work{}
	if idle {
		e = newOpenEntry(c)
	}
	s.recent.Set(recentEntry{e, s.head.Sequence})
	return idle
}

// Head returns the head of the last record that was applied.
func (s *State) Head() Head {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.head
}

// Snapshot yields the open entries in memory from a key on, in key order, as they are at this call. It blocks no commit.
// Those are all open entries, unless the machine is an [Archiver] or the state is borrowed: see [State.Entries].
func (s *State) Snapshot(from Key) iter.Seq[Change] {
	s.mu.Lock()
	open := s.open.Copy()
	s.mu.Unlock()
	return func(yield func(Change) bool) {
		open.Ascend(openEntry{key: from}, func(o openEntry) bool { return yield(o.asChange()) })
	}
}

// Entries yields all open entries from a key on, in key order, as they are when it begins. It stops after an error.
func (s *State) Entries(from Key) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		var view *View
		var last *Key
		take := func(c Change) bool {
			if last != nil && c.Key == *last {
				return true
			}
			last = &c.Key
			return yield(c, nil)
		}
		var interrupted error
		err := s.withRebuild(func() error {
			view = s.View()
			err := view.entries(from)(take)
			if last != nil { // the state may have moved on, so a rebuilt one cannot give the rest
				interrupted, err = err, nil
			}
			return err
		})
		if errors.Is(interrupted, ErrArchive) {
			if view, interrupted = s.viewAt(view.head.Sequence); interrupted == nil {
				interrupted = view.entries(*last)(take)
			}
		}
		if err = cmp.Or(err, interrupted); err != nil {
			yield(Change{}, err)
		}
	}
}

// OpenCount is the number of open entries in memory.
func (s *State) OpenCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.open.Len()
}

// Undelivered returns up to limit waiting outputs, oldest first, from the first one after the given id.
func (s *State) Undelivered(after uint64, limit int) []Undelivered {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var page []Undelivered
	s.outbox.Ascend(Undelivered{ID: after + 1}, func(u Undelivered) bool {
		page = append(page, u)
		return len(page) < limit
	})
	return page
}

// NextDue returns the earliest deadline. It reports false if there is none, or if expiry is suspended.
func (s *State) NextDue() (time.Time, bool) {
	d, ok := s.firstDeadline()
	return time.Unix(0, d.at).UTC(), ok && !s.Head().Held
}

func (s *State) firstDeadline() (deadline, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.deadlines.Min()
}

func (s *State) deadlineAfter(after deadline) (next deadline, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.deadlines.Ascend(after, func(d deadline) bool {
		next, ok = d, d != after
		return !ok
	})
	return next, ok
}

// Due returns up to limit open entries that have a deadline, earliest first. For paging, it starts at the deadline from,
// unless that is zero, and leaves out the first skip entries that are due at exactly that time.
func (s *State) Due(from time.Time, skip, limit int) []Change {
	s.mu.RLock()
	defer s.mu.RUnlock()
	start := deadline{at: ToNanos(from)}
	var page []Change
	s.deadlines.Ascend(start, func(d deadline) bool {
		if d.at == start.at && skip > 0 {
			skip--
		} else if o, ok := s.open.Get(openEntry{key: d.key}); ok {
			page = append(page, o.asChange())
		}
		return len(page) < limit
	})
	return page
}
