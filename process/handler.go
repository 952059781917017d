package process

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/calls"
	"github.com/synservice/synservice/internal/dispatch"
	"github.com/synservice/synservice/internal/engine"
	"github.com/synservice/synservice/internal/host"
)

// A Call is one try at a task.
type Call struct {
	Ref
	Handler string
	Task    string
	// Key is the same whenever the same effect is asked for. A crash can make a call come twice, even at once or late:
	// store the key and the answer, a failure too, together with the effect, and give that answer again.
	Key string
	// Attempt counts from 1. It rises with a retry, not with a passing fault.
	Attempt int
	// Input is JSON. For undo and commit it has the key, the input and the output of the call that they concern.
	Input []byte
}

// A Handler does a task, and returns its output as JSON, or nil. Its verdict is [Fail]. Any other error, a panic
// included, is a passing fault: the call is repeated later. ctx ends when the answer is no longer wanted.
type Handler func(ctx context.Context, call *Call) (output []byte, err error)

// Fail is a handler's verdict that its task has failed, and has had no effect.
func Fail(reason string) error { return &calls.Failure{Reason: reason} }

// Func makes a handler of a function on Go values. Input that does not fit In is a passing fault.
// Take amounts as encoding/json's Number or as a decimal type, since a float64 is not exact.
func Func[In, Out any](f func(ctx context.Context, call *Call, input In) (Out, error)) Handler {
	return func(ctx context.Context, call *Call) ([]byte, error) {
		var input In
		if err := json.Unmarshal(call.Input, &input); err != nil {
			return nil, fmt.Errorf("the input: %w", err)
		}
		output, err := f(ctx, call, input)
		if err != nil {
			return nil, err
		}
		return json.Marshal(output)
	}
}

func internalHandlers(handlers map[string]Handler) calls.Handlers {
	all := calls.Handlers{}
	for name, handler := range handlers {
		all[name] = func(ctx context.Context, c engine.Call) ([]byte, error) {
			return handler(ctx, &Call{Ref(c.Ref), c.Handler, c.Task, c.Key, c.Attempt, c.Input})
		}
	}
	return all
}

// WorkerConfig says whose tasks a worker takes. Party, or Credentials, and Handlers are required.
type WorkerConfig struct {
	Party       agreement.Party
	Namespace   string
	Credentials *agreement.Credentials
	Handlers    map[string]Handler
	// Slots is how many calls it takes at once. Zero means one.
	Slots  int
	Logger *slog.Logger
}

// Work takes calls from the party's engine until ctx ends, and then returns nil. A worker keeps no state,
// so any number may come and go. If one falls silent for two seconds, its calls go to another.
func Work(ctx context.Context, nc *nats.Conn, config WorkerConfig) error {
	values, err := host.Identify(nc, conversation.Config{Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials})
	if err != nil {
		return err
	}
	w := &calls.Worker{Values: values, Slots: max(config.Slots, 1), Log: cmp.Or(config.Logger, slog.Default())}
	if w.Handlers, err = dispatch.Canonical(internalHandlers(config.Handlers)); err != nil {
		return err
	}
	if err := host.Place(ctx, &w.Values); err != nil {
		return err
	}
	return w.Run(ctx)
}
