package agreement

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// ErrNoService means that no SynService was reached. It says nothing about any result.
var ErrNoService = rpc.ErrNoService

// A Code tells programs why input was refused. Later releases may add codes.
type Code string

// The codes.
const (
	CodeMalformed    Code = "malformed"     // not a JSON object
	CodeUnknownField Code = "unknown-field" // most likely misspelt
	CodeInvalid      Code = "invalid"       // a field is missing, or its value is not allowed
	CodeVersion      Code = "version"       // written for a later release
	CodeNotAParty    Code = "not-a-party"   // the sender is not named in the terms
	CodeConflict     Code = "conflict"      // the sender has submitted something else before, which stands
	CodeUnknownParty Code = "unknown-party" // the hub has no such party or listener
	CodeForbidden    Code = "forbidden"     // the operator does not allow it
	CodeSignature    Code = "signature"     // missing, wrong, or by a key that is not registered
	CodeLimit        Code = "limit"         // a limit of the service
	CodeDuplicate    Code = "duplicate"     // the same business document is open or agreed under another id
)

// A Refusal means that input was not counted. It is not a result: the agreement may still succeed or fail.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	ID      string `json:"id,omitzero"`
	Key     Key    `json:"key,omitzero"`

	// The service adds who sent it, when, and where its log keeps it.
	Party    Party     `json:"party,omitzero"`
	At       time.Time `json:"at,omitzero"`
	Position string    `json:"position,omitzero"`

	// RetryAfter, unless 0, means that the input is not stored, and should be sent again after so many seconds.
	// A [Client] does that by itself.
	RetryAfter float64 `json:"retry_after,omitzero"`
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Message }

// A PendingError means that an outcome is stored, and that the wait ended before there was a result.
// The party is in doubt, and must not decide alone: submit the same outcome again to go on waiting.
type PendingError struct {
	Key Key
	// Status is the last that the service reported, or nil if it has not answered.
	Status *Status

	cause error
}

func (e *PendingError) Error() string {
	if e.Status == nil {
		return "the outcome is stored, and there is no result yet"
	}
	return fmt.Sprintf("the outcome is stored, and there is no result yet: waiting for %s until %s",
		text.Join(e.Status.Missing, ", "), e.Status.Deadline.Format(time.RFC3339))
}

// Unwrap returns why the wait ended, such as [context.DeadlineExceeded].
func (e *PendingError) Unwrap() error { return e.cause }
