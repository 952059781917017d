package runner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

func TestLogTime(t *testing.T) {
	onBoth(t,
		deadlineExpiresWithNoFurtherInput,
		inputStoredInTimeCountsHoweverLateItIsRead,
		fiveThousandDeadlinesAtOneInstantExpireInOrder,
		onlyTheOwnersControlsCount,
	)
}

func deadlineExpiresWithNoFurtherInput(w *world) {
	r := w.start(runner.Config{})
	due := time.Now().Add(200 * time.Millisecond)
	r.do(command{Name: "soon", Due: due}, command{Name: "tomorrow", Due: due.Add(24 * time.Hour)})
	r.await("soon", closed)
	w.equal("expired", r.expired(), "[soon]")
	if at := r.State().Head().Time; at.Before(due) {
		w.Errorf("expired at %v, before %v", at, due)
	}
	if ticks := w.stream("input").CachedInfo().State.Msgs - 1; ticks > 2 {
		w.Errorf("one deadline took %d ticks", ticks)
	}
}

func inputStoredInTimeCountsHoweverLateItIsRead(w *world) {
	slow(w, "it waits 1.5 s for a deadline")
	w.createInput()
	w.put(command{Name: "warm-up"})
	due := time.Now().Add(1500 * time.Millisecond)
	w.put(command{Name: "answered", Due: due}, command{Name: "late", Due: due}, command{Name: "silent", Due: due})
	w.put(command{Name: "answered", Close: true})
	pass(due)
	w.put(command{Name: "late", Close: true})

	r := w.start(runner.Config{})
	w.check(r.Sync(w.ctx))
	w.equal("expired", r.expired(), "[late silent]")
}

func fiveThousandDeadlinesAtOneInstantExpireInOrder(w *world) {
	slow(w, "it takes 10,000 steps")
	r := w.start(runner.Config{})
	must(runner.Control(w.ctx, w.js, w.queue, machine.Hold))
	commands, want, due := make([]command, 5000), make([]string, 5000), time.Now()
	for i := range commands {
		want[i] = fmt.Sprintf("%04d", i)
		commands[len(commands)-1-i] = command{Name: want[i], Due: due, Pad: 100}
	}
	r.do(commands...)
	w.equal("expired while held", r.expired(), "[]")
	w.check(r.AwaitInput(w.ctx, must(runner.Control(w.ctx, w.js, w.queue, machine.Resume))))
	w.equal("expired", r.expired(), want)
}

func onlyTheOwnersControlsCount(w *world) {
	r := w.start(runner.Config{})
	must(w.js.Publish(w.ctx, w.subject, []byte(machine.Hold)))
	r.do(command{Name: "a", Due: time.Now()})
	w.equal("expired", r.expired(), "[a]")
}
