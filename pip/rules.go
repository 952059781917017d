package pip

import (
	"cmp"
	"fmt"
)

const sumOfLines = "the sum of the lines"

// equal requires found, which is 0 if absent, to be want.
func (r *report) equal(rule string, at place, found figure, want decimal, why string) {
	if found.compare(want) != 0 {
		r.add(rule, at, fmt.Sprintf("%s (%s)", want, why), found.String())
	}
}

// stated is equal for a figure that may not be absent.
func (r *report) stated(rule string, at place, found figure, want decimal, why string) {
	if !found.present || found.compare(want) != 0 {
		r.add(rule, at, fmt.Sprintf("%s (%s)", want, why), found.String())
	}
}

func en16931Tax(r *report, t *taxTotal) {
	if t.hasSubtotals {
		r.stated("BR-CO-14", t.at, t.amount, t.subtotals.r2(), "the sum of the tax subtotals")
	}
}

func en16931Totals(r *report, s *summary) {
	t := &s.totals
	r.stated("BR-CO-10", t.placeOf("LineExtensionAmount", t.lines), t.lines, s.lineSum.r2(), sumOfLines)
	r.equal("BR-CO-11", t.placeOf("AllowanceTotalAmount", t.allowances), t.allowances,
		s.allowances.r2(), "the sum of the document's allowances")
	r.equal("BR-CO-12", t.placeOf("ChargeTotalAmount", t.charges), t.charges,
		s.charges.r2(), "the sum of the document's charges")
	r.stated("BR-CO-13", t.placeOf("TaxExclusiveAmount", t.taxExclusive), t.taxExclusive,
		t.lines.minus(t.allowances.decimal).plus(t.charges.decimal).r2(), "lines - allowances + charges")

	switch at := t.placeOf("TaxInclusiveAmount", t.taxInclusive); {
	case s.currency == "":
		r.add("BR-CO-15", at, "a DocumentCurrencyCode, to choose the tax total by", "none")
	case s.taxTotals != 1:
		r.add("BR-CO-15", at, "one TaxTotal/TaxAmount in the document's currency "+quote(s.currency), fmt.Sprint(s.taxTotals))
	default:
		r.stated("BR-CO-15", at, t.taxInclusive, t.taxExclusive.plus(s.tax).r2(), "the total without tax + tax")
	}

	// The official rule rounds a side only if something is subtracted from it.
	due, payable := t.taxInclusive.decimal, t.payable.decimal
	if t.prepaid.present {
		due = due.minus(t.prepaid.decimal).r2()
	}
	if t.rounding.present {
		payable = payable.minus(t.rounding.decimal).r2()
	}
	if !t.payable.present || payable.compare(due) != 0 {
		r.add("BR-CO-16", t.placeOf("PayableAmount", t.payable),
			fmt.Sprintf("%s (the total with tax - prepaid + rounding)", due.plus(t.rounding.decimal)), t.payable.String())
	}
}

// en16931Subtotal has the tolerance of the official validator, which leaves room for tax that was rounded line by line.
// That validator also ignores signs. The rule's text does not, and neither does this.
func en16931Subtotal(r *report, t *taxSubtotal) {
	const rule = "BR-CO-17"
	if t.rate.IsZero() {
		if t.amount.round(0).compare(decimal{}) != 0 {
			r.add(rule, t.at, fmt.Sprintf("0 (TaxCategory/Percent is %s)", t.rate), t.amount.String())
		}
		return
	}
	product := t.taxable.times(t.rate.decimal).times(percent)
	want := product.abs().r2()
	if product.Sign() < 0 {
		want = decimal{}.minus(want)
	}
	if !t.amount.present || !t.taxable.present || t.amount.minus(want).abs().compare(one) >= 0 {
		r.add(rule, t.at, fmt.Sprintf("%s (%s%% of %s)", want, t.rate, t.taxable), t.amount.String())
	}
}

// peppolLine is the line rule in cents, as Peppol has it for every currency.
func peppolLine(name string) func(*report, *line) {
	return func(r *report, l *line) { lineRule(r, name, l, minorUnits(cents)) }
}

// lineRule requires amount = quantity x price / base quantity + charges - allowances.
func lineRule(r *report, name string, l *line, p precision) {
	quantity, base := l.quantity.or(one), l.baseQuantity.decimal
	if base.IsZero() {
		base = one
	}
	charges, allowances := l.charges.round(p.decimals), l.allowances.round(p.decimals)
	// Both sides are multiplied by the base quantity, since a quotient need not be exact.
	want := quantity.times(l.price.decimal).plus(charges.minus(allowances).times(base))
	if l.amount.times(base).minus(want).abs().compare(p.tolerance.times(base.abs())) <= 0 {
		return
	}
	why := fmt.Sprintf("%s x %s", quantity, l.price.decimal)
	if base.compare(one) != 0 {
		why += fmt.Sprintf(" / %s", base)
	}
	if !l.charges.IsZero() {
		why += fmt.Sprintf(" + %s", charges)
	}
	if !l.allowances.IsZero() {
		why += fmt.Sprintf(" - %s", allowances)
	}
	r.add(name, l.at, fmt.Sprintf("%s (%s)", want.over(base).round(p.decimals), why), l.amount.String())
}

func peppolInvoice(r *report, s *summary) { checkCurrencies(r, s, "PEPPOL-EN16931-R051", true) }

func peppolOrder(r *report, s *summary) {
	if t := &s.totals; t.stated() {
		r.equal("PEPPOL-T01-R008", t.placeOf("LineExtensionAmount", t.lines), t.lines, s.lineSum.r2(), sumOfLines)
	}
	checkCurrencies(r, s, "PEPPOL-T01-R003", false)
}

// amountsRules assume nothing for an absent figure, since a response often
// leaves out what it does not change.
var amountsRules = rules{
	oneCurrency: true,
	line: func(r *report, l *line) {
		if l.amount.present && l.quantity.present && l.price.present {
			lineRule(r, "line-amount", l, precisionOf(l.currency, l.amount))
		}
	},
	summary: func(r *report, s *summary) {
		t := &s.totals
		summable := t.lines.present && s.lines > 0 && s.lineAmounts == s.lines && !s.mixed
		// The total may be the exact sum, or that rounded to the minor unit.
		if summable && t.lines.compare(s.lineSum) != 0 {
			want := s.lineSum.round(precisionOf(cmp.Or(s.firstCurrency, s.currency), t.lines).decimals)
			r.equal("line-total", t.placeOf(t.linesName, t.lines), t.lines, want, sumOfLines)
		}
	},
}
