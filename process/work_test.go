package process_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/process"
)

const oneCall = "{process: p, tasks: {a: {call: work}}}"

func TestTheEarliestDeadlineIsCalledFirst(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, "{process: p, timeout: =input, tasks: {a: {call: work}}}", "{process: q, tasks: {a: {call: work}}}")
	refs := []process.Ref{w.start(e, "q", "never", "")}
	for _, timeout := range []string{"3h", "1h", "2h"} {
		refs = append(refs, w.start(e, "p", timeout, fmt.Sprintf("%q", timeout)))
	}
	var order []string
	w.open(process.Config{Slots: map[string]int{"work": 1}, Handlers: map[string]process.Handler{"work": func(_ context.Context, c *process.Call) ([]byte, error) {
		order = append(order, c.ID)
		return nil, nil
	}}})
	for _, ref := range refs {
		w.ends(e, ref, "done")
	}
	if !slices.Equal(order, []string{"1h", "2h", "3h", "never"}) {
		t.Errorf("the order was %v", order)
	}
}

func TestAPassingFaultIsShownAndIsNoVerdict(t *testing.T) {
	w := newWorld(t)
	var mended atomic.Int32
	var keys tally
	count := keys.handlers("work")["work"]
	e := w.open(process.Config{Handlers: map[string]process.Handler{"Work": func(ctx context.Context, c *process.Call) ([]byte, error) {
		_, _ = count(ctx, c)
		switch mended.Load() {
		case 0:
			return nil, errors.New("the disk is full")
		case 1:
			panic("a bug")
		case 2:
			return []byte(`{"n": "one"}`), nil
		}
		return []byte(`{"n": 1}`), nil
	}}}, "{process: p, tasks: {a: {call: work, returns: {n: int}}}}")
	ref := w.start(e, "p", "A", "")
	for _, fault := range []string{"the disk is full", "panic: a bug", "output.n must be int"} {
		w.awaits(e, ref, fault)
		mended.Add(1)
	}
	w.ends(e, ref, `done {"n":1}`)
	if keys.effects("work") != 1 {
		t.Errorf("the calls had %d keys", keys.effects("work"))
	}
}

func TestACallWaitsForAWorkerAndOutlivesIt(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, oneCall)
	ref := w.start(e, "p", "A", "7")
	w.awaits(e, ref, "handler work")

	taken, nc := make(chan string, 1), w.Connect()
	w.work(nc, process.WorkerConfig{Handlers: map[string]process.Handler{"work": func(ctx context.Context, c *process.Call) ([]byte, error) {
		taken <- c.Key
		<-ctx.Done()
		return nil, ctx.Err()
	}}})
	key := hubtest.Receive(t, "the first worker's call", taken)
	nc.Close()
	w.work(w.Connect(), process.WorkerConfig{Handlers: map[string]process.Handler{"work": func(_ context.Context, c *process.Call) ([]byte, error) {
		return fmt.Appendf(nil, "[%s, %t]", c.Input, c.Key == key), nil
	}}})
	w.ends(e, ref, "done [7,true]")
}

func TestAWorkersAnswerIsKeptWhileNoEngineRuns(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, oneCall)
	taken, finish := make(chan struct{}), make(chan struct{})
	stop := w.work(w.Connect(), process.WorkerConfig{Handlers: map[string]process.Handler{"work": func(ctx context.Context, _ *process.Call) ([]byte, error) {
		close(taken)
		<-finish
		return []byte("1"), nil
	}}})
	ref := w.start(e, "p", "A", "")
	hubtest.Receive(t, "the call", taken)
	w.ok(e.Close())
	close(finish)
	stop()
	w.ends(w.open(process.Config{}), ref, "done 1")
}

func TestCancellingStopsAWorkersCall(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, oneCall)
	events := make(chan error, 2)
	w.work(w.Connect(), process.WorkerConfig{Handlers: map[string]process.Handler{"work": func(ctx context.Context, _ *process.Call) ([]byte, error) {
		events <- nil
		<-ctx.Done()
		events <- ctx.Err()
		return nil, ctx.Err()
	}}})
	ref := w.start(e, "p", "A", "")
	w.ok(hubtest.Receive(t, "the call", events))
	w.ok(e.Cancel(w.ctx, ref, "by mistake"))
	w.ends(e, ref, "failed cancelled: by mistake")
	if !errors.Is(hubtest.Receive(t, "its end", events), context.Canceled) {
		t.Error("the call was not cancelled")
	}
}

