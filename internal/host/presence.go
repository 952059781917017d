package host

import (
	"time"

	"github.com/synservice/synservice/internal/calls"
)

const (
	// kindHas is no work. By it the replicas tell each other which handlers they have.
	kindHas = "has/"
	// greeting is how long a new replica gives workers and other replicas to say that they are there.
	greeting = 100 * time.Millisecond
)

// Has is the kind by which a replica says that it has a handler.
func Has(handler string) string {
	if handler == calls.Any {
		return kindHas
	}
	return kindHas + handler + "/"
}

// Workers are the party's live ones.
func (h *Host) Workers() *calls.Pool { return h.workers }

// Greet returns once those who were there before this replica have had time to say so.
func (h *Host) Greet() { time.Sleep(greeting - time.Since(h.began)) }

// absent reports whether no one replica or worker has all of these handlers. While the hub is away, nobody knows.
func (h *Host) absent(handlers ...string) bool {
	kinds := make([]string, len(handlers))
	for i, handler := range handlers {
		kinds[i] = Has(handler)
	}
	there := func() bool { return h.runner.Takes(kinds...) || h.workers.Capacity(handlers...).Slots > 0 }
	if there() || !h.nc.IsConnected() {
		return false
	}
	h.Greet()
	return !there()
}
