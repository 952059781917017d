package process_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

// These are failures that users of other tools have met.

const twoWaits = `
process: p
tasks:
  first: {wait: paid}
  second: {when: first.done, wait: paid}
output: =[first.output.data, second.output.data]`

func TestAnEventBeforeItsProcessIsKeptAndWakesOneWait(t *testing.T) {
	w := newWorld(t)
	early := w.open(process.Config{})
	for range 2 {
		w.ok(early.Post(w.ctx, process.Event{Type: "paid", Key: "A", ID: "first", Data: []byte("1")}))
	}
	e := w.open(process.Config{}, twoWaits)
	ref := w.start(e, "p", "A", "")
	w.awaits(e, ref, "second: event paid with key A")
	w.ok(e.Post(w.ctx, process.Event{Type: "paid", Key: "A", Data: []byte("2")}))
	w.ends(e, ref, "done [1,2]")
}

func TestAStartAfterTheEndGetsTheSameInstance(t *testing.T) {
	w, calls := newWorld(t), &tally{}
	e := w.open(process.Config{Handlers: calls.handlers("book")}, "{process: p, tasks: {a: {call: book}}}")
	first := w.ends(e, w.start(e, "p", "A", `{"a": 1, "b": 2}`), `done "book"`)
	w.ok(e.Close())

	e = w.open(process.Config{}, "{process: p, tasks: {a: {set: another version}}}")
	again := w.ends(e, w.start(e, "p", "A", `{"b": 2, "a": 1}`), `done "book"`)
	if !again.Ended.Equal(first.Ended) || again.Version != 1 || calls.effects("book") != 1 {
		t.Errorf("it is %+v, and was %+v", again, first)
	}
	_, err := e.Start(w.ctx, process.Request{Process: "p", ID: "A", Input: []byte(`{"a": 2}`)})
	if refusal, ok := errors.AsType[*agreement.Refusal](err); !ok || refusal.Code != agreement.CodeConflict {
		t.Errorf("other input gives %v", err)
	}
	if i := w.ends(e, w.start(e, "p", "B", ""), "another version"); i.Version != 2 {
		t.Errorf("a new instance has version %d", i.Version)
	}
}

const race = `
process: p
input: {timeout: string}
tasks:
  payment: {wait: paid, timeout: =input.timeout}
  ship: {when: payment.done, call: ship}
  remind: {when: payment.timed_out, call: remind}`

func TestOfATimeoutAndAnEventOneWinsAndTheLoserIsListedAsLate(t *testing.T) {
	w, calls := newWorld(t), &tally{}
	e := w.open(process.Config{Handlers: calls.handlers("ship", "remind")}, race)
	// The timeouts close in on the time that an event takes to follow its start.
	const count = 60
	timeout := 2 * time.Millisecond
	for n := range count {
		ref := w.start(e, "p", fmt.Sprint("A-", n), fmt.Sprintf(`{"timeout": %q}`, timeout))
		w.ok(e.Post(w.ctx, process.Event{Type: "paid", Key: ref.ID}))
		i := w.ends(e, ref, "done")
		payment, ship, remind := i.Tasks[0], i.Tasks[1].State, i.Tasks[2].State
		switch {
		case payment.State == process.Done && ship == process.Done && remind == process.Initial && len(payment.Late) == 0:
			timeout = timeout * 2 / 3
		case payment.State == process.TimedOut && ship == process.Initial && remind == process.Done && len(payment.Late) == 1:
			timeout = timeout * 3 / 2
		default:
			t.Fatalf("%+v", i.Tasks)
		}
	}
	if ships, reminders := calls.effects("ship"), calls.effects("remind"); ships == 0 || reminders == 0 || ships+reminders != count {
		t.Errorf("%d were shipped, and %d reminded", ships, reminders)
	}
}

func TestAnEventIsNotMatchedTwiceAfterAKillNorOnceItHasExpired(t *testing.T) {
	w := newWorld(t)
	nc := w.Connect()
	e := must(process.Open(w.ctx, nc, process.Config{Party: "firm", Definitions: []*process.Definition{load(twoWaits)}, Logger: hubtest.Logger(t)}))
	w.ok(e.Post(w.ctx, process.Event{Type: "paid", Key: "A", Data: []byte(`"expired"`), Keep: time.Nanosecond}))
	ref := w.start(e, "p", "A", "")
	w.awaits(e, ref, "first: event paid")
	w.ok(e.Post(w.ctx, process.Event{Type: "paid", Key: "A", Data: []byte("1")}))
	nc.Close()
	_ = e.Close()

	e = w.open(process.Config{})
	w.awaits(e, ref, "second: event paid")
	w.ok(e.Post(w.ctx, process.Event{Type: "paid", Key: "A", Data: []byte("2")}))
	w.ends(e, ref, "done [1,2]")
}

