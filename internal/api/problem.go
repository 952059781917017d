package api

import (
	"cmp"
	"net/http"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire"
)

const contentProblem = "application/problem+json"

// A Problem is an error as RFC 9457 has it. It is never a result.
type Problem struct {
	Title  string         `json:"title"`
	Status int            `json:"status"`
	Detail string         `json:"detail" doc:"The cause and the remedy, for people."`
	Code   agreement.Code `json:"code,omitempty" doc:"A stable name for programs, such as conflict or unknown-field."`
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus and ContentType make huma send it as it is.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType is the same for every format that was asked for.
func (p *Problem) ContentType(string) string { return contentProblem }

func problem(status int, code agreement.Code, detail string) error {
	return &Problem{http.StatusText(status), status, detail, code}
}

func invalid(err error) error {
	return problem(http.StatusUnprocessableEntity, agreement.CodeInvalid, err.Error())
}

func unavailable(err error) error {
	return problem(http.StatusServiceUnavailable, "unavailable", err.Error()+": this is no result, and repeating the request is safe")
}

// unanswered is for a question that has failed.
func unanswered(err error) error {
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
