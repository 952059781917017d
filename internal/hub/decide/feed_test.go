package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
)

func TestPositionsJumpAtARestoreAndALostOneLeadsToTheFirstNewResult(t *testing.T) {
	// All is read in one commit, so an epoch must begin at its exact place there.
	var record *machine.Record
	state := machine.NewState(func(uint64) (*machine.Record, error) { return record, nil })
	batch, sequence := state.Begin(decide.Machine{}), uint64(0)
	read := func(subject string, data []byte) {
		sequence++
		must(batch.Read(machine.Message{Sequence: sequence, Time: time.Unix(1, 0), Subject: subject, Elements: [][]byte{data}}))
	}
	const first, empty, current = 1_000_000, 2_000_000, 3_000_000
	for i, results := range []int{2, 3, 0, 1} {
		if i > 0 {
			read("_queues.syn_hub.self", decide.RestoreRecord(time.Unix(1, 0), time.Date(2026, 1, 1, 0, 0, i, 0, time.UTC)))
		}
		for range results {
			const outcome = `{"id": "%d", "parties": ["buyer", "seller"], "outcome": "failure"}`
			read("syn.outcome.buyer", fmt.Appendf(nil, outcome, sequence))
		}
	}
	record, _ = batch.Seal()
	must(0, state.Apply(record))

	feed := must(decide.ReadFeed(state, "buyer"))
	afterFirst, afterLast := decide.Range{Epoch: first, First: first + 1, After: 2, Last: 5}, decide.Range{
		Epoch: current, First: current + 1, After: 5, Last: 6,
	}
	for position, want := range map[uint64]decide.Range{
		0: {First: 1, Last: 2}, 1: {First: 2, After: 1, Last: 2}, 2: afterFirst, 7: afterFirst,
		first + 2: {Epoch: first, First: first + 3, After: 4, Last: 5},
		first + 3: afterLast, first + 9: afterLast, empty + 4: afterLast, current + 1: {After: 6, Last: 6},
	} {
		if got, reached := feed.After(position); got != want || !reached {
			t.Errorf("after %d: got %+v, %v; want %+v", position, got, reached, want)
		}
	}
	if _, reached := feed.After(current + 2); reached || feed.Last() != current+1 {
		t.Errorf("the feed ends at %d, and a position beyond that is reached: %v", feed.Last(), reached)
	}
	if got, _ := feed.Dense().After(4); got != (decide.Range{First: 5, After: 4, Last: 6}) || feed.Dense().Last() != 6 {
		t.Errorf("dense positions give %+v", got)
	}
	if _, reached := must(decide.ReadFeed(state, "bank")).After(5); !reached {
		t.Error("a feed whose results were all lost refuses their positions")
	}
}
