package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

type eventBody struct {
	Type   string          `json:"type"`
	Key    string          `json:"key" doc:"What it is about. A wait is for its instance's id, unless it names another key."`
	Source string          `json:"source,omitempty"`
	From   agreement.Party `json:"from,omitempty" doc:"Keeps it to the instances that this party has started. It is the default source."`
	ID     string          `json:"id,omitempty" doc:"Makes a repeat from the same source safe. Without it, each request is an event of its own."`
	Data   json.RawMessage `json:"data,omitempty"`
	Error  string          `json:"error,omitempty" doc:"Makes the task that takes the event fail."`
	Keep   string          `json:"keep,omitempty" doc:"How long it can wake a later wait, such as 2h. The default is seven days."`
}

type start struct {
	Process string                     `json:"process"`
	ID      string                     `json:"id" doc:"The caller's choice. It makes a repeat safe."`
	Input   json.RawMessage            `json:"input,omitempty"`
	Sites   map[string]agreement.Party `json:"sites,omitempty" doc:"The parties that run some of the outermost tasks, by task."`
}

// InstanceName names an instance.
type InstanceName struct {
	ID      string          `query:"id" required:"true"`
	Process string          `query:"process" required:"true"`
	From    agreement.Party `query:"from" doc:"The party whose document or engine has started it. The default is this party."`
	Part    string          `query:"part" doc:"Which of that party's hand-overs it is."`
}

type bodyRequest struct {
	RawBody []byte
}

type instanceReply = reply[*process.Instance]

func (a api) processes() {
	route(a, "post-event", "POST /v1/events", "Post an event", reflect.TypeFor[eventBody](), a.post)
	route(a, "start-instance", "POST /v1/instances", "Start an instance of a stored process", reflect.TypeFor[start](), a.start)
	route(a, "get-instance", "GET /v1/instance", "Read an instance, or wait for its end", nil, a.instance)
	type cancellation struct {
		InstanceName
		Reason string `query:"reason"`
	}
	route(a, "cancel-instance", "POST /v1/instance/cancel", "Make an instance fail; undoing it may go on after the answer", nil,
		func(ctx context.Context, in *cancellation) (*instanceReply, error) {
			i, err := a.find(ctx, in.InstanceName)
			if errors.Is(err, process.ErrUnknown) {
				return nil, a.cancelEarly(ctx, in.InstanceName, in.Reason, err)
			} else if err != nil {
				return nil, err
			}
			return a.after(ctx, i.Ref, a.engine.Cancel(asCaller(ctx, ""), i.Ref, in.Reason))
		})
	a.repairs()
}

// cancelEarly remembers a cancellation for an instance that has not begun, and adds that to the error which says so.
// Without from, it does not if other parties' instances have the id, since one of those is more likely meant.
func (a api) cancelEarly(ctx context.Context, name InstanceName, reason string, unknown error) error {
	if others, err := a.engine.Find(ctx, name.ID); err != nil || len(others) > 0 && name.From == "" {
		return cmp.Or(err, unknown)
	}
	if err := a.engine.Cancel(asCaller(ctx, ""), a.ref(name), reason); err != nil {
		return err
	}
	return fmt.Errorf("%w; the cancellation is remembered for seven days", unknown)
}

// after answers with an instance after a command on it, unless that has failed.
func (a api) after(ctx context.Context, ref process.Ref, commandErr error) (*instanceReply, error) {
	if commandErr != nil {
		return nil, commandErr
	}
	return answer(a.engine.Get(ctx, ref))
}

func (a api) ref(name InstanceName) process.Ref {
	if strings.EqualFold(string(name.From), string((*host.Host)(a.engine).Party())) {
		name.From = ""
	}
	return process.Ref(name)
}

// A receipt is the response to an event. It has only headers.
type receipt struct {
	Repeat  string `header:"Syn-Repeat" doc:"Is true if the event was stored before. That one stands."`
	Warning string `header:"Syn-Warning" doc:"Why the event has started no instance."`
}

func (a api) post(ctx context.Context, in *bodyRequest) (*receipt, error) {
	p, err := decode[eventBody](in.RawBody)
	if err != nil {
		return nil, err
	}
	keep, err := web.ParseDuration("keep", p.Keep)
	if err != nil {
		return nil, err
	}
	posted, err := a.engine.Signal(ctx, process.Event{
		Type: p.Type, Key: p.Key, Source: p.Source, From: p.From, ID: p.ID, Data: p.Data, Error: p.Error, Keep: keep,
	})
	out := &receipt{Warning: posted.Warning}
	if posted.Repeat {
		out.Repeat = "true"
	}
	return out, err
}

// find returns the instance with exactly this name. If there is none, the error lists those that have its id.
func (a api) find(ctx context.Context, name InstanceName) (*process.Instance, error) {
	i, err := a.engine.Get(ctx, a.ref(name))
	if !errors.Is(err, process.ErrUnknown) {
		return i, err
	}
	others, findErr := a.engine.Find(ctx, name.ID)
	if findErr != nil || len(others) == 0 {
		return nil, cmp.Or(findErr, err)
	}
	var queries []string
	for _, other := range others {
		query := "process=" + other.Process
		if other.From != "" {
			query += "&from=" + string(other.From)
		}
		if other.Part != "" {
			query += "&part=" + other.Part
		}
		queries = append(queries, query)
	}
	return nil, fmt.Errorf("%w under this name; with that id there is %s", err, text.Clip(strings.Join(queries, ", "), 1000))
}

func (a api) start(ctx context.Context, in *bodyRequest) (*instanceReply, error) {
	s, err := decode[start](in.RawBody)
	if err != nil {
		return nil, err
	}
	ref, err := a.engine.Start(ctx, process.Request{Process: s.Process, ID: s.ID, Input: s.Input, Sites: s.Sites})
	return a.after(ctx, ref, err)
}

type instanceRequest struct {
	InstanceName
	Wait string `query:"wait" doc:"How long to wait while it is executing, such as 30s. At most 5m count."`
}

func (in *instanceRequest) waits() time.Duration {
	d, _ := web.ParseWait(in.Wait) // the handler refuses a wrong one
	return d
}

func (a api) instance(ctx context.Context, in *instanceRequest) (*instanceReply, error) {
	if _, err := web.ParseWait(in.Wait); err != nil {
		return nil, err
	}
	i, err := a.find(ctx, in.InstanceName)
	if err == nil && i.State == process.Executing && in.waits() > 0 {
		waiting, cancel := context.WithTimeout(ctx, in.waits())
		defer cancel()
		i, err = a.engine.Wait(waiting, i.Ref)
		if pending, ok := errors.AsType[*process.PendingError](err); ok && pending.Instance != nil {
			i, err = pending.Instance, nil
		}
	}
	if err == nil && i.Output != nil { // a large output is stored by reference, which a caller could not follow
		i.Output, err = a.engine.Resolve(ctx, i.Output)
	}
	return answer(i, err)
}
