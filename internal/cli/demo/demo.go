// Package demo shows the problem and the cure, on a real hub with real managers.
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
	// shortAck stands in for the PIP's two hours where Acks are lost, so that four sends take a second.
	shortAck = 250 * time.Millisecond
	// patience turns a hang into an error.
	patience = time.Minute
)

// Run prints the demo, as text or as one JSON object for each conversation.
// It fails if two sides of a synced conversation disagree.
// With a listener, it then serves consoles on its data until life ends.
func Run(life context.Context, w io.Writer, json bool, l net.Listener) (err error) {
	ctx, cancel := context.WithTimeout(life, patience)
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

	r := newReport(w, json)
	r.introduce()
	if err := purchase(ctx, &f, r); err != nil {
		return err
	}
	for _, fault := range []fault{
		{"The last Ack is lost", "The buyer gets the confirmation, and acknowledges it. The seller never hears that.", acksLost, shortAck},
		{"The confirmation does not add up", "The seller confirms 120 x 4.35 as 552.00. It is well-formed, so it is acknowledged.", amountsWrong, 0},
	} {
		if err := fault.show(ctx, &f, r); err != nil {
			return err
		}
	}
	if err := r.conclude(); err != nil || l == nil {
		return err
	}
	return keep(life, l, h, &f, r)
}

func purchase(ctx context.Context, f *firms, r *report) error {
	r.chapter("A purchase", "Each side books a conversation only on the result that they both get.")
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
		sides, err := f.hold(ctx, step.from, step.Request)
		if err != nil {
			return err
		}
		r.step(step.what, sides)
	}
	return nil
}

type fault struct {
	title, story string
	ids          []string
	timeToAck    time.Duration
}

func (x fault) show(ctx context.Context, f *firms, r *report) error {
	r.chapter("Fault: "+x.title, x.story)
	for i, mode := range []conversation.Mode{conversation.None, conversation.Full} {
		id := x.ids[i]
		sides, err := f.hold(ctx, buyer, conversation.Request{To: seller, PIP: "3A4", ID: id, Document: order(id), Sync: mode, TimeToAck: x.timeToAck})
		if err != nil {
			return err
		}
		r.beliefs(x.title, sides)
	}
	return nil
}
