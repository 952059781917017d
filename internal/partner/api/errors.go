package api

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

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
