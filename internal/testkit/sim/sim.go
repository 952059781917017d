// Package sim runs the production state machines under faults, and checks the nine promises of docs/protocol.md.
// It has no API: its tests drive it, as docs/testing.md describes.
//
// One seed is one schedule: a storm of faults, then a calm in which everything must finish. The broker and the shell of
// package queues are modelled (broker, replica, lead, relay, work, tick), and know no machine. A [scene] adds queues,
// gives them input and judges what they commit, so a further machine needs only a further scene.
package sim

import (
	"fmt"
	"io"
	"runtime/debug"
)

// A scene is some machines, their users, and the checks on them.
type scene interface {
	// finish checks what must hold once nothing moves any more.
	finish()
}

type options struct {
	trace io.Writer
	bugs  bugs
	// strict holds mode none to promise 1, which it does not make.
	strict bool
}

// A cast adds scenes to the service's.
type cast func(hub *service) []scene

func agreements(hub *service) []scene {
	scenes := []scene{newListeners(hub), newTrade(hub)}
	submitOutcomes(hub)
	sendJunk(hub.w)
	return scenes
}

// run plays one schedule, adds what happened to counts, and returns the first broken promise.
func (c cast) run(seed uint64, o options, counts tally) (broken *violation) {
	defer catch(&broken)
	w := newWorld(seed, o, counts)
	hub := newService(w)
	scenes := append([]scene{hub}, c(hub)...)
	w.storm()
	w.play()
	for _, q := range w.queues {
		q.finish()
	}
	for _, s := range scenes {
		s.finish()
	}
	return nil
}

// A promise has its number in docs/protocol.md.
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

// broken ends the schedule.
func (p promise) broken(format string, args ...any) {
	panic(&violation{p, fmt.Sprintf(format, args...)})
}

// catch also takes a machine's panic, so that its seed is printed.
func catch(broken **violation) {
	switch p := recover().(type) {
	case nil:
	case *violation:
		*broken = p
	default:
		*broken = &violation{nothingVanishes, fmt.Sprintf("panic: %v\n%s", p, debug.Stack())}
	}
}

// must is for errors that would stop a machine, and so block all that follows.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		nothingVanishes.broken("a machine stops: %v", err)
	}
}
