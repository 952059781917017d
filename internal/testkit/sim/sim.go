// Package sim runs the production state machines under faults, and checks the nine promises of docs/protocol.md.
// It has no API: its tests drive it, as docs/testing.md describes.
//
// One seed is one schedule: a period of faults, then a quiet one in which everything must finish. The broker and the
// runner are modelled in broker.go, replica.go and leader.go, which know no machine. A [scenario] adds queues, gives them
// input and checks what they commit, so a further machine needs only a further scenario.
package sim

import (
	"fmt"
	"io"
	"runtime/debug"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A scenario is some machines, their users, and the checks on them.
type scenario interface {
	// finish checks what must hold once nothing moves any more.
	finish()
}

type options struct {
	trace io.Writer
	bugs  bugs
	// strict checks promise 1 in mode none too, which does not make that promise.
	strict bool
}

// A workload adds scenarios to that of the hub.
type workload func(hub *service) []scenario

func agreements(hub *service) []scenario {
	if hub.w.oneIn(credentialShare) {
		addCredentials(hub)
	}
	scenarios := []scenario{newListeners(hub), newTrade(hub)}
	submitOutcomes(hub)
	sendJunk(hub.w)
	return scenarios
}

// run plays one schedule, adds what happened to counts, and returns the first broken promise.
func (c workload) run(seed uint64, o options, counts tally) (broken *violation) {
	defer catch(&broken)
	w := newWorld(seed, o, counts)
	hub := newService(w)
	scenarios := append([]scenario{hub}, c(hub)...)
	w.planFaults()
	w.play()
	for _, q := range w.queues {
		q.finish()
	}
	for _, s := range scenarios {
		s.finish()
	}
	return nil
}

// A promise is numbered as in docs/protocol.md.
type promise int

const (
	oneResult promise = iota + 1
	earned
	itEnds
	readingLate
	storedFirst
	repeatsAreSafe
	inDoubt
	noDirtyData
	nothingVanishes
)

func (p promise) String() string {
	return fmt.Sprintf("promise %d (%s)", int(p), [...]string{
		"one result", "earned", "it ends", "reading late decides nothing", "nothing is announced before it is stored",
		"repeats are safe", "in doubt stays in doubt", "no dirty data", "nothing vanishes",
	}[p-1])
}

type violation struct {
	promise promise
	detail  string
}

func (v *violation) String() string { return fmt.Sprintf("%v is broken: %s", v.promise, v.detail) }

// broken ends the schedule with a violation.
func (p promise) broken(format string, args ...any) {
	panic(&violation{p, fmt.Sprintf(format, args...)})
}

// catch recovers a violation. It turns a machine's panic into one too, so that its seed is printed.
func catch(broken **violation) {
	switch p := recover().(type) {
	case nil:
	case *violation:
		*broken = p
	default:
		*broken = &violation{nothingVanishes, fmt.Sprintf("panic: %v\n%s", p, debug.Stack())}
	}
}

// must and check are for errors that would stop a machine, and so block all input that follows.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		nothingVanishes.broken("a machine stops: %v", err)
	}
}

// bugs are planted on purpose, to show that the checks can fail. None of them touches production code.
type bugs struct {
	noFencing          bool // a stale replica's record is appended all the same
	expireFirst        bool // what is due on the wall clock expires before the backlog is read
	announceFirst      bool // announcements go out before the commit
	workFirst          bool // work is handed out before the input is read to its end
	markDeliveredFirst bool // an output is marked as delivered before its recipient has stored it
	noTicks            bool // deadlines expire only when other input comes
	handOverFirst      bool // the application gets a document as agreed as soon as it has accepted it
	crashRejects       bool // a handler's crash counts as a rejection
	freshKeys          bool // each call of a handler has a new key
	faultFails         bool // a handler's lost answer counts as its failure
	trustOwnOutcome    bool // an engine takes its own outcome for the result
	densePositions     bool // after a restore, new results get the positions of lost ones
	forgetsIdentity    bool // one copy of a document is not known for what it is
	acceptsAll         bool // a bridge takes every result for a success
	wrap               func(machine.Machine) machine.Machine
}
