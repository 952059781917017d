package api

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/process"
)

type repairBody struct {
	Task   string          `json:"task,omitempty" doc:"A path, or a name that only one task has."`
	Input  json.RawMessage `json:"input,omitempty" doc:"For retry: the task's input, or without a task the failed instance's."`
	Output json.RawMessage `json:"output,omitempty" doc:"For skip: the task's output."`
	Reason string          `json:"reason,omitempty"`
	By     string          `json:"by,omitempty" doc:"Who does it, for the history. The name of a named token replaces it."`
	Key    string          `json:"key,omitempty" doc:"Makes a repeat safe. Another repair under the same key is refused."`

	OpenGate bool `json:"open_gate,omitempty" doc:"For retry: start the named task although its gate cannot be computed."`
}

// repaired is an instance after a repair.
type repaired struct {
	process.Instance
	process.Receipt
}

type repairRequest struct {
	InstanceName
	RawBody []byte
}

type migrationRequest struct {
	Process string          `query:"process" required:"true"`
	ID      string          `query:"id" doc:"One instance. Without it, all is required."`
	From    agreement.Party `query:"from"`
	All     bool            `query:"all" doc:"All instances of the process that have not ended."`
	To      int             `query:"to" minimum:"0" doc:"The version. The default is the current one."`
	DryRun  bool            `query:"dry_run"`
	By      string          `query:"by" doc:"Who does it, for the history."`
}

type (
	history struct {
		Records []process.Record `json:"records"`
	}
	moves struct {
		Moves []*process.Move `json:"moves"`
	}
	source struct {
		Files []process.File `json:"files"`
	}
	sourceRequest struct {
		Process string `query:"process" required:"true"`
		Version int    `query:"version" minimum:"0" doc:"The default is the current one."`
	}
)

func asCaller(ctx context.Context, name string) context.Context {
	return conversation.WithActor(ctx, web.UserOf(ctx).Actor(name, "a program", "HTTP"))
}

func (a api) repairs() {
	a.repair("retry", "Do a task again, or run a failed instance again", a.engine.Retry)
	a.repair("skip", "End a task as done, with a given output", a.engine.Skip)
	a.repair("discard", "Make a wait drop a bad event", a.engine.Discard)
	route(a, "migrate-instances", "POST /v1/instance/migrate", "Move instances to a newer version, or say why not",
		nil, a.migrate)
	route(a, "get-history", "GET /v1/instance/history", "List what has happened to an instance", nil,
		func(ctx context.Context, in *InstanceName) (*reply[history], error) {
			i, err := a.find(ctx, *in)
			if err != nil {
				return nil, err
			}
			records, err := a.engine.History(ctx, i.Ref)
			return answer(history{records}, err)
		})
	route(a, "get-definition", "GET /v1/definition", "Read the text of a stored version", nil,
		func(ctx context.Context, in *sourceRequest) (*reply[source], error) {
			files, err := a.engine.Source(ctx, in.Process, in.Version)
			return answer(source{files}, err)
		})
}

func (a api) repair(verb, summary string, do func(context.Context, process.Repair) (process.Receipt, error)) {
	route(a, verb+"-task", "POST /v1/instance/"+verb, summary, reflect.TypeFor[repairBody](),
		func(ctx context.Context, in *repairRequest) (*reply[repaired], error) {
			body, err := decode[repairBody](in.RawBody)
			if err != nil {
				return nil, err
			} else if body.Input != nil && verb != "retry" || body.Output != nil && verb != "skip" {
				return nil, web.Invalid(errors.New("input is for retry, and output is for skip"))
			}
			i, err := a.find(ctx, in.InstanceName)
			if err != nil {
				return nil, err
			}
			r := process.Repair{Ref: i.Ref, Task: body.Task, Data: slices.Concat(body.Input, body.Output)}
			r.Reason, r.Key, r.OpenGate = body.Reason, body.Key, body.OpenGate
			receipt, err := do(asCaller(ctx, body.By), r)
			if err == nil {
				i, err = a.engine.Get(ctx, i.Ref)
			}
			if err != nil {
				return nil, err
			}
			return answer(repaired{*i, receipt}, nil)
		})
}

func (a api) migrate(ctx context.Context, in *migrationRequest) (*reply[moves], error) {
	ctx = asCaller(ctx, in.By)
	m := process.Migration{Ref: process.Ref{Process: in.Process}, To: in.To, DryRun: in.DryRun}
	if in.All == (in.ID != "") || in.All && in.From != "" {
		return nil, web.Invalid(errors.New("give either id or all=true"))
	}
	if !in.All {
		i, err := a.find(ctx, InstanceName{ID: in.ID, Process: in.Process, From: in.From})
		if err != nil {
			return nil, err
		}
		m.Ref = i.Ref
		move, err := a.engine.Migrate(ctx, m)
		return answer(moves{[]*process.Move{&move}}, err)
	}
	var all moves
	for move, err := range a.engine.MigrateAll(ctx, m) {
		if err != nil {
			return nil, err
		}
		all.Moves = append(all.Moves, move)
	}
	return answer(all, nil)
}
