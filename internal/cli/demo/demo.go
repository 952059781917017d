// Package demo runs a purchase and two faults on a real hub, and shows that the sides disagree only without sync.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/api"
	"github.com/synservice/synservice/internal/hub/console"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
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

// sampleOutcomes give the console something to show: open agreements, mismatched terms and a refusal.
var sampleOutcomes = []struct {
	from agreement.Party
	body string
}{
	{buyer, `{"id": "PO-4711", "parties": ["buyer", "seller"], "outcome": "success", "timeout": "2h"}`},
	{seller, `{"id": "PO-4711", "parties": ["buyer", "seller", "shipper"], "outcome": "success", "timeout": "4h"}`},
	{seller, `{"id": "INV-2", "parties": ["buyer", "seller"], "outcome": "success", "timeout": "15m"}`},
	{shipper, `{"id": "SHIP-2", "parties": ["seller", "shipper"], "outcome": "success", "timout": "1h"}`},
}

// serveConsoles serves the hub's console and API on l, and the buyer's and the seller's on free ports, until ctx ends.
func serveConsoles(ctx context.Context, l net.Listener, h *hub.Temporary, f *firms, r *report) error {
	for _, o := range sampleOutcomes {
		to := h.Service().Namespace.Outcome(string(o.from))
		if _, err := f.connections[0].Request(to, []byte(o.body), timeLimit); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	serve := func(name string, l net.Listener, mux *http.ServeMux) {
		r.console(name, fmt.Sprint("http://", l.Addr()))
		group.Go(func() error { return web.Serve(ctx, l, mux, slog.New(slog.DiscardHandler)) })
	}
	r.printf("\n%s\n", bold("Consoles"))
	mux := http.NewServeMux()
	running := func() (*service.Service, error) { return h.Service(), nil }
	console.Register(mux, running)
	api.Register(mux, running)
	serve("hub", l, mux)
	for _, party := range []agreement.Party{buyer, seller} {
		l, err := cli.Listen(ctx, "127.0.0.1:0")
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		// The demo has no processes.
		pages.Party[struct{}]{Name: party, Ledger: f.managers[party].Ledger}.Register(mux, web.Access{})
		serve(string(party), l, mux)
	}
	r.printf("\nSearch the hub for PO-4711, or open PO-3 at the seller. To take part, pass --server %s to partner.\n", h.URL())
	r.printf("Ctrl-C stops the demo, and removes its data.\n")
	if r.err != nil {
		return r.err
	}
	return group.Wait()
}

func (r *report) console(name, url string) {
	r.printf("   %-6s  %s\n", name, url)
	if r.json && r.err == nil {
		r.err = cli.PrintJSON(r.w, struct {
			Console string `json:"console"`
			URL     string `json:"url"`
		}{name, url})
	}
}
