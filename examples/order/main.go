// Order is a seller and a buyer that agree on one purchase order.
// It needs a running "synservice serve", at NATS_URL or the default address.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/conversation"
)

func main() {
	ctx := context.Background()
	nc := must(nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1)))
	defer nc.Close()

	// Handle only answers. A real seller books the order in Config.Ended, once it is agreed.
	confirm := func(context.Context, *conversation.Received) ([]byte, error) {
		return []byte(`{"confirmed": true}`), nil
	}
	seller := must(conversation.Open(ctx, nc, conversation.Config{Party: "example-seller", Handle: confirm}))
	defer func() { _ = seller.Close() }()

	buyer := must(conversation.Open(ctx, nc, conversation.Config{Party: "example-buyer"}))
	defer func() { _ = buyer.Close() }()

	document := []byte(`{"item": "bearing"}`)
	order := conversation.Request{ID: "PO-" + rand.Text(), To: "example-seller", PIP: "3A4", Document: document}
	bought := must(buyer.Send(ctx, order))
	sold := must(seller.Wait(ctx, bought.Ref))
	fmt.Printf("buyer:  %s %s\n", bought.State, must(bought.Agreed(ctx)))
	fmt.Printf("seller: %s %s\n", sold.State, must(sold.Agreed(ctx)))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
