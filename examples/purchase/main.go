// Purchase is a buyer, a seller and a shipper, each with a process of its own. They never disagree on what became of an order.
package main

import (
	"context"
	"embed"
	"fmt"

	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

//go:embed *.yaml
var files embed.FS

func main() { sandbox.Main(purchase) }

type handlers = map[string]process.Handler

func planTour(_ context.Context, _ *process.Call, cargo struct{ Item string }) (map[string]string, error) {
	if cargo.Item == "turbine" {
		return nil, process.Fail("no lorry is large enough")
	}
	return map[string]string{"tour": "north"}, nil
}

func pay(context.Context, *process.Call) ([]byte, error) { return nil, nil }

func purchase(s *sandbox.Sandbox) {
	ctx := s.Context
	s.Engine(process.Config{Party: "shipper", Handlers: handlers{"plan-tour": process.Func(planTour)}}, files, "ship.yaml")
	seller := s.Engine(process.Config{Party: "seller"}, files, "sell.yaml")
	buyer := s.Engine(process.Config{Party: "buyer", Handlers: handlers{"pay": pay}}, files, "buy.yaml")

	// An event is kept, so this one may come before its order.
	sandbox.Check(buyer.Post(ctx, process.Event{Type: "regret", Key: "PO-2"}))
	for _, order := range []struct{ id, story, input string }{
		{"PO-1", "an ordinary order", `{"item": "bearing", "quantity": 120, "price": 4.10, "period": "100ms"}`},
		{"PO-2", "cancelled within the period", `{"item": "bearing", "quantity": 10, "price": 4.10, "period": "1h"}`},
		{"PO-3", "the shipper cannot carry it", `{"item": "turbine", "quantity": 1, "price": 90000.00, "period": "100ms"}`},
		{"PO-4", "more than the seller accepts", `{"item": "bearing", "quantity": 5000, "price": 4.10, "period": "100ms"}`},
	} {
		bought := sandbox.Must(buyer.Run(ctx, process.Request{Process: "buy", ID: order.id, Input: []byte(order.input)}))
		sold := sandbox.Must(seller.Wait(ctx, process.Ref{Process: "sell", ID: order.id, From: "buyer"}))
		stored := "none"
		if o, err := seller.Objects().Get(ctx, object.Ref{Type: "order", ID: "buyer/" + order.id}); err == nil {
			stored = string(o.Value)
		}
		s.Printf("%s: %s\n  buyer:  %s\n  seller: %s\n", order.id, order.story, end(bought), end(sold))
		s.Printf("  the seller's object: %s\n", stored)
	}
}

func end(i *process.Instance) string { return fmt.Sprintf("%s %s%s", i.State, i.Output, i.Reason) }
