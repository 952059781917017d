package machine

import "time"

// itemOverhead is an upper bound on the bytes of lengths, flags and times that one item adds to a record.
const itemOverhead = 32

// A Head is a machine's progress through its input and its journal.
type Head struct {
	Sequence uint64    // of the last record in the journal
	Cursor   Position  // the next element to read
	Time     time.Time // log time
	Held     bool      // expiry is suspended
}

// Matches reports whether two heads with one sequence can be of the same journal.
func (h Head) Matches(other Head) bool { return h.Cursor == other.Cursor && h.Time.Equal(other.Time) }

// A Change is an entry as a commit leaves it.
type Change struct {
	Key   Key
	Entry Entry
}

// A Record is one commit: dequeue, state change and enqueue together.
type Record struct {
	Head
	Changes []Change

	feeds     []feedItem
	outputs   []Output
	delivered []uint64
}

type feedItem struct {
	feed   string
	change int
}

func (c Change) size() int {
	return len(c.Key.Group) + len(c.Key.Name) + len(c.Entry.Value) + len(c.Entry.Work.Kind) + len(c.Entry.Work.ID) + itemOverhead
}

func (o Output) size() int { return len(o.Subject) + len(o.Data) + len(o.Receipt) + itemOverhead }

// Encode returns the record as the journal stores it.
func (r *Record) Encode() []byte {
	size := 64 + len(r.feeds)*16
	for _, c := range r.Changes {
		size += c.size()
	}
	for _, o := range r.outputs {
		size += o.size()
	}
	e := newFrame(size + 8*len(r.delivered))
	e.head(r.Head)
	e.count(len(r.Changes))
	for _, c := range r.Changes {
		e.change(c)
	}
	e.count(len(r.feeds))
	for _, f := range r.feeds {
		e.string(f.feed)
		e.count(f.change)
	}
	e.count(len(r.outputs))
	for _, o := range r.outputs {
		e.output(o)
	}
	e.count(len(r.delivered))
	for _, id := range r.delivered {
		e.uint(id)
	}
	return e.seal()
}

// DecodeRecord reads what Encode wrote. The record shares data's memory.
func DecodeRecord(data []byte) (*Record, error) {
	d, err := openFrame(data)
	if err != nil {
		return nil, err
	}
	r := &Record{Head: d.head()}
	r.Changes = make([]Change, d.count())
	for i := range r.Changes {
		r.Changes[i] = d.change()
	}
	r.feeds = make([]feedItem, d.count())
	for i := range r.feeds {
		feed, change := d.string(), d.uint()
		if change >= uint64(len(r.Changes)) {
			d.fail()
		}
		r.feeds[i] = feedItem{feed, int(change)}
	}
	r.outputs = make([]Output, d.count())
	for i := range r.outputs {
		r.outputs[i] = d.output()
	}
	r.delivered = make([]uint64, d.count())
	for i := range r.delivered {
		r.delivered[i] = d.uint()
	}
	return r, d.finish()
}

// DecodeHead reads only the head of what Encode wrote.
func DecodeHead(data []byte) (Head, error) {
	d, err := openFrame(data)
	if err != nil {
		return Head{}, err
	}
	return d.head(), nil
}

func (e *encoder) head(h Head) {
	e.uint(h.Sequence)
	e.uint(h.Cursor.Sequence)
	e.count(h.Cursor.Element)
	e.time(h.Time)
	e.bool(h.Held)
}

func (d *decoder) head() Head {
	h := Head{d.uint(), Position{d.uint(), int(d.uint())}, d.time(), d.bool()}
	if h.Cursor.Element < 0 {
		d.fail()
	}
	return h
}

func (e *encoder) change(c Change) {
	e.string(c.Key.Group)
	e.string(c.Key.Name)
	e.bytes(c.Entry.Value)
	e.bool(c.Entry.Closed)
	if c.Entry.Closed {
		e.bool(c.Entry.Deleted)
	} else {
		e.time(c.Entry.Due)
		e.string(c.Entry.Work.Kind)
		e.string(c.Entry.Work.ID)
	}
}

func (d *decoder) change() Change {
	c := Change{Key{d.string(), d.string()}, Entry{Value: d.bytes(), Closed: d.bool()}}
	if c.Entry.Closed {
		c.Entry.Deleted = d.bool()
	} else {
		c.Entry.Due, c.Entry.Work = d.time(), Work{d.string(), d.string()}
	}
	return c
}

func (e *encoder) output(o Output) {
	e.string(o.Subject)
	e.bytes(o.Data)
	e.bytes(o.Receipt)
}

func (d *decoder) output() Output { return Output{d.string(), d.bytes(), d.bytes()} }
