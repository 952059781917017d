package integration

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/testenv"
	"github.com/synservice/synservice/pip"
)

// brokenRules reads the one object that validate prints with --json.
func (p *process) brokenRules() (rules []string) {
	p.t.Helper()
	code := p.wait()
	var verdict struct {
		Valid    bool          `json:"valid"`
		Findings []pip.Finding `json:"findings"`
	}
	if err := json.Unmarshal([]byte(p.stdout.String()), &verdict); err != nil || verdict.Valid != (code == 0) {
		p.t.Fatalf("%s: exit code %d with %q: %v", p.line, code, p.stdout.String(), err)
	}
	for _, f := range verdict.Findings {
		rules = append(rules, f.Rule)
	}
	return rules
}

func TestValidateGivesTheOfficialAnswers(t *testing.T) {
	files := must(filepath.Glob(filepath.Join(testenv.Sample(t, "ubl/unit"), "*.xml")))
	s := newSite(t)
	fragment := regexp.MustCompile(`(?s)<(Invoice|CreditNote)\s.*</(Invoice|CreditNote)>`)
	cases := 0
	for _, file := range files {
		var set struct {
			Tests []struct {
				Success string `xml:"assert>success"`
				Error   string `xml:"assert>error"`
				XML     string `xml:",innerxml"`
			} `xml:"test"`
		}
		must(0, xml.Unmarshal(must(os.ReadFile(file)), &set))
		for i, c := range set.Tests {
			name, rule := fmt.Sprintf("%d-%s", i+1, filepath.Base(file)), strings.TrimSpace(c.Success+c.Error)
			s.write(name, fragment.FindString(c.XML))
			broken := s.start("partner validate " + name + " --pip 3C3 --rules en16931,peppol --json").brokenRules()
			if slices.Contains(broken, rule) != (c.Error != "") || slices.Contains(broken, "data-type") || slices.Contains(broken, "document-type") {
				t.Errorf("%s: broken rules %q; the official answer is success %q, error %q", name, broken, c.Success, c.Error)
			}
			cases++
		}
	}
	t.Logf("%d cases", cases)
	if cases == 0 {
		t.Error("no official case was found")
	}
}
