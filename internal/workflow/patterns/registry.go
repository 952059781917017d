package patterns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A Registry is the patterns that one party sees at the hub, by name and author.
type Registry []*Pattern

// parsed caches compiled patterns. It holds nil for an entry that is not valid.
var parsed, _ = lru.New[payload.Pattern, *Pattern](4096) // fails only for a size below 1

// Read fetches the registry. It leaves out entries that do not compile, since any party can store any text.
// If authors are given, other parties' patterns are not compiled and have only their names, so that strangers cause no work.
func (c *Client) Read(ctx context.Context, authors ...agreement.Party) (r Registry, err error) {
	entries, err := c.All(ctx)
	for _, e := range entries {
		author := agreement.Party(e.Author)
		if authors != nil && !slices.Contains(authors, author) {
			r = append(r, &Pattern{Name: e.Name, Author: author})
			continue
		}
		p, known := parsed.Get(e)
		if !known {
			if one, err := Parse([]byte(e.Source)); err == nil && len(one) == 1 && one[0].Name == e.Name {
				p = one[0]
				p.Author = author
			}
			parsed.Add(e, p)
		}
		if p != nil {
			r = append(r, p)
		}
	}
	r = slices.AppendSeq(r, maps.Values(builtins))
	slices.SortFunc(r, func(a, b *Pattern) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Author, b.Author)) })
	return r, err
}

// Named returns every author's pattern of a name.
func (r Registry) Named(name string) Registry {
	return r.where(func(p *Pattern) bool { return p.Name == name })
}

// Kinds returns the patterns that have a name under "is".
func (r Registry) Kinds(name string) Registry {
	return r.where(func(p *Pattern) bool { return slices.Contains(p.Is, name) })
}

func (r Registry) where(keep func(*Pattern) bool) Registry {
	return slices.DeleteFunc(slices.Clone(r), func(p *Pattern) bool { return !keep(p) })
}

// Of keeps the built-in patterns and those of some authors. Of one name, the first author's comes first.
func (r Registry) Of(authors ...agreement.Party) Registry {
	kept := r.where(func(p *Pattern) bool { return p.Author == "" || slices.Contains(authors, p.Author) })
	rank := func(p *Pattern) int { return slices.Index(authors, p.Author) }
	slices.SortStableFunc(kept, func(a, b *Pattern) int { return rank(a) - rank(b) })
	return kept
}

// checkIs follows "is" upwards from p, and fails on a cycle or on types that do not match. path ends with p.
func (r Registry) checkIs(p *Pattern, path []string) error {
	for _, name := range p.Is {
		next := append(slices.Clip(path), name)
		if slices.Contains(path, name) {
			return cycle(next, " is a ")
		}
		if general := r.Named(name); len(general) > 0 {
			if err := cmp.Or(p.checkStandsFor(general[0]), r.checkIs(general[0], next)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add stores the party's patterns in place of those with the same names. It stores none if any "is" would then be wrong.
func (c *Client) Add(ctx context.Context, added []*Pattern) error {
	author := agreement.Party(c.party)
	r, err := c.Read(ctx, author)
	if err != nil {
		return err
	}
	kept := r.Of(author).where(func(p *Pattern) bool { return len(Registry(added).Named(p.Name)) == 0 })
	r = slices.Concat(added, kept)
	for _, p := range r {
		if err := r.checkIs(p, []string{p.Name}); err != nil {
			return err
		}
	}
	for _, p := range added {
		if err := c.Put(ctx, p.Name, p.Source); err != nil {
			return fmt.Errorf("pattern %s: %w", p.Name, err)
		}
	}
	return nil
}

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
