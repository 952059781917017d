package patterns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A Client reads and changes the hub's registry of patterns, as one party. It is safe for concurrent use.
type Client struct {
	nc     *nats.Conn
	ns     subject.Namespace
	party  string
	writer *runner.Writer
	last   atomic.Pointer[listing]
}

// A listing caches the registry at one revision.
type listing struct {
	revision string
	entries  []payload.Pattern
}

// NewClient returns a party's client. It does not contact the hub.
func NewClient(nc *nats.Conn, ns subject.Namespace, party agreement.Party) (*Client, error) {
	party, err := agreement.ParseParty(string(party))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	c := &Client{nc: nc, ns: ns, party: string(party), writer: runner.NewWriter(js, ns.Pattern(string(party)))}
	c.last.Store(&listing{})
	return c, nil
}

// Put stores the party's pattern of a name, or with an empty source removes it. It returns once the service has read that.
// A refusal is an [*agreement.Refusal]. After any other error the change may or may not hold: put it again.
func (c *Client) Put(ctx context.Context, name, source string) error {
	data, err := json.Marshal(payload.PatternChange{Name: name, Source: &source})
	if err != nil {
		return &agreement.Refusal{Code: agreement.CodeInvalid, Message: "a pattern's name and source must be UTF-8"}
	}
	at, err := c.writer.Append(ctx, data)
	if errors.Is(err, runner.ErrNoQueue) {
		// Either no hub is there, or these credentials may not write. A query to the service tells the two apart.
		if _, askErr := c.page(ctx, payload.PatternsRequest{Known: c.last.Load().revision}); askErr != nil {
			return askErr
		}
	}
	if err != nil {
		return err
	}
	receipt, err := rpc.Receipt.AskWithRetry(ctx, c.nc, c.ns.Query(c.party, string(rpc.Receipt)), at)
	if err != nil {
		return fmt.Errorf("pattern %s is stored, and no service has said whether it counts: %w", name, err)
	}
	if receipt.Refusal == nil {
		return nil
	}
	refusal := new(agreement.Refusal)
	if err := json.Unmarshal(receipt.Refusal, refusal); err != nil {
		return fmt.Errorf("unreadable answer from the SynService: %w", err)
	}
	return refusal
}

// All returns the texts of the patterns that the party may see, in order of author and name, with every change
// that was stored before the call. While they stay the same, it costs one small query.
func (c *Client) All(ctx context.Context) ([]payload.Pattern, error) {
	last, next := c.last.Load(), &listing{}
	unchanged := false
	err := rpc.Pages(func(after string) (payload.Page, error) {
		request := payload.PatternsRequest{After: after}
		if after == "" {
			request.Known = last.revision
		}
		page, err := c.page(ctx, request)
		if after == "" {
			next.revision, unchanged = page.Revision, page.Unchanged
		} else if page.Revision != next.revision {
			next.revision = "" // the registry changed between pages, so the next call must not trust this copy
		}
		return page.Page, err
	}, func(p payload.Pattern) error {
		next.entries = append(next.entries, p)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if unchanged {
		return slices.Clone(last.entries), nil
	}
	c.last.Store(next)
	return slices.Clone(next.entries), nil
}

func (c *Client) page(ctx context.Context, request payload.PatternsRequest) (payload.PatternPage, error) {
	page, err := rpc.Patterns.AskWithRetry(ctx, c.nc, c.ns.Query(c.party, string(rpc.Patterns)), request)
	if p, ok := errors.AsType[*rpc.Error](err); ok && p.Code != "" {
		err = &agreement.Refusal{Code: agreement.Code(p.Code), Message: p.Message}
	}
	return page, err
}
