package web

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
)

// ContentProblem is the media type of a [Problem].
const ContentProblem = "application/problem+json"

// A Problem is an error as RFC 9457 has it. It is never a result.
type Problem struct {
	Title  string         `json:"title"`
	Status int            `json:"status"`
	Detail string         `json:"detail" doc:"The cause and the remedy, for people."`
	Code   agreement.Code `json:"code" doc:"A stable name for programs, such as conflict or unknown-field."`
}

// NewProblem takes its title from the status.
func NewProblem(status int, code agreement.Code, detail string) *Problem {
	return &Problem{http.StatusText(status), status, detail, code}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus and ContentType make huma send it as it is.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType is the same for every format that was asked for.
func (p *Problem) ContentType(string) string { return ContentProblem }

// ServeHTTP sends it, where no route of the API does.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", ContentProblem)
	w.WriteHeader(p.Status)
	_ = json.MarshalWrite(w, p, jsontext.AllowInvalidUTF8(true)) // the caller has gone
}
