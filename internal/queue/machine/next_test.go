package machine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// counting makes each step depend on the last one for its entry, so that a stale read shows.
type counting struct{ scripted }

func (m counting) Step(tx *Tx, in Input) {
	for _, name := range []string{"a", "b", "c"} {
		entry, _ := tx.Get(Key{Name: name})
		open, _ := tx.GetOpen(Key{Name: name})
		tx.Announce("saw", fmt.Appendf(nil, "%s %.8s %v %.8s", name, entry.Value, entry.Closed, open.Value))
	}
	m.scripted.Step(tx, in)
}

func TestBatchesThatOverlapTheirCommitsDoWhatSerialOnesDo(t *testing.T) {
	overlapped, stopped := 0, 0
	for seed := range seeds(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var input []Message
		var want, got []Announcement
		serial := NewMemory(counting{})
		for i := range 40 {
			at, commands := i+random.IntN(4), make([]command, 1+random.IntN(3)) // the clock also goes back
			for j := range commands {
				commands[j] = command{Name: string(rune('a' + random.IntN(3))), Value: fmt.Sprint(i, ".", j), Closed: random.IntN(5) == 0}
				commands[j].Due, commands[j].Pad = random.IntN(2)*(at+random.IntN(8)), random.IntN(20)/19*batchBytes/2
			}
			input, want = append(input, message(uint64(i+1), at, commands...)), append(want, give(serial, at, commands...).Announcements...)
		}

		var journal []*Record
		state := NewState(func(sequence uint64) (*Record, error) { return journal[sequence-1], nil })
		var storing *Record
		apply := func() {
			if storing != nil {
				journal = append(journal, storing)
				must(0, state.Apply(storing))
			}
			storing = nil
		}
		for batch := state.Begin(counting{}); len(input) > 0; {
			if random.IntN(3) == 0 {
				apply()
			}
			done := must(batch.Read(input[0]))
			if done {
				input = input[1:]
			}
			switch {
			case batch.Empty():
				apply()
				batch, stopped = state.Begin(counting{}), stopped+1
			case !done || len(input) == 0 || random.IntN(2) == 0:
				if storing != nil {
					overlapped++
				}
				apply()
				record, announcements := batch.Seal()
				storing, batch, got = record, batch.Next(), append(got, announcements...)
			}
		}
		apply()
		if !slices.EqualFunc(got, want, func(a, b Announcement) bool { return a.Subject == b.Subject && string(a.Data) == string(b.Data) }) {
			t.Fatalf("seed %d: the steps differ", seed)
		}
		same(t, fmt.Sprint(slices.Collect(state.Snapshot(Key{})), state.Head().Time) == fmt.Sprint(slices.Collect(serial.State.Snapshot(Key{})), serial.State.Head().Time), "true")
	}
	if overlapped == 0 || stopped == 0 {
		t.Errorf("%d batches overlapped a commit, and %d stopped at a deadline", overlapped, stopped)
	}
}

type withReceipt struct {
	scripted
	receipt string
}

func (m withReceipt) Step(tx *Tx, _ Input) {
	tx.Send(Output{Subject: "out", Receipt: []byte(m.receipt)})
}

func TestAReceiptMustBeOneJSONObject(t *testing.T) {
	for receipt, want := range map[string]error{`{}`: nil, `{"cut":`: ErrMachine, `[{}]`: ErrMachine, `{}{}`: ErrMachine} {
		if _, err := NewState(nil).Begin(withReceipt{receipt: receipt}).Read(message(1, 0, command{})); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", receipt, err, want)
		}
	}
}

func TestAnOverlappingBatchStopsAtADeadlineAndNotBefore(t *testing.T) {
	committed := NewMemory(scripted{})
	give(committed, 0, command{Name: "a", Due: 5})
	for at, reads := range map[time.Time]bool{second(5).Add(-1): true, second(5): false} {
		uncommitted := NewState(nil).Begin(scripted{})
		must(uncommitted.Read(message(1, 0, command{Name: "a", Due: 5})))
		for _, next := range []*Batch{uncommitted.Next(), committed.State.Begin(scripted{}).Next()} {
			done := must(next.Read(Message{Sequence: 2, Time: at, Control: Tick}))
			same(t, []bool{done, !next.Empty()}, fmt.Sprint([]bool{reads, reads}))
		}
	}
}
