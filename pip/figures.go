package pip

import "github.com/synservice/synservice/internal/base/xmlscan"

// These types are a document's amounts as rule sets see them, whatever its family.

// A figure is a number in a document. An absent one is 0.
type figure struct {
	decimal
	present bool
	offset  int
}

func (f figure) or(fallback decimal) decimal {
	if f.present {
		return f.decimal
	}
	return fallback
}

func (f figure) String() string {
	if !f.present {
		return "none"
	}
	return f.decimal.String()
}

// readFigure refuses a second value, since an application might book the one that we did not judge.
func (r *report) readFigure(s *xmlscan.Scanner, el xmlscan.Element, t *dataType, f *figure) {
	text, _ := s.Text()
	switch value, ok := parseDecimal(text); {
	case f.present:
		r.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
	case !ok || !t.valid(text):
		r.add(ruleDataType, childPlace(s, el), t.expected, quote(text))
	default:
		*f = figure{value, true, el.Offset}
	}
}

// adjustments are the sums of the allowances and of the charges at one level.
type adjustments struct{ allowances, charges decimal }

// A line is judged as soon as it is read, so that memory does not grow with their number.
type line struct {
	adjustments
	at                            place // of the amount, or of the line if that is absent
	amount                        figure
	quantity, price, baseQuantity figure
	currency                      string // of the amount
}

// A taxSubtotal is the tax at one rate, which is in percent.
type taxSubtotal struct {
	at                    place // of the amount, or of the subtotal if that is absent
	taxable, rate, amount figure
}

// A taxTotal is the tax in one currency, and is judged as soon as it is read too.
type taxTotal struct {
	at           place
	amount       figure
	currency     string
	subtotals    decimal
	hasSubtotals bool
}

// totals are the sums that a document states.
type totals struct {
	at                         place  // zero if the document states none
	linesName                  string // the path of lines, below at
	lines                      figure
	allowances, charges        figure
	taxExclusive, taxInclusive figure
	prepaid, rounding, payable figure
}

func (t *totals) stated() bool { return t.at.path != "" }

// placeOf names f, or where it should have been.
func (t *totals) placeOf(name string, f figure) place {
	return place{t.at.path + "/" + name, max(f.offset, t.at.offset)}
}

// A summary is what remains of a document once it has been read to its end.
type summary struct {
	adjustments
	totals             totals
	lineSum            decimal
	lines, lineAmounts int     // how many lines there are, and how many state an amount
	firstCurrency      string  // of the prices, line amounts and totals
	mixed              bool    // some of those are in another currency
	currency           string  // the document's
	tax                decimal // in that currency
	taxTotals          int     // how many state it
}

func (s *summary) addLine(l *line) {
	s.lines++
	if l.amount.present {
		s.lineAmounts++
		s.lineSum = s.lineSum.plus(l.amount.decimal)
	}
}
