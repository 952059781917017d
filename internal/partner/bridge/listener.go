package bridge

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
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
	maxOpen = 512
	// A sender has silence for its header, and for each further progressBytes of its body.
	silence, progressBytes = 15 * time.Second, 8 << 10
	maxHeaderBytes         = 16 << 10
	// spoolBytes bounds the bodies that are arriving, which wait on disk if they are large.
	spoolBytes = 8 * as2.MaxMessageBytes
	// startWait is how long a request waits for the bridge, so that a sender need not notice a start or a restore.
	startWait = 15 * time.Second
)

type listener struct {
	*Bridge
	links   map[string]*as2Transport // by AS2 name
	memory  *memory.Budget
	spooled atomic.Int64
	unknown rate.Sometimes
}

// Serve answers other firms on a socket until ctx ends.
func (b *Bridge) Serve(ctx context.Context, socket net.Listener) error {
	l := &listener{Bridge: b, links: map[string]*as2Transport{}, memory: memory.NewBudget(workBytes)}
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
	server := &http.Server{Handler: mux, ReadTimeout: silence, IdleTimeout: silence, MaxHeaderBytes: maxHeaderBytes}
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

// A body is that of a request, counted against the listener's room.
type body struct {
	*memory.Spool
	total *atomic.Int64
}

func (b body) close() {
	b.total.Add(-b.Size())
	b.Close()
}

// readBody reports false if it has answered the request itself.
func (l *listener) readBody(w http.ResponseWriter, request *http.Request) (_ body, ok bool) {
	b, control := body{new(memory.Spool), &l.spooled}, http.NewResponseController(w)
	buffer := make([]byte, progressBytes)
	for request.ContentLength <= as2.MaxMessageBytes && b.Size() <= as2.MaxMessageBytes {
		_ = control.SetReadDeadline(time.Now().Add(silence)) // fails only if the connection is closed
		n, err := io.CopyBuffer(b.Spool, io.LimitReader(request.Body, progressBytes), buffer)
		full := l.spooled.Add(n) > spoolBytes && b.OnDisk()
		if err != nil || full {
			b.close()
			unavailable(w)
			return b, false
		} else if n < progressBytes && b.Size() <= as2.MaxMessageBytes {
			_ = control.SetReadDeadline(time.Time{})
			return b, true
		}
	}
	b.close()
	w.Header().Set("Connection", "close")
	http.Error(w, fmt.Sprintf("a message may have at most %d MiB", as2.MaxMessageBytes>>20), http.StatusRequestEntityTooLarge)
	return b, false
}
