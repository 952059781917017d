package machine

import (
	"slices"
	"time"
)

// Due returns up to limit open entries that have a deadline, soonest first.
// It starts at from, or at the soonest if that is zero, and leaves out the first skip entries that are due just then.
func (s *State) Due(from time.Time, skip, limit int) []Change {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var start deadline
	if !from.IsZero() {
		start.at = from.UnixNano()
	}
	var page []Change
	s.deadlines.Ascend(start, func(d deadline) bool {
		if d.at == start.at && skip > 0 {
			skip--
		} else if o, ok := s.open.Get(openEntry{key: d.key}); ok {
			page = append(page, o.change())
		}
		return len(page) < limit
	})
	return page
}

// FeedBack is Feed in reverse: it yields the item at a position, or the last if there is none, and then the earlier ones.
func (s *State) FeedBack(name string, from uint64, yield func(position uint64, c Change) bool) error {
	// Feed reads forwards only. Runs start short, since most callers want one page.
	for end, run := min(from, s.FeedLength(name)), uint64(32); end > 0; run = min(2*run, 512) {
		start := end - min(end, run)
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