func TestALargeListGoesByReferenceAndComesBackWhole(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{Handlers: map[string]process.Handler{"work": echo}}, `
process: p
input: [{n: int, pad: string}]
tasks:
  all: {each: =input, width: 200, call: work, with: {n: =item.n + index, pad: =item.pad}}`)
	var input, want []string
	for n := range 700 {
		pad := strings.Repeat("x", 200)
		input, want = append(input, fmt.Sprintf(`{"n":%d,"pad":%q}`, n, pad)), append(want, fmt.Sprintf(`{"n":%d,"pad":%q}`, 2*n, pad))
	}
	i := w.ends(e, w.start(e, "p", "A", "["+strings.Join(input, ",")+"]"), `done {"$ref":`)
	if got := must(e.Resolve(w.ctx, i.Output)); string(got) != "["+strings.Join(want, ",")+"]" {
		t.Errorf("the output is %.300s", got)
	}
	_, err := e.Start(w.ctx, process.Request{Process: "p", ID: "B", Input: []byte("[" + strings.Join(input, ",") + ",{}]")})
	if err == nil || !strings.Contains(err.Error(), "input[700].n is missing") {
		t.Errorf("a large input of the wrong type gives %v", err)
	}
}

func TestDocumentsOfAnyKindAndSizeArriveByteForByte(t *testing.T) {
	w := newWorld(t)
	buyer := w.open(process.Config{Party: "buyer"}, "{process: buy, tasks: {order: {send: {pip: 3A4, to: firm, document: =input}}}}")
	w.open(process.Config{}, "{process: sell, start: {answer: order}, tasks: {order: {answer: {pip: 3A4, response: =document}}}}")
	for id, document := range map[string]string{"small": `{"total":10.50}`, "large": fmt.Sprintf(`{"pad":%q}`, strings.Repeat("é", 200_000))} {
		i := w.ends(buyer, w.start(buyer, "buy", id, document), "done")
		if got := must(buyer.Resolve(w.ctx, i.Output)); string(got) != document {
			t.Errorf("%s came back as %.100s", id, got)
		}
	}
	w.ends(buyer, w.start(buyer, "buy", "invalid", `"<Order"`), "failed order: ")
	if found := must(buyer.Conversations().Find("invalid")); len(found) > 0 {
		t.Error("an invalid document was sent")
	}
}

func TestAChainOfHandlersSaysThatItNeedsThemInOnePlace(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, "{process: p, tasks: {a: {call: [one, two]}}}")
	ref := w.start(e, "p", "A", "")
	w.work(w.Connect(), process.WorkerConfig{Handlers: new(tally).handlers("one")})
	w.awaits(e, ref, "(no running program or worker has two)")
	w.work(w.Connect(), process.WorkerConfig{Handlers: new(tally).handlers("two")})
	w.awaits(e, ref, "(no one program or worker has them all)")
	w.work(w.Connect(), process.WorkerConfig{Handlers: new(tally).handlers("one", "two")})
	w.ends(e, ref, "done")
}

func TestStatusDistinguishesAnAbsentHandlerFromABusyOne(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, oneCall)
	ref := w.start(e, "p", "A", "")
	busy := map[string]process.Handler{"work": func(ctx context.Context, _ *process.Call) ([]byte, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	const absent = "(no running program or worker has work)"
	present := func() bool { return must(e.Get(w.ctx, ref)).Awaiting == "a: handler work" }
	w.awaits(e, ref, absent)
	stop := w.work(w.Connect(), process.WorkerConfig{Handlers: busy})
	hubtest.Eventually(t, "a worker counts", present)
	stop()
	w.awaits(e, ref, absent)
	w.open(process.Config{Handlers: busy})
	hubtest.Eventually(t, "another program counts", present)
}
