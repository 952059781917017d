package engine

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/objectstore"
)

// An estimate that misses a field lets a step outgrow a commit, and such a step would block all input behind it.
func TestEstimatesCoverTheStoredBytes(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	data := Data(long)
	wait := eventlog.Wait{Type: long, Key: long, Source: long, ID: long, Got: data}
	event := eventlog.Event{Key: long, ID: long, Source: long, Error: long, Data: data}
	image := objectstore.BeforeImage{Value: data, Writer: long}
	image.Type, image.ID = long, long
	scope := Scope{
		Input: data, Output: data, Repair: &Repair{Data: data},
		Tasks: []Task{{
			Input: data, Output: data, Outline: data, Draft: data, Question: long, Holder: long, Given: data,
			Waits:        []eventlog.Wait{wait},
			Conversation: &Conversation{ID: long}, Choice: &Choice{Pattern: long, Implementation: long, Detail: long},
		}},
		Effects: []Effect{{Child: long, Input: data, Output: data, Write: &image}},
	}
	for name, size := range map[string]struct{ estimated, stored int }{
		"a wait":   {wait.Size(), len(codec.Encode(&wait))},
		"an event": {event.Weight(), len(codec.Encode(&event))},
		"a scope":  {scope.size(), len(codec.Encode(&scope))},
	} {
		if size.estimated < size.stored {
			t.Errorf("%s is estimated at %d bytes, and has %d", name, size.estimated, size.stored)
		}
	}
}

// spending is a machine that reports how much of the budget a step has spent on one write and one deletion.
type spending struct {
	Machine
	key   machine.Key
	spent *int
}

func (m spending) Step(tx *machine.Tx, in machine.Input) {
	s := m.newStep(tx)
	s.Put(m.key, machine.Entry{Value: in.Data})
	s.Delete(m.key)
	*m.spent = s.spent
}

func TestAStepsBudgetCountsKeysAndValues(t *testing.T) {
	long := strings.Repeat("x", 1000)
	m := spending{key: machine.Key{Group: long, Name: long}, spent: new(int)}
	batch := machine.NewState(nil).Begin(m)
	if _, err := batch.Read(machine.Message{Sequence: 1, Elements: [][]byte{[]byte(long)}}); err != nil {
		t.Fatal(err)
	}
	if want := 5 * len(long); *m.spent < want {
		t.Errorf("two keys and a value cost %d of the budget, want %d or more", *m.spent, want)
	}
}
