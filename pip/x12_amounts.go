package pip

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/synservice/synservice/internal/base/edi"
)

// priceBases are the codes of a price for more than one unit.
var priceBases = map[string]int64{"HP": 100, "HF": 100, "HT": 1000, "TP": 1000, "TF": 1000, "PD": 12, "PN": 10}

// apartFromTotal are the ways to settle an allowance or a charge that leave the document's total as it is.
var apartFromTotal = strings.Fields("01 03 04 05 15 18 25")

// impliedCents reads an amount with two implied decimals. Some senders write the point all the same.
func (r *report) impliedCents(s edi.Segment, element int) ediFigure {
	value := s.Value(element)
	f := r.ediFigure(s, element, value)
	if !strings.ContainsAny(value, ".,") {
		f.decimal = f.times(percent)
	}
	return f
}

// An x12Reader applies the set amounts. X12 seldom states a line's amount, so its total is compared with the prices.
type x12Reader struct {
	*report
	x12Content
	currency string

	line       line
	lineAmount ediFigure
	lines      int
	inSummary  bool

	// exact and rounded are the sum of the lines, with each as computed or in minor units. unpriced lines have no part in it.
	exact, rounded      decimal
	unpriced            bool
	adjustments         decimal
	lineTax, summaryTax figure
	allTaxes            figure // TXI*TX, which may stand beside its parts
	// unclear means that a figure is missing or is in another unit, so that a total which differs need not be wrong.
	unclear      bool
	total, count ediFigure
}

func (c x12Content) validate(findings *report, sets []RuleSet) []RuleSet {
	if !slices.Contains(sets, Amounts) || c.name == "856" { // a ship notice has no amounts
		return nil
	}
	r := x12Reader{report: findings, x12Content: c}
	for s := range c.Segments {
		r.segment(s)
	}
	r.endLine()
	r.ediCount(r.count, r.lines)
	// The lines of a change or a response need not be all of the order's.
	if !c.needsSequence() && (r.total.present || c.name == "810") && !r.compareTotal() {
		return nil
	}
	return findings.ediJudged()
}

func (r *x12Reader) figure(s edi.Segment, element int) ediFigure {
	if element == 0 {
		return ediFigure{}
	}
	return r.ediFigure(s, element, s.Value(element))
}

func (r *x12Reader) segment(s edi.Segment) {
	if l, begins := r.beginsLine(s); begins {
		r.beginLine(s, l)
		return
	}
	switch s.Tag {
	case "CUR":
		r.currency = cmp.Or(r.currency, s.Value(2))
	case "AMT":
		if isX12Total(s) && !r.total.present {
			r.total = r.figure(s, 2)
		} else if s.Value(1) == "1" && !r.inSummary {
			r.lineAmount = r.figure(s, 2)
		}
	case "SAC":
		r.adjust(s.Value(1), s.Value(12), r.impliedCents(s, 5))
	case "ITA":
		r.adjust(s.Value(1), s.Value(4), r.impliedCents(s, 7))
	case "ADX":
		r.adjustments = r.adjustments.plus(r.figure(s, 1).decimal)
	case "TXI":
		tax := &r.lineTax
		if r.inSummary {
			tax = &r.summaryTax
		}
		amount := r.figure(s, 2)
		r.unclear = r.unclear || !amount.present && s.Value(3) != ""
		if r.inSummary && s.Value(1) == "TX" {
			tax = &r.allTaxes
		}
		tax.decimal, tax.present = tax.plus(amount.decimal), tax.present || amount.present
	case "TDS":
		if r.inSummary && r.total.present {
			r.add(ruleOnce, placeIn(s, 0), "one total", "a second")
		}
		r.total, r.inSummary = r.impliedCents(s, 1), true
	case "BPR":
		r.total = r.figure(s, 2)
	case "CTT":
		r.count, r.inSummary = r.figure(s, 1), true
	}
}

func (r *x12Reader) beginLine(s edi.Segment, l x12Line) {
	r.endLine()
	r.lines++
	r.line = line{quantity: r.figure(s, l.quantity).figure, price: r.figure(s, l.price).figure, currency: r.currency}
	r.lineAmount = ediFigure{}
	if s.Tag == "RMR" {
		r.lineAmount = r.figure(s, 4)
	} else if base, ok := priceBases[s.Value(l.basis)]; ok {
		r.line.baseQuantity.decimal = decimal{*apd.New(base, 0)}
	} else if basis := s.Value(l.basis); l.basis != 0 && strings.HasPrefix(basis, "P") && basis != "PE" { // per pound, and so on
		r.unclear, r.line.price = true, figure{}
	}
}

func (r *x12Reader) endLine() {
	l, amount := &r.line, r.lineAmount.decimal
	switch {
	case r.lines == 0:
		return
	case r.lineAmount.present:
		r.ediLine(r.line, r.lineAmount)
	case !l.quantity.present || !l.price.present:
		r.unpriced = true
	case l.baseQuantity.IsZero():
		amount = l.quantity.times(l.price.decimal)
	default:
		amount = l.quantity.times(l.price.decimal).dividedBy(l.baseQuantity.decimal)
	}
	r.exact, r.rounded = r.exact.plus(amount), r.rounded.plus(amount.round(r.decimals()))
}

func (r *x12Reader) decimals() int32 { return precisionOf(r.currency, figure{}).decimals }

func (r *x12Reader) adjust(indicator, handling string, amount ediFigure) {
	switch {
	case slices.Contains(apartFromTotal, handling):
	case !amount.present: // it is a percentage or a rate
		r.unclear = r.unclear || indicator == "A" || indicator == "C"
	case indicator == "A": // senders differ on whether an allowance has a sign
		r.adjustments = r.adjustments.minus(amount.abs())
	case indicator == "C":
		r.adjustments = r.adjustments.plus(amount.decimal)
	}
}

// compareTotal reports false if it cannot tell whether the total is right.
func (r *x12Reader) compareTotal() bool {
	adviceOnly := r.name == "820" && r.total.IsZero()
	if !r.total.present || r.lines == 0 || r.unpriced || adviceOnly {
		return false
	}
	r.compared = true
	tax := r.lineTax
	if r.allTaxes.present {
		tax = r.allTaxes
	} else if r.summaryTax.present {
		tax = r.summaryTax
	}
	extra := r.adjustments.plus(tax.decimal)
	allowed := []decimal{r.rounded.plus(extra), r.exact.plus(extra).round(r.decimals())}
	if r.name != "810" { // only an invoice's total must include them
		allowed = append(allowed, r.rounded, r.exact.round(r.decimals()))
	}
	// A credit memo's total may have the other sign.
	matches := slices.ContainsFunc(allowed, func(d decimal) bool { return d.abs().compare(r.total.abs()) == 0 })
	if !matches && !r.unclear {
		why := sumOfLines
		if !extra.IsZero() {
			why += " + charges - allowances + tax"
		}
		r.requireEqual("line-total", r.total.place(), r.total.figure, allowed[0], why)
	}
	return matches || !r.unclear
}
