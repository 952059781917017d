package calls

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/engine"
)

// A fixture is a pool, and one worker with two slots. A call of its handler "work" lasts until it is released or cancelled.
type fixture struct {
	t       *testing.T
	ctx     context.Context
	nc      *nats.Conn
	pool    *Pool
	worker  *Worker
	inbox   string
	events  chan string // what happens to calls, by their keys
	release chan struct{}
	answers chan *nats.Msg
	stop    func()
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	hub := hubtest.Start(t)
	f := &fixture{t: t, ctx: hubtest.Context(t), nc: hub.Connect()}
	f.events, f.release, f.answers = make(chan string, 16), make(chan struct{}), make(chan *nats.Msg, 16)
	work := func(ctx context.Context, c engine.Call) ([]byte, error) {
		f.events <- c.Key + " began"
		select {
		case <-f.release:
			return []byte("7"), nil
		case <-ctx.Done():
			f.events <- c.Key + " was cancelled"
			return nil, ctx.Err()
		}
	}
	w := &Worker{Values: valuesOf(t, hub, "firm"), Handlers: Handlers{"work": work}, Slots: 2, Log: hubtest.Logger(t)}
	f.worker = w
	q := w.Values.Namespace.EngineQueue("firm", 0)
	must(f.nc.ChanSubscribe(q.Self(), f.answers))
	changed := make(chan struct{}, 16)
	f.pool = must(NewPool(f.nc, q, func() { changed <- struct{}{} }))
	t.Cleanup(f.pool.Close)
	must(0, f.nc.Flush())

	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx); (err != nil) != w.Values.Store.JS.Conn().IsClosed() {
			t.Errorf("the worker ends with %v", err)
		}
	})
	f.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(f.stop)
	hubtest.Receive(t, "the worker's heartbeat", changed)
	for b := range f.pool.workers.All() {
		f.inbox = b.Inbox
	}
	return f
}

func chainFor(key string) Chain {
	return Chain{Call: engine.Call{Key: key}, Handlers: []string{"work"}}
}

// assign runs a call through the pool. end stops waiting for it, and returns once the pool has.
func (f *fixture) assign(key string, keep bool) (end func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		_, _ = f.pool.Run(ctx, machine.Key{Group: key}, machine.Work{ID: "1"}, chainFor(key), func() bool { return keep })
	})
	end = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(end)
	return end
}

func (f *fixture) next(want string) {
	f.t.Helper()
	if got := hubtest.Receive(f.t, want, f.events); got != want {
		f.t.Fatalf("%s, want that %s", got, want)
	}
}

func (f *fixture) answered() {
	f.t.Helper()
	if got := string(hubtest.Receive(f.t, "an answer", f.answers).Data); !strings.Contains(got, `"work":"1","output":7`) {
		f.t.Errorf("the answer is %s", got)
	}
}

func TestAWorkerGetsNoMoreCallsThanItHasSlots(t *testing.T) {
	f := newFixture(t)
	first := f.assign("A", false)
	f.next("A began")
	f.assign("B", false)
	f.next("B began")
	f.assign("C", false)
	if got := f.pool.Capacity("work"); got != (Capacity{Workers: 1, Slots: 2, Busy: 2}) || f.pool.Capacity("work", "other").Slots != 0 {
		t.Errorf("the capacity is %+v", got)
	}
	first()
	f.next("A was cancelled")
	f.next("C began")
}

func TestACallGoesOnWithoutItsEngineAndARepeatDoesNotRunItAgain(t *testing.T) {
	f := newFixture(t)
	end := f.assign("A", true)
	f.next("A began")
	end()
	repeat := func() {
		heartbeat.Send(f.nc, f.inbox, assignment{Group: []byte("A"), Work: "1", Chain: new(chainFor("A"))})
	}
	repeat()
	f.release <- struct{}{}
	f.answered()
	repeat()
	f.assign("B", false)
	f.next("B began")
	f.stop()
	f.next("B was cancelled")
	if len(f.events) > 0 {
		t.Errorf("also, %s", <-f.events)
	}
}

func TestAWorkerWhoseConnectionClosesCancelsItsCalls(t *testing.T) {
	f := newFixture(t)
	f.assign("A", true)
	f.next("A began")
	f.worker.Values.Store.JS.Conn().Close()
	f.next("A was cancelled")
}

func TestAWorkerThatShutsDownLeavesThePoolAndStoresNoFault(t *testing.T) {
	f := newFixture(t)
	f.assign("A", false)
	f.next("A began")
	f.stop()
	hubtest.Eventually(t, "the worker has left", func() bool { return f.pool.Capacity().Workers == 0 })
	if _, err := f.pool.Run(f.ctx, machine.Key{}, machine.Work{}, chainFor("B"), nil); !errors.Is(err, errGone) {
		t.Errorf("a call without a worker gives %v", err)
	}
	if len(f.answers) > 0 {
		t.Errorf("it has stored %s", (<-f.answers).Data)
	}
}
