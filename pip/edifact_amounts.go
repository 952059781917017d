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
	adjusting string
	unclear   bool
}

// An edifactReader applies the set amounts.
type edifactReader struct {
	*report
	current   edifactLine
	sum       summary
	inSummary bool
}

func (c edifactContent) validate(findings *report, sets []RuleSet) []RuleSet {
	if !slices.Contains(sets, Amounts) {
		return nil
	}
	r := edifactReader{report: findings}
	var count ediFigure
	for s := range c.Segments {
		switch {
		case s.Tag == "CUX":
			r.sum.currency = cmp.Or(r.sum.currency, s.Component(1, 2))
		case s.Tag == "LIN":
			r.endLine()
			r.sum.lines++
		case s.Tag == "UNS" && s.Value(1) == "S":
			r.inSummary = true
		case s.Tag == "CNT" && s.Value(1) == "2":
			count = r.figure(s, 2)
		case s.Tag == "MOA" && r.inSummary && s.Value(1) == "79":
			total := r.figure(s, 2)
			r.sum.totals = totals{lines: total.figure, at: total.place()}
		case r.sum.lines > 0 && !r.inSummary:
			r.lineSegment(s)
		}
	}
	r.endLine()
	r.ediCount(count, r.sum.lines)
	if !c.needsSequence() { // the lines of a change or a response need not be all of the order's
		amountsRules.summary(findings, &r.sum)
	}
	return findings.judged(Amounts)
}

func (r *edifactReader) figure(s edi.Segment, component int) ediFigure {
	return r.ediFigure(s, 1, s.Component(1, component))
}

func (r *edifactReader) lineSegment(s edi.Segment) {
	l := &r.current
	switch s.Tag {
	case "QTY":
		if rank := slices.Index(lineQuantities, s.Value(1)); rank >= 0 && (!l.quantity.present || rank < l.quantityRank) {
			l.quantity, l.quantityRank = r.figure(s, 2).figure, rank
		}
	case "PRI":
		if qualifier := s.Value(1); qualifier == "AAA" || !l.net && (qualifier == "AAB" || qualifier == "INV") {
			l.price, l.baseQuantity, l.net = r.figure(s, 2).figure, r.figure(s, 5).figure, qualifier == "AAA"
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
	if !l.amount.present {
		return
	}
	r.sum.lineAmounts++
	r.sum.lineSum = r.sum.lineSum.plus(l.amount.decimal)
	// Guides differ on whether allowances and charges beside a net price are only for information.
	if l.net {
		var trial report
		trial.ediLine(line{quantity: l.quantity, price: l.price, baseQuantity: l.baseQuantity, currency: l.currency}, l.amount)
		if trial.compared && trial.err() == nil {
			r.compared = true
			return
		}
	}
	if !l.unclear && l.adjusting == "" {
		r.ediLine(l.line, l.amount)
	}
}
