package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/store"
)

// Peek reads the state as this replica has it.
func (h *Host) Peek() *engine.Reader {
	r := h.machine.Read(h.runner.State())
	r.Absent = h.absent
	return r
}

// Read reads the state once all that was stored before the call is in it.
func (h *Host) Read(ctx context.Context) (*engine.Reader, error) { return h.Peek(), h.runner.Sync(ctx) }

// Do stores a command, and returns once it has been read. If the engine refuses it, the error is a [*store.Refused].
func (h *Host) Do(ctx context.Context, c engine.Command) error {
	c.Op = cmp.Or(c.Op, newOp())
	if err := h.append(ctx, c); err != nil {
		return err
	}
	return h.Peek().Refusal(c.Op)
}

func newOp() string { return rand.Text()[:16] }

// Post is Do for an event, and returns its receipt.
func (h *Host) Post(ctx context.Context, e *eventlog.Event) (engine.Receipt, error) {
	op := newOp()
	err := h.Do(ctx, engine.Command{Op: op, Post: e, Exclusive: e.Exclusive})
	r := h.Peek()
	receipt := r.Receipt(op)
	return receipt, cmp.Or(err, r.Err)
}

func (h *Host) append(ctx context.Context, c engine.Command) error {
	at, err := h.runner.Append(ctx, c.Encode())
	if err != nil {
		return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
	}
	if err := h.runner.AwaitInput(ctx, at.Sequence); err != nil {
		return fmt.Errorf("it is stored, and no engine has read it yet: %w", err)
	}
	return nil
}

// Refused yields the refused events and the refused messages of other engines, oldest first. It stops after an error.
func (h *Host) Refused(ctx context.Context) iter.Seq2[*agreement.Refusal, error] {
	return func(yield func(*agreement.Refusal, error) bool) {
		if err := h.runner.Sync(ctx); err != nil {
			yield(nil, err)
			return
		}
		deadletter.All(h.runner.State())(yield)
	}
}

// Public turns the engine's refusal into an [*agreement.Refusal]. It returns any other error as it is.
func Public(err error) error {
	if r, ok := errors.AsType[*store.Refused](err); ok {
		return &agreement.Refusal{Code: r.Code, Message: r.Message}
	}
	return err
}

// Refuse returns an [*agreement.Refusal] of a caller's input.
func Refuse(code agreement.Code, format string, args ...any) error {
	return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses a caller's input for a reason. It returns nil for nil.
func Invalid(reason error) error {
	if reason == nil {
		return nil
	}
	return Refuse(agreement.CodeInvalid, "%v", reason)
}

// Unknown returns an error that wraps a package's sentinel, without adding the sentinel's text to the message.
func Unknown(sentinel error, message string) error { return fmt.Errorf("%s%.0w", message, sentinel) }
