package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/web"
)

// Agreements describes the answer to a look-up.
type Agreements struct {
	Agreements []agreement.Status `json:"agreements" nullable:"false" doc:"A conversation can fail before the deadline."`
	More       bool               `json:"more,omitzero" doc:"Further ones await the party, beyond the first 1,000."`
}

// A Lookup chooses among agreements. The id goes in the query, since proxies rewrite a path with "/" or "..".
type Lookup struct {
	web.Caller
	With string `query:"with" doc:"Only those with this party."`
	PIP  string `query:"pip" doc:"Only those of conversations of this PIP."`
	From string `query:"from" doc:"Only those of conversations that this party began."`
}

func (q Lookup) selector() protocol.Selector {
	return protocol.Selector{With: q.With, PIP: q.PIP, From: q.From}
}

type agreementsQuery struct {
	Lookup
	ID       string `query:"id" doc:"Required, unless awaiting is given."`
	Awaiting string `query:"awaiting" enum:"me" doc:"The open plain agreements that lack this party's outcome."`
	Wait     string `query:"wait" example:"30s" doc:"With awaiting: how long to wait if there is none, up to 5m."`
}

const (
	maxAwaiting = 1000
	// awaitingPoll is how often a request that waits looks again. Each look reads all open agreements.
	awaitingPoll = 500 * time.Millisecond
)

func (a api) agreements() {
	route(a, huma.Operation{
		OperationID: "look-up", Method: http.MethodGet, Path: "agreements",
		Summary: "Look up the agreements with an id, or those that await this party's outcome",
		Responses: map[string]*huma.Response{
			"200": response[Agreements](a, "Those that the caller may see. Several with one id have other terms."),
		},
	}, func(ctx context.Context, q *agreementsQuery) (*reply, error) {
		return a.withClient(q.Caller, func(client *agreement.Client) (*reply, error) {
			found, err := q.find(ctx, client)
			if err != nil {
				return nil, queryError(err)
			}
			body, err := json.Marshal(found, json.Deterministic(true))
			return answer(http.StatusOK, body), err
		})
	})
}

func (q *agreementsQuery) find(ctx context.Context, client *agreement.Client) (found Agreements, err error) {
	id, err := agreement.ParseID(q.ID)
	switch {
	case q.Awaiting == "" && q.ID == "":
		return found, web.Invalid(errors.New("id is required, unless awaiting=me is given"))
	case q.ID != "" && err != nil:
		return found, web.Invalid(err)
	case q.Awaiting != "":
		return q.await(ctx, client, id)
	case q.Wait != "":
		return found, web.Invalid(errors.New("wait needs awaiting=me"))
	}
	list, err := client.Status(ctx, id)
	found.Agreements = slices.DeleteFunc(list, func(s agreement.Status) bool { return !q.selector().SelectsTerms(s.Terms) })
	return found, err
}

func (q *agreementsQuery) await(ctx context.Context, client *agreement.Client, id string) (found Agreements, _ error) {
	wait, err := web.ParseWait(q.Wait)
	for until := time.Now().Add(wait); err == nil; {
		start := time.Now()
		for s, err := range client.Awaiting(ctx) {
			found.More = len(found.Agreements) == maxAwaiting
			if err != nil || found.More {
				return found, err
			} else if (q.ID == "" || s.ID == id) && q.selector().SelectsTerms(s.Terms) {
				found.Agreements = append(found.Agreements, s)
			}
		}
		pause := min(max(awaitingPoll, 9*time.Since(start)), time.Until(until))
		if len(found.Agreements) > 0 || pause <= 0 || !retry.Sleep(ctx, pause) {
			break
		}
	}
	return found, err
}
