package pip

import "github.com/synservice/synservice/internal/base/xmlscan"

// inDocumentCurrency lists the amounts that Peppol requires in the document's currency, wherever they stand.
var inDocumentCurrency = map[string]bool{
	"Amount": true, "BaseAmount": true, "PriceAmount": true, "TaxAmount": true, "TaxableAmount": true,
	"LineExtensionAmount": true, "TaxExclusiveAmount": true, "TaxInclusiveAmount": true,
	"AllowanceTotalAmount": true, "ChargeTotalAmount": true,
	"PrepaidAmount": true, "PayableRoundingAmount": true, "PayableAmount": true,
}

// A currencyCheck reads a UBL document again, since amounts stand at any depth.
type currencyCheck struct {
	*report
	s        *xmlscan.Scanner
	rule     string
	currency string
	source   string // of currency, in words
	// accountingTax exempts a TaxTotal without subtotals, which is how an invoice states its tax in a second currency.
	accountingTax bool
}

func checkCurrencies(r *report, sum *summary, rule string, accountingTax bool) {
	s, root := xmlscan.Open(r.text)
	c := currencyCheck{report: r, s: s, rule: rule, currency: sum.currency, source: "the document's currency", accountingTax: accountingTax}
	c.aggregate(root)
}

func (c *currencyCheck) aggregate(parent xmlscan.Element) {
	var tax xmlscan.Element
	var taxCurrency string
	hasSubtotals := false
	path := func() string { return c.s.Path() }
	for el := range ublChildren(c.s) {
		switch {
		case el.Space == ublAggregate:
			hasSubtotals = hasSubtotals || el.Local == "TaxSubtotal"
			c.aggregate(el)
		case c.accountingTax && parent.Local == "TaxTotal" && el.Local == "TaxAmount":
			tax, taxCurrency = el, c.s.Attribute("currencyID")
		case inDocumentCurrency[el.Local]:
			c.amount(c.s.Attribute("currencyID"), path, el.Offset)
		}
	}
	if hasSubtotals {
		c.amount(taxCurrency, func() string { return path() + "/TaxTotal/TaxAmount" }, tax.Offset)
	}
}

// amount builds the path only for a finding that will be kept.
func (c *currencyCheck) amount(currency string, path func() string, offset int) {
	switch {
	case currency == "" || currency == c.currency:
	case c.currency == "":
		c.currency, c.source = currency, "the document's first currency"
	case !c.omit():
		c.add(c.rule, place{path(), offset}, quote(c.currency)+" ("+c.source+")", quote(currency))
	}
}
