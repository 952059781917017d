package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/internal/web"
)

// The listener faces the internet.
const (
	// maxOpen bounds connections. At the limit a new one replaces the one that has been silent for longest.
	maxOpen        = 512
	maxHeaderBytes = 16 << 10
	// spoolBytes bounds the bodies that are arriving, which wait on disk if they are large.
	spoolBytes = 8 * as2.MaxMessageBytes
	// startWait is how long a request waits for the bridge, so that a sender need not notice a start or a restore.
	startWait = 15 * time.Second
	// storeWait bounds how long a sender waits for the hub, besides the time that a large message takes to get there.
	storeWait = 30 * time.Second
)

type listener struct {
	*Bridge
	links   map[string]*as2Transport // by AS2 name
	rnif    map[rnif.Business]*rnifTransport
	memory  *memory.Budget
	spooler web.Spooler
	unknown rate.Sometimes
}

// Serve answers other firms on a socket until ctx ends.
func (b *Bridge) Serve(ctx context.Context, socket net.Listener) error {
	l := &listener{Bridge: b, links: map[string]*as2Transport{}, memory: memory.NewBudget(workBytes)}
	l.rnif = map[rnif.Business]*rnifTransport{}
	l.spooler.Max, l.spooler.Room = as2.MaxMessageBytes, spoolBytes
	l.unknown = rate.Sometimes{First: 16, Interval: time.Minute}
	for _, c := range b.counterparts {
		switch t := c.transport.(type) {
		case *as2Transport:
			l.links[t.Partner.Name] = t
		case *rnifTransport:
			l.rnif[t.Partner.Business] = t
		}
	}
	socket = web.LimitConnections(socket, maxOpen)
	if files := b.Config.TLS; files != (KeyFiles{}) {
		pair, err := tls.LoadX509KeyPair(files.Certificate, files.Key)
		if err != nil {
			return fmt.Errorf("the bridge's TLS: %w", err)
		}
		socket = tls.NewListener(socket, &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /as2", l.serveAS2)
	mux.HandleFunc("POST /rnif", l.serveRNIF)
	server := &http.Server{Handler: mux, ReadTimeout: web.Silence, IdleTimeout: web.Silence, MaxHeaderBytes: maxHeaderBytes}
	return web.Run(ctx, server, socket, b.log)
}

// serve spools a request's body, and has take answer it within an owner's share of memory. After an error of take, the sender
// is told to try again.
func (l *listener) serve(
	w http.ResponseWriter, request *http.Request, owner string, take func(context.Context, *run, *memory.Spool) error,
) {
	body, err := l.spooler.Read(w, request)
	if errors.Is(err, web.ErrTooLarge) {
		http.Error(w, fmt.Sprintf("a message may have at most %d MiB", as2.MaxMessageBytes>>20), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		unavailable(w)
		return
	}
	defer body.Close()
	r := l.awaitRun(request.Context())
	if r == nil {
		unavailable(w)
		return
	}
	defer l.burst.join(r.runner.Wake)()
	lease := l.memory.Lease(owner, workBytes)
	defer lease.Release()
	ctx, cancel := context.WithTimeout(memory.WithLease(request.Context(), lease),
		storeWait+time.Duration(body.Size()/slowestRate)*time.Second)
	defer cancel()
	defer memory.Tighten(int(body.Size()))()
	if err := take(ctx, r, body.Spool); err != nil {
		l.log.Warn("a message cannot be stored for now, and its sender is told to try again", "from", owner, "error", err)
		unavailable(w)
	}
}

// hasMoved answers a firm that its bridge may no longer stand in for, and reports whether it has.
func (r *run) hasMoved(ctx context.Context, w http.ResponseWriter, name agreement.Party) bool {
	err := r.checkStandIn(ctx, r.counterparts[name])
	if err != nil {
		http.Error(w, "the message is not stored: this partnership has moved to a hub", http.StatusServiceUnavailable)
	}
	return err != nil
}

func unavailable(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "30")
	http.Error(w, "the message is not stored: send it again later", http.StatusServiceUnavailable)
}

// awaitRun returns nil if the bridge does not run soon.
func (l *listener) awaitRun(ctx context.Context) *run {
	for start := time.Now(); l.running.Load() == nil && time.Since(start) < startWait; {
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			break
		}
	}
	return l.running.Load()
}
