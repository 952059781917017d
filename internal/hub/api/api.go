// Package api is the hub's HTTP API, for partners that keep the transport that they have.
package api

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/web"
)

// maxWait bounds how long a request is held. Proxies cut longer ones, and repeating one is safe.
const maxWait = 5 * time.Minute

const contentJSON = "application/json"

type api struct {
	huma.API
	mux *http.ServeMux
	// service returns the running service, or why there is none.
	service func() (*service.Service, error)
}

// Register adds /v1 and /openapi.json.
func Register(mux *http.ServeMux, running func() (*service.Service, error)) {
	config := huma.DefaultConfig("SynService", "1")
	// The page of docs would load from a CDN, and the hooks would add a member to every result.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Info.Description = "Each party submits its outcome, and acts only on the one result. Every request is safe to repeat."
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "The token in the party's credentials file. A hub without credentials needs none."},
	}
	config.Security = []map[string][]string{{"token": {}}, {}}
	config.Transformers = []huma.Transformer{web.AsProblem}
	a := api{humago.New(mux, config), mux, running}
	a.UseMiddleware(a.shed(), web.StrictQueries(a.API))
	mux.Handle("/v1/", noSuchPath)
	a.outcomes()
	a.results()
	a.agreements()
	a.evidence()
	for name, schema := range a.OpenAPI().Components.Schemas.Map() {
		if name != "Outcome" { // later releases may add members to what they answer
			schema.AdditionalProperties = true
		}
	}
}

// A Caller names the member that a request is for, and proves that it may. It is exported for huma's sake.
type Caller struct {
	Party         string `path:"party" doc:"The party's or listener's own name."`
	Authorization string `header:"Authorization" hidden:"true"`
}

func (a api) admit(c Caller) (*service.Service, agreement.Party, error) {
	s, err := a.service()
	if err != nil {
		return nil, "", unavailable(err)
	}
	member, err := s.Authenticate(web.Bearer(c.Authorization))
	if errors.Is(err, service.ErrUnknownToken) {
		return nil, "", huma.ErrorWithHeaders(problem(http.StatusUnauthorized, "unauthorized",
			err.Error()+`: send "Authorization: Bearer" with the token in your credentials file`), http.Header{"WWW-Authenticate": {"Bearer"}})
	} else if err != nil {
		return nil, "", unavailable(err)
	}
	party, err := agreement.ParseParty(c.Party)
	switch {
	case err != nil:
		return nil, "", invalid(err)
	case member != nil && member.Kind != trust.Operator && member.Name != party:
		return nil, "", problem(http.StatusForbidden, agreement.CodeForbidden, "the token is that of "+string(member.Name)+", which cannot act as "+string(party))
	}
	return s, party, nil
}

// withClient answers a question in the caller's name.
func (a api) withClient(c Caller, ask func(*agreement.Client) (*reply, error)) (*reply, error) {
	s, party, err := a.admit(c)
	if err != nil {
		return nil, err
	}
	client, err := s.Client(party)
	if err != nil {
		return nil, unavailable(err)
	}
	defer client.Close()
	r, err := ask(client)
	if err != nil {
		return nil, err
	}
	return r, a.readmit(c)
}

// readmit is for the end of a wait, so that a token which was revoked meanwhile gets nothing.
func (a api) readmit(c Caller) error {
	_, _, err := a.admit(c)
	return err
}

func parseWait(wait string) (time.Duration, error) {
	if wait == "" {
		return 0, nil
	}
	d, err := duration.Parse(wait)
	if err == nil && d < 0 {
		err = errors.New("it must not be negative")
	}
	if err != nil {
		return 0, problem(http.StatusUnprocessableEntity, agreement.CodeInvalid, "wait: "+err.Error())
	}
	return min(d, maxWait), nil
}

// A reply is bytes, since a result must be the same bytes for everyone.
type reply struct {
	Status      int
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func answer(status int, body []byte) *reply { return &reply{status, contentJSON, body} }

func content[T any](a api, kind string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{kind: {Schema: a.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

func response[T any](a api, description string) *huma.Response {
	return &huma.Response{Description: description, Content: content[T](a, contentJSON)}
}

// route registers an operation, and then describes its answers, which huma knows only as bytes.
func route[In any](a api, op huma.Operation, answers map[int]*huma.Response, handler func(context.Context, *In) (*reply, error)) *huma.Operation {
	op.Path = "/v1/parties/{party}/" + op.Path
	huma.Register(a.API, op, handler)
	a.mux.Handle(op.Path, onlyMethod(op.Method))
	described := a.OpenAPI().Paths[op.Path].Get
	if op.Method == http.MethodPost {
		described = a.OpenAPI().Paths[op.Path].Post
	}
	described.Responses = map[string]*huma.Response{"default": {Description: "No result.", Content: content[web.Problem](a, web.ContentProblem)}}
	for status, r := range answers {
		described.Responses[strconv.Itoa(status)] = r
	}
	return described
}
