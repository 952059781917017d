package demo

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/api"
	"github.com/synservice/synservice/internal/hub/console"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
)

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
		pages.Party[struct{}]{Name: party, Ledger: f.managers[party].Ledger}.Register(mux, "") // the demo has no processes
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
