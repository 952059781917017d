package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

// A problem says of a locked object who holds it.
type problem struct {
	web.Problem
	Holder string    `json:"holder,omitempty" doc:"With code locked: the transaction that has the object."`
	Since  time.Time `json:"since,omitzero" doc:"With code locked: when it took the lock."`
}

var statuses = map[agreement.Code]int{
	agreement.CodeMalformed: http.StatusBadRequest, agreement.CodeForbidden: http.StatusForbidden,
	agreement.CodeConflict: http.StatusConflict, agreement.CodeLimit: http.StatusRequestEntityTooLarge,
}

var tooLarge = web.NewProblem(http.StatusRequestEntityTooLarge, agreement.CodeLimit, fmt.Sprintf("a body has at most %d bytes", maxBody))

// asTooLarge gives a body of unknown length the same refusal as one that has announced its size.
func asTooLarge(_ huma.Context, _ string, body any) (any, error) {
	if model, ok := body.(*huma.ErrorModel); ok && model.Status == tooLarge.Status {
		return tooLarge, nil
	}
	return body, nil
}

func asProblem(err error) error {
	if err == nil {
		return nil
	}
	if l, ok := errors.AsType[*object.LockedError](err); ok {
		return &problem{*web.NewProblem(http.StatusLocked, engine.CodeLocked, l.Error()), l.Transaction, l.Since}
	}
	if r, ok := errors.AsType[*agreement.Refusal](err); ok {
		return web.NewProblem(cmp.Or(statuses[r.Code], http.StatusUnprocessableEntity), r.Code, r.Message)
	}
	if errors.Is(err, object.ErrUnknown) || errors.Is(err, process.ErrUnknown) {
		return web.NewProblem(http.StatusNotFound, engine.CodeUnknown, err.Error())
	}
	return web.NewProblem(http.StatusServiceUnavailable, "unavailable", err.Error()+": it may or may not have taken effect, so repeat the request")
}

func invalid(format string, args ...any) error {
	return &agreement.Refusal{Code: agreement.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

// decode refuses a member that it does not know, which would otherwise be lost in silence.
func decode[T any](body []byte) (value T, err error) {
	if err = json.Unmarshal(body, &value, json.RejectUnknownMembers(true)); err == nil {
		return value, nil
	}
	refusal := &agreement.Refusal{Code: agreement.CodeMalformed, Message: "the body is not JSON: " + text.Clip(err.Error(), 200)}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		refusal.Code, refusal.Message = agreement.CodeUnknownField, fmt.Sprintf("unknown member %.70q: see /openapi.json", wrong.JSONPointer)
	} else if ok {
		refusal.Code, refusal.Message = agreement.CodeInvalid, fmt.Sprintf("the value at %.70q has the wrong form: see /openapi.json", wrong.JSONPointer)
	}
	return value, refusal
}
