// Package dispatch opens a host that runs processes. It adds the work that depends on a program's configuration:
// calling handlers, choosing implementations of patterns, and admitting what other parties' engines start here.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
)

// Config says what a replica brings to its party's processes.
type Config struct {
	// Host has the role Temporary or Permanent.
	Host        host.Config
	Definitions []*plan.Definition
	Handlers    calls.Handlers
	// Slots bounds the calls of a handler that run at once.
	Slots map[string]int
	// Fallback, unless nil, has handlers for one instance.
	Fallback *Fallback
	// Timeouts replace the stored rules, unless they are nil.
	Timeouts []engine.TimeoutRule
	// Gateways must not be nil, if this replica is to answer other parties' engines.
	Gateways map[agreement.Party]patterns.Gateway
}

type dispatcher struct {
	Config
	host     *host.Host
	pool     *calls.Pool
	registry *patterns.Client

	mu      sync.Mutex
	latency map[string]time.Duration
}

// Open stores the definitions and the timeout handler, and works until the host is closed.
func Open(ctx context.Context, nc *nats.Conn, config Config) (_ *host.Host, err error) {
	d := &dispatcher{Config: config, latency: map[string]time.Duration{}}
	if d.Handlers, err = Canonical(config.Handlers); err != nil {
		return nil, err
	}
	d.Handlers[patterns.JoinHandler] = patterns.Join
	d.Host.Services = append(slices.Clip(d.Host.Services), d.services()...)
	if d.Fallback != nil {
		d.offerFallback()
	}
	for _, definition := range d.Definitions {
		d.Host.PIPs = append(d.Host.PIPs, definition.PIPs()...)
	}
	h, err := host.New(ctx, nc, d.Host)
	if err != nil {
		return nil, err
	}
	d.host, d.pool = h, h.Workers()
	if d.registry, err = patterns.NewClient(nc, h.Values().Namespace, h.Party()); err != nil {
		return nil, err
	}
	return h.Start(ctx, d.store)
}

// Canonical checks the names of handlers, and returns the map with its keys in lower case.
func Canonical[H any](handlers map[string]H) (map[string]H, error) {
	named := map[string]H{}
	for written, handler := range handlers {
		name, err := calls.ParseName(written)
		if _, twice := named[name]; twice {
			err = fmt.Errorf("%s is given twice: letter case does not matter", name)
		}
		named[name] = handler
		if err != nil {
			return nil, fmt.Errorf("handler: %w", err)
		}
	}
	return named, nil
}

func (d *dispatcher) services() []host.Service {
	// A call goes to the replica with the longest matching kind: one that has the handler, then one that has the catch-all
	// handler, and last any replica, which assigns it to a worker.
	call := host.Service{Prefix: engine.WorkCall, Kinds: []string{host.Weak(engine.WorkCall)}, Work: d.call, Slots: d.slots}
	for name := range d.Handlers {
		kind := engine.CallKind(name)
		if name == calls.Any {
			kind = engine.WorkCall
		}
		call.Kinds = append(call.Kinds, kind, host.Has(name))
	}
	choose := host.Service{Prefix: engine.WorkChoose, Kinds: []string{host.Weak(engine.WorkChoose)}, Work: d.choose}
	if d.Gateways == nil || d.Host.Role != host.Permanent {
		return []host.Service{call, choose}
	}
	choose.Kinds = []string{engine.WorkChoose}
	return []host.Service{call, choose, {Prefix: engine.WorkAdmit, Kinds: []string{engine.WorkAdmit}, Work: d.admit}}
}

// here reports whether this program runs a call itself. A worker that has the handlers comes before the catch-all handler.
func (d *dispatcher) here(handlers []string) bool {
	lacks := func(name string) bool { return d.Handlers[name] == nil }
	return !slices.ContainsFunc(handlers, lacks) || d.Handlers[calls.Any] != nil && d.pool.Capacity(handlers...).Slots == 0
}

func (d *dispatcher) slots(kind string) int {
	handlers := engine.HandlersOf(kind)
	if !d.here(handlers) {
		return d.pool.Capacity(handlers...).Slots
	}
	slots := calls.MaxSlots
	for _, name := range handlers {
		if d.Handlers[name] == nil {
			name = calls.Any
		}
		if limit := d.Slots[name]; limit > 0 {
			slots = min(slots, limit)
		}
	}
	return slots
}

