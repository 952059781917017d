// Package api is a party's JSON API: its objects, transactions, events and instances.
//
// Ids are in the query. In a path, clients and proxies would tidy "a//b" or ".." into another object's id.
package api

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/process"
)

const (
	// maxBody bounds the memory of one request. It is far above an object, however that is indented.
	maxBody = 4 << 20
	// patience bounds the wait for a body, and then for the broker, so that an outage gets an answer.
	patience    = 15 * time.Second
	contentJSON = "application/json"
)

type api struct {
	huma.API
	engine *process.Engine
	// methods are by path.
	methods map[string][]string
}

// Register adds /v1 and /openapi.json. /v1 demands the token. If that is empty, it serves only callers on this machine.
func Register(mux *http.ServeMux, engine *process.Engine, token string) {
	config := huma.DefaultConfig("SynService partner", "1")
	// The page of docs would load from a CDN, and the hooks would add a member to every answer.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Info.Description = "One party's business objects and processes. Every request is safe to repeat, an event only with an id."
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "The token in the party's credentials file. Without credentials, callers on the same machine need none."},
	}
	config.Security = []map[string][]string{{"token": {}}, {}}
	config.Transformers = []huma.Transformer{asTooLarge, web.AsProblem}
	routes := http.NewServeMux()
	a := api{humago.New(routes, config), engine, map[string][]string{}}
	// The first page has no "after", and an instance may have no "from" or "part".
	a.UseMiddleware(web.StrictQueries(a.API, "after", "from", "part", "reason"))
	a.objects()
	a.transactions()
	a.processes()
	for _, schema := range a.OpenAPI().Components.Schemas.Map() {
		schema.AdditionalProperties = true // later releases may add members to what they answer
	}
	routes.HandleFunc("/v1/", a.noSuchRoute)
	mux.Handle("GET /openapi.json", routes)
	mux.Handle("/v1/", admit(token, routes))
}

// admit turns a request away before its body is read.
func admit(token string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var refusal *web.Problem
		switch {
		case token == "" && !web.Local(r):
			refusal = web.NewProblem(http.StatusForbidden, agreement.CodeForbidden,
				"without credentials this API serves only its own machine, as localhost or by address: give the station credentials, and send their token")
		case token != "" && !web.SameSecret(web.Bearer(r.Header.Get("Authorization")), token):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refusal = web.NewProblem(http.StatusUnauthorized, "unauthorized", `send "Authorization: Bearer" with the token in this party's credentials file`)
		case r.ContentLength > maxBody:
			refusal = tooLarge
		default:
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close") // or the server would first wait for the body
		refusal.ServeHTTP(w, r)
	}
}

func (a api) noSuchRoute(w http.ResponseWriter, r *http.Request) {
	if methods := strings.Join(a.methods[r.URL.Path], ", "); methods != "" {
		w.Header().Set("Allow", methods)
		web.NewProblem(http.StatusMethodNotAllowed, "wrong-method", "this path takes "+methods).ServeHTTP(w, r)
		return
	}
	web.NewProblem(http.StatusNotFound, "unknown-path",
		"ids go into the query, and the paths are "+strings.Join(slices.Sorted(maps.Keys(a.methods)), ", ")+": see /openapi.json").ServeHTTP(w, r)
}

// A reply has a body, and none has nothing.
type (
	reply[T any] struct{ Body T }
	none         = struct{}
)

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// route registers an operation, such as "GET /v1/object". body describes what it reads as bytes, and may be nil.
func route[In, Out any](a api, id, pattern, summary string, body reflect.Type, handler func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	schemas := a.OpenAPI().Components.Schemas
	a.methods[path] = append(a.methods[path], method)
	huma.Register(a.API, huma.Operation{
		OperationID: id, Method: method, Path: path, Summary: summary,
		MaxBodyBytes: maxBody, BodyReadTimeout: patience,
	}, func(ctx context.Context, in *In) (*Out, error) {
		limit := patience
		if w, ok := any(in).(waiter); ok {
			limit += w.waits()
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		out, err := handler(ctx, in)
		return out, asProblem(err)
	})
	item := a.OpenAPI().Paths[path]
	op := map[string]*huma.Operation{http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPost: item.Post, http.MethodDelete: item.Delete}[method]
	op.Responses["default"] = &huma.Response{Description: "A refusal, or with status 503 a passing fault.", Content: map[string]*huma.MediaType{
		web.ContentProblem: {Schema: schemas.Schema(reflect.TypeFor[problem](), true, "")},
	}}
	if body != nil {
		op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{contentJSON: {Schema: huma.SchemaFromType(schemas, body)}}}
	}
}

// A waiter is a request that asks to be held.
type waiter interface{ waits() time.Duration }
