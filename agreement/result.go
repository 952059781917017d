package agreement

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
)

// A Reason says why an agreement ended as it did.
type Reason string

// The reasons. Only Agreed goes with success.
const (
	Agreed         Reason = "agreed"
	Refused        Reason = "refused"
	DigestMismatch Reason = "digest-mismatch"
	Timeout        Reason = "timeout"
)

// Stored is a party's outcome as the service has it.
type Stored struct {
	Outcome     Verdict   `json:"outcome"`
	At          time.Time `json:"at"`
	Digest      string    `json:"digest,omitzero"`
	Reason      string    `json:"reason,omitzero"`
	Signature   string    `json:"signature,omitzero"`
	Traceparent string    `json:"traceparent,omitzero"`
}

// A Result is the one global outcome of an agreement. It never changes.
type Result struct {
	Key Key `json:"key"`
	Terms
	Result    Verdict          `json:"result"`
	Reason    Reason           `json:"reason"`
	Outcomes  map[Party]Stored `json:"outcomes"` // those that were counted
	Missing   []Party          `json:"missing"`
	Deadline  time.Time        `json:"deadline"`
	DecidedAt time.Time        `json:"decided_at"`
	// Signature is the hub's, if it has credentials. See [Result.Verify].
	Signature string `json:"signature,omitzero"`

	raw []byte
}

// ParseResult reads a result as the service publishes it. It keeps data.
func ParseResult(data []byte) (Result, error) {
	r := Result{raw: data}
	if err := json.Unmarshal(data, &r); err != nil {
		return Result{}, fmt.Errorf("unreadable result: %w", err)
	}
	if r.Result != Success && r.Result != Failure {
		return Result{}, fmt.Errorf("unreadable result: %.40q is neither success nor failure", r.Result)
	}
	return r, nil
}

// Succeeded reports whether the result is success.
func (r Result) Succeeded() bool { return r.Result == Success }

// Bytes returns the result as the service published it: the same bytes for everyone.
func (r Result) Bytes() []byte { return r.raw }

// A State says whether an agreement has a result, and which.
type State string

// The states.
const (
	StateOpen    State = "open"
	StateSuccess State = "success"
	StateFailure State = "failure"
)

// A Status is a view of an agreement at one moment, for people. Act on a [Result].
type Status struct {
	Key Key `json:"key"`
	Terms
	State     State            `json:"state"`
	Result    Verdict          `json:"result,omitzero"`
	Reason    Reason           `json:"reason,omitzero"`
	Outcomes  map[Party]Stored `json:"outcomes"`
	Missing   []Party          `json:"missing"`
	Deadline  time.Time        `json:"deadline"`
	DecidedAt time.Time        `json:"decided_at,omitzero"`
	// Held means that the deadline is suspended, since the hub was restored and its operator has not resumed it.
	Held      bool             `json:"held,omitzero"`
	Late      map[Party]Stored `json:"late,omitempty"` // outcomes that came after the result
	Listeners []Party          `json:"listeners,omitempty"`
}

// Status returns the view of a decided agreement.
func (r Result) Status() Status {
	return Status{
		Key: r.Key, Terms: r.Terms, State: State(r.Result), Result: r.Result, Reason: r.Reason,
		Outcomes: r.Outcomes, Missing: r.Missing, Deadline: r.Deadline, DecidedAt: r.DecidedAt,
	}
}
