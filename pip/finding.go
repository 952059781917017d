package pip

import (
	"fmt"
	"slices"
	"strings"
)

// These limits keep an InvalidError small enough to travel in a NAck and be
// read by a person, whatever the document holds.
const (
	maxFindings    = 20
	maxQuotedRunes = 60
	maxFieldRunes  = 200
)

// The rules that hold without a rule set.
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

// A Finding is one breach of one rule.
type Finding struct {
	// Rule is a stable name, such as "required" or "BR-CO-10".
	Rule string `json:"rule"`
	// Place is a path and a line, such as "/Order/IssueDate, line 7". It is
	// empty if the finding concerns the document as a whole.
	Place    string `json:"place,omitempty"`
	Expected string `json:"expected"`
	Found    string `json:"found"`
}

func (f Finding) String() string {
	at := ""
	if f.Place != "" {
		at = " at " + f.Place
	}
	return fmt.Sprintf("%s%s: expected %s, found %s", f.Rule, at, f.Expected, f.Found)
}

// An InvalidError is a verdict on a document: the same bytes will fail again.
type InvalidError struct {
	// Findings has at least one entry, and at most 20.
	Findings []Finding `json:"findings"`
	// Omitted counts the findings beyond those.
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

// A place is a path and an offset in a text. Its line is counted only for a finding.
type place struct {
	path   string
	offset int
}

// A report gathers the findings about one text.
type report struct {
	text    string
	invalid InvalidError
}

// omit counts a finding if there is no room for it, and reports whether it did.
func (r *report) omit() bool {
	full := len(r.invalid.Findings) == maxFindings
	if full {
		r.invalid.Omitted++
	}
	return full
}

func (r *report) add(rule string, at place, expected, found string) {
	if r.omit() {
		return
	}
	where := fmt.Sprintf("line %d", 1+strings.Count(r.text[:at.offset], "\n"))
	if at.path != "" {
		where = clip(at.path) + ", " + where
	}
	r.invalid.Findings = append(r.invalid.Findings, Finding{rule, where, clip(expected), clip(found)})
}

// only replaces all findings: those before a syntax error may be its symptoms.
func (r *report) only(rule string, at place, expected, found string) {
	r.invalid = InvalidError{}
	r.add(rule, at, expected, found)
}

func (r *report) has(rule string) bool {
	return slices.ContainsFunc(r.invalid.Findings, func(f Finding) bool { return f.Rule == rule })
}

func (r *report) err() error {
	if r.invalid.Findings == nil {
		return nil
	}
	return new(r.invalid)
}

// refuse is a verdict on the document as a whole.
func refuse(rule, expected, found string) error {
	return &InvalidError{Findings: []Finding{{Rule: rule, Expected: clip(expected), Found: clip(found)}}}
}

// clip also copies s, so that a finding does not keep a large document alive.
func clip(s string) string {
	short := fmt.Sprintf("%.*s", maxFieldRunes, s)
	if len(short) < len(s) {
		return short + "..."
	}
	return short
}

// quote makes a value from outside safe to print.
func quote(s string) string {
	short := fmt.Sprintf("%.*s", maxQuotedRunes, s)
	if len(short) < len(s) {
		return fmt.Sprintf("%q...", short)
	}
	return fmt.Sprintf("%q", short)
}

func oneOf(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
