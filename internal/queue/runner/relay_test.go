package runner_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestRelay(t *testing.T) {
	onBoth(t,
		missingOrFullRecipientHoldsUpNobodyElse,
		outputOutlastsACrashAndIsNotSentAgainOnceMarkedDelivered,
		missingQueueIsCreatedEvenIfSomeoneListensOnItsSubject,
		outputThatCannotBePreparedHoldsUpNoEarlierOne,
		outputWhoseInputWasLostHoldsUpNoLaterOne,
	)
}

func missingOrFullRecipientHoldsUpNobodyElse(w *world) {
	missing, full, healthy := w.another(), w.another(), w.another()
	config := runner.Streams(full.queue)[0]
	config.MaxMsgs = 1
	must(w.js.CreateStream(w.ctx, config))
	full.put(command{Name: "filler"})
	recipient := healthy.start(runner.Config{})

	r := w.start(runner.Config{})
	r.do(command{Name: "m", Send: missing.subject, Receipt: "m stored"},
		command{Name: "f", Send: full.subject, Receipt: "f stored"},
		command{Name: "h", Send: healthy.subject, Receipt: "h stored"})
	recipient.await("h", exists)
	r.await("h stored", exists)
	w.equal("receipts for what was not stored", r.count("m stored")+r.count("f stored"), 0)

	config.MaxMsgs = -1
	must(w.js.UpdateStream(w.ctx, config))
	full.start(runner.Config{}).await("f", exists)
	missing.start(runner.Config{}).await("m", exists)
	r.await("m stored", exists)
	r.await("f stored", exists)
	w.check(r.Flush(w.ctx))
}

func outputOutlastsACrashAndIsNotSentAgainOnceMarkedDelivered(w *world) {
	other := w.another()
	recipient := other.start(runner.Config{})
	link := w.hub.Link()
	crashing := w.startOn(link.Connect(), runner.Config{})
	cut := link.At(hubtest.Cut, hubtest.Publishing(other.subject))
	w.put(command{Name: "a", Send: other.subject})
	hubtest.Receive(w, "the crash", cut)
	crashing.stop()

	for _, name := range []string{"b", "c"} {
		r := w.start(runner.Config{})
		r.do(command{Name: name, Send: other.subject})
		w.check(r.Flush(w.ctx))
		r.stop()
	}
	w.check(recipient.Sync(w.ctx))
	w.equal("deliveries", []int{recipient.count("a"), recipient.count("b"), recipient.count("c")}, []int{1, 1, 1})
}

func missingQueueIsCreatedEvenIfSomeoneListensOnItsSubject(w *world) {
	slow(w, "it waits for a request to time out")
	other := w.another()
	must(w.js.Conn().SubscribeSync(other.subject))
	create := func(ctx context.Context, _ string) error { return runner.CreateInput(ctx, w.js, other.queue) }
	r := w.start(runner.Config{OnMissingQueue: create})
	r.do(command{Name: "a", Send: other.subject})
	w.check(r.Flush(w.ctx))
	other.start(runner.Config{}).await("a", exists)
}

func outputThatCannotBePreparedHoldsUpNoEarlierOne(w *world) {
	other := w.another()
	recipient := other.start(runner.Config{})
	r := w.start(runner.Config{Prepare: func(_ context.Context, out machine.Output) ([]byte, error) {
		if string(out.Data) == string(encode(command{Name: "second"})) {
			return nil, errors.New("the document is away")
		}
		return encode(command{Name: "prepared"}), nil
	}})
	r.do(command{Name: "first", Send: other.subject}, command{Name: "second", Send: other.subject})
	recipient.await("prepared", exists)
	w.check(r.Await(w.ctx, func() bool { return len(r.State().Undelivered(0, 9)) == 1 }))
	w.equal("still waiting", r.State().Undelivered(0, 9)[0].ID, 2)
}

func outputWhoseInputWasLostHoldsUpNoLaterOne(w *world) {
	other := w.another()
	recipient := other.start(runner.Config{})
	w.createInput()
	lost := machine.Position{Sequence: must(runner.Control(w.ctx, w.js, w.queue, machine.Lost))}
	var started atomic.Pointer[replica]
	r := w.start(runner.Config{Prepare: func(ctx context.Context, out machine.Output) ([]byte, error) {
		if string(out.Data) == string(encode(command{Name: "first"})) {
			return started.Load().Input(ctx, lost)
		}
		return out.Data, nil
	}})
	started.Store(r)
	r.do(command{Name: "first", Send: other.subject}, command{Name: "second", Send: other.subject})
	recipient.await("second", exists)
	w.equal("deliveries of the first", recipient.count("first"), 0)
}
