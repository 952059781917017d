package policy

import (
	"regexp"
	"testing"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

// FuzzParse checks that an error is shown with its line, and that a file which is accepted defines only usable PIPs.
func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add("counterparts:\n")
	f.Add("pips:\n  - code: X1\n    name: own\n    retries: 2\n    request: {json: {required: [id]}}\n")
	located := regexp.MustCompile(`line \d+|anchor`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, source string) {
		p, err := parse([]byte(source), dir)
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("no line in: %v", err)
			}
			return
		}
		for _, definition := range p.Catalogue.All() {
			if terms, err := protocol.NewTerms(protocol.Full, definition.Limits).Canonical(); err != nil || terms.TwoAction() != definition.TwoAction() {
				t.Fatalf("PIP %s has the limits %+v: %v", definition.Code, definition.Limits, err)
			}
		}
	})
}
