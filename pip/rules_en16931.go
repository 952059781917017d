package pip

import "fmt"

func en16931Tax(r *report, t *taxTotal) {
	if t.hasSubtotals {
		r.requireStated("BR-CO-14", t.at, t.amount, t.subtotals.roundToCents(), "the sum of the tax subtotals")
	}
}

func en16931Totals(r *report, s *summary) {
	t := &s.totals
	r.requireStated("BR-CO-10", t.placeOf("LineExtensionAmount", t.lines), t.lines, s.lineSum.roundToCents(), sumOfLines)
	r.requireEqual("BR-CO-11", t.placeOf("AllowanceTotalAmount", t.allowances), t.allowances,
		s.allowances.roundToCents(), "the sum of the document's allowances")
	r.requireEqual("BR-CO-12", t.placeOf("ChargeTotalAmount", t.charges), t.charges,
		s.charges.roundToCents(), "the sum of the document's charges")
	r.requireStated("BR-CO-13", t.placeOf("TaxExclusiveAmount", t.taxExclusive), t.taxExclusive,
		t.lines.minus(t.allowances.decimal).plus(t.charges.decimal).roundToCents(), "lines - allowances + charges")

	switch at := t.placeOf("TaxInclusiveAmount", t.taxInclusive); {
	case s.currency == "":
		r.add("BR-CO-15", at, "a "+t.name("DocumentCurrencyCode")+", to choose the tax total by", "none")
	case s.taxTotals != 1:
		expected := "one " + t.name("TaxTotal/TaxAmount") + " in the document's currency " + quote(s.currency)
		r.add("BR-CO-15", at, expected, fmt.Sprint(s.taxTotals))
	default:
		r.requireStated("BR-CO-15", at, t.taxInclusive, t.taxExclusive.plus(s.tax).roundToCents(), "the total without tax + tax")
	}

	// The official rule rounds a side only if something is subtracted from it.
	due, payable := t.taxInclusive.decimal, t.payable.decimal
	if t.prepaid.present {
		due = due.minus(t.prepaid.decimal).roundToCents()
	}
	if t.rounding.present {
		payable = payable.minus(t.rounding.decimal).roundToCents()
	}
	if !t.payable.present || payable.compare(due) != 0 {
		r.add("BR-CO-16", t.placeOf("PayableAmount", t.payable),
			fmt.Sprintf("%s (the total with tax - prepaid + rounding)", due.plus(t.rounding.decimal)), t.payable.String())
	}
}

// en16931Subtotal checks the tax at one rate. It has the official validator's tolerance, which allows for tax that was
// rounded line by line. That validator ignores signs, but this function compares them, as the rule's text does.
func en16931Subtotal(r *report, t *taxSubtotal) {
	const rule = "BR-CO-17"
	if t.rate.IsZero() {
		if t.amount.round(0).compare(decimal{}) != 0 {
			r.add(rule, t.at, fmt.Sprintf("0 (TaxCategory/Percent is %s)", t.rate), t.amount.String())
		}
		return
	}
	product := t.taxable.times(t.rate.decimal).times(percent)
	want := product.abs().roundToCents()
	if product.Sign() < 0 {
		want = decimal{}.minus(want)
	}
	withinOne := t.amount.minus(want).abs().compare(one) < 0
	if !t.amount.present || !t.taxable.present || !withinOne {
		r.add(rule, t.at, fmt.Sprintf("%s (%s%% of %s)", want, t.rate, t.taxable), t.amount.String())
	}
}
