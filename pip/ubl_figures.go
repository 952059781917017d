package pip

import (
	"cmp"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

var ublKinds = map[string]documentKind{
	"Invoice":       invoice,
	"CreditNote":    invoice,
	"Order":         order,
	"OrderResponse": orderUpdate,
	"OrderChange":   orderUpdate,
}

func (c ublContent) validate(findings *report, sets []RuleSet) {
	s, root := xmlscan.Open(string(c))
	r := ublReader{s: s, eval: newEvaluator(findings, ublKinds[root.Local], sets)}
	if len(r.eval.rules) > 0 {
		r.document()
		r.eval.summary()
	}
}

// A ublReader passes a UBL document's figures to an evaluator. Each method reads the element that s has just entered.
type ublReader struct {
	s    *xmlscan.Scanner
	eval *evaluator
}

func (r ublReader) document() {
	sum := &r.eval.sum
	for el := range ublChildren(r.s) {
		switch el.Local {
		case "DocumentCurrencyCode":
			r.once(el, &sum.currency)
		case "AllowanceCharge":
			r.adjustment(el, &sum.adjustments, r.figure)
		case "TaxTotal":
			tax := r.taxTotal(el)
			r.eval.taxTotal(&tax)
			// UBL's schema puts DocumentCurrencyCode before TaxTotal, so the currency is known by now.
			if tax.amount.present && sum.currency != "" && tax.currency == sum.currency {
				sum.tax = tax.amount.decimal
				sum.taxTotals++
			}
		case "LegalMonetaryTotal", "AnticipatedMonetaryTotal":
			r.totals(el, &sum.totals)
		case "InvoiceLine", "CreditNoteLine":
			r.line(el)
		case "OrderLine":
			for item := range ublChildren(r.s) {
				if item.Local == "LineItem" {
					r.line(item)
				}
			}
		}
	}
}

func (r ublReader) line(el xmlscan.Element) {
	l := line{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "LineExtensionAmount":
			l.currency = r.currency()
			r.money(field, &l.amount)
			l.at = childPlace(r.s, field)
		case "Quantity", "InvoicedQuantity", "CreditedQuantity":
			r.figure(field, &l.quantity)
		case "AllowanceCharge":
			r.adjustment(field, &l.adjustments, r.money)
		case "Price":
			r.price(&l)
		}
	}
	r.eval.line(&l)
}

// price ignores the allowances inside it, which PriceAmount already reflects.
func (r ublReader) price(l *line) {
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "PriceAmount":
			r.money(field, &l.price)
		case "BaseQuantity":
			r.figure(field, &l.baseQuantity)
		}
	}
}

func (r ublReader) adjustment(el xmlscan.Element, sums *adjustments, readAmount func(xmlscan.Element, *figure)) {
	var amount figure
	var indicator string
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "ChargeIndicator":
			r.once(field, &indicator)
		case "Amount":
			readAmount(field, &amount)
		}
	}
	switch {
	case isTrue(indicator):
		sums.charges = sums.charges.plus(amount.decimal)
	case booleanType.valid(indicator):
		sums.allowances = sums.allowances.plus(amount.decimal)
	case amount.present:
		expected := "a ChargeIndicator, to say whether " + amount.String() + " is a charge or an allowance"
		r.eval.add(ruleRequired, childPlace(r.s, el), expected, "none")
	}
}

// once reads a text, such as a currency code, that decides how figures are added up. A second one is a finding.
func (r ublReader) once(el xmlscan.Element, value *string) {
	text, _ := r.s.Text()
	if *value != "" {
		r.eval.add(ruleOnce, childPlace(r.s, el), "one "+el.Local, "a second")
		return
	}
	*value = text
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
			sub := r.taxSubtotal(field)
			r.eval.taxSubtotal(&sub)
			tax.subtotals, tax.hasSubtotals = tax.subtotals.plus(sub.amount.decimal), true
		}
	}
	return tax
}

func (r ublReader) taxSubtotal(el xmlscan.Element) taxSubtotal {
	sub := taxSubtotal{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "TaxableAmount":
			r.figure(field, &sub.taxable)
		case "TaxAmount":
			r.figure(field, &sub.amount)
			sub.at = childPlace(r.s, field)
		case "TaxCategory":
			for part := range ublChildren(r.s) {
				if part.Local == "Percent" {
					r.figure(part, &sub.rate)
				}
			}
		}
	}
	return sub
}

func (r ublReader) totals(el xmlscan.Element, t *totals) {
	t.at, t.linesName = place{r.s.Path(), el.Offset}, "LineExtensionAmount"
	others := map[string]*figure{
		"AllowanceTotalAmount": &t.allowances, "ChargeTotalAmount": &t.charges,
		"TaxExclusiveAmount": &t.taxExclusive, "TaxInclusiveAmount": &t.taxInclusive,
		"PrepaidAmount": &t.prepaid, "PayableRoundingAmount": &t.rounding, "PayableAmount": &t.payable,
	}
	for field := range ublChildren(r.s) {
		if field.Local == t.linesName {
			r.money(field, &t.lines)
		} else if f := others[field.Local]; f != nil {
			r.figure(field, f)
		}
	}
}

func (r ublReader) figure(el xmlscan.Element, f *figure) { r.eval.readFigure(r.s, el, decimalType, f) }

// money reads a figure that counts towards the sum of the lines, and so must be in the same currency as the others.
func (r ublReader) money(el xmlscan.Element, f *figure) {
	code := r.currency()
	r.figure(el, f)
	r.eval.currency(r.s, el, code)
}

// currency returns the currency of the amount just entered, which is the document's unless the amount names one.
func (r ublReader) currency() string {
	return cmp.Or(r.s.Attribute("currencyID"), r.eval.sum.currency)
}
