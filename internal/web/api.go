package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/internal/base/duration"
)

// ContentJSON is the media type of an API's requests and responses.
const ContentJSON = "application/json"

// maxWait bounds how long a request is held. Proxies cut longer ones, and repeating one is safe.
const maxWait = 5 * time.Minute

// An API is a JSON API that describes itself at /openapi.json.
type API struct {
	huma.API
	Methods map[string][]string // by path
	mux     *http.ServeMux
}

// A Caller names the member that a request acts for, and has its token. huma reads only exported embedded structs.
type Caller struct {
	Party         string `path:"party" doc:"The party's or listener's own name."`
	Authorization string `header:"Authorization" hidden:"true"`
}

// NewAPI returns an API without routes. token describes the bearer token. The transformers see each response first.
func NewAPI(mux *http.ServeMux, title, description, token string, transformers ...huma.Transformer) API {
	config := huma.DefaultConfig(title, "1")
	// huma's page of docs would load from a CDN, and its hooks would add a $schema field to every response.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Info.Description = description
	bearer := &huma.SecurityScheme{Type: "http", Scheme: "bearer", Description: token}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": bearer}
	config.Security = []map[string][]string{{"token": {}}, {}}
	config.Transformers = slices.Concat(transformers, []huma.Transformer{fromHumaError})
	return API{humago.New(mux, config), map[string][]string{}, mux}
}

// Route adds an operation, and answers other methods on its path with 405. The caller may amend the returned description.
func Route[In, Out any](a API, op huma.Operation, handler func(context.Context, *In) (*Out, error)) *huma.Operation {
	op.Description = strings.TrimSpace(op.Description + " " + describeRoles(op.Method+" "+op.Path))
	huma.Register(a.API, op, handler)
	if a.Methods[op.Path] == nil {
		a.mux.HandleFunc(op.Path, func(w http.ResponseWriter, r *http.Request) {
			methods := strings.Join(a.Methods[op.Path], ", ")
			w.Header().Set("Allow", methods)
			NewProblem(http.StatusMethodNotAllowed, "wrong-method", "this path takes "+methods).ServeHTTP(w, r)
		})
	}
	a.Methods[op.Path] = append(a.Methods[op.Path], op.Method)
	item := a.OpenAPI().Paths[op.Path]
	return map[string]*huma.Operation{"GET": item.Get, "PUT": item.Put, "POST": item.Post, "DELETE": item.Delete}[op.Method]
}

// Finish follows the last route. It answers other paths under /v1 with 404, and names the right paths there.
// It also describes every schema as open to further fields, which later releases may add, except those of requests.
func (a API) Finish(paths string, requestSchemas ...string) {
	a.mux.Handle("/v1/", NewProblem(http.StatusNotFound, "unknown-path", paths+": see /openapi.json"))
	for name, schema := range a.OpenAPI().Components.Schemas.Map() {
		if !slices.Contains(requestSchemas, name) {
			schema.AdditionalProperties = true
		}
	}
}

// Content describes a body of type T.
func Content[T any](a API, mediaType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: a.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

// ParseDuration reads the parameter or field with this name. An empty value is zero.
func ParseDuration(name, value string) (time.Duration, error) {
	d, err := duration.Parse(cmp.Or(value, "0s"))
	if err != nil {
		return 0, Invalid(fmt.Errorf("%s: %w", name, err))
	} else if d < 0 {
		return 0, Invalid(fmt.Errorf("%s must not be negative", name))
	}
	return d, nil
}

// ParseWait reads the parameter "wait", and caps it at five minutes.
func ParseWait(value string) (time.Duration, error) {
	d, err := ParseDuration("wait", value)
	return min(d, maxWait), err
}

// CheckQuery returns the first error in a raw query. Parsers drop what they cannot read, and that changes the request:
// a lost "after" repeats a feed, a lost filter admits others' results, and a lost "tx" makes a private write public.
// An empty value is most often a variable that was not set, so only the parameters in mayBeEmpty can have one.
func CheckQuery(raw string, known, mayBeEmpty []string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("%w: percent-encode each value, and join parameters with &", err)
	}
	for pair := range strings.FieldsFuncSeq(raw, func(r rune) bool { return r == '&' }) {
		name, _, hasValue := strings.Cut(pair, "=")
		switch value := query.Get(name); {
		case !slices.Contains(known, name):
			return fmt.Errorf("unknown parameter %.40q: the parameters are %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(query[name]) > 1:
			return fmt.Errorf("%s is given more than once: give it once, and a list with commas", name)
		case !hasValue || strings.TrimSpace(value) == "" && !slices.Contains(mayBeEmpty, name):
			return fmt.Errorf("%s is empty: give it a value, or leave it out", name)
		case !utf8.ValidString(value):
			return fmt.Errorf("%s is not UTF-8: percent-encode the bytes of its UTF-8 form", name)
		}
	}
	return nil
}

// StrictQueries is middleware that applies [CheckQuery] with the parameters that each operation declares.
func StrictQueries(api huma.API, mayBeEmpty ...string) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		var known []string
		for _, p := range ctx.Operation().Parameters {
			if p.In == "query" {
				known = append(known, p.Name)
			}
		}
		if err := CheckQuery(ctx.URL().RawQuery, known, mayBeEmpty); err != nil {
			_ = huma.WriteErr(api, ctx, http.StatusUnprocessableEntity, err.Error()) // an error means that the caller has gone
			return
		}
		next(ctx)
	}
}
