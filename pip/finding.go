package pip

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

// These limits keep an InvalidError small enough for a NAck and for a person to read, whatever the document holds.
const (
	maxFindings    = 20
	maxQuotedRunes = 60
	maxFieldRunes  = 200
)

// The names of the rules that come from no external standard.
const (
	ruleLimit        = "limit"
	ruleEncoding     = "encoding"
	ruleWellFormed   = "well-formed"
	ruleDocumentType = "document-type"
	ruleRequired     = "required"
	ruleOnce         = "once"
	ruleDataType     = "data-type"
	ruleSchema       = "schema"
	ruleAnswers      = "answers"
	ruleCurrency     = "currency"
)

// A Finding is one violation of one rule.
type Finding struct {
	// Rule is a stable name, such as "required" or "BR-CO-10".
	Rule string `json:"rule"`
	// Place is a path and a line, such as "/Order/IssueDate, line 7". It is empty for a finding about the whole document.
	Place string `json:"place,omitempty"`
	// Expected is, for a rule of a Schematron, that rule's own text. Found is then empty.
	Expected string `json:"expected"`
	Found    string `json:"found"`
}

func (f Finding) String() string {
	at := ""
	if f.Place != "" {
		at = " at " + f.Place
	}
	if f.Found == "" {
		return fmt.Sprintf("%s%s: %s", f.Rule, at, f.Expected)
	}
	return fmt.Sprintf("%s%s: expected %s, found %s", f.Rule, at, f.Expected, f.Found)
}

// An InvalidError says that a document is invalid. Trying the same bytes again gives the same error.
type InvalidError struct {
	// Findings has at least one entry, and at most 20.
	Findings []Finding `json:"findings"`
	// Omitted is the number of further findings that were left out.
	Omitted int `json:"omitted,omitzero"`
}

// Error gives all findings on one line.
func (e *InvalidError) Error() string {
	var parts []string
	for _, f := range e.Findings {
		parts = append(parts, f.String())
	}
	if e.Omitted > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", e.Omitted))
	}
	return "invalid document: " + strings.Join(parts, "; ")
}

// A place is a path and a byte offset in a text. The line number is computed only when a finding needs it.
type place struct {
	path   string
	offset int
}

// noOffset marks a place in EDI, whose path says all, since lines mean nothing there.
const noOffset = -1

// A report gathers the findings about one text.
type report struct {
	text    string
	invalid InvalidError
	// compared means that a rule about amounts has found figures to compare.
	compared bool
}

// omitIfFull reports whether the report is full, and if so counts one more finding as omitted.
func (r *report) omitIfFull() bool {
	full := len(r.invalid.Findings) == maxFindings
	if full {
		r.invalid.Omitted++
	}
	return full
}

func (r *report) add(rule string, at place, expected, found string) {
	where := at.path
	if at.offset != noOffset && len(r.invalid.Findings) < maxFindings {
		where = strings.TrimPrefix(fmt.Sprintf("%s, line %d", clip(at.path), 1+strings.Count(r.text[:at.offset], "\n")), ", ")
	}
	r.addAt(rule, where, expected, found)
}

func (r *report) addAt(rule, where, expected, found string) {
	if !r.omitIfFull() {
		r.invalid.Findings = append(r.invalid.Findings, Finding{rule, where, clip(expected), clip(found)})
	}
}

// replaceAll makes this the only finding. It is for syntax errors, which may have caused the findings before them.
func (r *report) replaceAll(rule string, at place, expected, found string) {
	r.invalid = InvalidError{}
	r.add(rule, at, expected, found)
}

func (r *report) err() error {
	if r.invalid.Findings == nil {
		return nil
	}
	return new(r.invalid)
}

// invalidDocument returns an InvalidError with one finding, which is about the document as a whole.
func invalidDocument(rule, expected, found string) error {
	return &InvalidError{Findings: []Finding{{Rule: rule, Expected: clip(expected), Found: clip(found)}}}
}

// clip shortens s for a finding. It also copies s, so that the finding does not keep a large document in memory.
func clip(s string) string {
	short := fmt.Sprintf("%.*s", maxFieldRunes, s)
	if len(short) < len(s) {
		return short + "..."
	}
	return short
}

// quote shortens and escapes an untrusted value, so that it is safe to print.
func quote(s string) string {
	short := fmt.Sprintf("%.*s", maxQuotedRunes, s)
	if len(short) < len(s) {
		return fmt.Sprintf("%q...", short)
	}
	return fmt.Sprintf("%q", short)
}

// oneOf joins names as in "a, b or c".
func oneOf[S ~string](names []S) string {
	if len(names) < 2 {
		return text.Join(names, "")
	}
	last := len(names) - 1
	return text.Join(names[:last], ", ") + " or " + string(names[last])
}
