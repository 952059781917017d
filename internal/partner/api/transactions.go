package api

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/object"
)

// TransactionName names a transaction.
type TransactionName struct {
	Tx string `query:"tx" required:"true" doc:"The transaction's name: any text of up to 255 characters."`
}

type transactionPage struct {
	Transactions []*object.Status `json:"transactions" nullable:"false"`
	Next         string           `json:"next,omitempty" doc:"The after of the next page. The last page has none."`
}

// A tie is what a transaction is tied to. Exactly one of its fields is set.
type tie struct {
	Conversation *conversation.Ref `json:"conversation,omitempty"`
	Agreement    *terms            `json:"agreement,omitempty"`
}

// terms are written as in an outcome.
type terms struct {
	ID       string            `json:"id"`
	Scope    string            `json:"scope,omitempty"`
	Parties  []agreement.Party `json:"parties" doc:"All of them, this one too."`
	Rule     agreement.Rule    `json:"rule,omitempty"`
	Deadline time.Time         `json:"deadline,omitzero" doc:"Only under another rule than all."`
	Digest   string            `json:"digest,omitempty" doc:"Only under another rule than all."`
}

type (
	statusReply = reply[*object.Status]
	action      = func(*object.Transaction, context.Context) error
)

// act does something to a transaction, and answers with the transaction's status afterwards.
func (a api) act(ctx context.Context, name TransactionName, do action) (*statusReply, error) {
	t := a.engine.Objects().Transaction(name.Tx)
	if err := do(t, ctx); err != nil {
		return nil, err
	}
	return answer(t.Status(ctx))
}

func (a api) transactions() {
	// A transaction's name is all the input that these methods need.
	call := func(method action) func(context.Context, *TransactionName) (*statusReply, error) {
		return func(ctx context.Context, in *TransactionName) (*statusReply, error) { return a.act(ctx, *in, method) }
	}
	route(a, "list-transactions", "GET /v1/transactions", "List the open transactions by name", nil, a.listTransactions)
	route(a, "get-transaction", "GET /v1/transaction", "Read a transaction, open or ended", nil,
		call(func(*object.Transaction, context.Context) error { return nil }))
	type lock struct {
		TransactionName
		ObjectName
	}
	route(a, "lock", "POST /v1/transaction/lock", "Keep other writers from an object", nil,
		func(ctx context.Context, in *lock) (*statusReply, error) {
			lock := func(t *object.Transaction, ctx context.Context) error { return t.Lock(ctx, object.Ref(in.ObjectName)) }
			return a.act(ctx, in.TransactionName, lock)
		})
	route(a, "publish", "POST /v1/transaction/publish", "Make all private images public at once", nil,
		call((*object.Transaction).Publish))
	route(a, "discard", "POST /v1/transaction/discard", "Drop all private images", nil, call((*object.Transaction).Discard))
	route(a, "tie", "POST /v1/transaction/tie", "Leave the end to a result: success publishes, and failure discards",
		reflect.TypeFor[tie](), a.tie)
}

type tieRequest struct {
	TransactionName
	RawBody []byte
}

func (a api) tie(ctx context.Context, in *tieRequest) (*statusReply, error) {
	to, err := decode[tie](in.RawBody)
	if err != nil {
		return nil, err
	} else if (to.Conversation == nil) == (to.Agreement == nil) {
		return nil, web.Invalid(errors.New("a tie has either a conversation or an agreement"))
	}
	return a.act(ctx, in.TransactionName, func(t *object.Transaction, ctx context.Context) error {
		if g := to.Agreement; g != nil {
			return t.TieToAgreement(ctx, agreement.Terms{
				ID: g.ID, Scope: g.Scope, Parties: g.Parties, Rule: g.Rule,
				Fixed: agreement.Fixed{Deadline: g.Deadline, Digest: g.Digest},
			})
		}
		return t.TieToConversation(ctx, *to.Conversation)
	})
}

func (a api) listTransactions(ctx context.Context, in *Paging) (*reply[transactionPage], error) {
	page := transactionPage{Transactions: []*object.Status{}}
	for s, err := range a.engine.Objects().Transactions(ctx) {
		if err != nil {
			return nil, err
		} else if s.Name <= in.After {
			continue
		}
		if len(page.Transactions) == in.Limit {
			page.Next = page.Transactions[in.Limit-1].Name
			break
		}
		page.Transactions = append(page.Transactions, s)
	}
	return answer(page, nil)
}
