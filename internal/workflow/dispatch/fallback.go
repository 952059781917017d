package dispatch

import (
	"maps"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

// A Fallback has handlers for the calls of one instance that none of the party's handlers takes. One of them is [calls.Any].
type Fallback struct {
	Instance engine.Ref
	Handlers calls.Handlers
	// Slots bounds the calls of a handler that run at once. It is at least one.
	Slots int
}

// covers reports whether an entry belongs to the instance. A nil fallback covers nothing.
func (f *Fallback) covers(key machine.Key) bool {
	ref, _ := engine.RefOf(key)
	return f != nil && ref == f.Instance
}

// offerFallback announces the handlers to the other replicas, under kinds that match no other instance's work.
func (d *dispatcher) offerFallback() {
	instance := d.Fallback.Instance
	name := host.ForInstance(instance, engine.WorkCall)
	kinds := []string{name}
	for handler := range d.withFallback() {
		kinds = append(kinds, host.ForInstance(instance, host.Has(handler)))
	}
	d.Host.Services = append(d.Host.Services, host.Service{Kinds: kinds})
	d.Host.Fallback = &runner.Fallback{Name: name, Covers: d.Fallback.covers, Slots: d.fallbackSlots}
}

func (d *dispatcher) withFallback() calls.Handlers {
	all := maps.Collect(maps.All(d.Fallback.Handlers))
	maps.Copy(all, d.Handlers)
	return all
}

// fallbackSlots is zero while a replica or a worker has the handlers of a call.
func (d *dispatcher) fallbackSlots(kind string) int {
	if d.host.Serves(engine.HandlersOf(kind)...) {
		return 0
	}
	return d.Fallback.Slots
}

// handlersFor returns the handlers with which this program runs a call, or nil if it is for a worker.
func (d *dispatcher) handlersFor(key machine.Key, names []string) calls.Handlers {
	if d.here(names) {
		return d.Handlers
	}
	if !d.Fallback.covers(key) {
		return nil
	}
	d.host.AwaitDiscovery()
	if d.fallbackSlots(engine.CallKind(names...)) > 0 {
		return d.withFallback()
	}
	return nil
}
