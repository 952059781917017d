// Package demo runs a purchase and two faults on a real hub, and shows that the sides disagree only without sync.
package demo

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub"
)

const (
	// shortAck replaces the PIP's two hours where Acks are lost, so that four sends take a second.
	shortAck = 250 * time.Millisecond
	// timeLimit turns a hang into an error.
	timeLimit = time.Minute
)

// Run prints the demo, as text or as one JSON object for each conversation.
// It fails if two sides of a synced conversation disagree.
// With a listener, it then serves consoles on its data until parent ends.
func Run(parent context.Context, w io.Writer, json bool, l net.Listener) (err error) {
	ctx, cancel := context.WithTimeout(parent, timeLimit)
	defer cancel()
	h, err := hub.StartTemporary(ctx)
	if err != nil {
		return err
	}
	var f firms
	defer func() { err = errors.Join(err, f.close(), h.Close()) }()
	if err := f.open(ctx, h.URL()); err != nil {
		return err
	}

	r := &report{w: w, json: json, total: map[conversation.Mode]int{}, disagreed: map[conversation.Mode]int{}}
	r.printf("%s\n", bold("SynService demo"))
	r.printf("A buyer, a seller and a shipper trade through a hub in a temporary folder.\n")
	r.printf("What each side believes is read from its own manager's records.\n")
	if err := purchase(ctx, &f, r); err != nil {
		return err
	}
	for _, fault := range faults {
		if err := fault.show(ctx, &f, r); err != nil {
			return err
		}
	}
	if err := r.conclude(); err != nil || l == nil {
		return err
	}
	return serveConsoles(parent, l, h, &f, r)
}

func purchase(ctx context.Context, f *firms, r *report) error {
	r.chapter("A purchase", "Each side books a conversation only on the result that they both get.\n")
	for _, step := range []struct {
		what string
		from agreement.Party
		conversation.Request
	}{
		{"price enquiry", buyer, conversation.Request{To: seller, PIP: "3A2", ID: "RFQ-1", Document: enquiry}},
		{"order", buyer, conversation.Request{To: seller, PIP: "3A4", ID: "PO-1", Document: order("PO-1"), Notify: []agreement.Party{shipper}}},
		{"shipping order", seller, conversation.Request{To: shipper, PIP: "3B12", ID: "SHIP-1", Document: shippingOrder}},
		{"invoice", seller, conversation.Request{To: buyer, PIP: "3C3", ID: "INV-1", Document: invoice("INV-1")}},
	} {
		sides, err := f.run(ctx, step.from, step.Request)
		if err != nil {
			return err
		}
		r.step(step.what, sides)
	}
	return nil
}

// A fault is shown in two orders: the first without sync, and the second with it.
type fault struct {
	title, story string
	ids          []string
	timeToAck    time.Duration
}

var faults = []fault{
	{"The last Ack is lost",
		"The buyer gets the confirmation, and acknowledges it. The seller never hears that.", acksLost, shortAck},
	{"The confirmation does not add up",
		"The seller confirms 120 x 4.35 as 552.00. It is well-formed, so it is acknowledged.", amountsWrong, 0},
}

func (x fault) show(ctx context.Context, f *firms, r *report) error {
	r.chapter("Fault: "+x.title, x.story)
	for i, mode := range []conversation.Mode{conversation.None, conversation.Full} {
		id := x.ids[i]
		request := conversation.Request{To: seller, PIP: "3A4", ID: id, Document: order(id), Sync: mode, TimeToAck: x.timeToAck}
		sides, err := f.run(ctx, buyer, request)
		if err != nil {
			return err
		}
		r.beliefs(x.title, sides)
	}
	return nil
}
