package entries_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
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

func TestGetReturnsWhatPutHasStored(t *testing.T) {
	w, key := newWorld(), machine.Key{Group: "g"}
	_ = w.run(func(tx *machine.Tx) error {
		if v, found := entries.Get[string](tx, key); found || *v != "" {
			t.Errorf("an absent entry is %q, %v", *v, found)
		}
		entries.Put(tx, key, new("value"))
		return nil
	})
	_ = w.run(func(tx *machine.Tx) error {
		if v, found := entries.Get[string](tx, key); !found || *v != "value" {
			t.Errorf("got %q, %v", *v, found)
		}
		return nil
	})
	if v, found, err := entries.Read[string](w.State, key); !found || *v != "value" || err != nil {
		t.Errorf("Read gives %q, %v, %v", *v, found, err)
	}
	if v, found, err := entries.Read[string](w.State, machine.Key{}); found || *v != "" || err != nil {
		t.Errorf("Read of an absent entry gives %q, %v, %v", *v, found, err)
	}
	if _, _, err := entries.Read[int](w.State, key); !errors.Is(err, machine.ErrDamaged) {
		t.Errorf("Read of an unreadable value gives %v", err)
	}
	err := w.run(func(tx *machine.Tx) error {
		entries.Get[int](tx, key)
		return nil
	})
	if !errors.Is(err, machine.ErrDamaged) {
		t.Errorf("an unreadable value gives %v", err)
	}
}

func TestCountersAreSeparateAndReadingStoresNothing(t *testing.T) {
	w := newWorld()
	for _, c := range []struct {
		counter              string
		delta, want, entries int
	}{{"a", 0, 0, 0}, {"a", 2, 2, 1}, {"b", 1, 1, 2}, {"a", -1, 1, 2}, {"a", 0, 1, 2}} {
		var got int
		err := w.run(func(tx *machine.Tx) error {
			got = entries.Add(tx, c.counter, c.delta)
			return nil
		})
		if err != nil || got != c.want || w.State.OpenCount() != c.entries {
			t.Errorf("%+v: got %d in %d entries, %v", c, got, w.State.OpenCount(), err)
		}
	}
}

func TestAfterStaysInItsGroup(t *testing.T) {
	w := newWorld()
	_ = w.run(func(tx *machine.Tx) error {
		for _, key := range [][2]string{{"f", "z"}, {"g", "a"}, {"g", "ab"}, {"g", "b"}, {"g", "c"}, {"gg", "a"}} {
			entries.Put(tx, machine.Key{Group: key[0], Name: key[1]}, new(0))
		}
		return nil
	})
	for after, want := range map[string][]string{"": {"a", "ab", "b"}, "a": {"ab", "b", "c"}, "b": {"c"}, "c": nil} {
		var got []string
		for c := range entries.After(w.State, "g", after) {
			got = append(got, c.Key.Name)
			if len(got) == 3 {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("after %q: got %q, want %q", after, got, want)
		}
	}
}

func TestRefusefCarriesItsCode(t *testing.T) {
	r, ok := errors.AsType[*agreement.Refusal](entries.Refusef(agreement.CodeLimit, "%d too many", 1))
	if !ok || r.Code != agreement.CodeLimit || r.Message != "1 too many" {
		t.Errorf("got %+v", r)
	}
}