func TestTwoEnginesRecover250InstancesWhileTheBrokerRestarts(t *testing.T) {
	w, calls := newWorld(t), &tally{}
	const count = 250
	config := process.Config{Handlers: calls.handlers("ship", "remind")}
	first := w.open(process.Config{}, race)
	for n := range count {
		w.start(first, "p", fmt.Sprint(n), fmt.Sprintf(`{"timeout": %q}`, []string{"1h", "300ms"}[n%2]))
	}
	w.ok(first.Close())

	engines := []*process.Engine{w.open(config), w.open(config)}
	for n := 0; n < count; n += 2 {
		if n == 40 {
			w.StopNode(0)
			w.StartNode(0)
		}
		hubtest.Eventually(t, "the event is stored", func() bool {
			return engines[n/2%2].Post(w.ctx, process.Event{Type: "paid", Key: fmt.Sprint(n), ID: "once"}) == nil
		})
	}
	for n := range count {
		w.ends(engines[n%2], process.Ref{Process: "p", ID: fmt.Sprint(n)}, []string{`done "ship"`, `done "remind"`}[n%2])
	}
	if ships, reminders := calls.effects("ship"), calls.effects("remind"); ships != count/2 || reminders != count/2 {
		t.Errorf("%d were shipped, and %d reminded", ships, reminders)
	}
}

func TestAResultInTimeCountsThoughNoEngineRanThen(t *testing.T) {
	w := newWorld(t)
	// It stores the instance, and follows no feed.
	absent := must(host.Open(w.ctx, w.Connect(), host.Config{Manager: conversation.Config{Party: "firm"}}))
	w.ok(w.open(process.Config{}, "{process: p, tasks: {a: {wait: result, timeout: 1ms}}, output: =a.output.data.result}").Close())
	for _, party := range []agreement.Party{"firm", "other"} {
		client := must(agreement.NewClient(w.Connect(), party))
		defer client.Close()
		s := must(client.Submit(w.ctx, agreement.Outcome{ID: "A", Parties: []agreement.Party{"firm", "other"}, Outcome: agreement.Success}))
		if party == "other" {
			must(s.Wait(w.ctx))
		}
	}
	ref := w.start((*process.Engine)(absent), "p", "A", "")
	hubtest.Eventually(t, "its time is up", func() bool { return must((*process.Engine)(absent).Get(w.ctx, ref)).Until.IsZero() })
	w.ok(absent.Close())
	w.ends(w.open(process.Config{}), ref, `done "success"`)
}

func TestAnAgreedDocumentStartsProcessesOnce(t *testing.T) {
	w := newWorld(t)
	accept := conversation.Config{Handle: func(_ context.Context, doc *conversation.Received) ([]byte, error) {
		if doc.ID == "bad" {
			return nil, conversation.Reject("no")
		}
		return nil, nil
	}}
	const onInvoice = `{process: %s, start: {event: conversation, if: event.data.pip == "3C3"}, tasks: {a: {set: =input.document.total}}}`
	e := w.open(process.Config{Conversations: accept}, fmt.Sprintf(onInvoice, "book"), fmt.Sprintf(onInvoice, "archive"))
	seller := w.open(process.Config{Party: "seller"}).Conversations()
	for _, id := range []string{"bad", "good", "good"} {
		must(seller.Send(w.ctx, conversation.Request{ID: id, To: "firm", PIP: "3C3", Document: []byte(`{"total": 10.50}`)}))
	}
	for _, name := range []string{"book", "archive"} {
		w.ends(e, process.Ref{Process: name, ID: "good"}, "done 10.50")
	}
	if found := must(e.Find(w.ctx, "bad")); len(found) > 0 {
		t.Errorf("a failure has started %+v", found[0])
	}
}

func TestADocumentThatAnotherHandlerTookIsNotTakenUnchecked(t *testing.T) {
	w := newWorld(t)
	plain := w.open(process.Config{Conversations: conversation.Config{Handle: func(context.Context, *conversation.Received) ([]byte, error) { return nil, nil }}})
	seller := w.open(process.Config{Party: "seller"}).Conversations()
	for id, mode := range map[string]conversation.Mode{"taken": conversation.Full, "unsynced": conversation.None} {
		t := plain.Objects().Transaction(id)
		w.ok(t.Put(w.ctx, object.Ref{Type: "invoice", ID: id}, []byte("1")))
		w.ok(t.TieToConversation(w.ctx, conversation.Ref{ID: id, PIP: "3C3", Initiator: "seller", Responder: "firm"}))
		if err := t.Put(w.ctx, object.Ref{Type: "invoice", ID: id}, []byte("2")); err == nil {
			w.t.Error("a tied transaction has taken a write")
		}
		must(seller.Send(w.ctx, conversation.Request{ID: id, To: "firm", PIP: "3C3", Sync: mode, Document: []byte(`{"total": 9999}`)}))
		if state := must(t.Wait(w.ctx)).State; (state == object.Published) != (mode == conversation.Full) {
			w.t.Errorf("in mode %s the transaction is %s", mode, state)
		}
	}
	e := w.open(process.Config{}, "{process: p, tasks: {a: {answer: {pip: 3C3, from: seller, accept: document.total < 5}}}}")
	w.ends(e, w.start(e, "p", "taken", ""), "failed a: another handler had accepted")
}

func TestALimitAroundAConversationIsInvalid(t *testing.T) {
	const send = "{send: {pip: 3A4, to: b, document: 1}"
	for source, want := range map[string]string{
		"{a: " + send + ", timeout: 1s}}": "only its result ends a conversation",
		"{a: {timeout: 1s, tasks: {order: " + send + "}}}, b: {when: a.timed_out, set: 1}}": "the parties would disagree",
	} {
		_, err := process.Load(fstest.MapFS{"p.yaml": {Data: []byte("{process: p, tasks: " + source + "}")}}, "p.yaml")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", source, err)
		}
	}
}
