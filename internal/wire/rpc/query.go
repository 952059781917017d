// Package rpc defines the queries that clients send to the SynService by NATS request and reply, and sends them.
package rpc

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A Query ties the last token of a subject to the types of its request and its answer.
type Query[Request, Answer any] string

// The queries. Parties may send the first group, about themselves. The operator sends Status, Epoch and the second group.
const (
	Lookup   Query[[]payload.Submitted, []payload.LookupResult]  = "lookup"
	Status   Query[payload.StatusRequest, payload.Page]          = "status"
	Feed     Query[payload.FeedRequest, payload.FeedPage]        = "feed"
	Bookmark Query[payload.Bookmark, payload.Bookmark]           = "bookmark"
	Mailbox  Query[payload.MailboxRequest, payload.Placement]    = "mailbox"
	Fetch    Query[payload.FetchRequest, struct{}]               = "fetch"
	Keys     Query[payload.KeysRequest, []string]                = "keys"
	Patterns Query[payload.PatternsRequest, payload.PatternPage] = "patterns"
	Awaited  Query[[]payload.Submitted, []bool]                  = "awaited"
	Receipt  Query[machine.Position, payload.LookupResult]       = "receipt"
	Epoch    Query[struct{}, payload.Epoch]                      = "epoch"
	Awaiting Query[payload.ListRequest, payload.Page]            = "awaiting"
	MoveOut  Query[struct{}, payload.Hosting]                    = "move-out"
	HubKeys  Query[struct{}, keys.Chain]                         = "hub-keys"
	Join     Query[keys.Join, struct{}]                          = "join"
	SealKey  Query[payload.SealKeyRequest, payload.SealKey]      = "seal-key"
	Tokens   Query[payload.TokensRequest, []payload.Token]       = "tokens"
	// ChangeToken is answered once the change is in force.
	ChangeToken Query[payload.TokenChange, struct{}] = "change-token"
	// Forward has the hub deliver a party's mail, and add the documents from that party's store. The answer is how many of the
	// messages, from the first on, are stored in the mailbox.
	Forward Query[payload.ForwardRequest, int] = "forward"

	List    Query[payload.ListRequest, payload.Page]       = "list"
	Refused Query[payload.ListRequest, payload.Page]       = "refused"
	Input   Query[payload.InputRequest, payload.InputPart] = "input"
)

// A Reply wraps every answer.
type Reply[Answer any] struct {
	Answer Answer `json:"answer,omitzero"`
	Error  *Error `json:"error,omitzero"`
}

// An Error is the service's reason for not answering.
type Error struct {
	Message string `json:"message"`
	// Final means that asking again will not help.
	Final bool `json:"final,omitzero"`
	// Code, if set, is an agreement.Code: the query is refused for a reason that could also refuse an outcome.
	Code string `json:"code,omitempty"`
}

func (p *Error) Error() string { return p.Message }

// Finalf returns an Error that asking again will not cure.
func Finalf(format string, args ...any) error {
	return &Error{Message: fmt.Sprintf(format, args...), Final: true}
}

// IsUnknown reports whether the service does not know a query or one of its fields, as one of an earlier release may not.
func IsUnknown(err error) bool {
	p, ok := errors.AsType[*Error](err)
	return ok && (strings.HasPrefix(p.Message, "unknown question") || strings.HasPrefix(p.Message, "unreadable question"))
}

// IsFinal reports whether asking again is pointless.
func IsFinal(err error) bool {
	p, ok := errors.AsType[*Error](err)
	return ok && p.Final || errors.Is(err, nats.ErrConnectionClosed)
}
