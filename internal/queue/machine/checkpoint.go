package machine

import (
	"iter"
	"maps"
	"slices"
)

// partBytes limits one part of a checkpoint. An item that would cross the limit starts the next part.
const partBytes = 512 << 10

// The kinds of item in a checkpoint.
const (
	itemHead = iota + 1
	itemOpen
	itemClosed
	itemFeed
	itemMark
	itemOutput
)

// Checkpoint returns the state as it is now, in parts that each fit one message.
// The parts may be read later, on any goroutine, while further records are applied.
func (s *State) Checkpoint() iter.Seq[[]byte] {
	s.mu.Lock()
	t := s.persistent
	t.open, t.closed, t.outbox, t.feeds = t.open.Copy(), t.closed.Copy(), t.outbox.Copy(), maps.Clone(t.feeds)
	s.mu.Unlock()

	return func(yield func([]byte) bool) {
		part := newFrame(4096)
		for item := range t.items {
			if len(part) > 1 && len(part)+len(item) > partBytes {
				if !yield(part.seal()) {
					return
				}
				part = newFrame(partBytes + 8)
			}
			part = append(part, item...)
		}
		yield(part.seal())
	}
}

// items yields each encoded item, in a buffer that the next one reuses.
func (t persistent) items(yield func([]byte) bool) {
	var e encoder
	more := true
	emit := func(kind uint64, write func()) bool {
		if more {
			e = e[:0]
			e.uint(kind)
			write()
			more = yield(e)
		}
		return more
	}
	emit(itemHead, func() { e.head(t.head); e.uint(t.lastOutput) })
	t.open.Scan(func(o openEntry) bool { return emit(itemOpen, func() { e.change(o.asChange()) }) })
	t.closed.Scan(func(p closedRef) bool {
		return emit(itemClosed, func() { e.uint(p.hash); e.uint(p.record) })
	})
	t.outbox.Scan(func(u Undelivered) bool {
		return emit(itemOutput, func() { e.output(u.Output); e.uint(u.ID); e.time(u.Since) })
	})
	for _, name := range slices.Sorted(maps.Keys(t.feeds)) {
		f := t.feeds[name]
		emit(itemFeed, func() { e.string(name); e.uint(f.length) })
		for marks := range slices.Chunk(f.marks, 4096) {
			emit(itemMark, func() {
				e.string(name)
				e.count(len(marks))
				for _, m := range marks {
					e.uint(m.position)
					e.uint(m.record)
				}
			})
		}
	}
}

// Load adds the next part of a checkpoint to a new State. After an error the State must be dropped.
func (s *State) Load(part []byte) error {
	d, err := openFrame(part)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(d.rest) > 0 {
		switch d.uint() {
		case itemHead:
			s.head, s.lastOutput = d.head(), d.uint()
		case itemOpen:
			s.applyChange(d.change())
		case itemClosed:
			s.closed.Load(closedRef{d.uint(), d.uint()})
		case itemOutput:
			s.outbox.Load(Undelivered{s.keepOutput(d.output()), d.uint(), d.time()})
		case itemFeed:
			name := d.string()
			s.feeds[name] = feed{length: d.uint()}
		case itemMark:
			name := d.string()
			f := s.feeds[name]
			for range d.count() {
				f.marks = append(f.marks, feedMark{d.uint(), d.uint()})
			}
			s.feeds[name] = f
		default:
			d.fail()
		}
	}
	s.dropHistory()
	return d.finish()
}
