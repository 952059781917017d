package runner_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestCommit(t *testing.T) {
	onBoth(t,
		waitingInputSharesOneCommit,
		concurrentWritersShareMessagesAndLearnTheirPositions,
		badElementIsRefusedBeforeItSpoilsAPack,
		commitWhoseAckIsLostCountsOnce,
		staleReplicaIsFencedAndCatchesUp,
		standbyTakesOverFromOneThatLeaves,
		replacedReplicaStandsByWhenItReturns,
		crashInsideAnArrayOf5000LosesAndRepeatsNothing,
	)
}

func waitingInputSharesOneCommit(w *world) {
	w.createInput()
	var last uint64
	for range 50 {
		last = w.put(command{Name: "a"})
	}
	link := w.hub.Link()
	frozen := link.At(hubtest.Freeze, hubtest.ReplyTo(hubtest.Publishing(".journal")))
	r := w.startOn(link.Connect(), runner.Config{})
	hubtest.Receive(w, "the first commit", frozen)
	link.Heal()
	w.check(r.AwaitInput(w.ctx, last))
	w.equal("count", r.count("a"), 50)
	if commits := r.State().Head().Sequence; commits > 25 {
		w.Errorf("50 waiting messages took %d commits", commits)
	}
}

func concurrentWritersShareMessagesAndLearnTheirPositions(w *world) {
	r := w.start(runner.Config{})
	positions := make([]machine.Position, 300)
	var writers sync.WaitGroup
	for i := range positions {
		writers.Go(func() {
			var err error
			positions[i], err = w.writer.Append(w.ctx, encode(command{Name: fmt.Sprint(i)}))
			w.equal("append", err, nil)
		})
	}
	writers.Wait()
	messages := map[uint64]bool{}
	for i, at := range positions {
		messages[at.Sequence] = true
		element, err := r.Input(w.ctx, at)
		w.check(err)
		w.equal("the element at "+at.String(), element, encode(command{Name: fmt.Sprint(i)}))
	}
	if len(messages) > len(positions)/2 {
		w.Errorf("%d appends took %d messages", len(positions), len(messages))
	}
}

func badElementIsRefusedBeforeItSpoilsAPack(w *world) {
	w.createInput()
	object := func(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	for _, element := range []string{``, `{"a":`, `[{},{}]`, `{},{}`, object(1<<20 + 1)} {
		if _, err := w.writer.Append(w.ctx, []byte(element)); err == nil {
			w.Errorf("%.20q was taken", element)
		}
	}
	w.equal("messages", w.stream("input").CachedInfo().State.Msgs, 0)
	_, err := w.writer.Append(w.ctx, []byte(object(1<<20)))
	w.equal("the largest element", err, nil)
}

func commitWhoseAckIsLostCountsOnce(w *world) {
	slow(w, "it waits for a request to time out")
	link := w.hub.Link()
	r := w.startOn(link.Connect(), runner.Config{})
	lost := link.At(hubtest.Drop, hubtest.ReplyTo(hubtest.Publishing(".journal")))
	r.do(command{Name: "a"})
	hubtest.Receive(w, "the ack to be lost", lost)
	w.equal("count", r.count("a"), 1)
	w.equal("records", w.stream("journal").CachedInfo().State.Msgs, 1)
}

func staleReplicaIsFencedAndCatchesUp(w *world) {
	link := w.hub.Link()
	stale := w.startOn(link.Connect(), runner.Config{})
	frozen := link.At(hubtest.Freeze, hubtest.Publishing(".journal"))
	w.put(command{Name: "a"})
	hubtest.Receive(w, "the commit to freeze", frozen)

	w.put(command{Name: "a"})
	other := w.start(runner.Config{})
	other.do(command{Name: "a"})
	link.Heal()
	stale.do(command{Name: "a"})
	w.check(other.Sync(w.ctx))
	w.equal("counts", []int{stale.count("a"), other.count("a")}, []int{4, 4})
	w.equal("heads", stale.State().Head(), other.State().Head())
}

func standbyTakesOverFromOneThatLeaves(w *world) {
	first, second := w.start(runner.Config{}), w.start(runner.Config{})
	hubtest.Eventually(w, "only the first is the leader", func() bool { return first.IsLeader() && !second.IsLeader() })
	second.do(command{Name: "a"})
	first.stop()
	second.do(command{Name: "a"})
	w.equal("count", second.count("a"), 2)
	if err := first.AwaitInput(w.ctx, 99); !errors.Is(err, runner.ErrStopped) {
		w.Errorf("waiting on a stopped runner: got %v", err)
	}
}

func replacedReplicaStandsByWhenItReturns(w *world) {
	slow(w, "it waits for a replica to time out")
	link := w.hub.Link()
	first, second := w.startOn(link.Connect(), runner.Config{}), w.start(runner.Config{})
	hubtest.Eventually(w, "only the first is the leader", func() bool { return first.IsLeader() && !second.IsLeader() })
	link.Cut()
	second.do(command{Name: "a"})
	link.Heal()
	hubtest.Eventually(w, "only the second is the leader", func() bool { return second.IsLeader() && !first.IsLeader() })
	first.do(command{Name: "a"})
	w.equal("count", first.count("a"), 2)
}

func crashInsideAnArrayOf5000LosesAndRepeatsNothing(w *world) {
	slow(w, "it waits for a replica to time out")
	link := w.hub.Link()
	w.startOn(link.Connect(), runner.Config{})
	standby := w.start(runner.Config{})
	hubtest.Eventually(w, "the second stands by", func() bool { return !standby.IsLeader() })
	cut := link.At(hubtest.Cut, hubtest.ReplyTo(hubtest.Publishing(".journal")))
	commands := make([]command, 5000)
	for i := range commands {
		commands[i] = command{Name: fmt.Sprint(i), Pad: 100}
	}
	standby.do(commands...)
	hubtest.Receive(w, "the crash", cut)
	for _, c := range commands {
		w.equal(c.Name, standby.count(c.Name), 1)
	}
	if commits := standby.State().Head().Sequence; commits < 2 {
		w.Errorf("took %d commit, want several", commits)
	}
}

func TestWriterSaysWhenNoQueueTakesItsSubject(t *testing.T) {
	slow(t, "the writer retries for a second")
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	if _, err := w.writer.Append(w.ctx, []byte("{}")); !errors.Is(err, runner.ErrNoQueue) {
		t.Errorf("got %v, want ErrNoQueue", err)
	}
	if _, err := runner.Read(w.ctx, w.js, w.queue); !errors.Is(err, runner.ErrNeverRan) {
		t.Errorf("got %v, want ErrNeverRan", err)
	}
}
