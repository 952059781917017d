package bookmark_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/bookmark"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A step runs as a machine's only step.
type step func(*machine.Tx)

func (s *step) Step(tx *machine.Tx, _ machine.Input) { (*s)(tx) }
func (*step) Expire(*machine.Tx, machine.Key)        {}

// A world is a state in memory.
type world struct {
	*machine.Memory
	next step
	now  time.Time
}

func newWorld() *world {
	w := &world{now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)}
	w.Memory = machine.NewMemory(&w.next)
	return w
}

// run commits one step, and returns the error of the step or of the commit.
func (w *world) run(fn func(*machine.Tx) error) (refused error) {
	w.next = func(tx *machine.Tx) { refused = fn(tx) }
	_, err := w.Append(w.now, "in", []byte("{}"))
	return errors.Join(err, refused)
}

// code is what the sender of refused input is told, or "" for no error.
func code(err error) agreement.Code {
	if r, ok := errors.AsType[*agreement.Refusal](err); ok {
		return r.Code
	} else if err != nil {
		return agreement.CodeInvalid
	}
	return ""
}

func (w *world) set(reader agreement.Party, name string, position int) agreement.Code {
	return code(w.run(func(tx *machine.Tx) error {
		return bookmark.Step(tx, reader, fmt.Appendf(nil, `{"name": %q, "position": %d}`, name, position))
	}))
}

func (w *world) has(t *testing.T, reader agreement.Party, name string, want uint64) {
	t.Helper()
	if got, err := bookmark.Position(w.State, reader, name); got != want || err != nil {
		t.Errorf("%s of %s is at %d, %v; want %d", name, reader, got, err, want)
	}
}

func TestABookmarkOnlyMovesForward(t *testing.T) {
	w := newWorld()
	w.has(t, "buyer", "erp", 0)
	for _, c := range [][2]int{{17, 17}, {16, 17}, {18, 18}} {
		w.set("buyer", "ERP", c[0])
		w.has(t, "buyer", "erp", uint64(c[1]))
	}
	w.has(t, "seller", "erp", 0)
	w.has(t, "buyer", "other", 0)
}

func TestAMalformedBookmarkIsRefused(t *testing.T) {
	w := newWorld()
	for _, data := range []string{`7`, `{"name": "a b"}`, `{"name": "a", "position": -1}`, `{"name": "a", "positoin": 1}`} {
		err := w.run(func(tx *machine.Tx) error { return bookmark.Step(tx, "buyer", []byte(data)) })
		if code(err) != agreement.CodeInvalid || w.State.OpenCount() != 0 {
			t.Errorf("%s: got %v, and %d entries", data, err, w.State.OpenCount())
		}
	}
}

func TestEachReaderMayHaveAThousandBookmarks(t *testing.T) {
	w := newWorld()
	for i := range 2000 { // moving a bookmark does not count
		if refused := w.set("buyer", fmt.Sprint("n", i/2), i); refused != "" {
			t.Fatalf("bookmark %d is refused: %s", i/2, refused)
		}
	}
	if refused := w.set("buyer", "more", 1); refused != agreement.CodeLimit {
		t.Errorf("one too many gives %q", refused)
	}
	w.has(t, "buyer", "more", 0)
	w.set("buyer", "n0", 9)
	w.has(t, "buyer", "n0", 9)
	w.set("seller", "more", 1)
	w.has(t, "seller", "more", 1)
}
