package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
)

func (h *Host) runErrand(ctx context.Context, e *engine.Errand) (answer engine.Answer, err error) {
	switch {
	case e.Verb == engine.Say:
		return h.say(ctx, e)
	case e.Verb == engine.Respond:
		return answer, h.respond(ctx, e)
	case e.Talk != nil:
		answer.Event, err = h.endedAlready(ctx, conversation.Ref(*e.Talk))
		return answer, err
	}
	return h.lookUp(ctx, e.Wait)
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

func (h *Host) say(ctx context.Context, e *engine.Errand) (answer engine.Answer, err error) {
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
	refusal, refused := errors.AsType[*agreement.Refusal](err)
	switch {
	case err == nil:
		return engine.Answer{Event: resultEvent(result)}, nil
	case !refused || !slices.Contains([]agreement.Code{agreement.CodeConflict, agreement.CodeUnknownParty, agreement.CodeForbidden}, refusal.Code):
		return answer, err
	}
	// Without this party's outcome there can be no success. With an earlier one, only the result counts.
	all, err := h.client.Status(ctx, o.ID)
	for _, status := range all {
		if _, spoke := status.Outcomes[h.Party()]; string(status.Key) == e.Wait.ID && (spoke || status.State != agreement.StateOpen) {
			answer, err = h.lookUp(ctx, e.Wait)
			answer.Until = status.Deadline
			return answer, err
		}
	}
	answer.Event = &eventlog.Event{Type: eventlog.TypeResult, Key: o.ID, ID: e.Wait.ID, Error: "the hub has refused it: " + refusal.Message, At: codec.At(time.Now())}
	return answer, err
}
