package syntest_test

import (
	"context"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/syntest"
)

func TestAnOrderIsConfirmedAndTheListenerGetsTheResult(t *testing.T) {
	hub := syntest.NewHub(t)
	hub.Manager(conversation.Config{Party: "seller", Handle: func(context.Context, *conversation.Received) ([]byte, error) {
		return []byte(`{"confirmed": true}`), nil
	}})
	c, err := hub.Manager(conversation.Config{Party: "buyer"}).Send(t.Context(), conversation.Request{
		ID: "PO-1", To: "seller", PIP: "3A4", Document: []byte(`{}`), Notify: []agreement.Party{"shipper"},
	})
	if err != nil || !c.Succeeded() {
		t.Fatal(c, err)
	}
	var received []agreement.Key
	for item, err := range hub.Client("shipper").Results(t.Context(), 0) {
		if err != nil {
			t.Fatal(err)
		}
		received = append(received, item.Result.Key)
	}
	if len(received) != 1 || received[0] != c.Result.Key {
		t.Errorf("the shipper received %v, want %s", received, c.Result.Key)
	}
}
