package pip

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// orderOf builds a valid order of exactly size bytes.
func orderOf(size int) string {
	const line = `
  <cac:OrderLine>
    <cac:LineItem>
      <cbc:ID>1</cbc:ID>
      <cbc:Quantity unitCode="C62">15</cbc:Quantity>
      <cbc:LineExtensionAmount currencyID="EUR">187.50</cbc:LineExtensionAmount>
      <cac:Price>
        <cbc:PriceAmount currencyID="EUR">12.50</cbc:PriceAmount>
      </cac:Price>
      <cac:Item>
        <cbc:Name>Brush, 20 mm</cbc:Name>
      </cac:Item>
    </cac:LineItem>
  </cac:OrderLine>`
	const declaration = `<?xml version="1.0" encoding="UTF-8"?>`
	room := size - len(declaration) - len(ublDocument("Order", header, ""))
	return declaration + ublDocument("Order", header, strings.Repeat(line, room/len(line))+strings.Repeat(" ", room%len(line)))
}

func TestTheLargestDocument(t *testing.T) {
	if testing.Short() {
		t.Skip("it validates 64 MiB")
	}
	p, body := lookup(t, "3A4"), []byte(orderOf(MaxDocumentBytes)+"\n")
	wantRules(t, p.Review(t.Context(), Request, body[:MaxDocumentBytes], nil))
	wantRules(t, p.Review(t.Context(), Request, body, nil), ruleLimit)
}

func TestLimitsOfADocument(t *testing.T) {
	for name, c := range map[string]struct {
		limit int
		rule  string
		build func(n int) string
	}{
		"XML depth": {maxDepth, ruleLimit, func(n int) string {
			return ublDocument("Order", header, strings.Repeat("<cac:A>", n-1)+strings.Repeat("</cac:A>", n-1))
		}},
		"JSON depth": {maxDepth, ruleLimit, func(n int) string {
			return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + "}"
		}},
		"JSON members": {maxFields, ruleLimit, func(n int) string {
			object := []byte(`{"0":0`)
			for i := 1; i < n; i++ {
				object = fmt.Appendf(object, `,"%d":0`, i)
			}
			return string(object) + "}"
		}},
		"digits": {maxDigits, ruleDataType, func(n int) string {
			return ublDocument("Order", header, cbc("Amount", "-1."+strings.Repeat("9", n-1)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && c.limit == maxFields {
				t.Skip("it parses a million fields")
			}
			wantRules(t, checkErr(t, "3A4", Request, c.build(c.limit)))
			wantRules(t, checkErr(t, "3A4", Request, c.build(c.limit+1)), c.rule)
		})
	}
}

func TestFindingsAreBounded(t *testing.T) {
	for omitted := range 2 {
		err := checkErr(t, "3A4", Request, ublDocument("Order", header, strings.Repeat(cbc("Amount", "x"), maxFindings+omitted)))
		if invalid, ok := errors.AsType[*InvalidError](err); !ok || len(invalid.Findings) != maxFindings || invalid.Omitted != omitted {
			t.Errorf("want %d findings and %d omitted: %v", maxFindings, omitted, err)
		}
	}
	for limit, shorten := range map[int]func(string) string{maxQuotedRunes: quote, maxFieldRunes: clip} {
		whole := strings.Repeat("å", limit)
		if got := shorten(whole); !strings.Contains(got, whole) || strings.HasSuffix(got, "...") {
			t.Errorf("at the limit of %d: %s", limit, got)
		}
		if got := shorten(whole + "x"); got != shorten(whole)+"..." {
			t.Errorf("past the limit of %d: %s", limit, got)
		}
	}
}
