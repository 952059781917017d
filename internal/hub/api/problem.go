package api

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func problem(status int, code agreement.Code, detail string) error {
	return web.NewProblem(status, code, detail)
}

func invalid(err error) error {
	return problem(http.StatusUnprocessableEntity, agreement.CodeInvalid, err.Error())
}

func unavailable(err error) error {
	return problem(http.StatusServiceUnavailable, "unavailable", err.Error()+": this is no result, and repeating the request is safe")
}

// unanswered is for a question that has failed.
func unanswered(err error) error {
	if p, ok := errors.AsType[*rpc.Problem](err); ok && p.Code != "" {
		return refused(&agreement.Refusal{Code: agreement.Code(p.Code), Message: p.Message})
	}
	if rpc.IsFinal(err) {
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
