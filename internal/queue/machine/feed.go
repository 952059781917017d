package machine

import (
	"fmt"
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

// FeedLength is the position of a feed's last item. Positions count from 1, without gaps.
func (s *State) FeedLength(name string) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.feeds[name].length
}

// Feed calls yield with each item after the given position, in order, until it returns false or the feed ends.
func (s *State) Feed(name string, after uint64, yield func(position uint64, c Change) bool) error {
	s.mu.RLock()
	f := s.feeds[name]
	s.mu.RUnlock()
	if after >= f.length {
		return nil
	}
	first := sort.Search(len(f.marks), func(i int) bool { return f.marks[i].position > after+1 }) - 1
	if first < 0 {
		return fmt.Errorf("%w: the checkpoint does not say where feed %q begins", ErrDamaged, name)
	}
	for _, m := range f.marks[first:] {
		r, err := s.record(m.record)
		if err != nil {
			return err
		}
		position := m.position
		for _, item := range r.feeds {
			if item.feed != name {
				continue
			}
			if position > after && !yield(position, r.Changes[item.change]) {
				return nil
			}
			position++
		}
	}
	return nil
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
	s.mu.RLock()
	f, markers := s.feeds[name], s.feeds[marker]
	s.mu.RUnlock()
	for _, m := range markers.marks {
		r, err := s.record(m.record)
		if err != nil {
			return err
		}
		length := f.length
		if i := sort.Search(len(f.marks), func(i int) bool { return f.marks[i].record >= m.record }); i < len(f.marks) {
			length = f.marks[i].position - 1
		}
		for _, item := range r.feeds {
			switch item.feed {
			case marker:
				yield(r.Changes[item.change], length)
			case name:
				length++
			}
		}
	}
	return nil
}
