package machine

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"
)

// A feed is an ordered list of entries. Memory holds only which journal records added to it; the items stay there.
type feed struct {
	length uint64
	marks  []feedMark
}

// A feedMark names a journal record that added to the feed, and the position of the first item that it added.
type feedMark struct{ position, record uint64 }

func (f feed) add(record uint64) feed {
	f.length++
	if n := len(f.marks); n == 0 || f.marks[n-1].record != record {
		f.marks = append(f.marks, feedMark{f.length, record})
	}
	return f
}

// spans yields the marks in memory, from the one that has a position on.
func (f feed) spans(from uint64) iter.Seq[feedSpan] {
	return func(yield func(feedSpan) bool) {
		for i := max(f.markAt(from), 0); i < len(f.marks); i++ {
			last := f.length
			if i+1 < len(f.marks) {
				last = f.marks[i+1].position - 1
			}
			if !yield(feedSpan{f.marks[i], last}) {
				return
			}
		}
	}
}

// markAt returns the index of the mark that has a position, or -1 if that is not in memory.
func (f feed) markAt(position uint64) int {
	return sort.Search(len(f.marks), func(i int) bool { return f.marks[i].position > position }) - 1
}

// marksPage is how many marks one search of the archive returns. Each stands for a record that is yet to be read.
const marksPage = 256

// marks returns one or more consecutive marks of a feed. The first has the given position, which must exist.
func (s *State) marks(name string, position uint64) (marks []feedMark, _ error) {
	err := s.withRebuild(func() error {
		s.mu.RLock()
		f, archive := s.feeds[name], s.archive
		s.mu.RUnlock()
		marks = nil
		if i := f.markAt(position); i >= 0 {
			marks = f.marks[i:]
		} else if archive != nil {
			return archive.Scan(feedPrefix(name), markKey(name, position), func(r Row) bool {
				marks = append(marks, r.feedSpan().feedMark)
				return len(marks) < marksPage
			})
		}
		return nil
	})
	if err == nil && (len(marks) == 0 || marks[0].position > position) {
		err = fmt.Errorf("%w: the checkpoint does not say where feed %q begins", ErrDamaged, name)
	}
	return marks, err
}

// feedRecords calls take with each record that added to a feed after a position, and the position of the first item that
// it added, until take returns false.
func (s *State) feedRecords(name string, after uint64, take func(r *Record, position uint64) bool) error {
	for length := s.FeedLength(name); after < length; {
		marks, err := s.marks(name, after+1)
		if err != nil {
			return err
		}
		for _, m := range marks {
			r, err := s.record(m.record)
			if err != nil {
				return err
			}
			last := m.position - 1
			for _, item := range r.feeds {
				if item.feed == name {
					last++
				}
			}
			if last <= after {
				return fmt.Errorf("%w: journal record %d lacks item %d of feed %q", ErrDamaged, m.record, after+1, name)
			}
			if !take(r, m.position) {
				return nil
			}
			after = last
		}
	}
	return nil
}

// FeedLength is the position of a feed's last item. Positions count from 1, without gaps.
func (s *State) FeedLength(name string) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.feeds[name].length
}

// Feed calls yield with each item after the given position, in order, until it returns false or the feed ends.
func (s *State) Feed(name string, after uint64, yield func(position uint64, c Change) bool) error {
	return s.feedRecords(name, after, func(r *Record, position uint64) bool {
		for _, item := range r.feeds {
			if item.feed != name {
				continue
			}
			if position > after && !yield(position, r.Changes[item.change]) {
				return false
			}
			position++
		}
		return true
	})
}

// FeedReverse is Feed backwards. It starts at a position, or at the last item if the feed is shorter than that.
func (s *State) FeedReverse(name string, from uint64, yield func(position uint64, c Change) bool) error {
	// Feed only reads forwards, so read it in chunks. The first is small, since most callers want one page.
	for end, chunk := min(from, s.FeedLength(name)), uint64(32); end > 0; chunk = min(2*chunk, 512) {
		start := end - min(end, chunk)
		var items []Change
		if err := s.Feed(name, start, func(position uint64, c Change) bool {
			items = append(items, c)
			return position < end
		}); err != nil {
			return err
		}
		for i, c := range slices.Backward(items) {
			if !yield(start+1+uint64(i), c) {
				return nil
			}
		}
		end = start
	}
	return nil
}

// FeedLengths calls yield with each item of the feed marker, and the length that the feed name had when that was added.
func (s *State) FeedLengths(name, marker string, yield func(c Change, length uint64)) error {
	var failed error
	err := s.feedRecords(marker, 0, func(r *Record, _ uint64) bool {
		var length uint64
		if length, failed = s.lengthBefore(feedAt{name, r.Sequence}); failed != nil {
			return false
		}
		for _, item := range r.feeds {
			switch item.feed {
			case marker:
				yield(r.Changes[item.change], length)
			case name:
				length++
			}
		}
		return true
	})
	return cmp.Or(err, failed)
}

type feedAt struct {
	name   string
	record uint64
}

// lengthBefore returns the length that a feed had before a record that has been applied.
func (s *State) lengthBefore(at feedAt) (uint64, error) {
	s.mu.RLock()
	low, known := s.lengths[at]
	high := s.feeds[at.name].length
	s.mu.RUnlock()
	if known || high == 0 {
		return low, nil
	}
	for low < high {
		middle := low + (high-low)/2
		marks, err := s.marks(at.name, middle+1)
		if err != nil {
			return 0, err
		}
		if marks[0].record < at.record {
			low = middle + 1
		} else {
			high = middle
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lengths[at] = low
	return low, nil
}
