// Package calls runs the handlers that tasks call: in the engine's own process, or on workers.
package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// Any is the name of the handler that takes the calls of all that have none.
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

// A Failure is a handler's verdict. Any other error is a passing fault.
type Failure struct{ Reason string }

func (f *Failure) Error() string { return f.Reason }

// A Handler gets its input without references.
type Handler func(ctx context.Context, call engine.Call) ([]byte, error)

// Handlers are by name.
type Handlers map[string]Handler

// An Order is a call of some handlers, each of which gets the output of the one before.
type Order struct {
	Call     engine.Call `json:"call"`
	Handlers []string    `json:"handlers"`
	Returns  *expr.Type  `json:"returns,omitzero"`
}

func (h Handlers) find(name string) Handler {
	if handler := h[name]; handler != nil {
		return handler
	}
	return h[Any]
}

// Run carries an order out. Whatever happens is in the answer. An output of more than inline bytes goes by reference.
func (h Handlers) Run(ctx context.Context, values Values, o Order, inline int) engine.Answer {
	if inline <= 0 || inline > InlineBytes {
		inline = InlineBytes
	}
	output, err := h.chain(ctx, values, o)
	if failure, ok := errors.AsType[*Failure](err); ok {
		return engine.Answer{Failure: cmp.Or(failure.Reason, "no reason was given")}
	}
	// The effect has happened, so a wrong output must not pass for a failure.
	if err == nil && o.Returns != nil {
		err = o.Returns.Check("output", expr.Read(output))
	}
	if err == nil {
		output, err = values.Shrink(ctx, output, inline)
	}
	if err != nil {
		return engine.Answer{Fault: cmp.Or(err.Error(), "an error without a text")}
	}
	return engine.Answer{Output: output}
}

func (h Handlers) chain(ctx context.Context, values Values, o Order) (data engine.Data, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	if data, err = values.Resolve(ctx, o.Call.Input); err != nil {
		return nil, err
	}
	for i, name := range o.Handlers {
		call, handler := o.Call, h.find(name)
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
		output, err := handler(ctx, call)
		if err != nil {
			return nil, err
		}
		if data, err = jsondata.Compact(output); err != nil {
			return nil, fmt.Errorf("the output is %w", err)
		} else if jsondata.Reference.Match(data) { // it was given none, so this one would reach for another's value
			return nil, errors.New("the output holds a reference, which only the engine makes")
		}
	}
	return data, nil
}
