package machine

import (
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

// marksPerItem keeps an item far smaller than a part.
const marksPerItem = 4096

// Checkpoint yields the whole view, in parts that each fit one message. After an error the parts must not be used.
func (v *View) Checkpoint(yield func([]byte) bool) error {
	w := newPartWriter(v, yield)
	if err := v.entries(Key{})(w.entry); err != nil {
		return err
	}
	if err := v.closedRefs(closedRef{})(w.closed); err != nil {
		return err
	}
	v.outbox.Scan(w.output)
	for _, name := range slices.Sorted(maps.Keys(v.feeds)) {
		w.feed(name, v.feeds[name])
		var marks []feedMark
		if err := v.spans(name, 0)(func(m feedSpan) bool {
			marks = append(marks, m.feedMark)
			if len(marks) == marksPerItem {
				w.marks(name, marks)
				marks = marks[:0]
			}
			return w.more
		}); err != nil {
			return err
		}
		if len(marks) > 0 {
			w.marks(name, marks)
		}
	}
	w.flush()
	return nil
}

// Resident yields a checkpoint of what stays in memory once [View.Recent] is archived.
func (v *View) Resident(yield func([]byte) bool) {
	w := newPartWriter(v, yield)
	v.open.Scan(func(o openEntry) bool { return w.entry(o.asChange()) })
	v.outbox.Scan(w.output)
	w.finishWithLengths(v.feeds)
}

// lentDeadlines is how many of the first deadlines a borrower gets, so that it can tell whether any has passed.
const lentDeadlines = 16

// Lend returns a view, and a small checkpoint with which another process can use that view as its archive.
// It has no outputs, and only the entries that are due first. So the borrower may run no step and take no work.
func (s *State) Lend() (v *View, parts [][]byte) {
	var first []Key
	s.mu.Lock()
	v = s.view()
	s.deadlines.Scan(func(d deadline) bool {
		first = append(first, d.key)
		return len(first) < lentDeadlines
	})
	s.mu.Unlock()
	w := newPartWriter(v, func(part []byte) bool {
		parts = append(parts, part)
		return true
	})
	for _, key := range first {
		o, _ := v.open.Get(openEntry{key: key})
		w.entry(o.asChange())
	}
	w.finishWithLengths(v.feeds)
	return v, parts
}

// A partWriter packs items into parts. Its methods with a result report whether more are wanted.
type partWriter struct {
	part, item encoder
	yield      func([]byte) bool
	more       bool
}

func newPartWriter(v *View, yield func([]byte) bool) *partWriter {
	w := &partWriter{part: newFrame(512), yield: yield, more: true}
	w.add(itemHead, func(e *encoder) { e.head(v.head); e.uint(v.lastOutput) })
	return w
}

func (w *partWriter) add(kind uint64, write func(*encoder)) bool {
	w.item = w.item[:0]
	w.item.uint(kind)
	write(&w.item)
	if len(w.part) > 1 && len(w.part)+len(w.item) > partBytes {
		w.flush()
		w.part = newFrame(partBytes + 8)
	}
	w.part = append(w.part, w.item...)
	return w.more
}

func (w *partWriter) flush() { w.more = w.more && w.yield(w.part.seal()) }

// finishWithLengths ends a checkpoint that leaves the feeds' marks to an archive.
func (w *partWriter) finishWithLengths(feeds map[string]feed) {
	for name, f := range feeds {
		w.feed(name, f)
	}
	w.flush()
}

func (w *partWriter) entry(c Change) bool { return w.add(itemOpen, func(e *encoder) { e.change(c) }) }

func (w *partWriter) closed(p closedRef) bool {
	return w.add(itemClosed, func(e *encoder) { e.uint(p.hash); e.uint(p.record) })
}

func (w *partWriter) output(u Undelivered) bool {
	return w.add(itemOutput, func(e *encoder) { e.output(u.Output); e.uint(u.ID); e.time(u.Since) })
}

func (w *partWriter) feed(name string, f feed) {
	w.add(itemFeed, func(e *encoder) { e.string(name); e.uint(f.length) })
}

func (w *partWriter) marks(name string, marks []feedMark) {
	w.add(itemMark, func(e *encoder) {
		e.string(name)
		e.count(len(marks))
		for _, m := range marks {
			e.uint(m.position)
			e.uint(m.record)
		}
	})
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
