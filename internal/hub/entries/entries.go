// Package entries is what the parts of the hub's state machine share: the layout of their keys, and typed access to values.
package entries

import (
	"fmt"
	"iter"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// The groups of keys. They are stored, so they never change. An agreement's group is its id, and no id starts with a
// control character. "\x00" belongs to package deadletter.
const (
	Bookmarks      = "\x01" // followed by the reader's name
	Secret         = "\x02"
	Members        = "\x03"
	counters       = "\x04"
	Hooks          = "\x05"
	Deliveries     = "\x06" // followed by the agreement's key
	DeliveryIDs    = "\x07" // followed by the agreement's key
	HookCount      = "\x08"
	Reminders      = "\x09" // followed by the reminder's key
	Authors        = "\x0e"
	PatternNames   = "\x0f" // followed by the author's name
	PatternSources = "\x10" // followed by the author's name
	SealKeys       = "\x15"
	Epoch          = "\x18"
	HandBacks      = "\x19"
	HeldLists      = "\x1a"
	HeldItems      = "\x1b" // followed by the awaited party's name
)

// Get returns an entry's value, or the zero value if there is no entry. An unreadable value fails the step.
func Get[T any](tx *machine.Tx, key machine.Key) (_ *T, found bool) {
	entry, found := tx.Get(key)
	if !found {
		return new(T), false
	}
	v, err := codec.Decode[T](entry.Value)
	tx.Fail(err)
	return v, true
}

// Read is Get outside a step, on the committed state.
func Read[T any](state *machine.State, key machine.Key) (_ *T, found bool, _ error) {
	entry, found, err := state.Get(key)
	if !found {
		return new(T), false, err
	}
	v, err := codec.Decode[T](entry.Value)
	return v, true, err
}

// Put stores a value in an open entry without a deadline.
func Put[T any](tx *machine.Tx, key machine.Key, v *T) {
	tx.Put(key, machine.Entry{Value: codec.Encode(v)})
}

// Add adds delta to a named counter, and returns the new count. With a delta of 0 it only reads.
func Add(tx *machine.Tx, counter string, delta int) int {
	key := machine.Key{Group: counters, Name: counter}
	n, _ := Get[int](tx, key)
	if delta != 0 {
		*n += delta
		Put(tx, key, n)
	}
	return *n
}

// Count reads a counter outside a step.
func Count(state *machine.State, counter string) (int, error) {
	n, _, err := Read[int](state, machine.Key{Group: counters, Name: counter})
	return *n, err
}

// After yields the open entries of a group whose names sort after a name.
func After(state *machine.State, group, name string) iter.Seq[machine.Change] {
	return func(yield func(machine.Change) bool) {
		for c := range state.Snapshot(machine.Key{Group: group, Name: name + "\x00"}) {
			if c.Key.Group != group || !yield(c) {
				return
			}
		}
	}
}

// Refusef returns the error by which a step refuses its input with a code. Any other error gets the code "invalid".
func Refusef(code agreement.Code, format string, args ...any) error {
	return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}
