// Package rpc holds the questions that clients ask the SynService, and the way to ask them.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A Question ties the last token of a subject to the types of its request and its answer.
type Question[Request, Answer any] string

// The questions. Parties may ask the first group, about themselves; the operator asks Status and the second.
const (
	Lookup   Question[[]payload.Submitted, []payload.Fate]          = "lookup"
	Status   Question[payload.StatusRequest, payload.Page]          = "status"
	Feed     Question[payload.FeedRequest, payload.FeedPage]        = "feed"
	Bookmark Question[payload.Mark, payload.Mark]                   = "bookmark"
	Mailbox  Question[payload.MailboxRequest, payload.Placement]    = "mailbox"
	Fetch    Question[payload.FetchRequest, struct{}]               = "fetch"
	Keys     Question[payload.KeysRequest, []string]                = "keys"
	Patterns Question[payload.PatternsRequest, payload.PatternPage] = "patterns"
	Receipt  Question[machine.Position, payload.Fate]               = "receipt"

	List    Question[payload.ListRequest, payload.Page]  = "list"
	Refused Question[payload.ListRequest, payload.Page]  = "refused"
	Input   Question[payload.InputRequest, payload.Part] = "input"
)

// A Reply wraps every answer.
type Reply[Answer any] struct {
	Answer Answer   `json:"answer,omitzero"`
	Error  *Problem `json:"error,omitzero"`
}

// A Problem is the service's reason not to answer.
type Problem struct {
	Message string `json:"message"`
	// Final means that asking again will not help.
	Final bool `json:"final,omitzero"`
	// Code is set if the question is refused as an outcome could be.
	Code string `json:"code,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

// Finalf returns a Problem that asking again will not cure.
func Finalf(format string, args ...any) error {
	return &Problem{Message: fmt.Sprintf(format, args...), Final: true}
}

// IsFinal reports whether asking again is pointless.
func IsFinal(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Final || errors.Is(err, nats.ErrConnectionClosed)
}

// ErrNoService means that no SynService answers.
var ErrNoService = errors.New("no SynService")

// NoService is ErrNoService with its place and its remedy.
func NoService(url string) error {
	return hint.Wrap(fmt.Errorf("%w at %s", ErrNoService, url), `start one with "synservice serve", or pass --server`)
}

// Address says where a connection leads, without any password, even while it is down.
func Address(nc *nats.Conn) string {
	return cmp.Or(nc.ConnectedUrlRedacted(), strings.Join(nc.Servers(), ","))
}

const (
	// askTimeout gives up on a question that a dying service swallowed.
	askTimeout = 3 * time.Second
	// fetchTimeout allows for the largest document on a slow disk.
	fetchTimeout = 2 * time.Minute
)

// insist outlasts the replacement of a dead service.
var insist = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 4 * time.Second}

// Ask asks once.
func (q Question[Request, Answer]) Ask(ctx context.Context, nc *nats.Conn, subject string, request Request) (Answer, error) {
	var reply Reply[Answer]
	data, err := json.Marshal(request)
	if err != nil {
		return reply.Answer, err
	}
	timeout := askTimeout
	if string(q) == string(Fetch) {
		timeout = fetchTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	msg, err := nc.RequestWithContext(limited, subject, data)
	if errors.Is(err, nats.ErrNoResponders) || err != nil && limited.Err() != nil && ctx.Err() == nil {
		return reply.Answer, NoService(Address(nc))
	} else if err != nil {
		return reply.Answer, err
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return reply.Answer, fmt.Errorf("unreadable answer from the SynService: %w", err)
	}
	if reply.Error != nil {
		return reply.Answer, reply.Error
	}
	return reply.Answer, nil
}

// Insist asks until it gets an answer, for as long as a standby needs to take over.
func (q Question[Request, Answer]) Insist(ctx context.Context, nc *nats.Conn, subject string, request Request) (answer Answer, err error) {
	err = insist.Do(ctx, func() error {
		answer, err = q.Ask(ctx, nc, subject, request)
		if IsFinal(err) {
			return retry.Permanent(err)
		}
		return err
	})
	return answer, err
}

// Pages calls ask with each page's Next until the list ends, and gives each item to yield.
func Pages[Item any](ask func(after string) (payload.Page, error), yield func(Item) error) error {
	for after := ""; ; {
		page, err := ask(after)
		if err != nil {
			return err
		}
		for _, raw := range page.Items {
			var item Item
			if err := json.Unmarshal(raw, &item); err != nil {
				return fmt.Errorf("unreadable answer from the SynService: %w", err)
			}
			if err := yield(item); err != nil {
				return err
			}
		}
		after = page.Next
		if after == "" {
			return nil
		}
	}
}
