package pip

import "github.com/synservice/synservice/internal/xmlscan"

var ublKinds = map[string]documentKind{
	"Invoice":       invoice,
	"CreditNote":    invoice,
	"Order":         order,
	"OrderResponse": orderUpdate,
	"OrderChange":   orderUpdate,
}

func (c ublContent) validate(findings *report, sets []RuleSet) {
	s, root := xmlscan.Open(string(c))
	r := ublReader{s: s, judge: newJudge(findings, ublKinds[root.Local], sets)}
	if len(r.judge.rules) > 0 {
		r.judge.summary(r.document())
	}
}

// A ublReader hands a document's figures to a judge. Each method reads the
// element that the scanner has just entered.
type ublReader struct {
	s     *xmlscan.Scanner
	judge *judge
}

func (r ublReader) document() *summary {
	sum := new(summary)
	for el := range ublChildren(r.s) {
		switch el.Local {
		case "DocumentCurrencyCode":
			sum.currency, _ = r.s.Text()
		case "AllowanceCharge":
			r.adjustment(&sum.adjustments)
		case "TaxTotal":
			tax := r.taxTotal(el)
			r.judge.taxTotal(&tax)
			// The schema puts the currency first.
			if tax.amount.present && sum.currency != "" && tax.currency == sum.currency {
				sum.tax = tax.amount.decimal
				sum.taxTotals++
			}
		case "LegalMonetaryTotal", "AnticipatedMonetaryTotal":
			r.totals(el, &sum.totals)
		case "InvoiceLine", "CreditNoteLine":
			r.line(el, sum)
		case "OrderLine":
			for item := range ublChildren(r.s) {
				if item.Local == "LineItem" {
					r.line(item, sum)
				}
			}
		}
	}
	return sum
}

func (r ublReader) line(el xmlscan.Element, sum *summary) {
	l := line{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "LineExtensionAmount":
			r.figure(field, &l.amount)
			l.at = childPlace(r.s, field)
		case "Quantity", "InvoicedQuantity", "CreditedQuantity":
			r.figure(field, &l.quantity)
		case "AllowanceCharge":
			r.adjustment(&l.adjustments)
		case "Price":
			r.price(&l)
		}
	}
	r.judge.line(&l)
	sum.addLine(&l)
}

// price ignores the allowances inside it, which PriceAmount already reflects.
func (r ublReader) price(l *line) {
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "PriceAmount":
			r.figure(field, &l.price)
		case "BaseQuantity":
			r.figure(field, &l.baseQuantity)
		}
	}
}

func (r ublReader) adjustment(sums *adjustments) {
	var amount figure
	var indicator string
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "ChargeIndicator":
			indicator, _ = r.s.Text()
		case "Amount":
			r.figure(field, &amount)
		}
	}
	if isTrue(indicator) {
		sums.charges = sums.charges.plus(amount.decimal)
	} else if indicator != "" {
		sums.allowances = sums.allowances.plus(amount.decimal)
	}
}

func (r ublReader) taxTotal(el xmlscan.Element) taxTotal {
	tax := taxTotal{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "TaxAmount":
			tax.currency = r.s.Attribute("currencyID")
			r.figure(field, &tax.amount)
			tax.at = childPlace(r.s, field)
		case "TaxSubtotal":
			var amount figure
			for sub := range ublChildren(r.s) {
				if sub.Local == "TaxAmount" {
					r.figure(sub, &amount)
				}
			}
			tax.subtotals, tax.hasSubtotals = tax.subtotals.plus(amount.decimal), true
		}
	}
	return tax
}

func (r ublReader) totals(el xmlscan.Element, t *totals) {
	t.at, t.linesName = place{r.s.Path(), el.Offset}, "LineExtensionAmount"
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "LineExtensionAmount":
			r.figure(field, &t.lines)
		case "AllowanceTotalAmount":
			r.figure(field, &t.allowances)
		case "ChargeTotalAmount":
			r.figure(field, &t.charges)
		case "TaxExclusiveAmount":
			r.figure(field, &t.taxExclusive)
		case "TaxInclusiveAmount":
			r.figure(field, &t.taxInclusive)
		case "PrepaidAmount":
			r.figure(field, &t.prepaid)
		case "PayableRoundingAmount":
			r.figure(field, &t.rounding)
		case "PayableAmount":
			r.figure(field, &t.payable)
		}
	}
}

func (r ublReader) figure(el xmlscan.Element, f *figure) { r.judge.readFigure(r.s, el, decimalType, f) }
