// Package endpoint connects one party to a hub. Its conversation manager and its process engine both start from it.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// An Endpoint is a party, its hub's namespace, and its store of large documents.
type Endpoint struct {
	Store     documents.Store
	Namespace subject.Namespace
	Party     agreement.Party
}

// New checks a party's name and a namespace. Credentials, unless nil, fill in what is empty.
func New(nc *nats.Conn, party agreement.Party, namespace string, creds *agreement.Credentials) (e Endpoint, err error) {
	if creds != nil {
		party, namespace = cmp.Or(party, creds.Name), cmp.Or(namespace, creds.Namespace)
		if !strings.EqualFold(string(party), string(creds.Name)) {
			return e, fmt.Errorf("the credentials are those of %s, not of %s", creds.Name, party)
		}
	}
	if e.Party, err = agreement.ParseParty(string(party)); err != nil {
		return e, fmt.Errorf("party: %w", err)
	}
	if e.Namespace, err = subject.ParseNamespace(namespace); err != nil {
		return e, err
	}
	e.Store = documents.Store{Bucket: e.Namespace.Documents(string(e.Party))}.WithCache()
	e.Store.JS, err = jetstream.New(nc)
	return e, err
}

// provisionRetry outlasts an election in a cluster.
var provisionRetry = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 20 * time.Second}

// Provision has the hub create the streams of the party's manager or engine, and sets Store.Replicas to the number
// of servers that hold them. If the journal exists already, it does not need the service.
func (e *Endpoint) Provision(ctx context.Context, engine bool) error {
	nc, request := e.Store.JS.Conn(), payload.MailboxRequest{Party: string(e.Party), Engine: engine}
	queue := e.Namespace.PartyQueue(request.Party, 0)
	if engine {
		queue = e.Namespace.EngineQueue(request.Party, 0)
	}
	return provisionRetry.Do(ctx, func() error {
		if journal, err := link.OpenStream(ctx, e.Store.JS, queue.JournalStream()); err == nil {
			e.Store.Replicas = journal.CachedInfo().Config.Replicas
			return nil
		}
		clustered := nc.ConnectedClusterName() != ""
		if enabled, _ := nc.ConnectedServerJetStream(); !enabled && !clustered && nc.IsConnected() {
			return retry.Permanent(rpc.NoService(rpc.Address(nc)))
		}
		placement, err := rpc.Mailbox.AskWithRetry(ctx, nc, e.mailboxSubject(), request)
		e.Store.Replicas = placement.Replicas
		if rpc.IsFinal(err) || !clustered {
			return retry.Permanent(err)
		}
		return err
	})
}

// EnsureMailbox has the hub create another party's streams, if they are missing. If the hub does not let this party write
// to that one, the error is an [*agreement.Refusal].
func (e Endpoint) EnsureMailbox(ctx context.Context, request payload.MailboxRequest) error {
	_, err := e.AskForMailbox(ctx, request)
	return err
}

// AskForMailbox is EnsureMailbox with the hub's answer.
func (e Endpoint) AskForMailbox(ctx context.Context, request payload.MailboxRequest) (payload.Placement, error) {
	placement, err := rpc.Mailbox.Ask(ctx, e.Store.JS.Conn(), e.mailboxSubject(), request)
	if refused, ok := errors.AsType[*rpc.Error](err); ok && refused.Code != "" {
		return placement, &agreement.Refusal{Code: agreement.Code(refused.Code), Message: refused.Message}
	}
	return placement, err
}

func (e Endpoint) mailboxSubject() string {
	return e.Namespace.Query(string(e.Party), string(rpc.Mailbox))
}
