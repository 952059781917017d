package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/internal/web"
)

var noSuchPath = web.NewProblem(http.StatusNotFound, "unknown-path",
	"the paths are /v1/parties/{party}/ and then outcomes, results, agreements or evidence: see /openapi.json")

func onlyMethod(method string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", method)
		web.NewProblem(http.StatusMethodNotAllowed, "wrong-method", "this path takes "+method).ServeHTTP(w, r)
	}
}

// checkQuery refuses what would otherwise be ignored: a misspelt "after" repeats the feed, and a lost filter lets look-alikes in.
func (a api) checkQuery(ctx huma.Context, next func(huma.Context)) {
	var known []string
	for _, p := range ctx.Operation().Parameters {
		if p.In == "query" {
			known = append(known, p.Name)
		}
	}
	address := ctx.URL()
	query := address.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		var mistake string
		switch {
		case !slices.Contains(known, name):
			mistake = fmt.Sprintf("unknown parameter %.40q: the parameters are %s", name, strings.Join(known, ", "))
		case len(query[name]) > 1:
			mistake = name + " is given more than once: give it once, and a list with commas"
		default:
			continue
		}
		_ = huma.WriteErr(a.API, ctx, http.StatusUnprocessableEntity, mistake) // the caller has gone
		return
	}
	next(ctx)
}
