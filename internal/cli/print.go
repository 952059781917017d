package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// Logger writes to the command's stderr, from the given level on.
func (g *Globals) Logger(cmd *cobra.Command, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if g.JSON {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}

// PrintJSON prints v on one line.
func PrintJSON[T any](w io.Writer, v T) error {
	data, err := json.Marshal(v, json.Deterministic(true))
	if err == nil {
		_, err = w.Write(append(data, '\n'))
	}
	return err
}

// Time is how commands show an instant: in UTC, so that two firms read the same.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// A Table aligns tab-separated rows. Flush prints them.
type Table struct{ *tabwriter.Writer }

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) Table { return Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// Row adds a line. Whatever is in a cell stays on that line.
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		if cell != "" && strings.TrimSpace(cell) == "" {
			continue
		}
		cells[i] = text.Line(cell)
	}
	_, _ = fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t")) // Flush reports it
}

// NotFinal marks the first of a conversation's two syncs, so that nobody books it or counts it.
const NotFinal = "not final"

// SoonerNote goes with every agreement for which [MayFailSooner] holds.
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
			why = cmp.Or(protocol.Account(r.Status()), "refused: "+why)
		}
		line += ": " + text.Line(why)
	}
	return line
}

// PrintAgreements shows agreements that have one id, and names what sets them apart.
func PrintAgreements(w io.Writer, list []agreement.Status) error {
	slices.SortStableFunc(list, func(a, b agreement.Status) int { return firstSpoken(a).Compare(firstSpoken(b)) })
	t := NewTable(w)
	for i, s := range list {
		if i > 0 {
			t.Row()
		}
		printAgreement(t, s)
	}
	if fields := protocol.Differences(list); len(fields) > 0 {
		t.Row()
		t.Row(fmt.Sprintf("These are separate agreements: they have the same id, and differ in %s.", strings.Join(fields, " and ")))
		t.Row("An outcome counts only where id, scope, parties and rule are all the same.")
	}
	return t.Flush()
}

func firstSpoken(s agreement.Status) time.Time {
	first := s.Deadline
	for _, o := range s.Outcomes {
		if o.At.Before(first) {
			first = o.At
		}
	}
	return first
}

func printAgreement(t Table, s agreement.Status) {
	const indent = " "
	if s.State == agreement.StateOpen {
		t.Row(fmt.Sprintf("%s: open until %s", s.ID, Deadline(s)))
	} else {
		t.Row(fmt.Sprintf("%s: %s (%s) at %s", s.ID, s.State, s.Reason, Time(s.DecidedAt)))
	}
	if MayFailSooner(s) {
		t.Row(indent, "deadline:", SoonerNote)
	}
	if why := protocol.Account(s); why != "" {
		t.Row(indent, "why:", why)
	}
	if !s.Final() {
		t.Row(indent, NotFinal+":", "the conversation's result is that of its application sync")
	}
	if s.Held {
		t.Row(indent, "held:", `the hub was restored, and nothing expires until "synservice resume"`)
	}
	if s.Scope != "" {
		t.Row(indent, "scope:", s.Scope)
	}
	t.Row(indent, "rule:", string(s.Rule))
	if s.Fixed.Digest != "" {
		t.Row(indent, "digest:", s.Fixed.Digest)
	}
	t.Row(indent, "key:", string(s.Key))
	if len(s.Listeners) > 0 {
		t.Row(indent, "listeners:", text.Join(s.Listeners, ", "))
	}
	for _, party := range s.Parties {
		said := "did not speak in time"
		if o, ok := s.Outcomes[party]; ok {
			said = describe(o, s.Reason == agreement.DigestMismatch)
		} else if s.State == agreement.StateOpen {
			said = "awaited"
		} else if s.Reason != agreement.Timeout {
			said = "had not spoken"
		}
		t.Row(indent, string(party), said)
	}
	for _, party := range slices.Sorted(maps.Keys(s.Late)) {
		t.Row(indent, string(party), "late, and not counted: "+describe(s.Late[party], false))
	}
}

func describe(o agreement.StoredOutcome, withDigest bool) string {
	said := fmt.Sprintf("%s at %s", o.Outcome, Time(o.At))
	if withDigest && o.Digest == "" {
		said += ", with no digest"
	} else if withDigest {
		said += ", with digest " + o.Digest
	}
	if o.Reason != "" {
		said += ": " + o.Reason
	}
	return said
}
