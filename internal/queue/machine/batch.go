package machine

import (
	"fmt"
	"time"
)

const (
	// MaxStepBytes is the most that one step may write, so that it fits one message of NATS's default 1 MiB.
	MaxStepBytes = 960 << 10
	// batchBytes limits a group commit. Reading one closed entry reads its whole record, so records must stay small.
	batchBytes = 256 << 10
	// batchSteps limits a group commit of steps that write little, which bounds its delay and its announcements.
	batchSteps = 8192
	// maxDelivered keeps the ids of delivered outputs within the part of a message that MaxStepBytes leaves free.
	maxDelivered = 4096
)

// A Batch gathers steps into one commit. It does not change the State: [State.Apply] does, once the record is stored.
type Batch struct {
	state   *State
	machine Machine
	tx      Tx

	record        Record
	announcements []Announcement
	changed       map[Key]int // index in record.Changes
	bytes, steps  int

	nextStored    deadline // the state's first deadline whose entry this batch may not have changed
	hasNextStored bool
	earliestDue   time.Time // no entry that this batch changed is due earlier; zero if none is due

	// A batch from Next sees the previous batch's uncommitted changes, and stops reading when log time reaches barrier.
	prior       []Change
	priorIndex  map[Key]int
	barrier     time.Time
	startCursor Position
}

// Begin starts the next commit.
func (s *State) Begin(m Machine) *Batch {
	head := s.Head()
	head.Sequence++
	b := &Batch{state: s, machine: m, record: Record{Head: head}, changed: map[Key]int{}, startCursor: head.Cursor}
	b.tx.batch = b
	b.nextStored, b.hasNextStored = s.firstDeadline()
	return b
}

// Next starts the batch after b, to be filled while b is being stored. Earlier batches must have been applied, and b must
// read no more. The new batch stops before the next deadline, which only one from [State.Begin] can expire.
func (b *Batch) Next() *Batch {
	size := len(b.record.Changes) // a commit is mostly about as large as the last one
	next := &Batch{
		state: b.state, machine: b.machine, changed: make(map[Key]int, size),
		record: Record{Head: b.record.Head, Changes: make([]Change, 0, size), feeds: make([]feedItem, 0, len(b.record.feeds))},
		prior:  b.record.Changes, priorIndex: b.changed, barrier: b.earliestDue, startCursor: b.record.Cursor,
	}
	next.record.Sequence++
	next.tx.batch = next
	if first, ok := b.state.firstDeadline(); ok {
		next.barrier = earlier(next.barrier, time.Unix(0, first.at))
	}
	return next
}

// Empty reports whether the batch has run no step and has not moved the cursor.
func (b *Batch) Empty() bool { return b.steps == 0 && b.record.Cursor == b.startCursor }

// Read steps through msg from the cursor on, and expires what is due before each element.
// If it returns false the batch is full: commit it, and give the same message to the next one.
// After an error the batch must be dropped.
func (b *Batch) Read(msg Message) (bool, error) {
	cursor := &b.record.Cursor
	if msg.Sequence < cursor.Sequence {
		return true, nil
	}
	if msg.Sequence > cursor.Sequence {
		return false, fmt.Errorf("%w: input %d is missing", ErrDamaged, cursor.Sequence)
	}
	now := b.record.Time
	if msg.Time.After(now) {
		now = msg.Time.UTC()
	}
	if !b.barrier.IsZero() && !now.Before(b.barrier) {
		return false, nil
	}
	b.record.Time = now
	if msg.Control == Hold || msg.Control == Resume {
		b.record.Held = msg.Control == Hold
	}
	if resumer, ok := b.machine.(Resumer); ok && msg.Control == Resume {
		b.tx.reset()
		resumer.Resume(&b.tx)
		if added, err := b.addStep(); !added {
			return false, err
		}
	}
	for {
		if done, err := b.expireDue(); !done {
			return false, err
		}
		if cursor.Element >= len(msg.Elements) {
			*cursor = Position{Sequence: msg.Sequence + 1}
			return true, nil
		}
		b.tx.reset()
		if msg.Steps != nil && msg.Steps[cursor.Element] != nil {
			msg.Steps[cursor.Element](&b.tx)
		} else {
			b.machine.Step(&b.tx, msg.Input(cursor.Element))
		}
		if added, err := b.addStep(); !added {
			return false, err
		}
		cursor.Element++
	}
}

