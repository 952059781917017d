package pip

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

func sample(t testing.TB, rel string) string {
	t.Helper()
	body, err := os.ReadFile(testenv.Sample(t, "ubl/"+rel))
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestOfficialUnitCases(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Sample(t, "ubl/unit"), "*.xml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no unit cases: %v", err)
	}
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
		if err := xml.Unmarshal([]byte(sample(t, "unit/"+filepath.Base(file))), &set); err != nil {
			t.Fatal(err)
		}
		for i, c := range set.Tests {
			text, rule := fragment.FindString(c.XML), strings.TrimSpace(c.Success+c.Error)
			if text == "" || rule == "" {
				t.Fatalf("%s, case %d: no fragment or no rule", file, i+1)
			}
			// A fragment lacks the required fields, at which Check would stop.
			err := lookup(t, "3C3").Review(t.Context(), Request, []byte(text), nil, EN16931, Peppol)
			if broken := slices.Contains(brokenRules(t, err), rule); broken != (c.Error != "") {
				t.Errorf("%s, case %d: %s broken = %t: %v", file, i+1, rule, broken, err)
			}
			cases++
		}
	}
	t.Logf("%d cases", cases)
}

func TestPublishedDocuments(t *testing.T) {
	request := mustCheck(t, "3A4", Request, sample(t, "oasis/UBL-Order-2.1-Example.xml"))
	response := mustCheck(t, "3A4", Response, sample(t, "oasis/UBL-OrderResponse-2.1-Example.xml"))
	if request.ID() != "34" || response.ID() != "7" {
		t.Errorf("ids = %q and %q, want 34 and 7", request.ID(), response.ID())
	}
	wantRules(t, response.Answers(request))
	wantRules(t, request.Validate(EN16931, Peppol, Amounts))
	wantRules(t, response.Validate(EN16931, Peppol, Amounts))

	wantRules(t, mustCheck(t, "3C3", Request, sample(t, "en16931/ubl-tc434-example4.xml")).Validate(EN16931, Peppol, Amounts))

	// OASIS's invoice predates EN 16931, and counts its rounding into the total with tax.
	oasis := mustCheck(t, "3C3", Request, sample(t, "oasis/UBL-Invoice-2.1-Example.xml"))
	wantRules(t, oasis.Validate(EN16931), "BR-CO-15", "BR-CO-16")

	// This official example passes one set and fails the other, which is why each set can be chosen separately.
	example2 := mustCheck(t, "3C3", Request, sample(t, "en16931/ubl-tc434-example2.xml"))
	wantRules(t, example2.Validate(EN16931))
	wantRules(t, example2.Validate(Peppol), "PEPPOL-EN16931-R120")

	wantRules(t, checkErr(t, "3B2", Request, sample(t, "oasis/UBL-DespatchAdvice-2.0-Example.xml")))
	wantRules(t, checkErr(t, "3C3", Request, sample(t, "oasis/UBL-DespatchAdvice-2.0-Example.xml")), ruleDocumentType)
}
