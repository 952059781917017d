package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// NotFinal labels the communication sync of a conversation in mode full, so that nobody takes it for the result.
const NotFinal = "not final"

// SoonerNote is printed with every agreement for which [MayFailSooner] is true.
const SoonerNote = `a conversation can fail sooner than its agreement: "partner status" shows when`

// MayFailSooner reports whether an agreement is the open sync of a conversation. Its deadline then includes a margin,
// and the managers enforce the conversation's own time limits earlier.
func MayFailSooner(s agreement.Status) bool {
	_, _, _, isSync := protocol.ParseScope(s.Terms)
	return isSync && s.State == agreement.StateOpen
}

// Deadline shows the deadline of an open agreement.
func Deadline(s agreement.Status) string {
	if MayFailSooner(s) {
		return Time(s.Deadline) + " at the latest"
	}
	return Time(s.Deadline)
}

// ResultLine describes a result in one line.
func ResultLine(r agreement.Result) string {
	line := fmt.Sprintf("%s: %s (%s)", r.Result, r.ID, text.Join(r.Parties, ", "))
	if r.Rule != agreement.All {
		line += " under rule " + string(r.Rule)
	}
	if r.Scope != "" {
		line += " in " + r.Scope
	}
	if !r.Final() {
		line += " (" + NotFinal + ")"
	}
	if !r.Succeeded() {
		why := protocol.Explain(r)
		if r.Reason == agreement.Refused {
			why = cmp.Or(protocol.ExplainRefusal(r.Status()), "refused: "+why)
		}
		line += ": " + text.SingleLine(why)
	}
	return line
}

// PrintAgreements shows agreements that have one id, and names what sets them apart.
func PrintAgreements(w io.Writer, list []agreement.Status) error {
	slices.SortStableFunc(list, func(a, b agreement.Status) int { return openedAt(a).Compare(openedAt(b)) })
	t := NewTable(w)
	for i, s := range list {
		if i > 0 {
			t.Row()
		}
		printAgreement(t, s)
	}
	if fields := protocol.Differences(list); len(fields) > 0 {
		t.Row()
		t.Row("These are separate agreements: they have the same id, and differ in " + strings.Join(fields, " and ") + ".")
		t.Row("An outcome counts only where id, scope, parties and rule are all the same.")
	}
	return t.Flush()
}

func openedAt(s agreement.Status) time.Time {
	first := s.Deadline
	for _, o := range s.Outcomes {
		if o.At.Before(first) {
			first = o.At
		}
	}
	return first
}

func printAgreement(t Table, s agreement.Status) {
	if s.State == agreement.StateOpen {
		t.Row(fmt.Sprintf("%s: open until %s", s.ID, Deadline(s)))
	} else {
		t.Row(fmt.Sprintf("%s: %s (%s) at %s", s.ID, s.State, s.Reason, Time(s.DecidedAt)))
	}
	if MayFailSooner(s) {
		t.Field("deadline:", SoonerNote)
	}
	t.Field("why:", protocol.ExplainRefusal(s))
	if !s.Final() {
		t.Field(NotFinal+":", "the conversation's result is that of its application sync")
	}
	if s.Held {
		t.Field("held:", `the hub was restored, and waits for the parties to hand back their results, or for "synservice resume"`)
	}
	t.Field("scope:", s.Scope)
	t.Field("rule:", string(s.Rule))
	t.Field("digest:", s.Fixed.Digest)
	t.Field("key:", string(s.Key))
	t.Field("listeners:", text.Join(s.Listeners, ", "))
	for _, party := range s.Parties {
		switch o, counted := s.Outcomes[party]; {
		case counted:
			t.Field(string(party), describeOutcome(o, s.Reason == agreement.DigestMismatch))
		case s.State == agreement.StateOpen:
			t.Field(string(party), "awaited")
		case s.Reason == agreement.Timeout:
			t.Field(string(party), "did not speak in time")
		default:
			t.Field(string(party), "had not spoken")
		}
	}
	for _, party := range slices.Sorted(maps.Keys(s.Late)) {
		t.Field(string(party), "late, and not counted: "+describeOutcome(s.Late[party], false))
	}
}

func describeOutcome(o agreement.StoredOutcome, withDigest bool) string {
	line := fmt.Sprintf("%s at %s", o.Outcome, Time(o.At))
	if withDigest && o.Digest == "" {
		line += ", with no digest"
	} else if withDigest {
		line += ", with digest " + o.Digest
	}
	if o.Hosted {
		line += ", signed by the hub, which hosts it"
	}
	if o.Inferred != "" {
		line += ", inferred from " + o.Inferred
	}
	if o.Reason != "" {
		line += ": " + o.Reason
	}
	return line
}

// NewRefusals returns a listing of refused input.
func NewRefusals(cmd *cobra.Command) *Listing[*agreement.Refusal] {
	return NewListing(cmd, func(r *agreement.Refusal) []string {
		return []string{r.Position, Time(r.At), string(r.Party), r.ID, string(r.Code), r.Message}
	}, "POSITION", "AT", "PARTY", "ID", "CODE", "MESSAGE")
}
