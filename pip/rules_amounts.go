package pip

import (
	"cmp"
	"fmt"
)

const sumOfLines = "the sum of the lines"

// requireEqual adds a finding unless found equals want. An absent figure counts as 0.
func (r *report) requireEqual(rule string, at place, found figure, want decimal, why string) {
	if found.compare(want) != 0 {
		r.add(rule, at, fmt.Sprintf("%s (%s)", want, why), found.String())
	}
}

// requireStated is like requireEqual, but an absent figure is a finding too.
func (r *report) requireStated(rule string, at place, found figure, want decimal, why string) {
	if !found.present || found.compare(want) != 0 {
		r.add(rule, at, fmt.Sprintf("%s (%s)", want, why), found.String())
	}
}

// lineRule requires amount = quantity x price / base quantity + charges - allowances.
func lineRule(r *report, name string, l *line, p precision) {
	quantity, base := l.quantity.decimal, l.baseQuantity.decimal
	if !l.quantity.present {
		quantity = one
	}
	if base.IsZero() {
		base = one
	}
	charges, allowances := l.charges.round(p.decimals), l.allowances.round(p.decimals)
	// Both sides are multiplied by the base quantity, since a quotient need not be exact.
	want := quantity.times(l.price.decimal).plus(charges.minus(allowances).times(base))
	difference := l.amount.times(base).minus(want).abs()
	if difference.compare(p.tolerance.times(base.abs())) <= 0 {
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
	r.add(name, l.at, fmt.Sprintf("%s (%s)", want.dividedBy(base).round(p.decimals), why), l.amount.String())
}

// amountsRules skip a check if one of its figures is absent, since a response often leaves out what it does not change.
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
			r.requireEqual("line-total", t.placeOf(t.linesName, t.lines), t.lines, want, sumOfLines)
		}
	},
}
