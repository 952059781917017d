package pip

import "fmt"

// lineTolerance is Peppol's allowance for prices that were rounded.
var lineTolerance = cent.plus(cent)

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

	due := t.taxInclusive.minus(t.prepaid.decimal).r2()
	if !t.payable.present || t.payable.minus(t.rounding.decimal).r2().compare(due) != 0 {
		r.add("BR-CO-16", t.placeOf("PayableAmount", t.payable),
			fmt.Sprintf("%s (the total with tax - prepaid + rounding)", due.plus(t.rounding.decimal)), t.payable.String())
	}
}

// lineRule requires amount = quantity x price / base quantity + charges - allowances.
func lineRule(name string) func(*report, *line) {
	return func(r *report, l *line) {
		quantity, base := l.quantity.or(one), l.baseQuantity.decimal
		if base.IsZero() {
			base = one
		}
		adjustment := l.charges.r2().minus(l.allowances.r2())
		// Both sides are multiplied by the base quantity, since a quotient need not be exact.
		want := quantity.times(l.price.decimal).plus(adjustment.times(base))
		if l.amount.times(base).minus(want).abs().compare(lineTolerance.times(base.abs())) <= 0 {
			return
		}
		why := fmt.Sprintf("%s x %s", quantity, l.price.decimal)
		if base.compare(one) != 0 {
			why += fmt.Sprintf(" / %s", base)
		}
		if !l.charges.IsZero() {
			why += fmt.Sprintf(" + %s", l.charges.r2())
		}
		if !l.allowances.IsZero() {
			why += fmt.Sprintf(" - %s", l.allowances.r2())
		}
		r.add(name, l.at, fmt.Sprintf("%s (%s)", want.over(base).r2(), why), l.amount.String())
	}
}

func peppolOrderTotal(r *report, s *summary) {
	if t := &s.totals; t.stated() {
		r.equal("PEPPOL-T01-R008", t.placeOf("LineExtensionAmount", t.lines), t.lines, s.lineSum.r2(), sumOfLines)
	}
}

// amountsRules assume nothing for an absent figure, since a response often
// leaves out what it does not change.
var amountsRules = rules{
	line: func(r *report, l *line) {
		if l.amount.present && l.quantity.present && l.price.present {
			lineRule("line-amount")(r, l)
		}
	},
	summary: func(r *report, s *summary) {
		if t := &s.totals; t.lines.present && s.lines > 0 && s.lineAmounts == s.lines {
			// The total may be the exact sum, or that rounded to cents.
			if t.lines.compare(s.lineSum) != 0 {
				r.equal("line-total", t.placeOf(t.linesName, t.lines), t.lines, s.lineSum.r2(), sumOfLines)
			}
		}
	},
}
