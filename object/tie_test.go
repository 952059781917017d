package object_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/object"
)

// A deal is something with a result. decide returns once it has one, and needs no store.
type deal struct {
	tie    func(context.Context, *object.Transaction) error
	decide func(ctx context.Context, hub *hubtest.Hub, succeed bool)
}

var parties = []agreement.Party{"buyer", "seller"}

var anAgreement = deal{
	tie: func(ctx context.Context, tx *object.Transaction) error {
		return tx.TieToAgreement(ctx, agreement.Terms{ID: "PO-1", Parties: parties})
	},
	decide: func(ctx context.Context, hub *hubtest.Hub, succeed bool) {
		seller, buyer := must(agreement.NewClient(hub.Connect(), "seller")), must(agreement.NewClient(hub.Connect(), "buyer"))
		defer seller.Close()
		defer buyer.Close()
		o := agreement.Outcome{ID: "PO-1", Parties: parties, Outcome: agreement.Success}
		must(seller.Submit(ctx, o))
		if !succeed {
			o.Outcome = agreement.Failure
		}
		must(buyer.Agree(ctx, o))
	},
}

var aConversation = deal{
	tie: func(ctx context.Context, tx *object.Transaction) error {
		return tx.TieToConversation(ctx, conversation.Ref{ID: "PO-1", PIP: "3A4", Initiator: "buyer", Responder: "seller"})
	},
	decide: func(ctx context.Context, hub *hubtest.Hub, succeed bool) {
		seller := must(conversation.Open(ctx, hub.Connect(), conversation.Config{Party: "seller", Handle: func(context.Context, *conversation.Received) ([]byte, error) {
			if !succeed {
				return nil, conversation.Refuse("sold out")
			}
			return []byte(`{"confirmed": true}`), nil
		}}))
		defer seller.Close()
		buyer := must(conversation.Open(ctx, hub.Connect(), conversation.Config{Party: "buyer"}))
		defer buyer.Close()
		must(seller.Wait(ctx, must(buyer.Send(ctx, conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: []byte(`{}`)})).Ref))
	},
}

func TestATiedTransactionIsPublishedOnSuccessAndDiscardedOnFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs sixteen hubs")
	}
	t.Parallel()
	for name, d := range map[string]deal{"agreement": anAgreement, "conversation": aConversation} {
		for _, when := range []string{"while a store runs", "while no store runs", "before the tie", "before any store"} {
			for _, succeed := range []bool{true, false} {
				t.Run(fmt.Sprint(name, "/", when, "/", succeed), func(t *testing.T) {
					t.Parallel()
					d.play(t, when, succeed)
				})
			}
		}
	}
}

func (d deal) play(t *testing.T, when string, succeed bool) {
	hub, ctx := hubtest.Start(t), hubtest.Context(t)
	if when == "before any store" {
		d.decide(ctx, hub, succeed)
	}
	s := open(t, hub)
	tx := s.Transaction("T")
	check(errors.Join(s.Put(ctx, order("1"), []byte("1")), tx.Put(ctx, order("1"), []byte("2")), tx.Put(ctx, order("2"), []byte("2"))))
	if when == "before the tie" {
		d.decide(ctx, hub, succeed)
	}
	check(d.tie(ctx, tx))
	if when == "while a store runs" || when == "while no store runs" {
		refused(t, tx.Publish(ctx), agreement.CodeConflict)
		refused(t, tx.Discard(ctx), agreement.CodeConflict)
		refused(t, tx.TieToAgreement(ctx, agreement.Terms{ID: "another", Parties: parties}), agreement.CodeConflict)
		lists(t, s.List(ctx, "", ""), "1=1 public v1")
		if when == "while no store runs" {
			check(s.Close())
		}
		d.decide(ctx, hub, succeed)
		if when == "while no store runs" {
			s = open(t, hub)
			tx = s.Transaction("T")
		}
	}

	state, public := object.Discarded, "1=1 public v1"
	if succeed {
		state, public = object.Published, "1=2 public v2, 2=2 public v1"
	}
	if end := must(tx.Wait(ctx)); end.State != state || (end.Reason == "") != succeed {
		t.Errorf("it has ended as %+v", end)
	}
	check(d.tie(ctx, tx))
	lists(t, s.List(ctx, "", ""), public)
	check(s.Delete(ctx, order("2")))
}

func TestATieToAnAgreementThatAnotherTransactionHasIsWarnedOf(t *testing.T) {
	t.Parallel()
	hub, ctx := hubtest.Start(t), hubtest.Context(t)
	s := open(t, hub)
	tie := func(name, scope string, warned bool) {
		t.Helper()
		tx := s.Transaction(name)
		check(tx.TieToAgreement(ctx, agreement.Terms{ID: "PO-1", Scope: scope, Parties: parties}))
		if got := must(tx.Status(ctx)).Warning; strings.HasPrefix(got, "transaction first ") != warned || (got != "") != warned {
			t.Errorf("%s has the warning %q", name, got)
		}
	}
	tie("first", "", false)
	tie("second", "", true)
	tie("first", "", false)
	tie("scoped", "pay/acme", false)
	anAgreement.decide(ctx, hub, true)
	if state := must(s.Transaction("second").Wait(ctx)).State; state != object.Published {
		t.Errorf("the second is %s", state)
	}
	tie("late", "", true)
}
