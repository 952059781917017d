// Package pip defines conversations, and validates the documents that travel in them.
//
// A [PIP] is data: roles, time limits, and the documents that each direction
// accepts. [PIP.Check] is base validation: syntax, the right document,
// required fields, data types and any schemas. [Document.Validate] and
// [Document.Answers] are content validation. Every verdict is a function of the
// bytes and the catalogue alone.
//
// All values are safe for concurrent use as long as nobody modifies them.
package pip

import (
	"fmt"
	"strings"
	"time"
)

// maxCodeLength keeps a code short enough for subjects and file names.
const maxCodeLength = 32

// A Code names a PIP, such as 3A4.
type Code string

// ParseCode upper-cases s, which must be 1 to 32 of A-Z, 0-9, "_" and "-".
func ParseCode(s string) (Code, error) {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	if s == "" || len(s) > maxCodeLength || strings.Trim(s, allowed) != "" {
		return "", fmt.Errorf(`%s is not a PIP code: use 1 to %d of A-Z, 0-9, "_" and "-", such as 3A4`, quote(s), maxCodeLength)
	}
	return Code(strings.ToUpper(s)), nil
}

// Limits are a conversation's deadlines and retries.
type Limits struct {
	// TimeToAck is how long a sender waits for a signal before it resends.
	TimeToAck time.Duration
	// TimeToPerform is how long the initiator waits for the response. It is 0
	// in a single-action PIP.
	TimeToPerform time.Duration
	// TimeToValidate is how long the last receiver has for content validation.
	TimeToValidate time.Duration
	// Retries counts the sends after the first.
	Retries int
}

// MarshalJSON writes the limits as they are named on the wire, with durations such as "2h0m0s".
func (l Limits) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"time_to_ack":%q,"time_to_perform":%q,"time_to_validate":%q,"retries":%d}`,
		l.TimeToAck, l.TimeToPerform, l.TimeToValidate, l.Retries), nil
}

// A Direction tells a conversation's two actions apart.
type Direction int

const (
	// Request goes from the initiator to the responder.
	Request Direction = iota
	// Response goes back, in a two-action PIP.
	Response
)

func (d Direction) String() string {
	if d == Response {
		return "response"
	}
	return "request"
}

// A PIP is the definition of a conversation. Get one from a [Catalogue].
type PIP struct {
	Code Code
	Name string
	// Initiator and Responder are roles, such as buyer and seller, not parties.
	Initiator, Responder string
	Limits               Limits

	request, response *action
}

// TwoAction reports whether the request is answered by a document of its own.
func (p *PIP) TwoAction() bool { return p.response != nil }

// Accepts describes the documents of one direction, such as "a UBL Order". It
// is nil for the response of a single-action PIP.
func (p *PIP) Accepts(d Direction) []string {
	if a := p.action(d); a != nil {
		return a.accepted()
	}
	return nil
}

func (p *PIP) action(d Direction) *action {
	if d == Response {
		return p.response
	}
	return p.request
}
