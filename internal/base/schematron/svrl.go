package schematron

import (
	"cmp"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

// A Report is what rules have found in one document.
type Report struct {
	// Judged is false if no rule has found anything to judge, as in a document of another type.
	Judged bool
	Failed []Assertion
}

// An Assertion is one that a document has failed. If it is not Fatal, it is a warning.
type Assertion struct {
	ID, Location, Text string
	Fatal              bool
}

var (
	// officialID starts the texts of EN 16931. Some compilers put an id of their own into the attribute.
	officialID = regexp.MustCompile(`^\[([A-Z][\w.-]+)\][\s:-]*`)
	// namespaces are the parts of a location that only a program needs.
	namespaces = regexp.MustCompile(`\[namespace-uri\(\)\s*=\s*'[^']*'\]|Q\{[^}]*\}|\*:`)
	tags       = regexp.MustCompile(`<[^>]*>`)
	warnings   = strings.Fields("warning warn info information informational caution hint")
)

// readSVRL reports false if the text is no report.
func readSVRL(svrl string) (r Report, ok bool) {
	s, root := xmlscan.Open(svrl)
	var read func()
	read = func() {
		for el := range s.Children() {
			switch el.Local {
			case "failed-assert", "successful-report":
				r.Judged, r.Failed = true, append(r.Failed, readAssertion(s))
			case "fired-rule":
				r.Judged = true
				read()
			default:
				read()
			}
		}
	}
	read()
	return r, s.Finish() == nil && root.Local == "schematron-output"
}

func readAssertion(s *xmlscan.Scanner) Assertion {
	severity := strings.ToLower(cmp.Or(s.Attribute("flag"), s.Attribute("role"), s.Attribute("severity")))
	a := Assertion{
		ID: cmp.Or(s.Attribute("id"), "schematron"), Location: namespaces.ReplaceAllString(s.Attribute("location"), ""),
		Text: "it must hold that " + s.Attribute("test"), Fatal: !slices.Contains(warnings, severity),
	}
	for el := range s.Children() {
		if el.Local == "text" { // it may have markup
			a.Text = cmp.Or(strings.TrimSpace(html.UnescapeString(tags.ReplaceAllString(s.Detach(), ""))), a.Text)
		}
	}
	a.Text = text.SingleLine(a.Text)
	if m := officialID.FindStringSubmatch(a.Text); m != nil {
		a.ID, a.Text = m[1], a.Text[len(m[0]):]
	}
	return a
}
