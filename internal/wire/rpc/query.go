// Package rpc defines the queries that clients send to the SynService by NATS request and reply, and sends them.
package rpc

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A Query ties the last token of a subject to the types of its request and its answer.
type Question[Request, Answer any] string

// The queries. Parties may send the first group, about themselves. The operator sends Status and the second group.
const (
	Lookup   Question[[]payload.Submitted, []payload.Fate]          = "lookup"
	Status   Question[payload.StatusRequest, payload.Page]          = "status"
	Feed     Question[payload.FeedRequest, payload.FeedPage]        = "feed"
	Bookmark Question[payload.Mark, payload.Mark]                   = "bookmark"
	Mailbox  Question[payload.MailboxRequest, payload.Placement]    = "mailbox"
	Fetch    Question[payload.FetchRequest, struct{}]               = "fetch"
	Keys     Question[payload.KeysRequest, []string]                = "keys"
	Patterns Question[payload.PatternsRequest, payload.PatternPage] = "patterns"
	Receipt  Question[machine.Position, payload.Fate]               = "receipt"

	List    Question[payload.ListRequest, payload.Page]  = "list"
	Refused Question[payload.ListRequest, payload.Page]  = "refused"
	Input   Question[payload.InputRequest, payload.Part] = "input"
)

// A Reply wraps every answer.
type Reply[Answer any] struct {
	Answer Answer   `json:"answer,omitzero"`
	Error  *Problem `json:"error,omitzero"`
}

// An Error is the service's reason for not answering.
type Problem struct {
	Message string `json:"message"`
	// Final means that asking again will not help.
	Final bool `json:"final,omitzero"`
	// Code, if set, is an agreement.Code: the query is refused for a reason that could also refuse an outcome.
	Code string `json:"code,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

// Finalf returns an Error that asking again will not cure.
func Finalf(format string, args ...any) error {
	return &Problem{Message: fmt.Sprintf(format, args...), Final: true}
}

// IsFinal reports whether asking again is pointless.
func IsFinal(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Final || errors.Is(err, nats.ErrConnectionClosed)
}
