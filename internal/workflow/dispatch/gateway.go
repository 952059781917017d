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
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

// grace is how many more times a pattern is tried whose handlers are absent, before that is a verdict: about 3 s.
const grace = 5

// admit lets another party start only what the configuration names.
func (d *dispatcher) admit(_ context.Context, key machine.Key, _ machine.Work) (answer engine.Answer, _ error) {
	if ref, _ := engine.RefOf(key); !slices.Contains(d.Gateways[ref.From].Accept, ref.Process) {
		answer.Failure = fmt.Sprintf("%s does not accept %s from %s", d.host.Party(), ref.Process, ref.From)
	}
	return answer, nil
}

func (d *dispatcher) choose(ctx context.Context, key machine.Key, work machine.Work) (answer engine.Answer, err error) {
	j, err := d.host.Job(key, work)
	if err != nil {
		return answer, err
	}
	d.host.Greet()
	c := patterns.Chooser{Party: d.host.Party(), Resources: d.resources(key), Values: d.host.Values(), Via: j.Via()}
	c.Expanding = j.Expanding(j.State.Input)
	if c.Registry, err = patterns.Read(ctx, d.registry, c.Authors()...); err == nil {
		answer, err = c.Choose(ctx, j.State.Choice.Pattern, j.State.Input, j.Plan.Returns)
	}
	misfit, final := errors.AsType[*patterns.Misfit](err)
	if final && misfit.Absent {
		// Inside a pattern that did fit, an absent handler is one that has gone for a while.
		final = j.State.Trouble.Count >= grace && (!j.InPattern() || !c.LostHandler(j.Plan))
	}
	if final || errors.Is(err, calls.ErrTooLarge) {
		return engine.Answer{Failure: err.Error()}, nil
	} else if err != nil {
		return engine.Answer{Fault: err.Error()}, nil
	}
	return answer, nil
}

func (d *dispatcher) resources(key machine.Key) patterns.Resources {
	instance, _ := engine.RefOf(key)
	all := d.pool.Capacity()
	names := slices.AppendSeq(d.pool.Handlers(), maps.Keys(d.Handlers))
	if d.Fallback.covers(key) {
		names = slices.AppendSeq(names, maps.Keys(d.Fallback.Handlers))
	}
	slices.Sort(names)
	return patterns.Resources{
		Handlers: slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == calls.Any || name == patterns.JoinHandler }),
		Workers:  all.Workers, WorkerSlots: all.Slots, Busy: all.Busy, Latency: d.latencies(), Gateways: d.Gateways,
		Slots: func(handlers ...string) int {
			slots := d.slots(engine.CallKind(handlers...))
			if slots == 0 && d.Fallback.covers(key) {
				slots = d.fallbackSlots(engine.CallKind(handlers...))
			}
			elsewhere := slots == 0 && (len(handlers) == 1 && d.host.Runner().Takes(host.Has(handlers[0])) ||
				d.host.HasFallback(instance, handlers...))
			// A handler without a stated bound is taken to compute.
			if slots == calls.MaxSlots || elsewhere {
				return runtime.GOMAXPROCS(0)
			}
			return slots
		},
	}
}
