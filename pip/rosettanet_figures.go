package pip

import "github.com/synservice/synservice/internal/base/xmlscan"

func (c rosettaNetContent) validate(findings *report, sets []RuleSet) {
	r := &rosettaNetReader{generation: c.generation, judge: newJudge(findings, rosettaNetDocument, sets)}
	if len(r.judge.rules) == 0 {
		return
	}
	s, _ := xmlscan.Open(c.source)
	r.walker = walker{Scanner: s, visit: r.element}
	r.descend()
	r.judge.summary()
}

// A rosettaNetReader hands a document's figures to a judge.
type rosettaNetReader struct {
	walker
	*generation
	judge *judge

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
		t := &r.judge.sum.totals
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
	r.line.currency = r.judge.sum.firstCurrency
	r.judge.line(&r.line)
}

func (r *rosettaNetReader) money(f *figure) {
	for el := range r.Children() {
		switch el.Local {
		case r.amount:
			r.figure(el, f)
		case r.currency:
			code, _ := r.Text()
			r.judge.currency(r.Scanner, el, code)
		}
	}
}

func (r *rosettaNetReader) figure(el xmlscan.Element, f *figure) {
	r.judge.readFigure(r.Scanner, el, numberType, f)
}
