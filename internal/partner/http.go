package partner

import (
	"net/http"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/web"
)

// startWait is how long a request waits for the engine, so that a caller need not notice a start or a restore.
const startWait = 15 * time.Second

// A switchedHandler serves the routes of the engine that runs now. While none runs, it answers health checks itself.
type switchedHandler struct {
	mu      sync.Mutex
	handler http.Handler
	opened  chan struct{} // nil while an engine runs
}

func (h *switchedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	handler := h.handler
	h.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func (h *switchedHandler) open(routes http.Handler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.opened)
	h.handler, h.opened = routes, nil
}

func (h *switchedHandler) suspend(why error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.opened == nil {
		h.opened = make(chan struct{})
	}
	mux, opened := http.NewServeMux(), h.opened
	web.Health(mux, func() error { return why })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-opened:
			h.ServeHTTP(w, r)
			return
		case <-time.After(startWait):
		case <-r.Context().Done():
		}
		web.NewProblem(http.StatusServiceUnavailable, "unavailable", why.Error()+": try again shortly").ServeHTTP(w, r)
	})
	h.handler = mux
}
