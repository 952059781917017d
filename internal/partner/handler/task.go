package handler

import (
	"context"
	"strconv"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
)

func taskCall(task engine.Call) call {
	return call{
		input: memory.Offload(task.Input), contentType: "application/json", wantsOutput: true,
		rejection: func(reason string) error { return &calls.Failure{Reason: reason} },
		metadata: []field{
			{"PARTY", string(task.Party)}, {"PROCESS", task.Process}, {"ID", task.ID}, {"TASK", task.Task},
			{"HANDLER", task.Handler}, {"KEY", task.Key}, {"ATTEMPT", strconv.Itoa(task.Attempt)}, {"SENDER", string(task.From)},
		},
	}
}

// TaskCommand is Command for the calls of processes. Input and output are JSON, and exit 3 is the task's failure.
func TaskCommand(line string) calls.Handler {
	return func(ctx context.Context, task engine.Call) ([]byte, error) {
		c := taskCall(task)
		defer c.input.Close()
		return c.run(ctx, line)
	}
}

// TaskPost is Post for the calls of processes. 422 is the task's failure.
func TaskPost(address string, headers map[string]string) calls.Handler {
	return func(ctx context.Context, task engine.Call) ([]byte, error) {
		c := taskCall(task)
		defer c.input.Close()
		return c.post(ctx, address, headers)
	}
}
