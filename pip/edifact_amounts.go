package pip

import (
	"cmp"
	"slices"

	"github.com/synservice/synservice/internal/base/edi"
)

// An edifactLine is the segments from one LIN on.
type edifactLine struct {
	line
	amount       ediFigure
	quantityRank int
	net          bool // the price is after allowances and charges
	// adjusting is "A" or "C" from an ALC until its amount. If that never comes, as with a percentage, the line is unclear.
	adjusting       string
	unclear         bool
	unit, priceUnit string
	sub             bool // it is a part of another line
}

// An edifactReader applies the set amounts.
type edifactReader struct {
	*report
	current   edifactLine
	sum       summary
	inSummary bool
	// stated are the summary's amounts by their qualifiers. adjusted means that the whole document has allowances or charges.
	stated   map[string]ediFigure
	adjusted bool
}

func (c edifactContent) validate(findings *report, sets []RuleSet) []RuleSet {
	if !slices.Contains(sets, Amounts) {
		return nil
	}
	r := edifactReader{report: findings, stated: map[string]ediFigure{}}
	var count ediFigure
	for s := range c.Segments {
		switch {
		case s.Tag == "CUX":
			r.sum.currency = cmp.Or(r.sum.currency, s.Component(1, 2))
		case s.Tag == "LIN":
			r.endLine()
			r.sum.lines, r.current.sub = r.sum.lines+1, s.Value(4) != ""
		case s.Tag == "UNS" && s.Value(1) == "S":
			r.inSummary = true
		case s.Tag == "CNT" && s.Value(1) == "2":
			count = r.figure(s, 2)
		case s.Tag == "MOA" && r.inSummary:
			r.summaryAmount(s)
		case s.Tag == "ALC" && (r.inSummary || r.sum.lines == 0):
			r.adjusted = true
		case r.sum.lines > 0 && !r.inSummary:
			r.lineSegment(s)
		}
	}
	r.endLine()
	if r.sum.lines > 0 || c.name != "REMADV" {
		r.ediCount(count, r.sum.lines)
	}
	// The lines of a change or a response need not be all of the order's.
	if !c.needsSequence() && !r.compareTotals(c.kind.Bills()) {
		return nil
	}
	return findings.ediJudged()
}

func (r *edifactReader) summaryAmount(s edi.Segment) {
	switch qualifier, amount := s.Value(1), r.figure(s, 2); {
	case qualifier == "124": // there is one for each rate
		amount.decimal = amount.plus(r.stated[qualifier].decimal)
		r.stated[qualifier] = amount
	case qualifier == "79" || edifactTotals[qualifier] != 0:
		r.stated[qualifier] = amount
	default:
		r.adjusted = r.adjusted || !amount.IsZero()
	}
}

func (r *edifactReader) first(qualifiers ...string) ediFigure {
	for _, qualifier := range qualifiers {
		if amount := r.stated[qualifier]; amount.present {
			return amount
		}
	}
	return ediFigure{}
}

// compareTotals reports false if it cannot tell whether a total is right, or if an invoice has none.
func (r *edifactReader) compareTotals(bills bool) bool {
	net, gross, tax := r.stated["79"], r.first("77", "86", "39", "9"), r.first("176", "124")
	if !net.present && !gross.present {
		return !bills
	} else if r.sum.lines == 0 || r.sum.lineAmounts != r.sum.lines {
		return false
	}
	r.compared = true
	lines := r.sum.lineSum
	if net.present {
		lines, r.sum.totals = net.decimal, totals{lines: net.figure, at: net.place()}
		amountsRules.summary(r.report, &r.sum)
	}
	allowed := []decimal{lines.plus(tax.decimal), lines}
	if r.adjusted {
		allowed = append(allowed, r.stated["125"].plus(tax.decimal))
	}
	if !gross.present || slices.ContainsFunc(allowed, func(d decimal) bool { return d.compare(gross.decimal) == 0 }) {
		return true
	} else if r.adjusted || !tax.present {
		return net.present
	}
	r.requireEqual("total", gross.place(), gross.figure, allowed[0], sumOfLines+" + tax")
	return true
}

func (r *edifactReader) figure(s edi.Segment, component int) ediFigure {
	return r.ediFigure(s, 1, s.Component(1, component))
}

func (r *edifactReader) lineSegment(s edi.Segment) {
	l := &r.current
	switch s.Tag {
	case "QTY":
		if rank := slices.Index(lineQuantities, s.Value(1)); rank >= 0 && (!l.quantity.present || rank < l.quantityRank) {
			l.quantity, l.quantityRank, l.unit = r.figure(s, 2).figure, rank, s.Component(1, 3)
		}
	case "PRI":
		if qualifier := s.Value(1); qualifier == "AAA" || !l.net && (qualifier == "AAB" || qualifier == "INV") {
			l.price, l.baseQuantity, l.net = r.figure(s, 2).figure, r.figure(s, 5).figure, qualifier == "AAA"
			l.priceUnit = s.Component(1, 6)
		}
	case "ALC":
		l.unclear, l.adjusting = l.unclear || l.adjusting != "", s.Value(1)
	case "MOA":
		r.lineAmount(s)
	}
}

func (r *edifactReader) lineAmount(s edi.Segment) {
	switch l := &r.current; {
	case isLineAmount(s) && (!l.amount.present || s.Value(1) == "203"):
		l.amount = r.figure(s, 2)
	case s.Value(1) == "131": // the sum of the allowances and charges, whose sign senders differ on
		l.unclear = true
	case !slices.Contains([]string{"8", "23", "204"}, s.Value(1)):
	case l.adjusting == "A":
		l.allowances, l.adjusting = l.allowances.plus(r.figure(s, 2).abs()), ""
	case l.adjusting == "C":
		l.charges, l.adjusting = l.charges.plus(r.figure(s, 2).decimal), ""
	}
}

func (r *edifactReader) endLine() {
	l := r.current
	r.current, l.currency = edifactLine{}, r.sum.currency
	if !l.amount.present || l.sub { // guides differ on whether a part counts by itself
		return
	}
	r.sum.lineAmounts++
	r.sum.lineSum = r.sum.lineSum.plus(l.amount.decimal)
	// Guides differ on whether allowances and charges beside a net price are only for information. MOA+66 is before them.
	if l.net || l.amount.segment.Value(1) == "66" {
		var trial report
		trial.ediLine(line{quantity: l.quantity, price: l.price, baseQuantity: l.baseQuantity, currency: l.currency}, l.amount)
		if trial.compared && trial.err() == nil {
			r.compared = true
			return
		}
	}
	if otherUnit := l.priceUnit != "" && l.priceUnit != l.unit; !l.unclear && l.adjusting == "" && !otherUnit {
		r.ediLine(l.line, l.amount)
	}
}
