package process

import (
	"context"
	"iter"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
)

// A Question is a task that waits for a person.
type Question struct {
	Ref
	Task
}

// Questions yields the tasks that wait for a person, by their instances' ids. An error is the last thing that it yields.
func (e *Engine) Questions(ctx context.Context) iter.Seq2[*Question, error] {
	return scan(ctx, e, func(r *engine.Reader, c machine.Change) (*Question, error) {
		if !engine.AsksPerson(c) {
			return nil, nil
		}
		ref, _ := engine.RefOf(c.Key)
		if node, ok := r.Node(c.Key); ok {
			return &Question{Ref(ref), tasks([]engine.Node{node})[0]}, nil
		}
		return nil, r.Err
	})
}

// An Act is what a person does with a task.
type Act string

// The acts. Each but ActLeave takes the task, and is refused while somebody else has it.
const (
	ActTake     Act = "take"
	ActSave     Act = "save"     // Data as a draft
	ActLeave    Act = "leave"    // for anyone to resume; with Data as a draft
	ActComplete Act = "complete" // with Data as the output
	ActFail     Act = "fail"     // for Reason
)

// A Reply is what a person does about a task. Ref, Task, Person and Act are required.
type Reply struct {
	Ref
	// Task is the task's [Task.Path].
	Task   string
	Person string
	Act    Act
	// Data is JSON.
	Data   []byte
	Reason string
	// Force takes the task from whoever has it.
	Force bool
}

// Reply acts on a task that asks a person. ActComplete and ActFail also answer a call whose handler never will,
// and ActFail makes a business failure of an incident.
func (e *Engine) Reply(ctx context.Context, r Reply) error {
	ref, err := canonical(r.Ref)
	if err != nil {
		return err
	}
	data, err := compact("the data", r.Data)
	if err != nil {
		return err
	}
	c := engine.Command{Person: &engine.PersonCommand{
		Ref: ref, Task: r.Task, Act: engine.Act(r.Act), Name: r.Person,
		Data: data, Reason: r.Reason, Force: r.Force,
	}}
	if err := e.shrink(ctx, c, &c.Person.Data); err != nil {
		return err
	}
	return e.do(ctx, c)
}
