// Package api is the hub's HTTP API: agreements for any party, and conversations for hosted ones.
package api

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/hub/hosting"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/conversations"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
)

type api struct {
	web.API
	// service returns the running service, or why there is none.
	service func() (*service.Service, error)
}

// Register adds /v1 and /openapi.json.
func Register(mux *http.ServeMux, running func() (*service.Service, error)) {
	a := api{service: running, API: web.NewAPI(mux, "SynService",
		"Each party submits its outcome, and acts only on the one result. Every request is safe to repeat.",
		"The token in the party's credentials file, or a named token. A hub without credentials needs none.")}
	a.UseMiddleware(a.shed(), a.checkRoles, web.StrictQueries(a.API))
	a.outcomes()
	a.results()
	a.agreements()
	a.evidence()
	a.auditBackup()
	conversations.Register(a.API, a.clerk)
	a.Finish("the paths are /v1/parties/{party}/ and then outcomes, results, agreements or evidence, and for a hosted party "+
		conversations.Paths, "Outcome")
}

// clerk is a [conversations.Open]. An operator's token can read what the hub stores, and cannot trade in a party's name.
func (a api) clerk(ctx context.Context, c web.Caller) (*web.Clerk, error) {
	s, party, err := a.admit(c)
	if err != nil {
		return nil, err
	}
	if member, _, err := identify(s, c.Authorization); err != nil {
		return nil, err
	} else if member != nil && member.Name != party {
		return nil, web.NewProblem(http.StatusForbidden, agreement.CodeForbidden,
			"only the token of "+string(party)+" can do this")
	}
	clerk, err := s.Hosted.Clerk(ctx, party)
	if errors.Is(err, hosting.ErrNotHosted) {
		err = web.NewProblem(http.StatusNotFound, "not-hosted", err.Error()+
			`: ask its own "partner serve --http", or have the operator run "synservice party set NAME --hosted"`)
	}
	return clerk, err
}

var errorMap = web.ErrorMap{
	Statuses: map[agreement.Code]int{
		agreement.CodeLimit: http.StatusTooManyRequests, agreement.CodeSignature: http.StatusForbidden,
	},
	Sentinels: map[error]web.Problem{
		evidence.ErrUnknown: {Status: http.StatusNotFound, Code: "unknown"},
		evidence.ErrAmbiguous: {Status: http.StatusConflict, Code: "ambiguous",
			Detail: ": choose one by with, pip and from, or by key"},
		evidence.ErrUnsigned: {Status: http.StatusConflict, Code: "unsigned", Detail: ": the hub had no credentials then"},
	},
	FaultHint: ": this is no result, and repeating the request is safe",
}

// tooManyRequests is the problem for a write that the hub's gate has throttled.
func tooManyRequests(err error, wait time.Duration) error {
	detail := err.Error()
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		detail = refusal.Description
	}
	seconds := strconv.Itoa(int(math.Ceil(wait.Seconds())))
	problem := web.NewProblem(http.StatusTooManyRequests, agreement.CodeLimit, detail)
	return huma.ErrorWithHeaders(problem, http.Header{"Retry-After": {seconds}})
}

// queryError translates the error of a query over NATS, where the service says whether a repeat can help.
func queryError(err error) error {
	if p, ok := errors.AsType[*rpc.Error](err); ok && p.Code != "" {
		return &agreement.Refusal{Code: agreement.Code(p.Code), Message: p.Message}
	} else if rpc.IsFinal(err) {
		return web.Invalid(err)
	}
	return err
}

// admit checks that the caller may act as the party in the path. Its role has been checked already.
func (a api) admit(c web.Caller) (*service.Service, agreement.Party, error) {
	s, err := a.service()
	if err != nil {
		return nil, "", err
	}
	member, _, err := identify(s, c.Authorization)
	if err != nil {
		return nil, "", err
	}
	party, err := agreement.ParseParty(c.Party)
	switch {
	case err != nil:
		return nil, "", web.Invalid(err)
	case member != nil && member.Kind != keys.Operator && member.Name != party:
		return nil, "", web.NewProblem(http.StatusForbidden, agreement.CodeForbidden,
			"the token is that of "+string(member.Name)+", which cannot act as "+string(party))
	}
	return s, party, nil
}

// withClient runs a query with a client of the caller's party.
func (a api) withClient(c web.Caller, query func(*agreement.Client) (*reply, error)) (*reply, error) {
	s, party, err := a.admit(c)
	if err != nil {
		return nil, err
	}
	client, err := s.Client(party)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	r, err := query(client)
	if err != nil {
		return nil, err
	}
	return r, a.readmit(c)
}

// readmit checks the token again after a wait, so that a token which was revoked meanwhile gets nothing.
func (a api) readmit(c web.Caller) error {
	_, _, err := a.admit(c)
	return err
}

// A reply has its body as bytes, since a result must be the same bytes for everyone.
type reply struct {
	Status      int
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func answer(status int, body []byte) *reply { return &reply{status, web.ContentJSON, body} }

func response[T any](a api, description string) *huma.Response {
	return &huma.Response{Description: description, Content: web.Content[T](a.API, web.ContentJSON)}
}

// route adds an operation under the party's path. op.Responses must describe its replies, which huma sees only as bytes.
func route[In any](a api, op huma.Operation, handler func(context.Context, *In) (*reply, error)) *huma.Operation {
	responses := op.Responses
	op.Path, op.Responses = "/v1/parties/{party}/"+op.Path, nil
	described := web.Route(a.API, op, func(ctx context.Context, in *In) (*reply, error) {
		out, err := handler(ctx, in)
		if wait := runner.RetryAfter(err); wait > 0 {
			return nil, tooManyRequests(err, wait)
		}
		return out, errorMap.Problem(err)
	})
	responses["default"] = &huma.Response{Description: "No result.", Content: web.Content[web.Problem](a.API, web.ContentProblem)}
	described.Responses = responses
	return described
}
