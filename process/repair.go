package process

import (
	"cmp"
	"context"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/store"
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
	// Key makes a repeat safe. Without one, a repeat may act on a later round of a loop, or on a later failure.
	Key string
}

// Retry does a task again now, with Data as its input if that is given. Without Task, it retries each task that has an
// incident, or runs a failed instance again, with Data as the instance's input. Work that stands is not done again.
func (e *Engine) Retry(ctx context.Context, r Repair) error {
	if r.Task != "" {
		return e.repair(ctx, engine.Retry, r)
	}
	i, err := e.Get(ctx, r.Ref)
	switch {
	case err != nil:
		return err
	case len(i.Incidents) == 0:
		return e.repair(ctx, engine.Retry, r)
	case len(i.Incidents) > 1 && r.Data != nil:
		return host.Refuse(agreement.CodeConflict, "%s has %d incidents: name the task that gets this input", i.ID, len(i.Incidents))
	}
	key := r.Key
	for n, incident := range i.Incidents {
		r.Task = incident.Task
		if key != "" && n > 0 {
			r.Key = fmt.Sprint(key, "/", n)
		}
		err = cmp.Or(err, e.repair(ctx, engine.Retry, r))
	}
	return err
}

// Skip ends a task as done, with Data as its output. Without Task, it gives the output that the process cannot compute.
func (e *Engine) Skip(ctx context.Context, r Repair) error { return e.repair(ctx, engine.Skip, r) }

// Discard makes a wait task drop the event that it has taken, and wait for another. If the task has not begun,
// it drops the stored event that it would take first. Other instances keep the event.
func (e *Engine) Discard(ctx context.Context, r Repair) error {
	return e.repair(ctx, engine.DiscardEvent, r)
}

func (e *Engine) repair(ctx context.Context, verb engine.RepairVerb, r Repair) error {
	ref, err := canonical(r.Ref)
	if err != nil {
		return err
	}
	data, err := e.value(ctx, "the data", r.Data, nil)
	if err != nil {
		return err
	}
	c := engine.Command{Repair: &engine.Repair{Ref: ref, Verb: verb, Task: r.Task, Data: data, Reason: r.Reason}, By: host.Actor(ctx)}
	if r.Key != "" {
		c.Op = fmt.Sprintf("%x", store.Hash(ref.ID, ref.Key().Name, string(verb), r.Key))
	}
	return e.do(ctx, c)
}
