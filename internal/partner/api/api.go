// Package api is a party's JSON API: its conversations, objects, transactions, events and instances.
//
// Ids are in the query. In a path, clients and proxies would normalise "a//b" or ".." into another object's id.
package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/conversations"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

const (
	// maxBody bounds the memory of one request. It is far above the size of an object, however that is indented.
	maxBody = 4 << 20
	// requestTimeout bounds the wait for a body, and then for the broker, so that an outage gets an answer.
	requestTimeout = 15 * time.Second
)

type api struct {
	web.API
	engine *process.Engine
	access web.Access
}

// Register adds /v1 and /openapi.json. /v1 demands a token. Without credentials it serves only callers on this machine.
func Register(mux *http.ServeMux, engine *process.Engine, clerk *web.Clerk, access web.Access) {
	routes := http.NewServeMux()
	a := api{engine: engine, access: access, API: web.NewAPI(routes, "SynService partner",
		"One party's conversations, business objects and processes. Every request is safe to repeat, an event only with an id, "+
			"and a repair only with a key.",
		"The token in the party's credentials file, or a named token. "+
			"Without credentials, callers on the same machine need none.",
		asTooLarge)}
	// These parameters may be empty: the first page has no "after", and an instance may have no "from" or "part".
	a.UseMiddleware(web.CheckRoles, web.StrictQueries(a.API, "after", "from", "part", "reason"))
	a.objects()
	a.transactions()
	a.processes()
	conversations.Register(a.API, func(ctx context.Context, caller web.Caller) (*web.Clerk, error) {
		if party, _ := agreement.ParseParty(caller.Party); party != clerk.Party {
			return nil, web.NewProblem(http.StatusForbidden, agreement.CodeForbidden,
				"this server acts only as "+string(clerk.Party))
		}
		return clerk, a.readmit(ctx)
	})
	a.Finish("ids go into the query, and the paths are " + strings.Join(slices.Sorted(maps.Keys(a.Methods)), ", "))
	mux.Handle("GET /openapi.json", routes)
	mux.Handle("/v1/", a.admit(routes))
}

// A reply is a response with a body, and none is one without.
type (
	reply[T any] struct{ Body T }
	none         = struct{}
)

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// route registers an operation, such as "GET /v1/object". If the handler reads raw bytes, body is the type that describes them.
func route[In, Out any](a api, id, pattern, summary string, body reflect.Type, handler func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	op := web.Route(a.API, huma.Operation{
		OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: maxBody, BodyReadTimeout: requestTimeout,
	}, func(ctx context.Context, in *In) (*Out, error) {
		limit := requestTimeout
		if w, ok := any(in).(waiter); ok {
			limit += w.waits()
		}
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		out, err := handler(limited, in)
		if err == nil && limit > requestTimeout {
			err = a.readmit(ctx)
		}
		return out, asProblem(err)
	})
	op.Responses["default"] = &huma.Response{
		Description: "A refusal, or with status 503 a passing fault.", Content: web.Content[problem](a.API, web.ContentProblem),
	}
	if body != nil {
		schema := huma.SchemaFromType(a.OpenAPI().Components.Schemas, body)
		op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{web.ContentJSON: {Schema: schema}}}
	}
}

// A waiter is a request with a "wait" parameter, which extends its timeout.
type waiter interface{ waits() time.Duration }

// A problem also names the transaction that holds a locked object.
type problem struct {
	web.Problem
	Holder string    `json:"holder,omitempty" doc:"With code locked: the transaction that has the object."`
	Since  time.Time `json:"since,omitzero" doc:"With code locked: when it took the lock."`
}

var unknown = web.Problem{Status: http.StatusNotFound, Code: store.CodeUnknown}

var errorMap = web.ErrorMap{
	Statuses:  map[agreement.Code]int{agreement.CodeLimit: http.StatusRequestEntityTooLarge},
	Sentinels: map[error]web.Problem{object.ErrUnknown: unknown, process.ErrUnknown: unknown},
	FaultHint: ": it may or may not have taken effect, so repeat the request",
}

var tooLarge = web.NewProblem(http.StatusRequestEntityTooLarge, agreement.CodeLimit,
	fmt.Sprintf("a body has at most %d bytes", maxBody))

// asTooLarge gives a body of unknown length the same refusal as one that has announced its size.
func asTooLarge(_ huma.Context, _ string, body any) (any, error) {
	if model, ok := body.(*huma.ErrorModel); ok && model.Status == tooLarge.Status {
		return tooLarge, nil
	}
	return body, nil
}

func asProblem(err error) error {
	if l, ok := errors.AsType[*object.LockedError](err); ok {
		return &problem{*web.NewProblem(http.StatusLocked, store.CodeLocked, l.Error()), l.Transaction, l.Since}
	}
	return errorMap.Problem(err)
}

// decode reads a JSON body. It refuses an unknown field, which would otherwise be dropped silently.
func decode[T any](body []byte) (value T, err error) {
	if err = json.Unmarshal(body, &value, json.RejectUnknownMembers(true)); err == nil {
		return value, nil
	}
	code, message := agreement.CodeMalformed, "the body is not JSON: "+text.Clip(err.Error(), 200)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		code, message = agreement.CodeUnknownField, fmt.Sprintf("unknown member %.70q: see /openapi.json", wrong.JSONPointer)
	} else if ok {
		code = agreement.CodeInvalid
		message = fmt.Sprintf("the value at %.70q has the wrong form: see /openapi.json", wrong.JSONPointer)
	}
	return value, &agreement.Refusal{Code: code, Message: message}
}
