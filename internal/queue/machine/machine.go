// Package machine is the pure half of a queued transaction:
//
//	read input in order -> step(state, input, log time) -> record {cursor, changes, outputs}
//
// It has no clock, no goroutine and no broker. Package runner runs a [Machine] on JetStream, and [Memory] runs the same
// code in a test.
package machine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Machine is a deterministic state machine. It keeps nothing itself: all state goes through the [Tx]. A step may be run
// and discarded any number of times before one run of it is committed.
type Machine interface {
	// Step processes one element of input. It must return without failing for any input, however bad.
	Step(tx *Tx, in Input)
	// Expire is called when log time reaches an entry's Due. It must close the entry, or move or clear Due.
	Expire(tx *Tx, key Key)
}

// A Resumer is a Machine that replaces a [Hold] by one of its own, with [Tx.EndHold], and so must see each [Resume].
type Resumer interface {
	// Resume may be called more than once for one message.
	Resume(tx *Tx)
}

// A Parser is a Machine whose steps begin with work that needs no state, such as verifying a signature. A runner does that
// ahead of the steps, on several cores.
type Parser interface {
	// Parse returns the step for an element, or nil for [Machine.Step]. Both must have the same effect.
	Parse(in Input) Step
}

// A Step is [Machine.Step] for one input.
type Step func(*Tx)

// A Key names an entry. The entries of one Group can be listed together, open or closed.
type Key struct{ Group, Name string }

func (k Key) compare(o Key) int {
	if c := strings.Compare(k.Group, o.Group); c != 0 {
		return c
	}
	return strings.Compare(k.Name, o.Name)
}

// An Entry is one piece of a machine's state. Open entries live in memory, unless an [Archiver] lets them leave.
// A closed one costs 16 bytes of index, in memory or in an [Archive], and is read from the journal on demand.
type Entry struct {
	Value  []byte    // never modified once stored
	Due    time.Time // when Expire is called; zero for never
	Work   Work      // application code that the entry waits for; zero for none
	Closed bool
	// Deleted is seen only in a [Change], after [Tx.Delete]. Closed is set too.
	Deleted bool
}

// Work asks for application code to run outside the step. It is repeated until a step changes the entry's Work, as the
// step that reads its answer does. Changing or clearing it cancels a run that has begun.
type Work struct {
	Kind string // selects the processes that can take it
	ID   string // tells consecutive work items of one kind apart
}

// An Output is an element for another queue's input. It is relayed after the commit, at least once.
type Output struct {
	Subject string
	Data    []byte
	// Receipt, if set, is a JSON object that comes back as input once Data is stored, and so with a later log time.
	Receipt []byte
}

// An Announcement is a plain publish after the commit. It is not journalled, and can be missed.
type Announcement struct {
	Subject string
	Data    []byte
	Trace   string // W3C traceparent, or ""
}

// A Position is the place of one element in the input: its message, and its index there.
type Position struct {
	Sequence uint64 `json:"sequence"`
	Element  int    `json:"element"`
}

// Compare orders positions as the input does.
func (p Position) Compare(o Position) int {
	return cmp.Or(cmp.Compare(p.Sequence, o.Sequence), cmp.Compare(p.Element, o.Element))
}

func (p Position) String() string { return fmt.Sprintf("%d.%d", p.Sequence, p.Element) }

// An Input is one element of one stored message.
type Input struct {
	Subject  string
	Data     []byte
	Position Position
	Trace    string // the message's W3C traceparent header, unchecked
}

var (
	// ErrDamaged means that stored history is missing or unreadable. Going on could change a decision.
	ErrDamaged = errors.New("the store is damaged")
	// ErrNewer means that a later release wrote the store.
	ErrNewer = errors.New("the store was written by a newer release")
	// ErrMachine means that a Machine broke its contract.
	ErrMachine = errors.New("faulty state machine")
)
