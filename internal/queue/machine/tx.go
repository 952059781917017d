package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Tx is what one step may read and write. Its writes are committed together or not at all.
type Tx struct {
	batch         *Batch
	changes       []Change
	feeds         []feedItem
	outputs       []Output
	announcements []Announcement
	err           error
	endsHold      bool
}

// Now is log time: the running maximum of the broker's timestamps in the input.
func (tx *Tx) Now() time.Time { return tx.batch.record.Time }

// Held reports whether expiry is suspended, so that open entries may be overdue.
func (tx *Tx) Held() bool { return tx.batch.record.Held }

// EndHold lets entries expire again after this step.
func (tx *Tx) EndHold() { tx.endsHold = true }

// Get returns an entry, open or closed. If a closed one cannot be read from the journal, the step is discarded.
func (tx *Tx) Get(key Key) (Entry, bool) {
	if entry, ok := tx.uncommitted(key); ok {
		return entry, !entry.Deleted
	}
	entry, ok, err := tx.batch.state.Get(key)
	tx.Fail(err)
	return entry, ok
}

// GetOpen is Get that treats a closed entry as absent. It never searches the index, so a miss is faster.
func (tx *Tx) GetOpen(key Key) (Entry, bool) {
	entry, ok := tx.uncommitted(key)
	if !ok {
		var err error
		entry, ok, err = tx.batch.state.get(key, false)
		tx.Fail(err)
	}
	if entry.Closed {
		return Entry{}, false
	}
	return entry, ok
}

func (tx *Tx) uncommitted(key Key) (Entry, bool) {
	for i := range slices.Backward(tx.changes) {
		if c := &tx.changes[i]; c.Key == key {
			return c.Entry, true
		}
	}
	if i, ok := tx.batch.changed[key]; ok {
		return tx.batch.record.Changes[i].Entry, true
	}
	if i, ok := tx.batch.priorIndex[key]; ok {
		return tx.batch.prior[i].Entry, true
	}
	return Entry{}, false
}

// Delete removes an open entry, and leaves nothing in memory. Do not use it on a key that was ever closed.
func (tx *Tx) Delete(key Key) { tx.Put(key, Entry{Closed: true, Deleted: true}) }

// Put stores an entry. A closed one has no Due and no Work.
// The entry, as this commit leaves it, is added to each of the named feeds.
func (tx *Tx) Put(key Key, entry Entry, feeds ...string) {
	if entry.Closed {
		entry.Due, entry.Work = time.Time{}, Work{}
	}
	for _, feed := range feeds {
		tx.feeds = append(tx.feeds, feedItem{feed, len(tx.changes)})
	}
	tx.changes = append(tx.changes, Change{key, entry})
}

// Send relays an output after the commit.
func (tx *Tx) Send(out Output) {
	// A receipt shares one message with other input, which a malformed one would make unreadable.
	if receipt := jsontext.Value(out.Receipt); receipt != nil && (receipt.Kind() != '{' || !receipt.IsValid()) {
		tx.Fail(fmt.Errorf("%w: a receipt must be one JSON object, not %.40q", ErrMachine, out.Receipt))
	}
	tx.outputs = append(tx.outputs, out)
}

// Announce publishes data on a live subject after the commit.
func (tx *Tx) Announce(subject string, data []byte) { tx.AnnounceTraced(subject, data, "") }

// AnnounceTraced is Announce with a W3C traceparent header.
func (tx *Tx) AnnounceTraced(subject string, data []byte, trace string) {
	tx.announcements = append(tx.announcements, Announcement{subject, data, trace})
}

// Fail discards the step if err is not nil. It is for state that cannot be read, never for bad input, because the machine
// does not get past this step.
func (tx *Tx) Fail(err error) { tx.err = cmp.Or(tx.err, err) }

func (tx *Tx) reset() {
	*tx = Tx{tx.batch, tx.changes[:0], tx.feeds[:0], tx.outputs[:0], tx.announcements[:0], nil, false}
}

// size is an upper bound on what the step adds to the record.
func (tx *Tx) size() int {
	n := 0
	for _, c := range tx.changes {
		n += c.size()
	}
	for _, f := range tx.feeds {
		n += len(f.feed) + itemOverhead
	}
	for _, o := range tx.outputs {
		n += o.size()
	}
	return n
}
