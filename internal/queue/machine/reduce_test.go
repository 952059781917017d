package machine_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A copier stores and sends its input under the subject's name. It closes the entry if the input is "close".
type copier struct{}

func (copier) Step(tx *machine.Tx, in machine.Input) {
	tx.Put(machine.Key{Group: in.Subject}, machine.Entry{Value: in.Data, Closed: string(in.Data) == "close"}, "feed")
	tx.Send(machine.Output{Subject: in.Subject, Data: in.Data})
}

func (copier) Expire(*machine.Tx, machine.Key) {}

func TestAReducedStateKeepsOnlyWhatItsReducerReturns(t *testing.T) {
	reducer := &machine.Reducer{
		Entry: func(c machine.Change) []byte {
			if string(c.Entry.Value) == "drop" {
				return nil
			}
			return c.Entry.Value[:1]
		},
		Output: func(o machine.Output) []byte { return bytes.ToUpper(o.Data[:1]) },
	}
	whole, applied := machine.NewState(nil), machine.NewState(nil).ReducedBy(reducer)
	for i, in := range [][2]string{{"a", "one"}, {"b", "two"}, {"c", "three"}, {"a", "four"}, {"b", "drop"}, {"c", "close"}} {
		batch := whole.Begin(copier{})
		_, err := batch.Read(machine.Message{Sequence: uint64(i + 1), Subject: in[0], Elements: [][]byte{[]byte(in[1])}})
		record, _ := batch.Seal()
		if err := errors.Join(err, whole.Apply(record), applied.Apply(record)); err != nil {
			t.Fatal(err)
		}
	}
	loaded := machine.NewState(nil).ReducedBy(reducer)
	for part := range whole.Checkpoint() {
		if err := loaded.Load(part); err != nil {
			t.Fatal(err)
		}
	}
	for name, state := range map[string]*machine.State{"applied": applied, "loaded": loaded} {
		got := ""
		for c := range state.Snapshot(machine.Key{}) {
			got += fmt.Sprintf("%s=%s ", c.Key.Group, c.Entry.Value)
		}
		for _, u := range state.Undelivered(0, 10) {
			got += string(u.Data)
		}
		_, closed, _ := state.Get(machine.Key{Group: "c"})
		if got != "a=f OTTFDC" || closed || state.FeedLength("feed") != 0 || state.Head() != whole.Head() {
			t.Errorf("%s: got %q at %v, a closed entry: %v, a feed of %d",
				name, got, state.Head(), closed, state.FeedLength("feed"))
		}
	}
}
