package host

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
)

// kindServes is a marker, and no work item has it. A replica announces it if it handles the documents of every PIP.
const kindServes = "serves"

// Weak shortens a kind. Work goes to the replica with the longest matching kind, so this one yields to any that has it whole.
func Weak(kind string) string { return strings.TrimSuffix(kind, "/") }

func (h *Host) kinds() (kinds []string) {
	if h.config.Role >= Follower {
		kinds = append(kinds, engine.WorkFollow, engine.WorkRequest+string(engine.LookUp))
	}
	if h.config.Role >= Temporary {
		kinds = append(kinds, engine.WorkCatchUp, engine.WorkPage, engine.WorkGather)
		kinds = append(kinds, Weak(engine.WorkSend), Weak(engine.WorkRequest))
	}
	if h.config.Role == Permanent {
		kinds = append(kinds, engine.WorkSend, engine.WorkRequest)
	}
	if h.config.Role >= Temporary && h.config.Manager.Handle != nil && len(h.config.Manager.PIPs) == 0 {
		kinds = append(kinds, kindServes)
	}
	for _, s := range h.config.Services {
		kinds = append(kinds, s.Kinds...)
	}
	return kinds
}

// service returns the Service for a kind of work. The default does the host's own work.
func (h *Host) service(kind string) Service {
	for _, s := range h.config.Services {
		if s.Prefix != "" && strings.HasPrefix(kind, s.Prefix) {
			return s
		}
	}
	return Service{Work: h.ownWork}
}

func (h *Host) slots(kind string) int {
	if s := h.service(kind); s.Slots != nil {
		return s.Slots(kind)
	}
	return math.MaxInt
}

// errStale means that the work item has been answered or cancelled meanwhile. The runner will soon drop it.
var errStale = errors.New("the work is no longer wanted")

// WorkItem returns the task or scope that has asked for some work.
func (h *Host) WorkItem(key machine.Key, work machine.Work) (*engine.WorkItem, error) {
	r := h.Peek()
	if item := r.WorkItem(key, work); item != nil || r.Err != nil {
		return item, r.Err
	}
	return nil, errStale
}

func (h *Host) work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	select {
	case <-h.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if feed, ok := strings.CutPrefix(entry.Work.Kind, engine.WorkFollow); ok {
		follow, err := h.follow(ctx, eventlog.Feed(feed), true)
		return engine.Command{Follow: follow}.Encode(), err
	}
	answer, err := h.service(entry.Work.Kind).Work(ctx, key, entry.Work)
	if err == nil && answer.Fault != "" {
		err = ctx.Err() // do not store a fault that a shutdown has caused: it would delay the retry
	}
	if err != nil {
		return nil, err
	}
	return answer.For(key, entry.Work).Encode(), nil
}

// ownWork does the work that no Service does. It puts a fault into the answer, so that the instance's status shows it.
func (h *Host) ownWork(ctx context.Context, key machine.Key, work machine.Work) (answer engine.Answer, err error) {
	var item *engine.WorkItem
	if !strings.HasPrefix(work.Kind, engine.WorkRequest) {
		if item, err = h.WorkItem(key, work); err != nil {
			return answer, err
		}
	}
	switch work.Kind {
	case engine.WorkSend:
		answer, err = h.send(ctx, item)
	case engine.WorkCatchUp:
		answer, err = h.catchUp(ctx, item)
	case engine.WorkPage:
		answer, err = h.page(ctx, item)
	case engine.WorkGather:
		answer, err = h.gather(ctx, item)
	default:
		answer, err = h.doRequest(ctx, key)
	}
	if errors.Is(err, calls.ErrTooLarge) {
		return engine.Answer{Failure: err.Error()}, nil
	} else if err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
		h.Log().Warn("work failed; trying again", "kind", work.Kind, "error", err)
		return engine.Answer{Fault: err.Error()}, nil
	}
	return answer, err
}

// page reads the next items of a list that is held by reference.
func (h *Host) page(ctx context.Context, item *engine.WorkItem) (answer engine.Answer, err error) {
	list, err := h.values.Resolve(ctx, item.Input)
	if err != nil {
		return answer, err
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(list))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '[' {
		return engine.Answer{Failure: "each needs a list"}, nil
	}
	for size := 0; dec.PeekKind() != ']'; answer.Total++ {
		value, err := dec.ReadValue()
		if err == nil && answer.Total >= item.List.Started && size < calls.InlineBytes {
			value, err = h.values.Shrink(ctx, value.Clone(), calls.InlineBytes)
			answer.Items, size = append(answer.Items, value), size+len(value)+1
		}
		if err != nil {
			return answer, err
		}
	}
	return answer, nil
}

// gather stores the outputs of a list's items as one value.
func (h *Host) gather(ctx context.Context, item *engine.WorkItem) (answer engine.Answer, err error) {
	r, outputs, size := h.Peek(), make([]engine.Data, item.List.Total), 0
	for i := range outputs {
		if f := r.Frame(item.ItemKey(i)); f != nil {
			outputs[i], size = f.Output, size+len(f.Output)
		}
		if r.Err != nil {
			return answer, r.Err
		} else if size > calls.MaxBytes {
			return answer, calls.ErrTooLarge
		}
	}
	if answer.Output, err = json.Marshal(outputs); err == nil {
		answer.Output, err = h.values.Shrink(ctx, answer.Output, 0)
	}
	return answer, err
}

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
	answer.Event = &eventlog.Event{Type: eventlog.TypeResult, Key: o.ID, ID: e.Wait.ID, At: codec.At(h.runner.Now())}
	answer.Event.Error = "the hub has refused it: " + refusal.Message
	return answer, err
}
