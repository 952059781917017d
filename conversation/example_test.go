package conversation_test

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub"
)

func Example() {
	ctx := context.Background()
	server := must(hub.StartTemporary(ctx))
	defer server.Close()
	nc := must(nats.Connect(server.URL(), nats.MaxReconnects(-1)))
	defer nc.Close()

	// The seller answers orders, and books those that are agreed.
	booked := make(chan string)
	seller := must(conversation.Open(ctx, nc, conversation.Config{
		Party: "seller",
		Handle: func(_ context.Context, order *conversation.Received) ([]byte, error) {
			return []byte(`{"confirmed": true}`), nil
		},
		Ended: func(ctx context.Context, c *conversation.Conversation) error {
			order, err := c.Agreed(ctx)
			if order != nil {
				booked <- string(order)
			}
			return err
		},
	}))
	defer seller.Close()

	// The buyer sends one, and waits for the result.
	buyer := must(conversation.Open(ctx, nc, conversation.Config{Party: "buyer"}))
	defer buyer.Close()
	c := must(buyer.Send(ctx, conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: []byte(`{"item": "bearing"}`)}))

	fmt.Println("buyer: ", c.State, string(must(c.Agreed(ctx))))
	fmt.Println("seller:", <-booked)
	// Output:
	// buyer:  success {"confirmed": true}
	// seller: {"item": "bearing"}
}