func (d *dispatcher) call(ctx context.Context, key machine.Key, work machine.Work) (answer engine.Answer, err error) {
	item, err := d.host.WorkItem(key, work)
	if err != nil {
		return answer, err
	}
	chain := calls.Chain{Handlers: engine.HandlersOf(work.Kind)}
	chain.Call, chain.Returns = item.Call()
	start := time.Now()
	if handlers := d.handlersFor(key, chain.Handlers); handlers != nil {
		answer = handlers.Run(ctx, d.host.Values(), chain, 0)
		if ctx.Err() == nil {
			calls.LogFault(d.host.Log(), chain, answer)
			d.measure(chain.Handlers, time.Since(start))
		}
		return answer, nil
	}
	if d.Fallback.covers(key) && !d.host.Runner().IsAssigned(work.Kind) {
		return answer, errors.New("another program takes this call now")
	}
	// The worker stores the answer itself, so it may finish the call even if this replica is closing.
	took, err := d.pool.Run(ctx, key, work, chain, d.host.Closing)
	d.measure(chain.Handlers, took)
	return answer, err
}

// measure updates the exponential moving average of each handler's latency.
func (d *dispatcher) measure(handlers []string, took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range handlers {
		if share, old := took/time.Duration(len(handlers)), d.latency[name]; old == 0 {
			d.latency[name] = share
		} else if took > 0 {
			d.latency[name] = old + (share-old)/4
		}
	}
}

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

// store gives the engine the configuration's definitions and timeout rules.
func (d *dispatcher) store(ctx context.Context) error {
	for _, definition := range d.Definitions {
		if err := d.storeConfigured(ctx, definition); err != nil {
			return err
		}
	}
	r, err := d.host.Read(ctx)
	// A Temporary host's rules must not replace those of a running Permanent one, which shows by taking WorkAdmit.
	overruled := d.Host.Role == host.Temporary && d.host.Runner().AnyReplicaTakes(engine.WorkAdmit)
	if err != nil || overruled || d.Timeouts == nil || slices.Equal(d.Timeouts, r.Timeouts()) {
		return err
	}
	if old := r.Timeouts(); len(old) > 0 {
		d.host.Log().Warn("the configuration's timeout rules replace the stored ones",
			"stored", len(old), "configured", len(d.Timeouts))
	}
	return host.Public(d.host.Do(ctx, engine.Command{Timeouts: &d.Timeouts}))
}

// storeConfigured makes a definition current if it is new or edited, and says so if another version stays current.
func (d *dispatcher) storeConfigured(ctx context.Context, definition *plan.Definition) error {
	edited := func(p repository.Process) bool { return p.Configured != definition.Digest }
	before, after, err := defineIf(ctx, d.host, definition, true, edited)
	if err != nil {
		return err
	}
	const remedy = `; to use the configuration's file, edit it or store it with "partner process add"`
	log := d.host.Log().With("process", definition.Name)
	switch version := slices.Index(after.Digests, definition.Digest) + 1; {
	case after.Current == 0:
		log.Warn("the process stays removed" + remedy)
	case after.Current != version:
		log.Warn("a version that was stored later stays current"+remedy, "current", after.Current, "configured", version)
	case before.Current != 0 && before.Current != version:
		log.Info("the configuration's file has changed, and is now the current version",
			"current", version, "before", before.Current)
	}
	return nil
}

// Store returns a definition's version, and the current one. It makes the definition current only if its text is new,
// or if the process has been removed.
func Store(ctx context.Context, h *host.Host, definition *plan.Definition) (version, current int, err error) {
	isNew := func(p repository.Process) bool {
		return p.Current == 0 || !slices.Contains(p.Digests, definition.Digest)
	}
	_, p, err := defineIf(ctx, h, definition, false, isNew)
	return slices.Index(p.Digests, definition.Digest) + 1, p.Current, err
}

// defineIf checks a definition's PIPs, and stores it if needed holds for what is stored under its name, which may be nothing.
func defineIf(ctx context.Context, h *host.Host, d *plan.Definition, configured bool,
	needed func(repository.Process) bool) (before, after repository.Process, err error) {
	if err := d.CheckPIPs(h.Catalogue()); err != nil {
		return before, after, err
	}
	stored := func() repository.Process { return *cmp.Or(repository.Get(h.Peek(), d.Name), &repository.Process{}) }
	err = h.Runner().Sync(ctx)
	before = stored()
	if err == nil && needed(before) {
		err = h.Do(ctx, engine.Command{Define: d.Files, Configured: configured})
	}
	return before, stored(), host.Public(err)
}
