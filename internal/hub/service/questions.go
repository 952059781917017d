package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// maxInFlight bounds the questions of one asker that are in progress. It is told to repeat further ones.
	maxInFlight = 32
	// catchUpWait is how long a question waits for the service to read the input that was stored before it. After that
	// most questions are answered from the committed state, which may be behind but is never wrong.
	catchUpWait = time.Second
	// pageBytes bounds one answer, unless its first item is larger.
	pageBytes = 256 << 10
	// operator is the asker of questions on the operator's subjects.
	operator agreement.Party = ""
)

// handlers has a function for each question that returns its encoded reply.
type handlers map[string]func(ctx context.Context, asker agreement.Party, request []byte) []byte

func handle[Q, A any](s *Service, h handlers, q rpc.Query[Q, A], fn func(context.Context, agreement.Party, Q) (A, error)) {
	h[string(q)] = func(ctx context.Context, asker agreement.Party, data []byte) []byte {
		var request Q
		if err := json.Unmarshal(data, &request, json.RejectUnknownMembers(true)); err != nil {
			return errorReply(rpc.Finalf("unreadable question: %v", err))
		}
		answer, err := fn(ctx, asker, request)
		if errors.Is(err, machine.ErrDamaged) {
			s.Logger.Error("a stored record cannot be read", "error", err)
			err = rpc.Finalf("%v", err)
		}
		if err == nil {
			data, err = json.Marshal(rpc.Reply[A]{Answer: answer})
		}
		if err != nil {
			return errorReply(err)
		}
		return data
	}
}

func errorReply(err error) []byte {
	reply := rpc.Error{Message: strings.ToValidUTF8(err.Error(), "?"), Final: rpc.IsFinal(err)}
	if cause, ok := errors.AsType[*rpc.Error](err); ok {
		reply.Code = cause.Code
	}
	data, _ := json.Marshal(rpc.Reply[struct{}]{Error: &reply})
	return data
}

// questionHandlers returns the handlers of all questions, by subject.
func (s *Service) questionHandlers(ctx context.Context) map[string]nats.MsgHandler {
	forParties, forOperator := handlers{}, handlers{}
	handle(s, forParties, rpc.Lookup, s.lookup)
	handle(s, forParties, rpc.Status, s.status)
	handle(s, forParties, rpc.Feed, s.feed)
	handle(s, forParties, rpc.Bookmark, s.bookmark)
	handle(s, forParties, rpc.Mailbox, s.mailbox)
	handle(s, forParties, rpc.Fetch, (&copier{Service: s}).fetch)
	handle(s, forParties, rpc.Forward, s.forward)
	handle(s, forParties, rpc.SealKey, s.sealKey)
	handle(s, forParties, rpc.Keys, s.keys)
	handle(s, forParties, rpc.Patterns, s.patterns)
	handle(s, forParties, rpc.Awaited, s.awaited)
	handle(s, forParties, rpc.Receipt, s.receipt)
	handle(s, forParties, rpc.Epoch, s.epoch)
	handle(s, forParties, rpc.Awaiting, s.awaiting)
	handle(s, forParties, rpc.MoveOut, s.moveOut)
	handle(s, forParties, rpc.HubKeys, s.hubKeys)
	handle(s, forParties, rpc.Join, s.join)
	handle(s, forParties, rpc.Tokens, s.tokens)
	handle(s, forParties, rpc.ChangeToken, s.changeToken)
	handle(s, forOperator, rpc.Epoch, s.epoch)
	handle(s, forOperator, Changes, s.changes)
	handle(s, forOperator, rpc.Status, s.status)
	handle(s, forOperator, rpc.List, s.list)
	handle(s, forOperator, rpc.Refused, s.refused)
	handle(s, forOperator, rpc.Input, s.input)
	handle(s, forOperator, ChangeWebhooks, s.changeWebhooks)
	handle(s, forOperator, ListWebhooks, s.listWebhooks)
	handle(s, forOperator, Undelivered, s.undelivered)

	// Errors in sending a reply are ignored: the asker times out, and asks again.
	l := &limiter{running: map[string]int{}}
	serve := func(h handlers, asker agreement.Party, msg *nats.Msg) {
		question := msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:]
		if h[question] == nil {
			_ = msg.Respond(errorReply(rpc.Finalf("unknown question %.40q", question)))
			return
		}
		started := l.tryGo(string(asker), func() { _ = msg.Respond(h[question](ctx, asker, msg.Data)) })
		if !started {
			_ = msg.Respond(errorReply(errors.New("too many questions at once: try again")))
		}
	}
	return map[string]nats.MsgHandler{
		s.Namespace.Operator("*"): func(msg *nats.Msg) { serve(forOperator, operator, msg) },
		s.Namespace.Query("*", "*"): func(msg *nats.Msg) {
			if asker, err := parseName(strings.Split(msg.Subject, ".")[2]); err != nil {
				_ = msg.Respond(errorReply(err))
			} else {
				serve(forParties, asker, msg)
			}
		},
	}
}

// parseName is [agreement.ParseParty] with an error that tells the asker not to try again.
func parseName(name string) (agreement.Party, error) {
	party, err := agreement.ParseParty(name)
	if err != nil {
		return "", rpc.Finalf("%v", err)
	}
	return party, nil
}

// A limiter keeps one caller from crowding out the others.
type limiter struct {
	mu      sync.Mutex
	running map[string]int
}

// tryGo runs fn in a goroutine, unless the caller already has maxInFlight of those.
func (l *limiter) tryGo(caller string, fn func()) (started bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running[caller] >= maxInFlight {
		return false
	}
	l.running[caller]++
	go func() {
		fn()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running[caller]--
		if l.running[caller] == 0 {
			delete(l.running, caller)
		}
	}()
	return true
}

// catchUp waits until the input that is stored now has been read, for catchUpWait at most.
func (s *Service) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	return behind(s.runner.Sync(ctx))
}

// behind explains a failed wait for the input to the asker. It returns nil for nil.
func behind(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the service is catching up: try again (%w)", err)
}

// A pager fills a page until it is full or something fails. Its methods report whether to go on.
type pager struct {
	payload.Page
	last  string // the cursor of the last item
	bytes int
	err   error
}

// add appends an item. Its cursor, sent back as After, continues the list behind it.
func (p *pager) add(item []byte, cursor string) bool {
	p.bytes += len(item)
	if p.err != nil || p.bytes > pageBytes && len(p.Items) > 0 {
		p.Next = p.last
		return false
	}
	p.Items, p.last = append(p.Items, item), cursor
	return true
}

func (p *pager) addJSON(v any, cursor string) bool {
	item, err := json.Marshal(v)
	p.err = err
	return p.add(item, cursor)
}

// addAgreement skips an entry that is no agreement, or that the view does not show.
func (p *pager) addAgreement(v View, c machine.Change, cursor string) bool {
	status, shown, err := v.status(c)
	if !shown {
		p.err = err
		return err == nil
	}
	return p.addJSON(&status, cursor)
}
