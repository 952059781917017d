package pip

import "github.com/synservice/synservice/internal/base/xmlscan"

// peppolLine returns the line rule under a name. Peppol applies it in cents, whatever the currency.
func peppolLine(name string) func(*report, *line) {
	return func(r *report, l *line) { lineRule(r, name, l, minorUnits(cents)) }
}

func peppolInvoice(r *report, s *summary) { checkCurrencies(r, s, "PEPPOL-EN16931-R051", true) }

func peppolOrder(r *report, s *summary) {
	if t := &s.totals; t.at.path != "" {
		r.requireEqual("PEPPOL-T01-R008", t.placeOf(t.linesName, t.lines), t.lines, s.lineSum.roundToCents(), sumOfLines)
	}
	checkCurrencies(r, s, "PEPPOL-T01-R003", false)
}

// inDocumentCurrency lists the amounts that Peppol requires to be in the document's currency, at any depth.
var inDocumentCurrency = map[string]bool{
	"Amount": true, "BaseAmount": true, "PriceAmount": true, "TaxAmount": true, "TaxableAmount": true,
	"LineExtensionAmount": true, "TaxExclusiveAmount": true, "TaxInclusiveAmount": true,
	"AllowanceTotalAmount": true, "ChargeTotalAmount": true,
	"PrepaidAmount": true, "PayableRoundingAmount": true, "PayableAmount": true,
}

// A currencyCheck applies Peppol's rule of one currency. It reads the document again, since amounts occur at any depth.
type currencyCheck struct {
	*report
	s        *xmlscan.Scanner
	rule     string
	currency string
	source   string // where currency comes from, for findings
	// accountingTax exempts a TaxTotal without subtotals, which is how an invoice states its tax in a second currency.
	accountingTax bool
}

func checkCurrencies(r *report, sum *summary, rule string, accountingTax bool) {
	s, root := xmlscan.Open(r.text)
	c := currencyCheck{r, s, rule, sum.currency, "the document's currency", accountingTax}
	c.aggregate(root)
}

func (c *currencyCheck) aggregate(parent xmlscan.Element) {
	var tax xmlscan.Element
	var taxCurrency string
	hasSubtotals := false
	for el := range ublChildren(c.s) {
		switch {
		case el.Space == ublAggregate:
			hasSubtotals = hasSubtotals || el.Local == "TaxSubtotal"
			c.aggregate(el)
		case c.accountingTax && parent.Local == "TaxTotal" && el.Local == "TaxAmount":
			tax, taxCurrency = el, c.s.Attribute("currencyID")
		case inDocumentCurrency[el.Local]:
			c.amount(c.s.Attribute("currencyID"), c.s.Path, el.Offset)
		}
	}
	if hasSubtotals {
		c.amount(taxCurrency, func() string { return c.s.Path() + "/TaxTotal/TaxAmount" }, tax.Offset)
	}
}

// amount checks one amount's currency. A path is costly, so it is built only for a finding that will be kept.
func (c *currencyCheck) amount(currency string, path func() string, offset int) {
	switch {
	case currency == "" || currency == c.currency:
	case c.currency == "":
		c.currency, c.source = currency, "the document's first currency"
	case !c.omitIfFull():
		c.add(c.rule, place{path(), offset}, quote(c.currency)+" ("+c.source+")", quote(currency))
	}
}
