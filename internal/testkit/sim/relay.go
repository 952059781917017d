package sim

import (
	"math"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	beforeReceipt = newKind("crash between relay and receipt")
	beforeNote    = newKind("crash before delivery is noted")
	mailLost      = newKind("mail lost")
	mailRepeated  = newKind("mail repeated")
	mailLate      = newKind("mail delayed, so that later mail overtakes it")
)

// collect starts on the outputs that were committed since the last call, as internal/queue/runner/relay.go does.
func (l *leader) collect() {
	for _, u := range l.state.Undelivered(l.collected, math.MaxInt) {
		l.collected = u.ID
		if l.w.bugs.noteFirst {
			l.delivered = append(l.delivered, u.ID)
		}
		l.lanes[u.Subject] = append(l.lanes[u.Subject], u)
		if len(l.lanes[u.Subject]) == 1 {
			l.after(0, l.while(func() { l.drain(u.Subject) }))
		}
	}
}

func (l *leader) drain(subject string) {
	to, outputs := l.w.route(subject), l.lanes[subject]
	if wait := to.fullUntil - l.w.now; wait > 0 {
		l.after(wait, l.while(func() { l.drain(subject) }))
		return
	}
	l.insist(func() { l.carry(to, outputs) }, l.while(func() {
		l.lanes[subject] = l.lanes[subject][len(outputs):]
		if len(l.lanes[subject]) > 0 {
			l.drain(subject)
		}
		l.confirm(outputs)
	}))
}

// carry stores outputs in one message, but for those that the weather loses or delays behind the sender's back.
func (q *queue) carry(to *queue, outputs []machine.Undelivered) {
	w := q.w
	var elements [][]byte
	for _, u := range outputs {
		q.relayed[u.ID] = true
		data := u.Data
		if q.prepare != nil {
			data = q.prepare(u.Output)
		}
		later := func(k kind) {
			w.note(k, u.Subject)
			w.after(w.outage(), func() { to.append(u.Subject, data) })
		}
		if w.fault(w.weather.repeatedMail) {
			later(mailRepeated)
		}
		switch {
		case q.lossy != nil && q.lossy(u.Output) && w.fault(w.weather.lostMail):
			w.note(mailLost, u.Subject)
		case w.fault(w.weather.lateMail):
			later(mailLate)
		default:
			elements = append(elements, data)
		}
	}
	if len(elements) > 0 {
		to.append(outputs[0].Subject, elements...)
	}
}

// confirm stores the receipts first: an output that is noted as delivered is never sent again.
func (l *leader) confirm(outputs []machine.Undelivered) {
	var receipts [][]byte
	for _, u := range outputs {
		if u.Receipt != nil {
			receipts = append(receipts, u.Receipt)
		}
	}
	note := l.while(func() {
		if l.survives(beforeNote) {
			for _, u := range outputs {
				l.delivered = append(l.delivered, u.ID)
			}
			l.wake()
		}
	})
	if len(receipts) == 0 {
		note()
	} else if l.survives(beforeReceipt) {
		l.insist(func() { l.append(l.self, receipts...) }, note)
	}
}
