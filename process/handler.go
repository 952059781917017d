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
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
)

// A Call is one try at a task.
type Call struct {
	Ref
	Party   agreement.Party
	Handler string
	Task    string
	// Key is the same whenever the same effect is asked for. A crash can make a call come twice, even at once or late:
	// store the key and the answer, a failure too, together with the effect, and give that answer again.
	Key string
	// Attempt counts from 1. It rises when the task is retried, and not when the call is repeated after a passing fault.
	Attempt int
	// Input is JSON. For undo and commit it has the key, the input and the output of the call that they concern.
	Input []byte
}

// A Handler does a task, and returns its output as JSON, or nil. To fail the task, it returns [Fail]. Any other error, a panic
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

// Command runs a line through "sh -c", or cmd.exe on Windows. The input is on stdin, and the call in SYN_KEY, SYN_ID, SYN_TASK
// and so on.
// Its stdout is the output. Exit 3 is a failure, with stderr as the reason, and any other exit but 0 a passing fault.
func Command(line string) Handler { return external(handler.TaskCommand(line)) }

// HTTP posts the input to a URL, with the call in the headers Syn-Key, Syn-Id, Syn-Task and so on. The body of a
// 200, 201 or 204 is the output. 422 is a failure, with the body as the reason, and anything else a passing fault.
func HTTP(url string, headers map[string]string) Handler {
	return external(handler.TaskPost(url, headers))
}

func external(h calls.Handler) Handler {
	return func(ctx context.Context, c *Call) ([]byte, error) {
		return h(ctx, engine.Call{
			Ref: engine.Ref(c.Ref), Party: c.Party, Handler: c.Handler, Task: c.Task,
			Key: c.Key, Attempt: c.Attempt, Input: c.Input,
		})
	}
}

func toInternal(handlers map[string]Handler) calls.Handlers {
	all := calls.Handlers{}
	for name, h := range handlers {
		all[name] = func(ctx context.Context, c engine.Call) ([]byte, error) {
			return h(ctx, &Call{Ref(c.Ref), c.Party, c.Handler, c.Task, c.Key, c.Attempt, c.Input})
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
	Slots int
	// Inline is the size above which an output is stored apart, and the engine gets a reference. Zero means the most: 56 KiB.
	Inline int
	Logger *slog.Logger
}

// Work takes calls from the party's engine until ctx ends, and then returns nil. A worker keeps no state,
// so any number may come and go. If one sends no heartbeat for two seconds, its calls go to another.
func Work(ctx context.Context, nc *nats.Conn, config WorkerConfig) error {
	handlers, err := dispatch.Canonical(toInternal(config.Handlers))
	if err != nil {
		return err
	}
	identity := conversation.Config{Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials}
	log := cmp.Or(config.Logger, slog.Default())
	worker := &calls.Worker{Handlers: handlers, Slots: max(config.Slots, 1), Inline: config.Inline, Log: log}
	return host.Work(ctx, nc, identity, worker)
}
