package pip

import (
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

const ruleCurrency = "currency"

func (c rosettaNetContent) validate(findings *report, sets []RuleSet) {
	r := &rosettaNetReader{generation: c.generation, judge: newJudge(findings, rosettaNetDocument, sets)}
	if len(r.judge.rules) == 0 {
		return
	}
	s, _ := xmlscan.Open(c.source)
	r.walker = walker{Scanner: s, visit: r.element}
	r.descend()
	// Figures in different currencies have no sum.
	if !r.mixed {
		r.judge.summary(&r.sum)
	}
}

// A rosettaNetReader hands a document's figures to a judge.
type rosettaNetReader struct {
	walker
	*generation
	judge *judge

	sum   summary
	mixed bool // not every figure is in sum.currency

	line           line // the one being read
	confirmedPrice figure
}

func (r *rosettaNetReader) element(el xmlscan.Element) {
	switch r.roles[string(r.path)] {
	case roleLine:
		r.readLine()
	case roleQuantity:
		r.figure(el, &r.line.quantity)
	case rolePrice:
		r.money(&r.line.price)
	case roleConfirmedPrice:
		r.money(&r.confirmedPrice)
	case roleLineAmount:
		path := r.Path() + "/" + r.amount
		r.money(&r.line.amount)
		r.line.at = place{path, r.line.amount.offset}
	case roleTotal:
		t := &r.sum.totals
		t.at, t.linesName = place{r.Path(), el.Offset}, r.amount
		r.money(&t.lines)
	default:
		r.descend()
	}
}

func (r *rosettaNetReader) readLine() {
	r.line, r.confirmedPrice = line{}, figure{}
	r.descend()
	if r.confirmedPrice.present {
		r.line.price = r.confirmedPrice
	}
	r.line.currency = r.sum.currency
	r.judge.line(&r.line)
	r.sum.addLine(&r.line)
}

func (r *rosettaNetReader) money(f *figure) {
	for el := range r.Children() {
		switch el.Local {
		case r.amount:
			r.figure(el, f)
		case r.currency:
			switch code, _ := r.Text(); {
			case r.sum.currency == "":
				r.sum.currency = code
			case code != "" && !strings.EqualFold(code, r.sum.currency):
				r.mixed = true
				r.judge.add(ruleCurrency, childPlace(r.Scanner, el), quote(r.sum.currency)+" (the document's first currency)", quote(code))
			}
		}
	}
}

func (r *rosettaNetReader) figure(el xmlscan.Element, f *figure) {
	r.judge.readFigure(r.Scanner, el, numberType, f)
}
