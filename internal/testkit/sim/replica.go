package sim

import (
	"slices"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	fromCheckpoint = newKind("recovery from a checkpoint")
	noHandler      = newKind("start without a handler")
)

// A replica is one life of a process, as [queues.Runner] is.
type replica struct {
	*queue
	name    string
	state   *machine.State
	skew    time.Duration
	handles bool

	dead        bool
	frozenUntil time.Duration
	usurpsUntil time.Duration // it hears no heartbeats, and believes that it is alone
	following   bool
	leader      *leader

	jobs    map[machine.Key]*task
	waiters []waiter
}

type waiter struct {
	sequence uint64
	then     func()
}

// start recovers a replica from the last checkpoint and the journal.
func (q *queue) start(name string) {
	w := q.w
	r := &replica{queue: q, name: name, state: machine.NewState(q.archive), handles: q.work != nil, jobs: map[machine.Key]*task{}}
	if w.oneIn(4) {
		r.skew = w.drift()
	}
	if r.handles && w.fault(w.weather.handlerFault) {
		w.note(noHandler, name)
		r.handles = false
		w.after(w.upTo(longestFault), func() { r.stop(0) })
	}
	if q.checkpoint != nil {
		w.note(fromCheckpoint, name)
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

// insist repeats a write until it is confirmed. A write that has left is not stopped by a crash.
func (r *replica) insist(store, then func()) {
	r.w.request(store, func(confirmed bool) {
		r.run(func() {
			if confirmed {
				then()
			} else {
				r.insist(store, then)
			}
		})
	})
}

// survives is a boundary at which the process may crash. It may also freeze there, which shows at its next wait.
func (r *replica) survives(boundary kind) bool {
	if r.w.fault(r.w.weather.crash) {
		if r.w.oneIn(4) {
			r.freeze()
		} else {
			r.crash(boundary)
		}
	}
	return !r.dead
}

func (r *replica) crash(k kind) {
	if !r.dead {
		r.w.note(k, r.name)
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
		r.w.note(froze, r.name)
		r.frozenUntil = max(r.frozenUntil, r.w.now+r.w.outage())
		r.w.after(r.frozenUntil-r.w.now, r.elect)
		r.elect()
	}
}

func (r *replica) usurp() {
	if !r.dead && r.leader == nil {
		r.w.note(usurped, r.name)
		r.usurpsUntil = r.w.now + r.w.outage()
		r.after(0, r.takeTurn)
		r.after(r.usurpsUntil-r.w.now, r.takeTurn)
	}
}

// elect lets each replica notice, in its own time, that the members have changed.
func (q *queue) elect() {
	for _, r := range q.replicas {
		r.after(q.w.upTo(300*time.Millisecond), r.takeTurn)
	}
}

// senior reports whether r believes that it is the longest-serving replica, of all or of those with a handler.
func (r *replica) senior(needsHandler bool) bool {
	for _, other := range r.replicas {
		if (other.handles || !needsHandler) && (other == r || !other.dead && other.frozenUntil <= r.w.now && r.usurpsUntil <= r.w.now) {
			return other == r
		}
	}
	return false
}

func (r *replica) takeTurn() {
	if senior := r.senior(false); !senior || r.leader == nil {
		r.leader = nil
		r.catchUp()
		if senior {
			r.lead()
		}
	}
	r.observe(slices.Collect(r.state.Snapshot(machine.Key{})))
}

// follow keeps a standby behind the journal, by a little or by much.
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
	r.insist(func() { sequence = r.append(r.self, elements...) }, func() { r.reach(sequence, then) })
}
