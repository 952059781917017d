package web

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/agreement"
)

// AsProblem gives huma's own errors the one form that /openapi.json describes.
func AsProblem(_ huma.Context, _ string, body any) (any, error) {
	model, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	var causes []string
	for _, e := range model.Errors {
		causes = append(causes, strings.TrimPrefix(strings.TrimPrefix(e.Location, "query.")+": "+e.Message, ": "))
	}
	code := agreement.CodeMalformed
	if model.Status == http.StatusUnprocessableEntity {
		code = agreement.CodeInvalid
	} else if model.Status >= http.StatusInternalServerError {
		code = "unavailable"
	}
	return NewProblem(model.Status, code, cmp.Or(strings.Join(causes, "; "), model.Detail)), nil
}
