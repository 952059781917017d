package sim

import "time"

var earlyTick = newKind("tick before the broker's clock is due")

// watchClock appends a tick when a deadline has passed on the runner's own clock, as internal/queue/runner/tick.go does.
func (l *leader) watchClock() {
	due, ok := l.state.NextDue()
	if !ok || l.ticking || l.w.bugs.noTicks {
		return
	}
	wait := max(due.Sub(l.clock()), 0)
	if alarm := l.w.now + wait; l.alarm <= l.w.now || alarm < l.alarm {
		l.alarm = alarm
		l.after(wait, l.while(func() {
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
	l.appendAndReach(l.while(func() {
		if l.state.Head().Time.Before(due) {
			l.w.counts[earlyTick]++
			l.after(pause, l.while(func() { l.tick(2 * pause) }))
		} else {
			l.tick(pause)
		}
	}))
}
