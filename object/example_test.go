package object_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/object"
)

// connect replaces a nats.Connect to a running "synservice serve".
func connect(ctx context.Context) (nc *nats.Conn, stop func()) {
	h := must(hub.StartTemporary(ctx))
	nc = must(nats.Connect(h.URL()))
	return nc, func() {
		nc.Close()
		h.Close()
	}
}

func Example() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	store := must(object.Open(ctx, nc, object.Config{Party: "seller"}))
	defer store.Close()

	stock := object.Ref{Type: "stock", ID: "bearing"}
	check(store.Put(ctx, stock, []byte(`{"free": 100}`)))

	tx := store.Transaction("PO-1")
	check(tx.Put(ctx, stock, []byte(`{"free": 80}`)))
	check(tx.Put(ctx, object.Ref{Type: "order", ID: "PO-1"}, []byte(`{"total": 82.00}`)))
	fmt.Printf("the owner reads %s, and the public %s\n", must(tx.Get(ctx, stock)).Value, must(store.Get(ctx, stock)).Value)

	check(tx.Publish(ctx))
	for o, err := range store.List(ctx, "", "") {
		check(err)
		fmt.Printf("%s %s\n", o.Ref, o.Value)
	}
	// Output:
	// the owner reads {"free":80}, and the public {"free":100}
	// order/PO-1 {"total":82.00}
	// stock/bearing {"free":80}
}

func ExampleStore_Transactions() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	store := must(object.Open(ctx, nc, object.Config{Party: "seller"}))
	defer store.Close()

	stock := object.Ref{Type: "stock", ID: "bearing"}
	check(store.Transaction("abandoned").Lock(ctx, stock))
	if locked, ok := errors.AsType[*object.LockedError](store.Put(ctx, stock, []byte(`1`))); ok {
		fmt.Println("locked by", locked.Transaction)
	}
	for status, err := range store.Transactions(ctx) {
		check(err)
		if status.Awaits == "" {
			check(store.Transaction(status.Name).Discard(ctx))
		}
	}
	fmt.Println(store.Put(ctx, stock, []byte(`1`)))
	// Output:
	// locked by abandoned
	// <nil>
}

func ExampleTransaction_TieToAgreement() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	store := must(object.Open(ctx, nc, object.Config{Party: "seller"}))
	defer store.Close()

	terms := agreement.Terms{ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}}
	tx := store.Transaction("PO-1")
	check(tx.Put(ctx, object.Ref{Type: "order", ID: "PO-1"}, []byte(`{"total": 82.00}`)))
	check(tx.TieToAgreement(ctx, terms))

	buyer := must(agreement.NewClient(nc, "buyer"))
	defer buyer.Close()
	must(buyer.Submit(ctx, agreement.Outcome{ID: terms.ID, Parties: terms.Parties, Outcome: agreement.Failure}))
	fmt.Println(must(tx.Wait(ctx)).State)
	// Output: discarded
}

func ExampleTransaction_TieToConversation() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	store := must(object.Open(ctx, nc, object.Config{Party: "seller"}))
	defer store.Close()

	// The handler books the order at once. Nobody sees that unless the conversation succeeds.
	book := func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		tx := store.Transaction(doc.ID)
		if err := tx.Put(ctx, object.Ref{Type: "order", ID: doc.ID}, []byte(`{"state": "open"}`)); err != nil {
			return nil, err
		}
		return []byte(`{"confirmed": true}`), tx.TieToConversation(ctx, doc.Ref)
	}
	seller := must(conversation.Open(ctx, nc, conversation.Config{Party: "seller", Handle: book}))
	defer seller.Close()
	buyer := must(conversation.Open(ctx, nc, conversation.Config{Party: "buyer"}))
	defer buyer.Close()

	must(buyer.Send(ctx, conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: []byte(`{"item": "bearing"}`)}))
	fmt.Println(must(store.Transaction("PO-1").Wait(ctx)).State)
	// Output: published
}
