// Package endpoint is one party's place at a hub, as its conversation manager and its process engine both need it.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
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
	e.Store.Bucket = e.Namespace.Documents(string(e.Party))
	e.Store.JS, err = jetstream.New(nc)
	return e, err
}

// Provision has the hub create the streams of the party's manager or engine, if they are missing.
// It sets Store.Replicas to the number of servers that hold them.
func (e *Endpoint) Provision(ctx context.Context, engine bool) (err error) {
	party := string(e.Party)
	queue := e.Namespace.PartyQueue(party, 0)
	if engine {
		queue = e.Namespace.EngineQueue(party, 0)
	}
	request := payload.MailboxRequest{Party: party, Engine: engine}
	e.Store.Replicas, err = rpc.Place(ctx, e.Store.JS, queue.JournalStream(), e.mailboxSubject(), request)
	return err
}

// Reach has the hub make sure that another party can be written to. If the hub bars that, the error is an
// [*agreement.Refusal].
func (e Endpoint) Reach(ctx context.Context, request payload.MailboxRequest) error {
	_, err := rpc.Mailbox.Ask(ctx, e.Store.JS.Conn(), e.mailboxSubject(), request)
	if problem, ok := errors.AsType[*rpc.Problem](err); ok && problem.Code != "" {
		return &agreement.Refusal{Code: agreement.Code(problem.Code), Message: problem.Message}
	}
	return err
}

func (e Endpoint) mailboxSubject() string {
	return e.Namespace.Query(string(e.Party), string(rpc.Mailbox))
}
