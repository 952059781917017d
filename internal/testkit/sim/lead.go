package sim

import (
	"slices"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	fenced         = newKind("commit fenced")
	beforeAppend   = newKind("crash before the append")
	duringAppend   = newKind("crash with the append under way")
	beforeApply    = newKind("crash between append and apply")
	beforeAnnounce = newKind("crash before announcing")
)

// A leader is one spell of stepping, as in internal/queue/runner/lead.go.
type leader struct {
	*replica
	busy bool

	collected uint64
	lanes     map[string][]machine.Undelivered
	delivered []uint64

	alarm   time.Duration // when the clock is looked at next
	ticking bool
}

func (r *replica) lead() {
	r.w.say("%s leads", r.name)
	l := &leader{replica: r, lanes: map[string][]machine.Undelivered{}}
	r.leader = l
	l.carryOn()
}

// while guards what must not outlive the spell.
func (l *leader) while(do func()) func() {
	return func() {
		if l.leader == l {
			do()
		}
	}
}

func (l *leader) carryOn() {
	l.busy = false
	l.collect()
	l.watchClock()
	l.wake()
}

func (l *leader) wake() {
	if !l.busy && (len(l.delivered) > 0 || l.state.Head().Cursor.Sequence <= uint64(len(l.input))) {
		l.busy = true
		l.after(l.w.latency(), l.while(l.commit))
	}
}

func (l *leader) commit() {
	record, announcements := l.step()
	data := record.Encode()
	if l.w.bugs.announceFirst {
		l.announce(announcements)
	}
	if !l.survives(beforeAppend) {
		return
	}
	var ours bool
	l.insist(func() {
		ours = l.compareAndAppend(record.Sequence, data, announcements)
		if !ours && l.w.bugs.noFencing {
			stale := *record
			stale.Sequence = uint64(len(l.journal) + 1)
			l.compareAndAppend(stale.Sequence, stale.Encode(), announcements)
		}
	}, l.while(func() {
		if ours {
			l.stored(record, announcements)
			return
		}
		l.w.note(fenced, l.name)
		l.leader = nil
		l.takeTurn()
	}))
	l.survives(duringAppend)
}

// step reads some or all of what is waiting: the rest is still on its way from the broker.
func (l *leader) step() (*machine.Record, []machine.Announcement) {
	batch := l.state.Begin(l.machine)
	l.delivered = batch.Delivered(l.delivered)
	waiting := l.input[l.state.Head().Cursor.Sequence-1:]
	if len(waiting) > 1 && l.w.oneIn(2) {
		waiting = waiting[:1+l.w.rng.IntN(len(waiting))]
	}
	for _, m := range waiting {
		if due, ok := l.state.NextDue(); l.w.bugs.expireFirst && ok && due.Before(l.clock()) {
			m.Time = due
		}
		if !must(batch.Read(m.Message)) {
			break
		}
	}
	return batch.Seal()
}

func (l *leader) stored(record *machine.Record, announcements []machine.Announcement) {
	if !l.survives(beforeApply) {
		return
	}
	l.apply(record)
	if len(announcements) > 0 && !l.survives(beforeAnnounce) {
		return
	}
	l.announce(announcements)
	if l.w.stormy() && l.w.oneIn(12) {
		// As in production, the parts are read while later records are applied.
		parts := l.state.Checkpoint()
		l.after(l.w.upTo(time.Second), func() { l.checkpoint = slices.Collect(parts) })
	}
	l.carryOn()
}

func (l *leader) announce(announcements []machine.Announcement) {
	for _, a := range announcements {
		for _, hear := range l.w.hear {
			hear(a)
		}
	}
}
