// Package calls runs the handlers that tasks call: in the engine's own process, or on workers.
package calls

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// Any is the name of the catch-all handler, which takes the calls that no handler of their own name takes.
const Any = "*"

// ParseName reads the name under which a handler is given, which may be Any.
func ParseName(written string) (string, error) {
	if strings.TrimSpace(written) == Any {
		return Any, nil
	}
	return plan.ParseName(written)
}

// MaxSlots is the most calls of one handler that run at once.
const MaxSlots = 512

// largeValues bounds the large inputs that this program is reading, and the large outputs of commands and URLs that it is
// storing. No lease is held while a handler runs, so one that hangs holds up no other.
var largeValues = memory.NewBudget(MaxBytes)

// resolveBytes is leased for an input with references, whose size shows only when it is read. Four are read at once.
const resolveBytes = MaxBytes / 4

// A Failure is a handler's verdict. Any other error is a passing fault.
type Failure struct{ Reason string }

func (f *Failure) Error() string { return f.Reason }

// A Handler does one call. The references in its input have been resolved.
type Handler func(ctx context.Context, call engine.Call) ([]byte, error)

// Handlers are by name.
type Handlers map[string]Handler

// A Chain is a call of one or more handlers in one place, each of which gets the output of the one before.
type Chain struct {
	Call     engine.Call `json:"call"`
	Handlers []string    `json:"handlers"`
	Returns  *expr.Type  `json:"returns,omitzero"`
}

// Run calls the handlers, and turns their output, failure or fault into an answer.
// An output of more than inline bytes goes by reference. Zero means InlineBytes.
func (h Handlers) Run(ctx context.Context, values Values, c Chain, inline int) engine.Answer {
	if inline <= 0 || inline > InlineBytes {
		inline = InlineBytes
	}
	lease := largeValues.Lease(string(c.Call.From), 2*MaxBytes)
	defer lease.Release()
	ctx = memory.WithLease(ctx, lease)
	finished := 0
	output, err := h.callAll(ctx, values, c, &finished)
	if failure, ok := errors.AsType[*Failure](err); ok {
		noEffect := len(c.Handlers) > 1 && finished == 0
		return engine.Answer{Failure: cmp.Or(failure.Reason, "no reason was given"), NoEffect: noEffect}
	}
	// The effect has happened, so an output of the wrong type is a fault: a failure would claim that there was no effect.
	if err == nil && c.Returns != nil {
		err = c.Returns.Check("output", expr.Read(output))
	}
	if err == nil {
		output, err = values.Shrink(ctx, output, inline)
	}
	if err != nil {
		return engine.Answer{Fault: cmp.Or(err.Error(), "an error without a text")}
	}
	return engine.Answer{Output: output}
}

// callAll counts the handlers that have succeeded in finished.
func (h Handlers) callAll(ctx context.Context, values Values, c Chain, finished *int) (_ engine.Data, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	lease := memory.LeaseOf(ctx)
	if bytes.Contains(c.Call.Input, []byte(`"$ref"`)) {
		if err := lease.Resize(ctx, resolveBytes); err != nil {
			return nil, err
		}
	}
	// As a named result, data would stay in memory while a handler that has moved it to disk runs.
	data, err := values.Resolve(ctx, c.Call.Input)
	if err != nil {
		return nil, err
	}
	for i, name := range c.Handlers {
		call, handler := c.Call, h[name]
		if handler == nil {
			handler = h[Any]
		}
		call.Handler, call.Input = name, data
		if i > 0 {
			call.Key += fmt.Sprint("-", i+1)
		}
		if call.Input == nil {
			call.Input = engine.Data("null")
		}
		if handler == nil {
			return nil, fmt.Errorf("handler %s is not here", name)
		}
		lease.Release()
		output, err := handler(ctx, call)
		if err != nil {
			return nil, err
		}
		*finished++
		if data, err = jsondata.Compact(output); err != nil {
			return nil, fmt.Errorf("the output is %w", err)
		} else if jsondata.Reference.Match(data) { // it was given none, so this one could expose an unrelated value
			return nil, errors.New("the output holds a reference, which only the engine makes")
		}
	}
	return data, nil
}
