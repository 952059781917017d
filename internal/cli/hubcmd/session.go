package hubcmd

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A session is the operator's connection to a hub.
type session struct {
	*nats.Conn
	ns subject.Namespace
}

func (p program) withSession(use func(session) error) error {
	ns, err := p.Namespace()
	if err != nil {
		return err
	}
	if kind := p.Kind(); kind != "" && kind != keys.Operator {
		return hint.Wrap(fmt.Errorf("this command is the operator's, and %s holds the credentials of a %s", p.CredsFile(), kind),
			`pass operator.creds from the hub's data folder; parties have "partner status" and "partner list"`)
	}
	nc, err := p.Connect("synservice operator")
	if err != nil {
		return err
	}
	defer nc.Close()
	defer p.FollowHub(nc)()
	return use(session{nc, ns})
}

// withStreams is for commands that read or change streams directly, and so need no running service.
func (p program) withStreams(use func(*inventory.Inventory) error) error {
	return p.withSession(func(s session) error { return s.withStreams(use) })
}

func (s session) withStreams(use func(*inventory.Inventory) error) error {
	return use(inventory.New(s.Conn, s.ns))
}

// ask sends a query to the running service, and retries it after a fault.
func ask[Request, Answer any](ctx context.Context, s session, q rpc.Query[Request, Answer], request Request) (Answer, error) {
	return q.AskWithRetry(ctx, s.Conn, s.ns.Operator(string(q)), request)
}

type listQuery = rpc.Query[payload.ListRequest, payload.Page]

// eachItem visits the items on all pages of a list. An empty state selects all.
func eachItem[Item any](ctx context.Context, s session, q listQuery, state string, visit func(Item) error) error {
	return rpc.Pages(func(after string) (payload.Page, error) {
		return ask(ctx, s, q, payload.ListRequest{State: state, After: after})
	}, visit)
}

func printList[Item any](ctx context.Context, p program, q listQuery, state string, out *cli.Listing[Item]) error {
	if err := p.withSession(func(s session) error { return eachItem(ctx, s, q, state, out.Add) }); err != nil {
		return err
	}
	return out.Close()
}
