package agreement

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A Client acts for one party or listener. It is safe for concurrent use, and concurrent outcomes share a message.
type Client struct {
	nc         *nats.Conn
	party      Party
	ns         subject.Namespace
	outcomes   *runner.Writer
	bookmarks  *runner.Writer
	reinstated *runner.Writer
	waiters    *waiters

	credentials *Credentials // may be nil
}

// An Option changes how a Client works.
type Option func(*Client) error

// WithNamespace selects a service that runs under another namespace than "syn".
func WithNamespace(namespace string) Option {
	return func(c *Client) (err error) {
		c.ns, err = subject.ParseNamespace(namespace)
		return err
	}
}

// NewClient returns a client on a connection that the caller keeps.
// Connect with nats.MaxReconnects(-1), so that a wait outlasts a long outage.
func NewClient(nc *nats.Conn, party Party, options ...Option) (*Client, error) {
	party, err := ParseParty(string(party))
	if err != nil {
		return nil, err
	}
	c := &Client{nc: nc, party: party}
	for _, option := range options {
		if err := option(c); err != nil {
			return nil, err
		}
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	c.outcomes = runner.NewWriter(js, c.ns.Outcome(string(party)))
	c.bookmarks = runner.NewWriter(js, c.ns.Bookmark(string(party)))
	c.reinstated = runner.NewWriter(js, c.ns.Reinstate(string(party)))
	if c.waiters, err = startWaiters(c); err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the calls that are waiting, with a [*PendingError]. It leaves the connection open.
func (c *Client) Close() { c.waiters.stop() }

// Agree submits o and waits for the result until ctx ends. Once o is stored, the wait outlasts any outage.
//
// A nil error means that there is a result, which may be failure. An error is never a result:
//   - [*PendingError]: o is stored, and ctx ended first.
//   - [*Refusal]: o was not counted.
//   - any other: o may or may not be stored.
//
// It is always safe to call Agree again with the same outcome, from any process.
func (c *Client) Agree(ctx context.Context, o Outcome) (Result, error) {
	s, err := c.prepare(o)
	if err != nil {
		return Result{}, err
	}
	if err := ctx.Err(); err != nil {
		return Result{}, c.unconfirmed(err)
	}
	w := c.waiters.add(s)
	defer c.waiters.remove(w)
	pending, err := c.outcomes.Start(s.data)
	if err != nil {
		return Result{}, c.unconfirmed(err)
	}
	// The result mostly comes after the broker's confirmation, so waiting for the result first saves a wake-up.
	c.waiters.storing(w, pending)
	result, err := c.waiters.wait(ctx, w)
	if _, err := pending.Wait(ctx); err != nil {
		return Result{}, c.unconfirmed(err)
	}
	return result, err
}

func (c *Client) store(ctx context.Context, w *runner.Writer, data []byte) error {
	if _, err := w.Append(ctx, data); err != nil {
		return c.unconfirmed(err)
	}
	return nil
}

func (c *Client) unconfirmed(err error) error {
	if errors.Is(err, runner.ErrNoQueue) {
		return rpc.NoService(rpc.Address(c.nc))
	}
	return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
}

func (c *Client) query(name string) string { return c.ns.Query(string(c.party), name) }

func (c *Client) lookup(ctx context.Context, outcomes []payload.Submitted) ([]payload.LookupResult, error) {
	return rpc.Lookup.Ask(ctx, c.nc, c.query(string(rpc.Lookup)), outcomes)
}

// Status returns the agreements with this id in which the client is a party, or whose result it has as a listener.
func (c *Client) Status(ctx context.Context, id string) ([]Status, error) {
	id, err := ParseID(id)
	if err != nil {
		return nil, err
	}
	var all []Status
	err = rpc.Pages(func(after string) (payload.Page, error) {
		return rpc.Status.AskWithRetry(ctx, c.nc, c.query(string(rpc.Status)), payload.StatusRequest{ID: id, After: after})
	}, func(s Status) error {
		all = append(all, s)
		return nil
	})
	return all, err
}

// Awaiting yields the open agreements that name the client as a party and lack its outcome, by id. It leaves out those of
// conversations, which its manager answers. An error is the last thing that it yields.
func (c *Client) Awaiting(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		enough := errors.New("the caller has stopped")
		err := rpc.Pages(func(after string) (payload.Page, error) {
			return rpc.Awaiting.AskWithRetry(ctx, c.nc, c.query(string(rpc.Awaiting)), payload.ListRequest{After: after})
		}, func(s Status) error {
			if !yield(s, nil) {
				return enough
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			yield(Status{}, err)
		}
	}
}

// Result returns the result of an agreement that [Client.Status] shows. Without one, it returns a [*PendingError].
func (c *Client) Result(ctx context.Context, id string, key Key) (Result, error) {
	id, err := ParseID(id)
	if err != nil {
		return Result{}, err
	}
	request := []payload.Submitted{{ID: id, Key: string(key)}}
	found, err := rpc.Lookup.AskWithRetry(ctx, c.nc, c.query(string(rpc.Lookup)), request)
	if err != nil {
		return Result{}, err
	}
	if len(found) == 0 || found[0].Result == nil {
		return Result{}, &PendingError{Key: key}
	}
	return ParseResult(found[0].Result)
}

// Reinstate gives a signed result back to a hub that has lost it in a restore. It returns once the hub has it again. If
// the hub has meanwhile decided that agreement anew, the new result stands, and the error is a [*Refusal].
func (c *Client) Reinstate(ctx context.Context, r Result) error {
	refuse := func(code Code, message string) error {
		return &Refusal{Code: code, ID: r.ID, Key: r.Key, Message: message}
	}
	if r.Signature == "" {
		return refuse(CodeSignature,
			"it has no signature, as only a hub with credentials signs: have the parties repeat their outcomes")
	}
	if err := c.store(ctx, c.reinstated, r.raw); err != nil {
		return err
	}
	if _, err := c.Status(ctx, r.ID); err != nil { // this waits until the service has read it
		return err
	}
	switch now, err := c.Result(ctx, r.ID, r.Key); {
	case errors.As(err, new(*PendingError)):
		return refuse(CodeSignature,
			"the hub has not taken it: it is not signed by this hub, its key is stolen or retired, "+
				"or it has not been read yet")
	case err == nil && !bytes.Equal(now.raw, r.raw):
		return refuse(CodeConflict,
			fmt.Sprintf("it was %s, and was decided again after the restore: %s stands", r.Result, now.Result))
	default:
		return err
	}
}
