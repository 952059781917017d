package runner_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestCounterpartsWhoseWorkHangsLeaveSlotsForAFurtherOne(t *testing.T) {
	for _, c := range []struct{ slots, first, counterparts int }{{1, 1, 1}, {2, 1, 2}, {4, 3, 2}, {32, 21, 7}, {512, 336, 69}} {
		var held []int
		for running := 0; running < c.slots; {
			own := 0
			for runner.MayStart(own, running, c.slots) {
				own++
				running++
			}
			held = append(held, own)
		}
		if held[0] != c.first || len(held) != c.counterparts {
			t.Errorf("%d slots are shared as %v, want %d for the first of %d", c.slots, held, c.first, c.counterparts)
		}
	}
}

func TestOneOwnersHangingWorkBlocksNoOtherOwners(t *testing.T) {
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	began := make(chan string, 20)
	config := worker(func(ctx context.Context, name string) error {
		if name[0] == 's' {
			began <- name
			<-ctx.Done()
		}
		return ctx.Err()
	})
	config.Slots, config.Owner = func(string) int { return 4 }, func(key machine.Key) string { return key.Group[:1] }
	r := w.start(config)
	for i := range 10 {
		r.do(command{Name: fmt.Sprint("slow", i), Work: "check"})
	}
	for range 3 {
		hubtest.Receive(w, "slow work to begin", began)
	}
	r.do(command{Name: "quick1", Work: "check"}, command{Name: "quick2", Work: "check"})
	r.await("quick1", closed)
	r.await("quick2", closed)
	w.equal("further slow work", len(began), 0)

	r.do(command{Name: "slow0", Close: true})
	w.equal("the next in its freed slot", hubtest.Receive(w, "slow work to begin", began), "slow3")
}
