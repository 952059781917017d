package host

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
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

// ForInstance is the kind by which a replica says something that holds for one instance only.
func ForInstance(instance engine.Ref, kind string) string {
	key := instance.Key()
	return fmt.Sprintf("instance/%q/%s/%s", key.Group, key.Name, kind)
}

// Workers are the party's live ones.
func (h *Host) Workers() *calls.Pool { return h.workers }

// Greet returns once those who were there before this replica have had time to say so.
func (h *Host) Greet() { time.Sleep(greeting - time.Since(h.began)) }

// Serves reports whether one replica or worker has all of these handlers for every instance.
func (h *Host) Serves(handlers ...string) bool {
	kinds := make([]string, len(handlers))
	for i, handler := range handlers {
		kinds[i] = Has(handler)
	}
	return h.runner.Takes(kinds...) || h.workers.Capacity(handlers...).Slots > 0
}

// HasFallback reports whether one replica has all of these handlers for this instance alone.
func (h *Host) HasFallback(instance engine.Ref, handlers ...string) bool {
	kinds := make([]string, len(handlers))
	for i, handler := range handlers {
		kinds[i] = ForInstance(instance, Has(handler))
	}
	return h.runner.Takes(kinds...)
}

// absent reports whether no one replica or worker has all of these handlers for an instance. While the hub is away, nobody knows.
func (h *Host) absent(instance engine.Ref, handlers ...string) bool {
	there := func() bool { return h.Serves(handlers...) || h.HasFallback(instance, handlers...) }
	if there() || !h.nc.IsConnected() {
		return false
	}
	h.Greet()
	return !there()
}
