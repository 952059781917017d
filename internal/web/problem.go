package web

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// ContentProblem is the media type of a [Problem].
const ContentProblem = "application/problem+json"

// A Problem is an error body as defined by RFC 9457. It is never a result.
type Problem struct {
	Title    string         `json:"title"`
	Status   int            `json:"status"`
	Detail   string         `json:"detail" doc:"The cause and the remedy, for people."`
	Code     agreement.Code `json:"code" doc:"A stable name for programs, such as conflict or unknown-field."`
	Findings []pip.Finding  `json:"findings,omitempty" doc:"With code invalid-document: what is wrong, and where."`
}

// NewProblem returns a problem whose title is the text of its status.
func NewProblem(status int, code agreement.Code, detail string) *Problem {
	return &Problem{http.StatusText(status), status, detail, code, nil}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus makes huma send the problem as it is, with its own status.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType is the same whatever format the caller has asked for.
func (p *Problem) ContentType(string) string { return ContentProblem }

// ServeHTTP sends the problem, for handlers outside huma's routes.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", ContentProblem)
	w.WriteHeader(p.Status)
	_ = json.MarshalWrite(w, p, jsontext.AllowInvalidUTF8(true)) // an error means that the caller has gone
}

// Invalid returns the problem for a wrong value in a request.
func Invalid(err error) error {
	return NewProblem(http.StatusUnprocessableEntity, agreement.CodeInvalid, err.Error())
}

// An ErrorMap turns errors into problems. Its fields are what differs between the APIs.
type ErrorMap struct {
	// Statuses are those of refusals, by code, besides the ones that all APIs share. The default is 422.
	Statuses map[agreement.Code]int
	// Sentinels give the problem for an error that wraps the key. Their Detail is appended to the error's text.
	Sentinels map[error]Problem
	// FaultHint is appended to the text of a passing fault.
	FaultHint string
}

var sharedStatuses = map[agreement.Code]int{
	agreement.CodeMalformed: http.StatusBadRequest,
	agreement.CodeForbidden: http.StatusForbidden,
	agreement.CodeConflict:  http.StatusConflict,
}

// Problem maps an error, and returns nil for nil. An error that it does not know counts as a passing fault.
func (m ErrorMap) Problem(err error) error {
	if err == nil || errors.As(err, new(*Problem)) {
		return err
	}
	if r, ok := errors.AsType[*agreement.Refusal](err); ok {
		return NewProblem(cmp.Or(m.Statuses[r.Code], sharedStatuses[r.Code], http.StatusUnprocessableEntity), r.Code, r.Message)
	}
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		p := NewProblem(http.StatusUnprocessableEntity, "invalid-document", invalid.Error())
		p.Findings = invalid.Findings
		return p
	}
	for sentinel, p := range m.Sentinels {
		if errors.Is(err, sentinel) {
			return NewProblem(p.Status, p.Code, err.Error()+p.Detail)
		}
	}
	return NewProblem(http.StatusServiceUnavailable, "unavailable", err.Error()+m.FaultHint)
}

// fromHumaError turns huma's own errors into problems, the one form that /openapi.json describes.
func fromHumaError(_ huma.Context, _ string, body any) (any, error) {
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
