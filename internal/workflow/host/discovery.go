package host

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
)

const (
	// kindHas starts the marker kinds by which replicas announce their handlers. No work item has such a kind.
	kindHas = "has/"
	// discoveryTime is how long a new replica waits for the first heartbeats of workers and other replicas.
	discoveryTime = 100 * time.Millisecond
)

// Has is the kind by which a replica announces a handler.
func Has(handler string) string {
	if handler == calls.Any {
		return kindHas
	}
	return kindHas + handler + "/"
}

// ForInstance limits an announced kind to one instance.
func ForInstance(instance engine.Ref, kind string) string {
	key := instance.Key()
	return fmt.Sprintf("instance/%q/%s/%s", key.Group, key.Name, kind)
}

// Workers is the pool of the party's live workers.
func (h *Host) Workers() *calls.Pool { return h.workers }

// AwaitDiscovery returns once this replica has had time to discover the workers and replicas that were running before it.
func (h *Host) AwaitDiscovery() { time.Sleep(discoveryTime - time.Since(h.began)) }

// Serves reports whether a single replica or worker has all of these handlers for every instance.
func (h *Host) Serves(handlers ...string) bool {
	return h.announced("", handlers) || h.workers.Capacity(handlers...).Slots > 0
}

// HasFallback reports whether a single replica has all of these handlers for this instance alone.
func (h *Host) HasFallback(instance engine.Ref, handlers ...string) bool {
	return h.announced(ForInstance(instance, ""), handlers)
}

func (h *Host) announced(prefix string, handlers []string) bool {
	kinds := make([]string, len(handlers))
	for i, handler := range handlers {
		kinds[i] = prefix + Has(handler)
	}
	return h.runner.AnyReplicaTakes(kinds...)
}

// absent reports whether nothing could run these handlers for an instance. Without a connection that is unknown, so false.
func (h *Host) absent(instance engine.Ref, handlers ...string) bool {
	there := func() bool { return h.Serves(handlers...) || h.HasFallback(instance, handlers...) }
	if there() || !h.nc.IsConnected() {
		return false
	}
	h.AwaitDiscovery()
	return !there()
}
