package runner_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// newClock gives a world a broker of its own, since a clock applies to every queue on its broker.
func newClock(t *testing.T) (*world, *runner.Clock) {
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	clock := runner.NewClock(w.js.Conn())
	t.Cleanup(clock.Close)
	return w, clock
}

func TestInputStoredBeforeASkipIsInTimeWhenItIsReadAfterIt(t *testing.T) {
	w, clock := newClock(t)
	w.createInput()
	due := clock.Now().Add(time.Hour)
	w.put(command{Name: "answered", Due: due}, command{Name: "late", Due: due})
	w.put(command{Name: "answered", Close: true})
	w.check(clock.Skip(w.ctx, 2*time.Hour))
	w.put(command{Name: "late", Close: true})

	r := w.start(runner.Config{})
	w.check(r.Sync(w.ctx))
	w.equal("expired", r.expired(), "[late]")
}

func TestAClockDoesNotSkipPastABusyRunnerAndSaysWhy(t *testing.T) {
	w, clock := newClock(t)
	prepare := func(ctx context.Context, _ machine.Output) ([]byte, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	w.start(runner.Config{Prepare: prepare}).do(command{Name: "a", Send: "elsewhere"})
	ended, cancel := context.WithCancel(w.ctx)
	cancel()
	err := clock.Skip(ended, time.Hour)
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "elsewhere is not delivered") {
		t.Errorf("got %v, want the output that waits", err)
	}
	if ahead := time.Until(clock.Now()); ahead > time.Minute {
		t.Errorf("the clock has skipped %v", ahead)
	}
}
