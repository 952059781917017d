package service

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// list pages through open agreements by id, and then through decided ones in the order of their results.
// One that is decided meanwhile may show twice, and none is left out.
func (s *Service) list(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	wanted := agreement.State(request.State)
	withOpen := wanted == "" || wanted == agreement.StateOpen
	if !withOpen && wanted != agreement.StateSuccess && wanted != agreement.StateFailure {
		return payload.Page{}, rpc.Finalf("unknown state %.40q: use open, success or failure", request.State)
	}
	if request.After == "" {
		_ = s.catchUp(ctx)
	}
	v, p := s.viewOf(operator), pager{}
	// The cursor is "id\nkey" among the open agreements, and a feed position among the decided ones.
	position, err := strconv.ParseUint(request.After, 10, 64)
	if err != nil {
		position = 0 // an id of many digits parses as the largest number
	}
	if err != nil && withOpen {
		var last machine.Key
		last.Group, last.Name, _ = strings.Cut(request.After, "\n")
		for c := range v.state.Snapshot(last) {
			if c.Key != last && !p.addAgreement(v, c, c.Key.Group+"\n"+c.Key.Name) {
				return p.Page, p.err
			}
		}
	}
	if wanted == agreement.StateOpen {
		return p.Page, nil
	}
	err = v.state.Feed(v.feedFor(Filter{State: wanted}), position, func(position uint64, c machine.Change) bool {
		return p.addAgreement(v, c, fmt.Sprint(position))
	})
	return p.Page, errors.Join(err, p.err)
}

func (s *Service) refused(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.catchUp(ctx)
	after, _ := strconv.ParseUint(request.After, 10, 64)
	var p pager
	err := s.runner.State().Feed(deadletter.Feed, after, func(position uint64, c machine.Change) bool {
		return p.add(c.Entry.Value, fmt.Sprint(position))
	})
	return p.Page, err
}

func (s *Service) input(ctx context.Context, _ agreement.Party, request payload.InputRequest) (payload.InputPart, error) {
	data, err := s.runner.Input(ctx, request.At)
	if err != nil {
		return payload.InputPart{}, rpc.Finalf("no input at %v: %v", request.At, err)
	}
	_, data, _ = payload.UnwrapOutcome(data)
	data = data[min(max(request.Offset, 0), len(data)):]
	return payload.InputPart{Data: data[:min(len(data), pageBytes)], More: len(data) > pageBytes}, nil
}

// The operator's questions about webhooks. They are not in package rpc, so that clients need not link package webhook.
const (
	ChangeWebhooks rpc.Query[[]webhook.Command, struct{}]       = "change-webhooks"
	ListWebhooks   rpc.Query[struct{}, []webhook.Listed]        = "webhooks"
	Undelivered    rpc.Query[payload.ListRequest, payload.Page] = "undelivered"
)

// changeWebhooks returns once the commands have been read. It reports a refusal only of the last.
func (s *Service) changeWebhooks(ctx context.Context, _ agreement.Party, commands []webhook.Command) (none struct{}, err error) {
	var at machine.Position
	for _, c := range commands {
		if active, err := s.isActive(c.Name); c.Verb == webhook.Set && !active {
			return none, errors.Join(err, rpc.Finalf("the hub does not know %s: add it first", c.Name))
		}
		data, err := json.Marshal(&c)
		if err == nil {
			at, err = s.runner.Append(ctx, data)
		}
		if err != nil {
			return none, err
		}
	}
	if err := s.runner.AwaitInput(ctx, at.Sequence); err != nil {
		return none, err
	}
	r, _, err := s.refusalAt(at)
	if r != nil {
		return none, rpc.Finalf("%s", r.Message)
	}
	return none, err
}

func (s *Service) listWebhooks(ctx context.Context, _ agreement.Party, _ struct{}) ([]webhook.Listed, error) {
	_ = s.catchUp(ctx)
	return webhook.Hooks(s.runner.State(), time.Now())
}

func (s *Service) undelivered(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.catchUp(ctx)
	var p pager
	err := webhook.Failures(s.runner.State(), request.After, func(d webhook.Delivery, cursor string) bool {
		return p.addJSON(&d, cursor)
	})
	return p.Page, errors.Join(err, p.err)
}
