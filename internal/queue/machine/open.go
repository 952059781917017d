package machine

import (
	"bytes"
	"time"
)

// An openEntry is a Change at a third of the size, since a tree compares copies and has many empty places.
type openEntry struct {
	key Key
	*openValue
}

type openValue struct {
	value []byte
	due   int64 // zero for never
	work  *Work
}

func (o openEntry) less(p openEntry) bool { return o.key.compare(p.key) < 0 }

// compact copies c, so that it pins neither the input nor the record that it came from.
func compact(c Change) openEntry {
	both := c.Key.Group + c.Key.Name
	o := openEntry{Key{both[:len(c.Key.Group)], both[len(c.Key.Group):]}, &openValue{value: bytes.Clone(c.Entry.Value)}}
	if !c.Entry.Due.IsZero() {
		o.due = c.Entry.Due.UnixNano()
	}
	if c.Entry.Work != (Work{}) {
		o.work = new(c.Entry.Work)
	}
	return o
}

func (o openEntry) change() Change {
	c := Change{Key: o.key}
	if o.openValue == nil {
		return c
	}
	c.Entry.Value = o.value
	if o.due != 0 {
		c.Entry.Due = time.Unix(0, o.due).UTC()
	}
	if o.work != nil {
		c.Entry.Work = *o.work
	}
	return c
}

// dueAt is also zero for an entry that is absent.
func (o openEntry) dueAt() int64 {
	if o.openValue == nil {
		return 0
	}
	return o.due
}
