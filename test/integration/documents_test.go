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

func TestValidateNeedsNoServer(t *testing.T) {
	s := newSite(t)
	s.write("request.json", `{"id": "PO-2"}`)
	s.write("confirmation.xml", `<Pip3A4PurchaseOrderConfirmation>
<PurchaseOrder><ProductLineItem>
  <OrderQuantity><requestedQuantity><ProductQuantity>3</ProductQuantity></requestedQuantity></OrderQuantity>
  <requestedUnitPrice><FinancialAmount><MonetaryAmount>10</MonetaryAmount></FinancialAmount></requestedUnitPrice>
  <totalLineItemAmount><FinancialAmount><MonetaryAmount>31</MonetaryAmount></FinancialAmount></totalLineItemAmount>
</ProductLineItem></PurchaseOrder>
<requestingDocumentIdentifier><ProprietaryDocumentIdentifier>PO-1</ProprietaryDocumentIdentifier></requestingDocumentIdentifier>
<thisDocumentIdentifier><ProprietaryDocumentIdentifier>C-1</ProprietaryDocumentIdentifier></thisDocumentIdentifier>
</Pip3A4PurchaseOrderConfirmation>`)

	s.run(0, "partner validate confirmation.xml --pip 3a4 --response").prints("valid")
	s.run(0, "partner validate - --pip 3A4 --json < request.json").prints(`{"valid":true,"findings":[]}`)
	s.run(3, "partner validate confirmation.xml --pip 3A4").prints("found a RosettaNet Pip3A4PurchaseOrderConfirmation")
	both := s.run(3, "partner validate confirmation.xml --pip 3A4 --rules rosettanet,peppol --request request.json")
	both.prints("line 5: expected 30.00 (3 x 10), found 31\nanswers at ", `line 7: expected the request's id "PO-2", found "PO-1"`)

	s.write("large.json", "")
	must(0, os.Truncate(s.path("large.json"), pip.MaxDocumentBytes+1))
	s.run(3, "partner validate large.json --pip 3A4").prints("limit: expected at most 67108864 bytes")

	s.run(1, "partner validate absent.xml --pip 3A4").says("absent.xml")
	s.run(1, "partner validate confirmation.xml --pip 3A4 --request confirmation.xml").says("--request confirmation.xml: invalid document")
	s.run(2, "partner validate request.json --pip 3A5").says("unknown PIP")
	s.run(2, "partner validate request.json --pip 3A4 --rules pepol").says("unknown rule set")
	s.run(2, "partner validate request.json --pip 3C3 --response").says("has no response")
}

func TestPIPsAndSchemasFromAConfigurationFile(t *testing.T) {
	s := newSite(t)
	s.write("conf/order.json", `{"required": ["sku"]}`)
	s.write("conf/partner.yaml", `pips:
  - {code: 3A4, retries: 0, request: {json: {schema: order.json}}}
  - {code: edi, name: Send EDIFACT, initiator: a, responder: b, time-to-ack: PT5M, request: {opaque: true}}
`)
	s.write("order.json", `{}`)
	s.write("order.edi", "UNA:+.? 'UNB+UNOC:3")

	if n := len(s.run(0, "partner pips --json").lines()); n != 14 {
		t.Errorf("%d PIPs are built in, want 14", n)
	}
	table := strings.Join(strings.Fields(s.run(0, "partner pips --config conf/partner.yaml").stdout.String()), " ")
	for _, row := range []string{"3A4 Request Purchase Order 2h 24h 24h 0 UBL Order,", "EDI Send EDIFACT 5m - 24h 3 opaque bytes"} {
		if !strings.Contains(table, row) {
			t.Errorf("no row %q in %s", row, table)
		}
	}
	s.run(0, "partner validate order.edi --pip EDI --config conf/partner.yaml")
	s.run(0, "partner validate order.json --pip 3A4")
	s.run(3, "partner validate order.json --pip 3A4 --config conf/partner.yaml").prints(`expected the member "sku"`)

	s.write("wrong.yaml", "pips:\n  - code: 3A4\n    retries: 99\n")
	if wrong := s.start("partner pips --config wrong.yaml").says("line 3: retries"); wrong.wait() == 0 {
		t.Error("a wrong file was accepted")
	}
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
