package process

import (
	"cmp"
	"context"

	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

// An Incident is a fault of a definition or its data, such as an expression that cannot be computed. In a process with
// "incidents: true" it fails nothing and undoes nothing: it waits for a repair or a migration.
type Incident struct {
	// Task is a [Task.Path]. It is empty for an incident of the process's own gates or output.
	Task   string `json:"task,omitempty"`
	Reason string `json:"reason"`
}

// A Repair says what [Engine.Retry], [Engine.Skip] or [Engine.Discard] acts on. The history records it under the name that
// [conversation.WithActor] gives. A repair that would contradict a result, or repeat an effect that stands, is refused.
// On an instance that has failed, each of them also runs the instance again.
type Repair struct {
	Ref
	// Task is a [Task.Path], or a name that only one task has.
	Task string
	// Data is JSON: the input for Retry, and the output for Skip.
	Data   []byte
	Reason string
	// OpenGate lets Retry start Task although its gate cannot be computed. Nothing then checks that this is the right branch.
	OpenGate bool
	// Key makes a repeat safe, and the [Receipt] tells of it. Another repair of the instance under the same key is refused.
	// Without one, a repeat may act on a later round of a loop, or on a later failure.
	Key string
}

// Retry does a task again now, with Data as its input if that is given. Without Task, it retries each task that has an
// incident, or runs a failed instance again, with Data as the instance's input. Work that stands is not done again.
// If one of several retries is refused, the others are still made.
func (e *Engine) Retry(ctx context.Context, r Repair) (Receipt, error) {
	if r.Task != "" || r.OpenGate {
		return e.repair(ctx, engine.Repair{Verb: engine.Retry}, r)
	}
	i, err := e.Get(ctx, r.Ref)
	if err != nil {
		return Receipt{}, err
	}
	if len(i.Incidents) == 0 || len(i.Incidents) > 1 && len(r.Data) > 0 { // the engine refuses the latter, unless it is a repeat
		return e.repair(ctx, engine.Repair{Verb: engine.Retry}, r)
	}
	var all Receipt
	for _, incident := range i.Incidents {
		r.Task = incident.Task
		receipt, refusal := e.repair(ctx, engine.Repair{Verb: engine.Retry, AnyIncident: true}, r)
		if receipt.Repeat {
			return receipt, nil
		} else if refusal == nil {
			r.Key = "" // the first retry that is made has used it, for all of them
		}
		all.Warning, err = cmp.Or(all.Warning, receipt.Warning), cmp.Or(err, refusal)
	}
	return all, err
}

// Skip ends a task as done, with Data as its output. Without Task, it gives the output that the process cannot compute.
func (e *Engine) Skip(ctx context.Context, r Repair) (Receipt, error) {
	return e.repair(ctx, engine.Repair{Verb: engine.Skip}, r)
}

// Discard makes a wait task drop the event that it has taken, and wait for another. If the task has not begun,
// it drops the stored event that it would take first. Other instances keep the event.
func (e *Engine) Discard(ctx context.Context, r Repair) (Receipt, error) {
	return e.repair(ctx, engine.Repair{Verb: engine.DiscardEvent}, r)
}

// repair completes a command with what the user has given, and submits it.
func (e *Engine) repair(ctx context.Context, c engine.Repair, r Repair) (_ Receipt, err error) {
	if c.Ref, err = canonical(r.Ref); err != nil {
		return Receipt{}, err
	}
	if c.Data, err = compact("the data", r.Data); err != nil {
		return Receipt{}, err
	}
	c.Task, c.Reason, c.OpenGate, c.Key = r.Task, r.Reason, r.OpenGate, r.Key
	command := engine.Command{Repair: &c, By: host.Actor(ctx)}
	if err := e.shrink(ctx, command, &c.Data); err != nil {
		return Receipt{}, err
	}
	receipt, err := e.host().Submit(ctx, command)
	return Receipt{Repeat: receipt.Repeat, Warning: receipt.Warning}, public(err)
}
