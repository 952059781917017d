package service

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/hub/webhook/sender"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// The operator's questions about webhooks. They are here, so that clients need not link what their types import.
const (
	ChangeWebhooks rpc.Question[[]webhook.Command, struct{}]       = "change-webhooks"
	ListWebhooks   rpc.Question[struct{}, []webhook.Listed]        = "webhooks"
	Undelivered    rpc.Question[payload.ListRequest, payload.Page] = "undelivered"
)

func (s *Service) sender() *sender.Sender {
	return &sender.Sender{
		Source: "/synservice/" + s.Namespace.String(),
		State:  func() *machine.State { return s.runner.State() },
		Result: func(name agreement.Party, id string, key agreement.Key) ([]byte, error) {
			if active, err := s.active(name); !active {
				return nil, err
			}
			entry, ok, err := s.runner.State().Get(decide.EntryKey(id, key))
			if err != nil || !ok {
				return nil, err
			}
			return decide.Result(entry)
		},
	}
}

// active reports whether a name may get results.
func (s *Service) active(name agreement.Party) (bool, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return err == nil, err
	}
	m := registry.Find(name)
	return m != nil && !m.Revoked, nil
}

func (s *Service) changeWebhooks(ctx context.Context, _ agreement.Party, commands []webhook.Command) (none struct{}, err error) {
	var at machine.Position
	for _, c := range commands {
		if active, err := s.active(c.Name); c.Verb == webhook.Set && !active {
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
	if err := s.runner.Reach(ctx, at.Sequence); err != nil {
		return none, err
	}
	entry, refused, err := s.runner.State().Get(deadletter.Key(at))
	if r := new(agreement.Refusal); refused && json.Unmarshal(entry.Value, r) == nil {
		return none, rpc.Finalf("%s", r.Message)
	}
	return none, err
}

func (s *Service) listWebhooks(ctx context.Context, _ agreement.Party, _ struct{}) ([]webhook.Listed, error) {
	_ = s.freshen(ctx)
	return webhook.Hooks(s.runner.State(), time.Now())
}

func (s *Service) undelivered(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.freshen(ctx)
	var p pager
	err := webhook.Failures(s.runner.State(), request.After, func(f webhook.Failure, after string) bool {
		var item []byte
		item, p.err = json.Marshal(&f)
		return p.add(item, after)
	})
	return p.Page, errors.Join(err, p.err)
}
