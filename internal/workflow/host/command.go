package host

import (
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

// Do stores a command, and returns once it has been read. One that was not obeyed gives an [*store.Refused].
func (h *Host) Do(ctx context.Context, c engine.Command) error {
	_, err := h.do(ctx, c)
	return err
}

// Post is Do for an event, and says what became of it.
func (h *Host) Post(ctx context.Context, e *eventlog.Event) (engine.Receipt, error) {
	op, err := h.do(ctx, engine.Command{Post: e, Exclusive: e.Exclusive})
	if err != nil {
		return engine.Receipt{}, err
	}
	r := h.Peek()
	receipt := r.Receipt(op)
	return receipt, r.Err
}

func (h *Host) do(ctx context.Context, c engine.Command) (op string, err error) {
	c.Op = rand.Text()[:16]
	if err := h.append(ctx, c); err != nil {
		return "", err
	}
	return c.Op, h.Peek().Refusal(c.Op)
}

func (h *Host) append(ctx context.Context, c engine.Command) error {
	at, err := h.runner.Append(ctx, c.Encode())
	if err != nil {
		return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
	}
	if err := h.runner.Reach(ctx, at.Sequence); err != nil {
		return fmt.Errorf("it is stored, and no engine has read it yet: %w", err)
	}
	return nil
}

// Refused yields the events and links that were not obeyed, oldest first. An error is the last thing that it yields.
func (h *Host) Refused(ctx context.Context) iter.Seq2[*agreement.Refusal, error] {
	return func(yield func(*agreement.Refusal, error) bool) {
		if err := h.runner.Sync(ctx); err != nil {
			yield(nil, err)
			return
		}
		deadletter.All(h.runner.State())(yield)
	}
}

// Public turns the engine's refusal into the one that users know.
func Public(err error) error {
	if r, ok := errors.AsType[*store.Refused](err); ok {
		return &agreement.Refusal{Code: r.Code, Message: r.Message}
	}
	return err
}

// Unknown is an error that matches a package's sentinel, and has only its own text.
func Unknown(sentinel error, message string) error { return unknown{sentinel, message} }

type unknown struct {
	sentinel error
	message  string
}

func (u unknown) Error() string { return u.message }

func (u unknown) Unwrap() error { return u.sentinel }
