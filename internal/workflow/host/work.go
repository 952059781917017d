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

// kindServes is no work. A replica that takes it has handlers for all of the party's documents.
const kindServes = "serves"

// Weak makes a prefix lose to any replica that takes the kind by its whole name.
func Weak(kind string) string { return strings.TrimSuffix(kind, "/") }

func (h *Host) kinds() (kinds []string) {
	if h.config.Role >= Follower {
		kinds = append(kinds, engine.WorkFollow, engine.WorkErrand+string(engine.Ask))
	}
	if h.config.Role >= Guest {
		kinds = append(kinds, engine.WorkCatchUp, engine.WorkPage, engine.WorkGather, Weak(engine.WorkSend), Weak(engine.WorkErrand))
	}
	if h.config.Role == Resident {
		kinds = append(kinds, engine.WorkSend, engine.WorkErrand)
	}
	if h.config.Role >= Guest && h.config.Manager.Handle != nil && len(h.config.Manager.PIPs) == 0 {
		kinds = append(kinds, kindServes)
	}
	for _, s := range h.config.Services {
		kinds = append(kinds, s.Kinds...)
	}
	return kinds
}

func (h *Host) service(kind string) *Service {
	for i, s := range h.config.Services {
		if s.Prefix != "" && strings.HasPrefix(kind, s.Prefix) {
			return &h.config.Services[i]
		}
	}
	return nil
}

func (h *Host) slots(kind string) int {
	if s := h.service(kind); s != nil && s.Slots != nil {
		return s.Slots(kind)
	}
	return math.MaxInt
}

// errOvertaken means that the work was answered meanwhile, which the dispatcher is about to learn.
var errOvertaken = errors.New("the work is no longer wanted")

// Job returns what a piece of work is about.
func (h *Host) Job(key machine.Key, work machine.Work) (*engine.Job, error) {
	r := h.Peek()
	if j := r.Job(key, work); j != nil || r.Err != nil {
		return j, r.Err
	}
	return nil, errOvertaken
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
	work := h.ownWork
	if s := h.service(entry.Work.Kind); s != nil {
		work = s.Work
	}
	answer, err := work(ctx, key, entry.Work)
	if err == nil && answer.Fault != "" {
		err = ctx.Err() // a fault that the shutdown has caused is not worth a pause
	}
	if err != nil {
		return nil, err
	}
	return answer.For(key, entry.Work).Encode(), nil
}

// ownWork puts a passing fault into the answer, so that the instance shows it.
func (h *Host) ownWork(ctx context.Context, key machine.Key, work machine.Work) (answer engine.Answer, err error) {
	if strings.HasPrefix(work.Kind, engine.WorkErrand) {
		errand := h.Peek().Errand(key)
		if errand == nil {
			return answer, errOvertaken
		}
		answer, err = h.runErrand(ctx, errand)
	} else if j, jobErr := h.Job(key, work); jobErr != nil {
		return answer, jobErr
	} else {
		answer, err = map[string]func(context.Context, *engine.Job) (engine.Answer, error){
			engine.WorkSend: h.send, engine.WorkCatchUp: h.catchUp, engine.WorkPage: h.page, engine.WorkGather: h.gather,
		}[work.Kind](ctx, j)
	}
	if errors.Is(err, calls.ErrTooLarge) {
		return engine.Answer{Failure: err.Error()}, nil
	} else if err != nil {
		if ctx.Err() == nil {
			h.Log().Warn("work failed; trying again", "kind", work.Kind, "error", err)
		}
		return engine.Answer{Fault: err.Error()}, nil
	}
	return answer, nil
}

// page reads the next items of a list that is held by reference.
func (h *Host) page(ctx context.Context, j *engine.Job) (answer engine.Answer, err error) {
	list, err := h.values.Resolve(ctx, j.Input)
	if err != nil {
		return answer, err
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(list))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '[' {
		return engine.Answer{Failure: "each needs a list"}, nil
	}
	for size := 0; dec.PeekKind() != ']'; answer.Total++ {
		item, err := dec.ReadValue()
		if err == nil && answer.Total >= j.List.Started && size < calls.InlineBytes {
			item, err = h.values.Shrink(ctx, item.Clone(), calls.InlineBytes)
			answer.Items, size = append(answer.Items, item), size+len(item)+1
		}
		if err != nil {
			return answer, err
		}
	}
	return answer, nil
}

// gather stores the outputs of a list's items as one value.
func (h *Host) gather(ctx context.Context, j *engine.Job) (answer engine.Answer, err error) {
	r, outputs, size := h.Peek(), make([]engine.Data, j.List.Total), 0
	for i := range outputs {
		if item := r.Frame(j.ItemKey(i)); item != nil {
			outputs[i], size = item.Output, size+len(item.Output)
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
