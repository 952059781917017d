package api

import (
	"net/http"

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
