package host

import (
	"bytes"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
	if strings.HasPrefix(work.Kind, engine.WorkRequest) {
		answer, err = h.doRequest(ctx, key)
	} else {
		item, itemErr := h.WorkItem(key, work)
		if itemErr != nil {
			return answer, itemErr
		}
		answer, err = map[string]func(context.Context, *engine.WorkItem) (engine.Answer, error){
			engine.WorkSend: h.send, engine.WorkCatchUp: h.catchUp, engine.WorkPage: h.page, engine.WorkGather: h.gather,
		}[work.Kind](ctx, item)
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
