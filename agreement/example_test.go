package agreement_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub"
)

// connect stands for nats.Connect to a running "synservice serve".
func connect() (nc *nats.Conn, done func()) {
	h := must(hub.StartTemporary(context.Background()))
	nc = must(nats.Connect(h.URL(), nats.MaxReconnects(-1)))
	return nc, func() {
		nc.Close()
		if err := h.Close(); err != nil {
			panic(err)
		}
	}
}

// Each party, usually in a process of its own, gives its outcome and acts on the result alone.
func ExampleClient_Agree() {
	nc, done := connect()
	defer done()

	lines := make(chan string)
	for _, name := range []agreement.Party{"buyer", "seller"} {
		go func() {
			client := must(agreement.NewClient(nc, name))
			defer client.Close()
			result, err := client.Agree(context.Background(), agreement.Outcome{
				ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success, Timeout: 2 * time.Hour,
			})
			if err != nil {
				panic(err) // never a result: ask again
			}
			lines <- fmt.Sprint(result.ID, ": ", result.Result)
		}()
	}
	fmt.Println(<-lines)
	fmt.Println(<-lines)
	// Output:
	// PO-1: success
	// PO-1: success
}

// Nobody has to be online at the same time. Until there is a result, a party that has said success is in doubt.
func ExampleClient_Submit() {
	nc, done := connect()
	defer done()
	ctx, parties := context.Background(), []agreement.Party{"buyer", "seller"}

	buyer := must(agreement.NewClient(nc, "buyer"))
	defer buyer.Close()
	submission := must(buyer.Submit(ctx, agreement.Outcome{ID: "PO-1", Parties: parties, Outcome: agreement.Success}))
	_, err := submission.Check(ctx)
	if pending, ok := errors.AsType[*agreement.PendingError](err); ok && pending.Status != nil {
		fmt.Println("in doubt, waiting for", pending.Status.Missing)
	}

	seller := must(agreement.NewClient(nc, "seller"))
	defer seller.Close()
	must(seller.Submit(ctx, agreement.Outcome{ID: "PO-1", Parties: parties, Outcome: agreement.Failure, Reason: "out of stock"}))

	result := must(submission.Wait(ctx))
	fmt.Printf("%s (%s): %s\n", result.Result, result.Reason, result.Outcomes["seller"].Reason)
	// Output:
	// in doubt, waiting for [seller]
	// failure (refused): out of stock
}

// A listener reads its feed whenever it likes, and resumes where it left off.
func ExampleClient_Watch() {
	nc, done := connect()
	defer done()
	ctx := context.Background()

	buyer := must(agreement.NewClient(nc, "buyer"))
	defer buyer.Close()
	for _, id := range []string{"PO-1", "PO-2"} {
		must(buyer.Agree(ctx, agreement.Outcome{
			ID: id, Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure, Notify: []agreement.Party{"shipper"},
		}))
	}

	shipper := must(agreement.NewClient(nc, "shipper"))
	defer shipper.Close()
	for range 2 { // two runs of a program that takes one result and leaves
		for item, err := range shipper.Watch(ctx, must(shipper.Bookmark(ctx, "dispatch"))) {
			if err != nil {
				panic(err)
			}
			fmt.Println(item.Position, item.Result.ID, item.Result.Result)
			if err := shipper.SetBookmark(ctx, "dispatch", item.Position); err != nil {
				panic(err)
			}
			break
		}
	}
	// Output:
	// 1 PO-1 failure
	// 2 PO-2 failure
}
