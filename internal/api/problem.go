package api

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire"
)

func problem(status int, code agreement.Code, detail string) error {
	return web.NewProblem(status, code, detail)
}

// asProblem gives huma's own errors the one form that /openapi.json describes.
func asProblem(_ huma.Context, _ string, body any) (any, error) {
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
	return web.NewProblem(model.Status, code, cmp.Or(strings.Join(causes, "; "), model.Detail)), nil
}

func invalid(err error) error {
	return problem(http.StatusUnprocessableEntity, agreement.CodeInvalid, err.Error())
}

func unavailable(err error) error {
	return problem(http.StatusServiceUnavailable, "unavailable", err.Error()+": this is no result, and repeating the request is safe")
}

// unanswered is for a question that has failed.
func unanswered(err error) error {
	if p, ok := errors.AsType[*wire.Problem](err); ok && p.Code != "" {
		return refused(&agreement.Refusal{Code: agreement.Code(p.Code), Message: p.Message})
	}
	if wire.IsFinal(err) {
		return invalid(err)
	}
	return unavailable(err)
}

func refused(r *agreement.Refusal) error {
	status := map[agreement.Code]int{
		agreement.CodeMalformed: http.StatusBadRequest, agreement.CodeConflict: http.StatusConflict, agreement.CodeLimit: http.StatusTooManyRequests,
		agreement.CodeForbidden: http.StatusForbidden, agreement.CodeSignature: http.StatusForbidden,
	}[r.Code]
	return problem(cmp.Or(status, http.StatusUnprocessableEntity), r.Code, r.Message)
}
