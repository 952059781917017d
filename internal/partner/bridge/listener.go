package bridge

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/partner/as2"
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
)

type listener struct {
	*Bridge
	links   map[string]*as2Transport // by AS2 name
	memory  *memory.Budget
	spooler web.Spooler
	unknown rate.Sometimes
}

// Serve answers other firms on a socket until ctx ends.
func (b *Bridge) Serve(ctx context.Context, socket net.Listener) error {
	l := &listener{Bridge: b, links: map[string]*as2Transport{}, memory: memory.NewBudget(workBytes)}
	l.spooler.Max, l.spooler.Room = as2.MaxMessageBytes, spoolBytes
	l.unknown = rate.Sometimes{First: 16, Interval: time.Minute}
	for _, c := range b.counterparts {
		if t, ok := c.transport.(*as2Transport); ok {
			l.links[t.Partner.Name] = t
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
	server := &http.Server{Handler: mux, ReadTimeout: web.Silence, IdleTimeout: web.Silence, MaxHeaderBytes: maxHeaderBytes}
	return web.Run(ctx, server, socket, b.log)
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
