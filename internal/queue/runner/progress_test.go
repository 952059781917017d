package runner_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const stallAfter = 300 * time.Millisecond

func (r *replica) awaitStall(want bool) {
	r.w.Helper()
	hubtest.Eventually(r.w, "the stall to begin or end", func() bool { return errors.Is(r.Err(), runner.ErrStalled) == want })
}

func TestInputThatIsNotReadIsAStall(t *testing.T) {
	slow(t, "it waits for a stall")
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	stuck, release := context.WithCancel(w.ctx)
	defer release()
	r := w.start(runner.Config{Machine: tally{stepped: func() { <-stuck.Done() }}, StallAfter: stallAfter})
	w.put(command{Name: "a"})
	r.awaitStall(true)
	w.equal("the input has stalled", r.Stall().Input >= stallAfter, true)
	release()
	r.awaitStall(false)
}

func TestOutputThatIsNotSentIsAStall(t *testing.T) {
	slow(t, "it waits for a stall")
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	other := w.another()
	other.createInput()
	stuck, release := context.WithCancel(w.ctx)
	defer release()
	prepare := func(_ context.Context, out machine.Output) ([]byte, error) {
		<-stuck.Done()
		return out.Data, nil
	}
	r := w.start(runner.Config{Prepare: prepare, StallAfter: stallAfter})
	r.do(command{Name: "a", Send: other.subject})
	hubtest.Eventually(w, "the outputs to stall", func() bool { return r.Stall().Output >= stallAfter })
	r.awaitStall(true)
	release()
	r.awaitStall(false)
}
