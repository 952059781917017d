package handler

import (
	"context"
	"strconv"

	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
)

func taskRequest(call engine.Call) request {
	return request{
		body: call.Input, contentType: "application/json", wantsOutput: true,
		verdict: func(reason string) error { return &calls.Failure{Reason: reason} },
		facts: []fact{
			{"PARTY", string(call.Party)}, {"PROCESS", call.Process}, {"ID", call.ID}, {"TASK", call.Task}, {"HANDLER", call.Handler},
			{"KEY", call.Key}, {"ATTEMPT", strconv.Itoa(call.Attempt)}, {"SENDER", string(call.From)},
		},
	}
}

// TaskCommand is Command for the calls of processes. Input and output are JSON, and exit 3 is the task's failure.
func TaskCommand(line string) calls.Handler {
	return func(ctx context.Context, call engine.Call) ([]byte, error) {
		return taskRequest(call).run(ctx, line)
	}
}

// TaskPost is Post for the calls of processes. 422 is the task's failure.
func TaskPost(address string, headers map[string]string) calls.Handler {
	return func(ctx context.Context, call engine.Call) ([]byte, error) {
		return taskRequest(call).post(ctx, address, headers)
	}
}
