package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

// absentRetries is how often the choice is retried while a handler is absent, before the task fails. That takes about 3 s.
const absentRetries = 5

// admit lets another party start only what the configuration names.
func (d *dispatcher) admit(_ context.Context, key machine.Key, _ machine.Work) (answer engine.Answer, _ error) {
	if ref, _ := engine.RefOf(key); !slices.Contains(d.Gateways[ref.From].Accept, ref.Process) {
		answer.Failure = fmt.Sprintf("%s does not accept %s from %s", d.host.Party(), ref.Process, ref.From)
	}
	return answer, nil
}

func (d *dispatcher) choose(ctx context.Context, key machine.Key, work machine.Work) (answer engine.Answer, err error) {
	item, err := d.host.WorkItem(key, work)
	if err != nil {
		return answer, err
	}
	d.host.AwaitDiscovery()
	c := patterns.Chooser{Party: d.host.Party(), Resources: d.resources(key), Values: d.host.Values(), Via: item.Via()}
	c.Expanding = item.Expanding(item.State.Input)
	if c.Registry, err = d.registry.Read(ctx, c.Authors()...); err == nil {
		answer, err = c.Choose(ctx, item.State.Choice.Pattern, item.State.Input, item.Plan.Returns)
	}
	noFit, final := errors.AsType[*patterns.NoFitError](err)
	if final && noFit.Absent {
		// A handler that was there when the enclosing pattern was chosen is waited for without limit.
		final = item.State.Faults.Count >= absentRetries && (!item.InPattern() || !c.LostHandler(item.Plan))
	}
	if final || errors.Is(err, calls.ErrTooLarge) {
		return engine.Answer{Failure: err.Error()}, nil
	} else if err != nil {
		return engine.Answer{Fault: err.Error()}, nil
	}
	return answer, nil
}

// resources describes what is available to the instance that an entry belongs to.
func (d *dispatcher) resources(key machine.Key) patterns.Resources {
	names := slices.AppendSeq(d.pool.Handlers(), maps.Keys(d.Handlers))
	if d.Fallback.covers(key) {
		names = slices.AppendSeq(names, maps.Keys(d.Fallback.Handlers))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == calls.Any || name == patterns.JoinHandler })
	slices.Sort(names)
	all := d.pool.Capacity()
	d.mu.Lock()
	defer d.mu.Unlock()
	return patterns.Resources{
		Handlers: slices.Compact(names), Slots: func(handlers ...string) int { return d.width(key, handlers) },
		Workers: all.Workers, WorkerSlots: all.Slots, Busy: all.Busy, Latency: maps.Clone(d.latency), Gateways: d.Gateways,
	}
}

// width estimates how many calls of some handlers can run at once for an instance, here or in the party's other programs.
func (d *dispatcher) width(key machine.Key, handlers []string) int {
	slots := d.slots(engine.CallKind(handlers...))
	if slots == 0 && d.Fallback.covers(key) {
		slots = d.fallbackSlots(engine.CallKind(handlers...))
	}
	instance, _ := engine.RefOf(key)
	elsewhere := len(handlers) == 1 && d.host.Serves(handlers...) || d.host.HasFallback(instance, handlers...)
	// A handler whose slots are unlimited or unknown is assumed to be bound by the CPU.
	if slots == calls.MaxSlots || slots == 0 && elsewhere {
		return runtime.GOMAXPROCS(0)
	}
	return slots
}
