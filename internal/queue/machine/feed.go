package machine

import (
	"fmt"
	"sort"
)

// A feed remembers which records added to it, and nothing of what they added.
type feed struct {
	length uint64
	marks  []mark
}

// A mark says that a record's first item for the feed has this position.
type mark struct{ position, record uint64 }

func (f feed) add(record uint64) feed {
	f.length++
	if n := len(f.marks); n == 0 || f.marks[n-1].record != record {
		f.marks = append(f.marks, mark{f.length, record})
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
