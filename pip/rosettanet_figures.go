package pip

import "github.com/synservice/synservice/internal/base/xmlscan"

func (c rosettaNetContent) validate(findings *report, sets []RuleSet) {
	r := &rosettaNetReader{generation: c.generation, eval: newEvaluator(findings, rosettaNetDocument, sets)}
	if len(r.eval.rules) == 0 {
		return
	}
	s, _ := xmlscan.Open(c.source)
	r.walker = walker{Scanner: s, visit: r.element}
	r.descend()
	r.eval.summary()
}

// A rosettaNetReader passes the figures of a RosettaNet document to an evaluator.
type rosettaNetReader struct {
	walker
	*generation
	eval *evaluator

	line           line // the one being read
	confirmedPrice figure
}

func (r *rosettaNetReader) element(el xmlscan.Element) {
	switch r.roles[string(r.path)] {
	case roleLine:
		r.readLine()
	case roleQuantity:
		r.eval.readFigure(r.Scanner, el, numberType, &r.line.quantity)
	case rolePrice:
		r.money(&r.line.price)
	case roleConfirmedPrice:
		r.money(&r.confirmedPrice)
	case roleLineAmount:
		path := r.Path() + "/" + r.amount
		r.money(&r.line.amount)
		r.line.at = place{path, r.line.amount.offset}
	case roleTotal:
		t := &r.eval.sum.totals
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
	r.line.currency = r.eval.sum.firstCurrency
	r.eval.line(&r.line)
}

func (r *rosettaNetReader) money(f *figure) {
	for el := range r.Children() {
		switch el.Local {
		case r.amount:
			r.eval.readFigure(r.Scanner, el, numberType, f)
		case r.currency:
			code, _ := r.Text()
			r.eval.currency(r.Scanner, el, code)
		}
	}
}
