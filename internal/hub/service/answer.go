package service

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/retention"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// maxAnswering bounds the questions of one asker that are in progress. Further ones are told to try again.
const maxAnswering = 32

// operator is the asker of questions on the operator's subjects.
const operator agreement.Party = ""

type handler func(ctx context.Context, asker agreement.Party, request []byte) []byte

type handlers map[string]handler

func handle[Request, Answer any](s *Service, hs handlers, q rpc.Question[Request, Answer], fn func(context.Context, agreement.Party, Request) (Answer, error)) {
	hs[string(q)] = func(ctx context.Context, asker agreement.Party, data []byte) []byte {
		var request Request
		if err := json.Unmarshal(data, &request, json.RejectUnknownMembers(true)); err != nil {
			return problem(rpc.Finalf("unreadable question: %v", err))
		}
		answer, err := fn(ctx, asker, request)
		if errors.Is(err, machine.ErrDamaged) {
			s.Logger.Error("a stored record cannot be read", "error", err)
			err = rpc.Finalf("%v", err)
		}
		if err == nil {
			data, err = json.Marshal(rpc.Reply[Answer]{Answer: answer})
		}
		if err != nil {
			return problem(err)
		}
		return data
	}
}

func problem(err error) []byte {
	p := rpc.Problem{Message: strings.ToValidUTF8(err.Error(), "?"), Final: rpc.IsFinal(err)}
	if cause, ok := errors.AsType[*rpc.Problem](err); ok {
		p.Code = cause.Code
	}
	data, _ := json.Marshal(rpc.Reply[struct{}]{Error: &p})
	return data
}

// answer serves questions for as long as this replica leads.
func (s *Service) answer(ctx context.Context) {
	forParties, forOperator := handlers{}, handlers{}
	handle(s, forParties, rpc.Lookup, s.lookup)
	handle(s, forParties, rpc.Status, s.status)
	handle(s, forParties, rpc.Feed, s.feed)
	handle(s, forParties, rpc.Bookmark, s.bookmark)
	handle(s, forParties, rpc.Mailbox, s.mailbox)
	handle(s, forParties, rpc.Fetch, s.fetch)
	handle(s, forParties, rpc.Keys, s.keys)
	handle(s, forParties, rpc.Patterns, s.patterns)
	handle(s, forParties, rpc.Receipt, s.receipt)
	handle(s, forOperator, rpc.Status, s.status)
	handle(s, forOperator, rpc.List, s.list)
	handle(s, forOperator, rpc.Refused, s.refused)
	handle(s, forOperator, rpc.Input, s.input)
	handle(s, forOperator, ChangeWebhooks, s.changeWebhooks)
	handle(s, forOperator, ListWebhooks, s.listWebhooks)
	handle(s, forOperator, Undelivered, s.undelivered)
	if s.Decided != nil {
		go s.follow(ctx, s.runner.State().FeedLength(decide.FeedDecided))
	}

	d := &desk{busy: map[agreement.Party]int{}}
	for subject, hear := range map[string]nats.MsgHandler{
		s.Namespace.Query("*", "*"): func(msg *nats.Msg) {
			if asker, err := agreement.ParseParty(strings.Split(msg.Subject, ".")[2]); err != nil {
				_ = msg.Respond(problem(rpc.Finalf("%v", err)))
			} else {
				d.serve(ctx, forParties, asker, msg)
			}
		},
		s.Namespace.Operator("*"): func(msg *nats.Msg) { d.serve(ctx, forOperator, operator, msg) },
	} {
		sub, err := s.nc.Subscribe(subject, hear)
		if err != nil {
			return // the connection is closed, which also ends the runner
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	_ = s.nc.FlushTimeout(time.Second) // so that "ready" means that the broker knows of the subscriptions
	s.answering.Store(true)
	defer s.answering.Store(false)
	s.Logger.Info("deciding agreements", "namespace", s.Namespace.String())
	if s.freshen(ctx) == nil && s.runner.State().Head().Held {
		s.Logger.Warn(`this hub was restored, and nothing expires until you run "synservice resume"`)
	}
	if s.Retain > 0 {
		retention.Run(ctx, s.estate, s.runner.State(), s.Retain, s.Logger)
	}
	<-ctx.Done()
}

// A desk answers questions concurrently, and keeps one asker from crowding out the others.
type desk struct {
	mu   sync.Mutex
	busy map[agreement.Party]int
}

func (d *desk) serve(ctx context.Context, hs handlers, asker agreement.Party, msg *nats.Msg) {
	// A reply that cannot be sent is a timeout to the asker, who asks again.
	respond := func(data []byte) { _ = msg.Respond(data) }
	question := msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:]
	h := hs[question]
	if h == nil {
		respond(problem(rpc.Finalf("unknown question %.40q", question)))
		return
	}
	if d.add(asker, 1) > maxAnswering {
		d.add(asker, -1)
		respond(problem(errors.New("too many questions at once: try again")))
		return
	}
	go func() {
		defer d.add(asker, -1)
		respond(h(ctx, asker, msg.Data))
	}()
}

func (d *desk) add(asker agreement.Party, delta int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.busy[asker] + delta
	d.busy[asker] = n
	if n == 0 {
		delete(d.busy, asker)
	}
	return n
}
