// Package pip defines kinds of conversation, and validates the documents that are exchanged in them.
//
// A [PIP] (Partner Interface Process, RosettaNet's term) is data: roles, time limits, and the documents that the
// request and the response may be. [PIP.Check] is base validation: syntax, document type, required fields, data types
// and any schemas. [Document.Validate] and [Document.Answers] are content validation, such as whether the totals add
// up. Whether a document is valid depends only on its bytes and the catalogue.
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
	// TimeToAck is how long a sender waits for an Ack or a NAck before it resends.
	TimeToAck time.Duration
	// TimeToPerform is how long the initiator waits for the response. It is 0 in a single-action PIP.
	TimeToPerform time.Duration
	// TimeToValidate is how long the receiver of the last document has for content validation.
	TimeToValidate time.Duration
	// Retries is how often a document is sent again after the first attempt.
	Retries int
}

// MarshalJSON writes the limits as they are named on the wire, with durations such as "2h0m0s".
func (l Limits) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"time_to_ack":%q,"time_to_perform":%q,"time_to_validate":%q,"retries":%d}`,
		l.TimeToAck, l.TimeToPerform, l.TimeToValidate, l.Retries), nil
}

// A Direction says whether a document is the request or the response of its conversation.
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
	names             Names
}

// TwoAction reports whether the request is answered by a document of its own.
func (p *PIP) TwoAction() bool { return p.response != nil }

// Accepts describes the documents that one direction accepts, such as "a UBL Order". It returns nil for the response of
// a single-action PIP.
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
