package sim

import (
	"math"
	"slices"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	fenced              = newKind("commit fenced")
	beforeAppend        = newKind("crash before the append")
	duringAppend        = newKind("crash with the append under way")
	beforeApply         = newKind("crash between append and apply")
	beforeAnnounce      = newKind("crash before announcing")
	earlyTick           = newKind("tick before the broker's clock is due")
	beforeReceipt       = newKind("crash between relay and receipt")
	beforeMarkDelivered = newKind("crash before delivery is noted")
	mailLost            = newKind("mail lost")
	mailRepeated        = newKind("mail repeated")
	mailLate            = newKind("mail delayed, so that later mail overtakes it")
)

// A leader is a replica during one term of leadership, as in the real runner.
type leader struct {
	*replica
	busy      bool // with a commit
	collected uint64
	bySubject map[string][]machine.Undelivered // the outputs that are being relayed
	delivered []uint64                         // outputs that the next commit marks as delivered
	alarm     time.Duration                    // when the clock is looked at next
	ticking   bool
}

func (r *replica) lead() {
	r.w.tracef("%s leads", r.name)
	l := &leader{replica: r, bySubject: map[string][]machine.Undelivered{}}
	r.leader = l
	l.proceed()
}

// whileLeading wraps an action, so that it does nothing once this term has ended.
func (l *leader) whileLeading(do func()) func() {
	return func() {
		if l.leader == l {
			do()
		}
	}
}

func (l *leader) proceed() {
	l.busy = false
	l.collect()
	l.watchClock()
	l.wake()
}

func (l *leader) wake() {
	if !l.busy && (len(l.delivered) > 0 || l.state.Head().Cursor.Sequence <= uint64(len(l.input))) {
		l.busy = true
		l.after(l.w.latency(), l.whileLeading(l.commit))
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
	l.writeUntilConfirmed(func() {
		ours = l.compareAndAppend(record.Sequence, data, announcements)
		if !ours && l.w.bugs.noFencing {
			stale := *record
			stale.Sequence = uint64(len(l.journal) + 1)
			l.compareAndAppend(stale.Sequence, stale.Encode(), announcements)
		}
	}, l.whileLeading(func() {
		if ours {
			l.stored(record, announcements)
			return
		}
		l.w.record(fenced, l.name)
		l.leader = nil
		l.chooseRole()
	}))
	l.survives(duringAppend)
}

// step reads some or all of the waiting input. The rest counts as still on its way from the broker.
func (l *leader) step() (*machine.Record, []machine.Announcement) {
	batch := l.state.Begin(l.machine)
	l.delivered = batch.MarkDelivered(l.delivered)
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
	if l.w.inFaultPeriod() && l.w.oneIn(12) {
		// As in production, the parts are read while later records are applied.
		parts := l.state.Checkpoint()
		l.after(l.w.upTo(time.Second), func() { l.checkpoint = slices.Collect(parts) })
	}
	l.proceed()
}

func (l *leader) announce(announcements []machine.Announcement) {
	for _, a := range announcements {
		for _, hear := range l.w.subscribers {
			hear(a)
		}
	}
}

// watchClock appends a tick when a deadline has passed on the runner's own clock, as the real runner does.
func (l *leader) watchClock() {
	due, ok := l.state.NextDue()
	if !ok || l.ticking || l.w.bugs.noTicks {
		return
	}
	wait := max(due.Sub(l.clock()), 0)
	if alarm := l.w.now + wait; l.alarm <= l.w.now || alarm < l.alarm {
		l.alarm = alarm
		l.after(wait, l.whileLeading(func() {
			if l.alarm == alarm {
				l.tick(250 * time.Millisecond)
			}
		}))
	}
}

func (l *leader) tick(pause time.Duration) {
	due, ok := l.state.NextDue()
	l.alarm, l.ticking = 0, ok && !due.After(l.clock())
	if !l.ticking {
		l.watchClock()
		return
	}
	l.appendAndReach(l.whileLeading(func() {
		if l.state.Head().Time.Before(due) {
			l.w.counts[earlyTick]++
			l.after(pause, l.whileLeading(func() { l.tick(2 * pause) }))
		} else {
			l.tick(pause)
		}
	}))
}

// collect begins to relay the outputs that were committed since the last call, as the real runner does.
func (l *leader) collect() {
	for _, u := range l.state.Undelivered(l.collected, math.MaxInt) {
		l.collected = u.ID
		if l.w.bugs.markDeliveredFirst {
			l.delivered = append(l.delivered, u.ID)
		}
		l.bySubject[u.Subject] = append(l.bySubject[u.Subject], u)
		if len(l.bySubject[u.Subject]) == 1 {
			l.after(0, l.whileLeading(func() { l.drain(u.Subject) }))
		}
	}
}

func (l *leader) drain(subject string) {
	to, outputs := l.w.route(subject), l.bySubject[subject]
	if wait := to.fullUntil - l.w.now; wait > 0 {
		l.after(wait, l.whileLeading(func() { l.drain(subject) }))
		return
	}
	l.writeUntilConfirmed(func() { l.relay(to, outputs) }, l.whileLeading(func() {
		l.bySubject[subject] = l.bySubject[subject][len(outputs):]
		if len(l.bySubject[subject]) > 0 {
			l.drain(subject)
		}
		l.confirm(outputs)
	}))
}

// relay stores outputs in one message, except those that a fault loses or delays without the sender's knowing.
func (q *queue) relay(to *queue, outputs []machine.Undelivered) {
	w := q.w
	var elements [][]byte
	for _, u := range outputs {
		q.relayed[u.ID] = true
		data := u.Data
		if q.prepare != nil {
			data = q.prepare(u.Output)
		}
		later := func(k eventKind) {
			w.record(k, u.Subject)
			w.after(w.outage(), func() { to.append(u.Subject, data) })
		}
		if w.fault(w.rates.repeatedMail) {
			later(mailRepeated)
		}
		switch {
		case q.lossy != nil && q.lossy(u.Output) && w.fault(w.rates.lostMail):
			w.record(mailLost, u.Subject)
		case w.fault(w.rates.lateMail):
			later(mailLate)
		default:
			elements = append(elements, data)
		}
	}
	if len(elements) > 0 {
		to.append(outputs[0].Subject, elements...)
	}
}

// confirm stores the receipts first, since an output that is marked as delivered is never sent again.
func (l *leader) confirm(outputs []machine.Undelivered) {
	var receipts [][]byte
	for _, u := range outputs {
		if u.Receipt != nil {
			receipts = append(receipts, u.Receipt)
		}
	}
	note := l.whileLeading(func() {
		if l.survives(beforeMarkDelivered) {
			for _, u := range outputs {
				l.delivered = append(l.delivered, u.ID)
			}
			l.wake()
		}
	})
	if len(receipts) == 0 {
		note()
	} else if l.survives(beforeReceipt) {
		l.writeUntilConfirmed(func() { l.append(l.self, receipts...) }, note)
	}
}
