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
	// Slots bounds the calls of a handler that run at once.
	Slots int
}

// covers reports whether an entry belongs to the instance. A nil fallback covers nothing.
func (f *Fallback) covers(key machine.Key) bool {
	ref, _ := engine.RefOf(key)
	return f != nil && ref == f.Instance
}

// offerFallback tells the other replicas of the handlers, under kinds that attract no work of other instances.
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
	all := calls.Handlers{}
	maps.Copy(all, d.Fallback.Handlers)
	maps.Copy(all, d.Handlers)
	return all
}

// fallsBack reports whether only the fallback can run a call of its instance.
func (d *dispatcher) fallsBack(handlers []string) bool {
	return !d.host.Serves(handlers...)
}

func (d *dispatcher) fallbackSlots(kind string) int {
	if d.fallsBack(engine.HandlersOf(kind)) {
		return d.Fallback.Slots
	}
	return 0
}

// handlersFor returns the handlers with which this program runs a call, or nil if it is for a worker.
func (d *dispatcher) handlersFor(key machine.Key, names []string) calls.Handlers {
	if d.here(names) {
		return d.Handlers
	}
	if !d.Fallback.covers(key) {
		return nil
	}
	d.host.Greet()
	if d.fallsBack(names) {
		return d.withFallback()
	}
	return nil
}
