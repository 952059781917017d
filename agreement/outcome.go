package agreement

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// DefaultTimeout applies while no outcome has named a timeout or a deadline.
	DefaultTimeout = 24 * time.Hour
	// MaxTimeout bounds how long an agreement stays in memory. More is most likely an error in the unit.
	MaxTimeout = 366 * 24 * time.Hour
	// MaxReasonBytes and MaxDigestBytes let a result state 256 outcomes in one message.
	MaxReasonBytes = 1000
	// MaxDigestBytes fits a SHA-512 in hex, with a prefix.
	MaxDigestBytes = 160
	// MaxNotify bounds the listeners that one outcome names.
	MaxNotify = 64
)

var traceparent = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// A Verdict is the value of an outcome or of a result.
type Verdict string

// The verdicts.
const (
	Success Verdict = "success"
	Failure Verdict = "failure"
)

// An Outcome is one party's own view of how an agreement should end.
type Outcome struct {
	// ID, Scope, Parties and Rule are the terms. Parties includes the sender. Scope and Rule are optional.
	ID      string
	Scope   string
	Parties []Party
	Rule    Rule

	Outcome Verdict
	// Timeout runs from the time at which the outcome is stored; Deadline is absolute. Set at most one. Under rule All,
	// the earliest that any party names holds. Any other rule needs the same Deadline from every party.
	Timeout  time.Duration
	Deadline time.Time
	// Digest is a hash of what is agreed on. Successes with different digests end in failure.
	Digest string
	// Reason is for people, and is shown to everyone who gets the result.
	Reason string
	// Notify names listeners, who get the result and cannot affect it.
	Notify []Party
	// Signature is set by [Credentials.Sign], which a client [WithCredentials] calls.
	Signature string
	// Traceparent is W3C trace context, which the result passes on. As that standard asks, a malformed one is dropped.
	Traceparent string
	// Inferred is set by a bridge, in the outcomes of a stand-in. It names the receipt that the outcome rests on, or is
	// [NoReceipt]. A hub with credentials sets it for each stand-in, and clears it for any other party.
	Inferred string
}

// NoReceipt marks an outcome of a stand-in that rests on nothing which its firm has sent.
const NoReceipt = "no receipt"

// Terms returns the terms that o names.
func (o Outcome) Terms() Terms {
	t := Terms{ID: o.ID, Scope: o.Scope, Parties: o.Parties, Rule: o.Rule}
	if o.Rule != All && o.Rule != "" {
		t.Fixed = Fixed{o.Deadline.UTC(), o.Digest}
	}
	return t
}

// Canonical returns o as the service counts it when it comes from sender. An error is a [*Refusal].
func (o Outcome) Canonical(sender Party) (Outcome, error) {
	if err := errors.Join(o.normalizeTerms(), o.normalizeRest()); err != nil {
		return o, &Refusal{Code: CodeInvalid, Message: strings.ReplaceAll(err.Error(), "\n", "; "), ID: o.ID}
	}
	if !slices.Contains(o.Parties, sender) {
		return o, &Refusal{Code: CodeNotAParty, ID: o.ID, Message: fmt.Sprintf(
			"%s is not among the parties (%s): list the sender too", sender, text.Clip(text.Join(o.Parties, ", "), 200))}
	}
	return o, nil
}

func (o *Outcome) normalizeTerms() (err error) {
	if o.ID, err = ParseID(o.ID); err != nil {
		return err
	}
	if o.Scope, err = parseText("scope", o.Scope); err != nil {
		return err
	}
	if o.Parties, err = parseParties(o.Parties); err != nil {
		return fmt.Errorf("parties: %w", err)
	}
	if n := len(o.Parties); n < 2 || n > MaxParties {
		return fmt.Errorf("parties must name 2 to %d different parties, the sender included, and names %d", MaxParties, n)
	}
	if o.Rule, err = parseRule(o.Rule, o.Parties); err != nil || o.Rule == All {
		return err
	}
	if o.Deadline.IsZero() {
		return fmt.Errorf("under rule %.70q the deadline is part of the terms: "+
			"give all parties the same absolute deadline, and no timeout", o.Rule)
	}
	if subject.IsConversation(o.Scope) {
		return fmt.Errorf("a scope that starts with %q is a conversation's, whose rule is all: choose another",
			subject.ConversationScope)
	}
	return nil
}

func (o *Outcome) normalizeRest() (err error) {
	given := o.Outcome
	if o.Traceparent != "" && !traceparent.MatchString(o.Traceparent) {
		o.Traceparent = ""
	}
	o.Outcome = Verdict(strings.ToLower(strings.TrimSpace(string(given))))
	o.Reason = text.Sanitize(o.Reason)
	o.Inferred = text.SingleLine(o.Inferred)
	o.Digest = strings.TrimSpace(o.Digest)
	// Tools print hex in either case. Any other digest, such as base64, keeps its case.
	if !strings.ContainsFunc(o.Digest, func(r rune) bool { return !unicode.Is(unicode.ASCII_Hex_Digit, r) }) {
		o.Digest = strings.ToLower(o.Digest)
	}
	if o.Notify, err = parseParties(o.Notify); err != nil {
		return fmt.Errorf("notify: %w", err)
	}
	switch {
	case o.Outcome != Success && o.Outcome != Failure:
		return fmt.Errorf("outcome must be %q or %q, not %.40q", Success, Failure, given)
	case o.Timeout < 0 || o.Timeout > MaxTimeout:
		return errTimeout(o.Timeout)
	case o.Timeout != 0 && !o.Deadline.IsZero():
		return errors.New("timeout and deadline are both given: keep one")
	case !o.Deadline.IsZero() && (o.Deadline.Year() < 2000 || o.Deadline.Year() > 2200):
		return fmt.Errorf("deadline %s is not a time at which an agreement can end: name one in the future, within 366 days",
			o.Deadline.Format(time.RFC3339))
	case len(o.Digest) > MaxDigestBytes || text.SingleLine(o.Digest) != o.Digest:
		return fmt.Errorf("digest must be one line of at most %d bytes: send a hash, not the document", MaxDigestBytes)
	case len(o.Reason) > MaxReasonBytes:
		return fmt.Errorf("reason has %d bytes, and the limit is %d", len(o.Reason), MaxReasonBytes)
	case o.Inferred != "" && (len(o.Parties) != 2 || len(o.Inferred) > MaxReasonBytes):
		return fmt.Errorf("inferred is for an agreement of two parties, and has at most %d bytes", MaxReasonBytes)
	case o.Signature != "" && !keys.WellFormed(o.Signature):
		return errors.New("signature must be a JWS in compact form with a detached payload")
	case len(o.Notify) > MaxNotify:
		return fmt.Errorf("notify names %d listeners, and the limit is %d", len(o.Notify), MaxNotify)
	}
	return nil
}

func errTimeout(d time.Duration) error {
	return fmt.Errorf("timeout must be above zero and at most 366 days, not %s", duration.Duration(d))
}
