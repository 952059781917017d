package sim

import (
	"slices"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	fromCheckpoint = newKind("recovery from a checkpoint")
	noHandler      = newKind("start without a handler")
	beforeAnswer   = newKind("crash between work and its answer")
	workCancelled  = newKind("work cancelled by waiting input")
)

// A replica is one process that runs a queue, from its start until its crash.
type replica struct {
	*queue
	name          string
	state         *machine.State
	skew          time.Duration
	handles       bool // it has the handlers for the queue's work
	dead          bool
	frozenUntil   time.Duration
	isolatedUntil time.Duration // until then it gets no heartbeats, and believes that it is alone
	following     bool
	leader        *leader // nil for a standby
	items         map[machine.Key]*workItem
	waiters       []waiter
}

type waiter struct {
	sequence uint64
	then     func()
}

// start recovers a replica from the last checkpoint and the journal.
func (q *queue) start(name string) {
	w := q.w
	r := &replica{queue: q, name: name, state: machine.NewState(q.archive), items: map[machine.Key]*workItem{}}
	r.handles = q.work != nil
	if w.oneIn(4) {
		r.skew = w.drift()
	}
	if r.handles && w.fault(w.rates.handlerFault) {
		w.record(noHandler, name)
		r.handles = false
		w.after(w.upTo(longestFault), func() { r.stop(0) })
	}
	if q.checkpoint != nil {
		w.record(fromCheckpoint, name)
	}
	for _, part := range q.checkpoint {
		check(r.state.Load(part))
	}
	q.replicas = append(slices.DeleteFunc(q.replicas, func(old *replica) bool { return old.name == name }), r)
	r.catchUp()
	q.elect()
}

func (r *replica) clock() time.Time { return epoch.Add(r.w.now + r.skew) }

// run does something in this process: never if it is dead, and later if it is frozen.
func (r *replica) run(do func()) {
	switch {
	case r.dead:
	case r.w.now < r.frozenUntil:
		r.after(r.frozenUntil-r.w.now+r.w.upTo(time.Millisecond), do)
	default:
		do()
	}
}

func (r *replica) after(d time.Duration, do func()) { r.w.after(d, func() { r.run(do) }) }

// writeUntilConfirmed repeats a write. One that has been sent is not stopped by a crash.
func (r *replica) writeUntilConfirmed(store, then func()) {
	r.w.request(store, func(confirmed bool) {
		r.run(func() {
			if confirmed {
				then()
			} else {
				r.writeUntilConfirmed(store, then)
			}
		})
	})
}

// survives marks a point at which the process may crash, and reports whether it is still alive. It may also freeze there,
// which takes effect at its next wait.
func (r *replica) survives(boundary eventKind) bool {
	if r.w.fault(r.w.rates.crash) {
		if r.w.oneIn(4) {
			r.freeze()
		} else {
			r.crash(boundary)
		}
	}
	return !r.dead
}

func (r *replica) crash(k eventKind) {
	if !r.dead {
		r.w.record(k, r.name)
		r.stop(r.w.outage())
	}
}

func (r *replica) stop(down time.Duration) {
	if !r.dead {
		r.dead, r.leader = true, nil
		r.w.after(down, func() { r.start(r.name) })
		r.elect()
	}
}

func (r *replica) freeze() {
	if !r.dead {
		r.w.record(froze, r.name)
		r.frozenUntil = max(r.frozenUntil, r.w.now+r.w.outage())
		r.w.after(r.frozenUntil-r.w.now, r.elect)
		r.elect()
	}
}

func (r *replica) isolate() {
	if !r.dead && r.leader == nil {
		r.w.record(secondLeader, r.name)
		r.isolatedUntil = r.w.now + r.w.outage()
		r.after(0, r.chooseRole)
		r.after(r.isolatedUntil-r.w.now, r.chooseRole)
	}
}

// elect lets each replica notice, after a delay of its own, that the set of live replicas has changed.
func (q *queue) elect() {
	for _, r := range q.replicas {
		r.after(q.w.upTo(300*time.Millisecond), r.chooseRole)
	}
}

