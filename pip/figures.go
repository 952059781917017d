package pip

import (
	"cmp"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// These types hold a document's amounts in a form that is the same for all families. Rule sets work on them.

// A figure is a number in a document, such as an amount or a quantity. An absent figure has the value 0.
type figure struct {
	decimal
	present bool
	offset  int
}

func (f figure) String() string {
	if !f.present {
		return "none"
	}
	return f.decimal.String()
}

// readFigure reads el into f. A second value for f is a finding, since an application might book the unchecked one.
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

// readOnce reads a text, such as a currency code, that decides how figures are added up. A second one is a finding.
func (r *report) readOnce(s *xmlscan.Scanner, el xmlscan.Element, value *string) {
	text, _ := s.Text()
	if *value != "" {
		r.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
		return
	}
	*value = text
}

// adjust adds an amount to the charges or to the allowances, as a ChargeIndicator says.
func (r *report) adjust(sums *adjustments, indicator string, amount figure, at place) {
	switch {
	case isTrue(indicator):
		sums.charges = sums.charges.plus(amount.decimal)
	case booleanType.valid(indicator):
		sums.allowances = sums.allowances.plus(amount.decimal)
	case amount.present:
		r.add(ruleRequired, at, "a ChargeIndicator, to say whether "+amount.String()+" is a charge or an allowance", "none")
	}
}

// adjustments are the sums of the allowances and of the charges, of one line or of the whole document.
type adjustments struct{ allowances, charges decimal }

// A line is one line of an order or invoice. Each is checked once it is read, so memory does not grow with their number.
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

// A taxTotal is the tax in one currency. Like a line, it is checked once it is read.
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
	linesName                  string // the path of the field lines, relative to at
	lines                      figure
	allowances, charges        figure
	taxExclusive, taxInclusive figure
	prepaid, rounding, payable figure
	names                      map[string]string // where the document's differ from UBL's
}

// placeOf returns the place of f, or of the totals if f is absent.
func (t *totals) placeOf(name string, f figure) place {
	if t.at.offset == noOffset {
		return t.at
	}
	return place{t.at.path + "/" + t.name(name), max(f.offset, t.at.offset)}
}

func (t *totals) name(ubl string) string { return cmp.Or(t.names[ubl], ubl) }

// A summary holds what the rules about the whole document need. It is built up while the document is read.
type summary struct {
	adjustments
	totals             totals
	lineSum            decimal
	lines, lineAmounts int     // how many lines there are, and how many state an amount
	firstCurrency      string  // of the prices, line amounts and totals
	mixed              bool    // some of those are in another currency
	currency           string  // the document's
	tax                decimal // the tax total in that currency
	taxTotals          int     // how many tax totals are in that currency
}

func (s *summary) addLine(l *line) {
	s.lines++
	if l.amount.present {
		s.lineAmounts++
		s.lineSum = s.lineSum.plus(l.amount.decimal)
	}
}
