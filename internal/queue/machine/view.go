package machine

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"
)

// A View is the state as it was after one record. It may be read on any goroutine, while further records are applied.
// It is also an [Archive] of that whole state.
type View struct{ persistent }

// View returns the state as it is now. It copies no entry.
func (s *State) View() *View {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view()
}

func (s *State) view() *View {
	v := &View{s.persistent}
	v.open, v.recent, v.closed, v.outbox = v.open.Copy(), v.recent.Copy(), v.closed.Copy(), v.outbox.Copy()
	v.feeds = maps.Clone(v.feeds)
	return v
}

// Head returns the head of the last record in the view.
func (v *View) Head() Head { return v.head }

// Archive returns the part of the view that is outside memory, or nil.
func (v *View) Archive() Archive { return v.archive }

// Recent yields the rows that may leave memory, in order. They replace the archive's rows with the same keys.
func (v *View) Recent(yield func(Row) bool) {
	more := true
	v.closed.Scan(func(p closedRef) bool {
		more = yield(p.row())
		return more
	})
	for _, name := range slices.Sorted(maps.Keys(v.feeds)) {
		for m := range v.feeds[name].spans(0) {
			if !more || !yield(m.row(name)) {
				return
			}
		}
	}
	if more {
		v.recent.Scan(func(e recentEntry) bool { return yield(e.asChange().row()) })
	}
}

// Scan implements [Archive].
func (v *View) Scan(prefix, from []byte, yield func(Row) bool) error {
	if len(prefix) == 0 || !bytes.HasPrefix(from, prefix) {
		return errRange
	}
	take := func(r Row) bool { return bytes.Compare(r.Key, from) < 0 || bytes.HasPrefix(r.Key, prefix) && yield(r) }
	switch start := (Row{Key: from}); from[0] {
	case rowClosed:
		return v.closedRefs(start.closedRef())(func(p closedRef) bool { return take(p.row()) })
	case rowMark:
		name, _ := cutText(from[1:])
		return v.spans(name, start.feedSpan().last)(func(m feedSpan) bool { return take(m.row(name)) })
	case rowEntry:
		return v.entries(start.change().Key)(func(c Change) bool { return take(c.row()) })
	}
	return errRange
}

var errRange = errors.New("no rows have such keys")

// A source yields items in order, and can fail.
type source[T any] func(yield func(T) bool) error

func (v *View) closedRefs(from closedRef) source[closedRef] {
	inMemory := func(yield func(closedRef) bool) { v.closed.Ascend(from, yield) }
	return overlay(inMemory, archived(v.archive, []byte{rowClosed}, closedKey(from), Row.closedRef), closedRef.less)
}

// spans yields a feed's marks, from the one that has a position on.
func (v *View) spans(name string, from uint64) source[feedSpan] {
	before := func(a, b feedSpan) bool { return a.last < b.last }
	return overlay(v.feeds[name].spans(from), archived(v.archive, feedPrefix(name), markKey(name, from), Row.feedSpan), before)
}

func (v *View) entries(from Key) source[Change] {
	before := func(a, b Change) bool { return a.Key.compare(b.Key) < 0 }
	open := func(yield func(Change) bool) {
		v.open.Ascend(openEntry{key: from}, func(o openEntry) bool { return yield(o.asChange()) })
	}
	if v.archivable == nil {
		return overlay(open, nil, before)
	}
	recent := func(yield func(Change) bool) {
		v.recent.Ascend(recentEntry{openEntry: openEntry{key: from}}, func(e recentEntry) bool { return yield(e.asChange()) })
	}
	all := overlay(open, overlay(recent, archived(v.archive, []byte{rowEntry}, entryKey(from), Row.change), before), before)
	return func(yield func(Change) bool) error {
		return all(func(c Change) bool { return c.Entry.Closed || yield(c) })
	}
}

// archived decodes some rows of an archive. It returns nil if there is no archive.
func archived[T any](a Archive, prefix, from []byte, decode func(Row) T) source[T] {
	if a == nil {
		return nil
	}
	return func(yield func(T) bool) error {
		return a.Scan(prefix, from, func(r Row) bool { return yield(decode(r)) })
	}
}

// overlay merges two sorted lists, of which older may be nil. Of two equal items it yields the newer.
func overlay[T any](newer iter.Seq[T], older source[T], less func(a, b T) bool) source[T] {
	return func(yield func(T) bool) error {
		if older == nil {
			newer(yield)
			return nil
		}
		pull, stop := iter.Pull(newer)
		defer stop()
		next, pending := pull()
		more := true
		err := older(func(old T) bool {
			for more && pending && less(next, old) {
				more = yield(next)
				next, pending = pull()
			}
			if more && (!pending || less(old, next)) {
				more = yield(old)
			}
			return more
		})
		for err == nil && more && pending {
			more = yield(next)
			next, pending = pull()
		}
		return err
	}
}