// MarkDelivered records that outputs have reached their queues. It returns the ids that do not fit this batch.
func (b *Batch) MarkDelivered(ids []uint64) []uint64 {
	n := min(len(ids), maxDelivered-len(b.record.delivered))
	b.record.delivered = append(b.record.delivered, ids[:n]...)
	return ids[n:]
}

// Seal returns the record to store, and what to announce once it is stored.
func (b *Batch) Seal() (*Record, []Announcement) { return new(b.record), b.announcements }

func (b *Batch) expireDue() (bool, error) {
	for !b.record.Held {
		next, ok := b.nextDue()
		if !ok {
			break
		}
		b.tx.reset()
		b.machine.Expire(&b.tx, next.key)
		if e, _ := b.tx.Get(next.key); !e.Due.IsZero() && e.Due.UnixNano() <= next.at {
			b.tx.Fail(fmt.Errorf("%w: Expire left %v due", ErrMachine, next.key))
		}
		if added, err := b.addStep(); !added {
			return false, err
		}
	}
	return true, nil
}

// nextDue returns the first deadline that log time has reached, by time and then key, in the state or in this batch.
func (b *Batch) nextDue() (next deadline, ok bool) {
	now := b.record.Time
	for b.hasNextStored && b.nextStored.at <= now.UnixNano() {
		if _, changed := b.changed[b.nextStored.key]; !changed {
			next, ok = b.nextStored, true
			break
		}
		b.nextStored, b.hasNextStored = b.state.deadlineAfter(b.nextStored)
	}
	if b.earliestDue.IsZero() || b.earliestDue.After(now) {
		return next, ok
	}
	b.earliestDue = time.Time{}
	for _, c := range b.record.Changes {
		b.earliestDue = earlier(b.earliestDue, c.Entry.Due)
		if c.Entry.Due.IsZero() || c.Entry.Due.After(now) {
			continue
		}
		if d := (deadline{c.Entry.Due.UnixNano(), c.Key}); !ok || d.less(next) {
			next, ok = d, true
		}
	}
	return next, ok
}

// earlier returns the earlier time, where zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// addStep adds the last step's writes to the record. It reports false if they do not fit.
func (b *Batch) addStep() (bool, error) {
	tx := &b.tx
	if tx.err != nil {
		return false, tx.err
	}
	size := tx.size()
	if size > MaxStepBytes {
		return false, fmt.Errorf("%w: one step wrote %d bytes, and the limit is %d", ErrMachine, size, MaxStepBytes)
	}
	if b.steps > 0 && (b.bytes+size > batchBytes || b.steps == batchSteps) {
		return false, nil
	}
	b.steps++
	b.bytes += size
	r := &b.record
	r.Held = r.Held && !tx.endsHold
	for _, c := range tx.changes {
		b.earliestDue = earlier(b.earliestDue, c.Entry.Due)
		if i, ok := b.changed[c.Key]; ok {
			b.bytes -= r.Changes[i].size()
			r.Changes[i] = c
			continue
		}
		b.changed[c.Key] = len(r.Changes)
		r.Changes = append(r.Changes, c)
	}
	for _, f := range tx.feeds {
		r.feeds = append(r.feeds, feedItem{f.feed, b.changed[tx.changes[f.change].Key]})
	}
	r.outputs = append(r.outputs, tx.outputs...)
	b.announcements = append(b.announcements, tx.announcements...)
	return true, nil
}
