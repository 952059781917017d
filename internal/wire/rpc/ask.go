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
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/wire/payload"
)

// ErrNoService means that no SynService answers.
var ErrNoService = errors.New("no SynService")

// NoService returns ErrNoService with the server's address and a hint.
func NoService(url string) error {
	return hint.Wrap(fmt.Errorf("%w at %s", ErrNoService, url), `start one with "synservice serve", or pass --server`)
}

// Address returns a connection's server, without any password, even while it is disconnected.
func Address(nc *nats.Conn) string {
	return cmp.Or(nc.ConnectedUrlRedacted(), strings.Join(nc.Servers(), ","))
}

// askTimeout ends the wait for a service that died after it received the query.
const askTimeout = 3 * time.Second

// failover retries for longer than a standby needs to replace a dead service.
var failover = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 4 * time.Second}

// Ask sends the query once.
func (q Query[Req, Answer]) Ask(ctx context.Context, nc *nats.Conn, subject string, request Req) (Answer, error) {
	var reply Reply[Answer]
	data, err := json.Marshal(request)
	if err != nil {
		return reply.Answer, err
	}
	msg, err := link.Ask(ctx, nc, askTimeout, subject, data)
	timedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if timedOut || errors.Is(err, nats.ErrNoResponders) {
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

// AskWithRetry repeats the query until it is answered, for as long as a standby needs to take over.
func (q Query[Req, Answer]) AskWithRetry(ctx context.Context, nc *nats.Conn, subject string, request Req) (Answer, error) {
	var answer Answer
	err := failover.Do(ctx, func() (err error) {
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
