package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// writeTimeout outlasts the longest wait, and frees a response that nobody reads.
	writeTimeout = maxWait + time.Minute
	// shutdownWait lets responses finish at a shutdown. Requests that wait for a result are cancelled at once.
	shutdownWait = 2 * time.Second
)

// Serve answers on l until ctx ends.
func Serve(ctx context.Context, l net.Listener, handler http.Handler, log *slog.Logger) error {
	return Run(ctx, &http.Server{
		Handler: guard(l, handler), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, WriteTimeout: writeTimeout,
	}, l, log)
}

// Run is Serve for a server with limits of its own, which no browser talks to.
func Run(ctx context.Context, server *http.Server, l net.Listener, log *slog.Logger) error {
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownWait)
	defer cancel()
	if err := server.Shutdown(grace); errors.Is(err, context.DeadlineExceeded) {
		return server.Close()
	}
	return nil
}

// guard refuses cross-site requests from browsers. On loopback there may be no credentials, so it also prevents DNS
// rebinding: it refuses host names that another site's owner could have pointed at this machine.
func guard(l net.Listener, handler http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(NewProblem(http.StatusForbidden, agreement.CodeForbidden,
		"a page of another site cannot write here: send the request from a server"))
	handler = protection.Handler(handler)
	if address, ok := l.Addr().(*net.TCPAddr); !ok || !address.IP.IsLoopback() {
		return handler
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil && !byAddress(r) {
			NewProblem(http.StatusMisdirectedRequest, "misdirected",
				"call this server localhost, or by its address; a proxy must set Host so").ServeHTTP(w, r)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// byAddress reports whether a request's Host is localhost or an IP address, which nobody's DNS can redirect.
func byAddress(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	return host == "localhost" || net.ParseIP(host) != nil
}

// Local reports whether a request comes from this machine, wherever the server listens.
func Local(r *http.Request) bool {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	return net.ParseIP(peer).IsLoopback() && byAddress(r)
}

// SameSecret compares in constant time, which hides even the length of the secret. An empty secret matches nothing.
func SameSecret(offered, secret string) bool {
	a, b := sha256.Sum256([]byte(offered)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && secret != ""
}

// Health adds /healthz, which says that the process is alive, and /readyz, which says whether it can work.
func Health(mux *http.ServeMux, ready func() error) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
}

// Bearer returns the token in an Authorization header, or "".
func Bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