// believesItLeads reports whether r is the longest-running replica that it can see, of all or of those with handlers.
func (r *replica) believesItLeads(needsHandler bool) bool {
	for _, other := range r.replicas {
		visible := other == r || !other.dead && other.frozenUntil <= r.w.now && r.isolatedUntil <= r.w.now
		if visible && (other.handles || !needsHandler) {
			return other == r
		}
	}
	return false
}

func (r *replica) chooseRole() {
	if leads := r.believesItLeads(false); !leads || r.leader == nil {
		r.leader = nil
		r.catchUp()
		if leads {
			r.lead()
		}
	}
	r.observe(slices.Collect(r.state.Snapshot(machine.Key{})))
}

// follow lets a standby apply the journal, after a short or a long lag.
func (r *replica) follow() {
	if r.leader != nil || r.following {
		return
	}
	r.following = true
	r.after(r.w.latency(), func() {
		r.following = false
		if r.leader == nil {
			r.catchUp()
		}
	})
}

func (r *replica) catchUp() {
	for _, e := range r.journal[r.state.Head().Sequence:] {
		r.apply(e.record)
	}
}

func (r *replica) apply(record *machine.Record) {
	check(r.state.Apply(record))
	r.observe(record.Changes)
	r.waiters = slices.DeleteFunc(r.waiters, func(w waiter) bool {
		if record.Cursor.Sequence > w.sequence {
			r.after(0, w.then)
		}
		return record.Cursor.Sequence > w.sequence
	})
}

// reach waits until the input with this sequence has been read.
func (r *replica) reach(sequence uint64, then func()) {
	if r.state.Head().Cursor.Sequence > sequence {
		then()
	} else {
		r.waiters = append(r.waiters, waiter{sequence, then})
	}
}

// appendAndReach stores elements, or a tick, in the replica's own input, and waits until they have been read.
func (r *replica) appendAndReach(then func(), elements ...[]byte) {
	var sequence uint64
	r.writeUntilConfirmed(func() { sequence = r.append(r.self, elements...) }, func() { r.reach(sequence, then) })
}

// A workItem is what an entry asks application code to do.
type workItem struct {
	machine.Change
	// backlog is the length of the input when the replica learnt of the work.
	backlog int
	// state is the replica's. resume runs the work again, after it has returned blocked.
	state  *machine.State
	resume func()
}

// blocked is what work returns while it waits for something else.
var blocked = []byte{}

// observe starts the work that entries ask for, and drops what they no longer want, as the real runner does.
func (r *replica) observe(changes []machine.Change) {
	if !r.handles {
		return
	}
	for _, c := range changes {
		if j := r.items[c.Key]; j != nil && j.Entry.Work == c.Entry.Work {
			j.Entry = c.Entry
			continue
		}
		delete(r.items, c.Key)
		if c.Entry.Work.Kind != "" && r.believesItLeads(true) {
			j := &workItem{Change: c, backlog: len(r.input), state: r.state}
			j.resume = func() { r.after(0, func() { r.call(j) }) }
			r.items[c.Key] = j
			r.dispatch(j)
		}
	}
}

// dispatch calls the handler once all that is stored has been read, and all that is due has expired.
func (r *replica) dispatch(j *workItem) {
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

func (r *replica) call(j *workItem) {
	if r.items[j.Key] != j {
		r.w.counts[workCancelled]++
		return
	}
	again := func() {
		if r.items[j.Key] == j {
			r.after(r.w.upTo(2*time.Second), func() { r.dispatch(j) })
		}
	}
	answer := r.work(*j)
	if answer != nil && len(answer) == 0 {
		return
	}
	duration := r.w.latency
	if r.w.fault(2 * r.w.rates.handlerFault) {
		duration = r.w.outage
	}
	r.after(duration(), func() {
		switch {
		case answer == nil:
			again()
		case r.w.fault(2 * r.w.rates.handlerFault):
			r.crash(beforeAnswer)
		default:
			r.appendAndReach(again, answer)
		}
	})
}
