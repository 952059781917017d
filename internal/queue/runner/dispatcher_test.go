package runner_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestWork(t *testing.T) {
	onBoth(t,
		workWaitsForAProcessThatTakesItAndRunsOnce,
		failingWorkIsRetried,
		slowWorkBlocksNothingAndIsCancelledWithItsEntry,
		workCancelledDuringDowntimeIsNeverStarted,
		harmlessWorkFromABacklogIsNotStartedEither,
		anUnhurriedAnswerIsStoredWithoutAnotherWrite,
		harmlessWorkIsNotRepeatedAfterAHandOver,
		workGoesToTheLongestPrefixAndWaitsForASlot,
	)
}

// worker takes the kind "check". If do returns nil, its answer closes the entry.
func worker(do func(ctx context.Context, name string) error) runner.Config {
	return runner.Config{Kinds: []string{"check"}, Work: func(ctx context.Context, key machine.Key, _ machine.Entry) ([]byte, error) {
		return encode(command{Name: key.Group, Close: true}), do(ctx, key.Group)
	}}
}

func workWaitsForAProcessThatTakesItAndRunsOnce(w *world) {
	stepper := w.start(runner.Config{})
	stepper.do(command{Name: "a", Work: "check/order"})
	w.equal("taken", stepper.AnyReplicaTakes("check/order"), false)

	var calls atomic.Int32
	config := worker(func(context.Context, string) error { calls.Add(1); return nil })
	first := w.start(config)
	stepper.await("a", closed)
	w.equal("taken", stepper.AnyReplicaTakes("check/order"), true)
	first.stop()

	w.start(config).do(command{Name: "b", Work: "check/order"})
	stepper.await("b", closed)
	w.equal("calls", calls.Load(), 2)
}

func failingWorkIsRetried(w *world) {
	slow(w, "it waits for three retries")
	var calls atomic.Int32
	r := w.start(runner.Config{Kinds: []string{"check"}, Work: func(context.Context, machine.Key, machine.Entry) ([]byte, error) {
		switch calls.Add(1) {
		case 1:
			return nil, errors.New("the disk is full")
		case 2:
			panic("a bug in the handler")
		case 3:
			return []byte("not JSON"), nil
		}
		return encode(command{Name: "a", Close: true}), nil
	}})
	r.do(command{Name: "a", Work: "check"})
	w.equal("steps", countOf(r.await("a", closed)), 2)
	w.equal("calls", calls.Load(), 4)
}

func slowWorkBlocksNothingAndIsCancelledWithItsEntry(w *world) {
	began, cancelled := make(chan struct{}), make(chan struct{})
	r := w.start(worker(func(ctx context.Context, name string) error {
		if name == "slow" {
			close(began)
			<-ctx.Done()
			close(cancelled)
		}
		return ctx.Err()
	}))
	r.do(command{Name: "slow", Work: "check"})
	hubtest.Receive(w, "the slow work to begin", began)
	r.do(command{Name: "quick", Work: "check"})
	r.await("quick", closed)
	r.do(command{Name: "slow", Close: true})
	hubtest.Receive(w, "the slow work to be cancelled", cancelled)
}

func everyKind(string) bool { return true }

func anUnhurriedAnswerIsStoredWithoutAnotherWrite(w *world) {
	config := worker(func(context.Context, string) error { return nil })
	config.Harmless, config.Unhurried = everyKind, everyKind
	r := w.start(config)
	r.do(command{Name: "a", Work: "check"})
	w.equal("steps", countOf(r.await("a", closed)), 2)
}

func harmlessWorkIsNotRepeatedAfterAHandOver(w *world) {
	var calls atomic.Int32
	began := make(chan struct{}, 2)
	config := worker(func(ctx context.Context, _ string) error {
		began <- struct{}{}
		if calls.Add(1) == 1 {
			<-ctx.Done() // so its answer is stored while its replica stops, and is not read there
		}
		return nil
	})
	config.Harmless, config.Unhurried = everyKind, everyKind
	first := w.start(config)
	config.Kinds = []string{"check", "marker"}
	second := w.start(config)
	hubtest.Eventually(w, "they know of each other", func() bool { return first.AnyReplicaTakes("marker") })
	first.do(command{Name: "a", Work: "check"})
	hubtest.Receive(w, "the work to begin", began)
	first.stop()
	second.await("a", closed)
	second.stop()
	w.equal("calls", calls.Load(), 1)
}

func workCancelledDuringDowntimeIsNeverStarted(w *world)  { cancelDuringDowntime(w, nil) }
func harmlessWorkFromABacklogIsNotStartedEither(w *world) { cancelDuringDowntime(w, everyKind) }

func cancelDuringDowntime(w *world, harmless func(string) bool) {
	slow(w, "it writes a megabyte, and waits for a deadline")
	earlier := w.start(runner.Config{})
	earlier.do(command{Name: "withdrawn", Work: "check"}, command{Name: "overdue", Work: "check"}, command{Name: "alive", Work: "check"})
	earlier.stop()
	w.put(command{Name: "late", Work: "check"})
	for i := range 5 { // several commits' worth, so that the cancellation comes well after the work
		w.put(command{Name: fmt.Sprint(i), Pad: 200 << 10})
	}
	due := time.Now().Add(300 * time.Millisecond)
	w.put(command{Name: "late", Close: true})
	w.put(command{Name: "withdrawn", Close: true}, command{Name: "overdue", Work: "check", Due: due})
	pass(due)

	started := make(chan string, 9)
	config := worker(func(_ context.Context, name string) error { started <- name; return nil })
	config.Harmless = harmless
	r := w.start(config)
	r.await("alive", closed)
	r.stop()
	w.equal("started", []any{<-started, len(started)}, "[alive 0]")
}

func workGoesToTheLongestPrefixAndWaitsForASlot(w *world) {
	done := make(chan string, 9)
	general := w.start(worker(func(_ context.Context, name string) error { done <- "general " + name; return nil }))
	var slots atomic.Int32
	config := worker(func(_ context.Context, name string) error { done <- "special " + name; return nil })
	config.Kinds, config.Slots = []string{"check/order", "marker"}, func(string) int { return int(slots.Load()) }
	special := w.start(config)
	hubtest.Eventually(w, "they know of each other", func() bool { return general.AnyReplicaTakes("marker") })

	special.do(command{Name: "never due", Work: "check/order"}, command{Name: "due", Work: "check/order", Due: time.Now().Add(time.Hour)})
	general.do(command{Name: "other", Work: "check/invoice"})
	general.await("other", closed)
	slots.Store(1)
	special.Wake()
	general.await("never due", closed)
	w.equal("order", []string{<-done, <-done, <-done}, "[general other special due special never due]")
}
