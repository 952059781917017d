package sim

import (
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	beforeAnswer  = newKind("crash between work and its answer")
	workCancelled = newKind("work cancelled by waiting input")
)

// A task is one call of application code.
type task struct {
	machine.Change
	// backlog is the length of the input when the replica learnt of the work.
	backlog int
	// state is the replica's. resume calls again, after work has returned blocked.
	state  *machine.State
	resume func()
}

// blocked is what work returns while it waits for something else.
var blocked = []byte{}

// observe takes on the work that entries ask for, and drops what they no longer want, as internal/queue/runner/work.go does.
func (r *replica) observe(changes []machine.Change) {
	if !r.handles {
		return
	}
	for _, c := range changes {
		if j := r.jobs[c.Key]; j != nil && j.Entry.Work == c.Entry.Work {
			j.Entry = c.Entry
			continue
		}
		delete(r.jobs, c.Key)
		if c.Entry.Work.Kind != "" && r.senior(true) {
			j := &task{Change: c, backlog: len(r.input), state: r.state}
			j.resume = func() { r.after(0, func() { r.call(j) }) }
			r.jobs[c.Key] = j
			r.dispatch(j)
		}
	}
}

// dispatch calls the handler once all that is stored has been read, and all that is due has expired.
func (r *replica) dispatch(j *task) {
	r.after(r.w.latency(), func() {
		call, start := func() { r.call(j) }, r.clock()
		if r.w.bugs.workFirst {
			call()
			return
		}
		r.reach(uint64(len(r.input)), func() {
			if due, ok := r.state.NextDue(); ok && !due.After(start) {
				r.appendAndReach(call)
			} else {
				call()
			}
		})
	})
}

func (r *replica) call(j *task) {
	if r.jobs[j.Key] != j {
		r.w.counts[workCancelled]++
		return
	}
	again := func() {
		if r.jobs[j.Key] == j {
			r.after(r.w.upTo(2*time.Second), func() { r.dispatch(j) })
		}
	}
	answer := r.work(*j)
	if answer != nil && len(answer) == 0 {
		return
	}
	duration := r.w.latency
	if r.w.fault(2 * r.w.weather.handlerFault) {
		duration = r.w.outage
	}
	r.after(duration(), func() {
		switch {
		case answer == nil:
			again()
		case r.w.fault(2 * r.w.weather.handlerFault):
			r.crash(beforeAnswer)
		default:
			r.appendAndReach(again, answer)
		}
	})
}
