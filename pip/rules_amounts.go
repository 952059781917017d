package pip

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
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
			r.compared = true
			lineRule(r, "line-amount", l, precisionOf(l.currency, l.amount))
		}
	},
	summary: func(r *report, s *summary) {
		t := &s.totals
		summable := t.lines.present && s.lines > 0 && s.lineAmounts == s.lines && !s.mixed
		r.compared = r.compared || summable
		// The total may be the exact sum, or that rounded to the minor unit.
		if summable && t.lines.compare(s.lineSum) != 0 {
			want := s.lineSum.round(precisionOf(cmp.Or(s.firstCurrency, s.currency), t.lines).decimals)
			r.requireEqual("line-total", t.placeOf(t.linesName, t.lines), t.lines, want, sumOfLines)
		}
	},
}

// cents is the number of decimals that EN 16931 and Peppol use for every currency.
const cents = 2

// currenciesByDecimals lists the currencies whose minor unit in ISO 4217 is not a hundredth. x/text/currency cannot
// serve here: it has the digits of everyday use, in which rupiahs and Serbian dinars are whole.
var currenciesByDecimals = map[int32][]string{
	0: strings.Fields("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"),
	3: strings.Fields("BHD IQD JOD KWD LYD OMR TND"),
	4: strings.Fields("CLF UYW"),
}

// A precision says how closely an amount must match the value that was computed for it.
type precision struct {
	decimals  int32
	tolerance decimal // of the line rule
}

// minorUnits is the precision of a number of decimals. Two minor units are Peppol's allowance for rounded prices.
func minorUnits(decimals int32) precision {
	return precision{decimals, decimal{*apd.New(2, -decimals)}}
}

// precisionOf returns the precision for an amount that is stated in a currency.
func precisionOf(code string, stated figure) precision {
	decimals := int32(cents)
	for n, codes := range currenciesByDecimals {
		if slices.Contains(codes, strings.ToUpper(code)) {
			decimals = n
		}
	}
	switch {
	case decimals > 0 || stated.Exponent >= 0:
		return minorUnits(decimals)
	case stated.round(0).compare(stated.decimal) == 0:
		// 833.00 yen may have been rounded to a whole yen, but its decimals rule out any larger difference.
		return precision{0, decimal{*apd.New(99, -cents)}}
	}
	return minorUnits(cents)
}
