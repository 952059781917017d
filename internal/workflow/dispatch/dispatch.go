// Package dispatch is a host that runs processes: it calls handlers, expands patterns, and admits other gateways' parts.
package dispatch

import (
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
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/catalog"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// Config says what a replica brings to its party's processes.
type Config struct {
	// Host has the role Guest or Resident.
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
	registry *catalog.Client

	mu      sync.Mutex
	latency map[string]time.Duration
}

// Open stores the definitions and the timeout handler, and works until the host is closed.
func Open(ctx context.Context, nc *nats.Conn, config Config) (_ *host.Host, err error) {
	d := &dispatcher{Config: config, latency: map[string]time.Duration{}}
	if d.Handlers, err = Canonical(config.Handlers); err != nil {
		return nil, err
	}
	d.Handlers[patterns.JoinHandler] = join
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
	if d.registry, err = catalog.New(nc, h.Values().Namespace, h.Party()); err != nil {
		return nil, err
	}
	if err = h.Start(ctx, d.store); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Canonical returns handlers under the names that definitions call them by.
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
	// The longest prefix wins: a handler by name, then one for any name, and last whoever hands calls to workers.
	call := host.Service{Prefix: engine.WorkCall, Kinds: []string{host.Weak(engine.WorkCall)}, Work: d.call, Slots: d.slots}
	for name := range d.Handlers {
		if name == calls.Any {
			call.Kinds = append(call.Kinds, engine.WorkCall, host.Has(name))
		} else {
			call.Kinds = append(call.Kinds, engine.CallKind(name), host.Has(name))
		}
	}
	choose := host.Service{Prefix: engine.WorkChoose, Kinds: []string{host.Weak(engine.WorkChoose)}, Work: d.choose}
	if d.Gateways == nil || d.Host.Role != host.Resident {
		return []host.Service{call, choose}
	}
	choose.Kinds = []string{engine.WorkChoose}
	return []host.Service{call, choose, {Prefix: engine.WorkAdmit, Kinds: []string{engine.WorkAdmit}, Work: d.admit}}
}

// here reports whether this process runs a call itself. Workers that have the handlers come before one for any name.
func (d *dispatcher) here(handlers []string) bool {
	if !slices.ContainsFunc(handlers, func(name string) bool { return d.Handlers[name] == nil }) {
		return true
	}
	return d.Handlers[calls.Any] != nil && d.pool.Capacity(handlers...).Slots == 0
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
	j, err := d.host.Job(key, work)
	if err != nil {
		return answer, err
	}
	order := calls.Order{Handlers: engine.HandlersOf(work.Kind)}
	order.Call, order.Returns = j.Call()
	start := time.Now()
	if handlers := d.handlersFor(key, order.Handlers); handlers != nil {
		answer = handlers.Run(ctx, d.host.Values(), order, 0)
		if ctx.Err() == nil {
			calls.LogFault(d.host.Log(), order, answer)
			d.measure(order.Handlers, time.Since(start))
		}
		return answer, nil
	}
	if d.Fallback.covers(key) && !d.host.Runner().Chosen(work.Kind) {
		return answer, errors.New("another program takes this call now")
	}
	// The worker stores the answer. If this replica only leaves, it goes on.
	took, err := d.pool.Run(ctx, key, work, order, d.host.Closing)
	d.measure(order.Handlers, took)
	return answer, err
}

// measure keeps a running mean that leans on the last few calls.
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

func (d *dispatcher) latencies() map[string]time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.latency)
}

func join(_ context.Context, call engine.Call) ([]byte, error) {
	list, err := patterns.Join(call.Input)
	if err != nil {
		return nil, &calls.Failure{Reason: err.Error()}
	}
	return list, nil
}
