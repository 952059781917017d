package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
)

// doRequest carries out one of the engine's durable calls to the hub or the manager.
func (h *Host) doRequest(ctx context.Context, key machine.Key) (answer engine.Answer, err error) {
	switch e := h.Peek().Request(key); {
	case e == nil:
		return answer, errStale
	case e.Verb == engine.Submit:
		return h.submit(ctx, e)
	case e.Verb == engine.Respond:
		return answer, h.respond(ctx, e)
	case e.Conversation != nil:
		answer.Event, err = h.endedAlready(ctx, conversation.Ref(*e.Conversation))
		return answer, err
	default:
		return h.lookUp(ctx, e.Wait)
	}
}

func (h *Host) lookUp(ctx context.Context, w eventlog.Wait) (engine.Answer, error) {
	result, err := h.client.Result(ctx, w.Key, agreement.Key(w.ID))
	if _, pending := errors.AsType[*agreement.PendingError](err); pending {
		return engine.Answer{}, nil
	} else if err != nil {
		return engine.Answer{}, err
	}
	return engine.Answer{Event: resultEvent(result)}, nil
}

// finalRefusals are the hub's refusals of an outcome that no retry will change.
var finalRefusals = []agreement.Code{agreement.CodeConflict, agreement.CodeUnknownParty, agreement.CodeForbidden}

// submit submits this party's outcome. It answers with the result if there is one, and otherwise with the deadline.
func (h *Host) submit(ctx context.Context, e *engine.Request) (answer engine.Answer, err error) {
	var o agreement.Outcome
	if err := o.UnmarshalJSON(e.Outcome); err != nil {
		return answer, err
	}
	submission, err := h.client.Submit(ctx, o)
	if err != nil {
		return answer, err
	}
	result, err := submission.Check(ctx)
	if pending, ok := errors.AsType[*agreement.PendingError](err); ok {
		if pending.Status != nil {
			answer.Until = pending.Status.Deadline
		}
		return answer, nil
	}
	if err == nil {
		return engine.Answer{Event: resultEvent(result)}, nil
	}
	refusal, refused := errors.AsType[*agreement.Refusal](err)
	if !refused || !slices.Contains(finalRefusals, refusal.Code) {
		return answer, err
	}
	// If an earlier outcome of this party stands, only the result counts. With none, the agreement cannot succeed.
	all, err := h.client.Status(ctx, o.ID)
	for _, status := range all {
		_, submitted := status.Outcomes[h.Party()]
		if string(status.Key) == e.Wait.ID && (submitted || status.State != agreement.StateOpen) {
			answer, err = h.lookUp(ctx, e.Wait)
			answer.Until = status.Deadline
			return answer, err
		}
	}
	answer.Event = &eventlog.Event{Type: eventlog.TypeResult, Key: o.ID, ID: e.Wait.ID, At: codec.At(time.Now())}
	answer.Event.Error = "the hub has refused it: " + refusal.Message
	return answer, err
}
