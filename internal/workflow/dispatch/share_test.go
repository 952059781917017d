package dispatch

import (
	"context"
	"fmt"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

func TestCallsThatHangForOneCounterpartLeaveASlotForAnother(t *testing.T) {
	f, began := newFirm(t), make(chan agreement.Party, 9)
	hang := func(ctx context.Context, call engine.Call) ([]byte, error) {
		began <- call.From
		<-ctx.Done()
		return nil, ctx.Err()
	}
	h := f.open(host.Permanent, Config{
		Definitions: define(
			`start: {answer: order}, tasks: {order: {answer: {pip: 3A4, tasks: {a: {call: a}}, response: {}}}}`),
		Handlers: calls.Handlers{"a": hang}, Slots: map[string]int{"a": 2},
	})
	send := func(from agreement.Party, invoices int) {
		m := must(conversation.Open(f.ctx, f.hub.Connect(), conversation.Config{Party: from, Logger: hubtest.Logger(t)}))
		defer func() { must(0, m.Close()) }()
		for i := range invoices {
			ref := engine.Ref{ID: fmt.Sprint(i), Process: "p", From: from}
			must(m.Start(f.ctx, conversation.Request{ID: ref.ID, To: "firm", PIP: "3A4", Document: []byte("{}")}))
			hubtest.Eventually(t, "the instance has begun", func() bool { return h.Peek().Frame(ref.Key()) != nil })
		}
		if got := hubtest.Receive(t, "a call", began); got != from {
			t.Fatalf("the call is for %s, want %s", got, from)
		}
	}
	send("slow", 3)
	send("other", 1)
}
