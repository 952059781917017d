package pip

import (
	"cmp"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// An evaluator applies all chosen rule sets in one pass, to the figures that a reader passes to it.
type evaluator struct {
	*report
	rules []rules
	sum   summary
}

func newEvaluator(findings *report, kind documentKind, sets []RuleSet) *evaluator {
	e := &evaluator{report: findings}
	for i, set := range sets {
		if r, ok := ruleSets[set][kind]; ok && !slices.Contains(sets[:i], set) {
			e.rules = append(e.rules, r)
		}
	}
	return e
}

// currency takes note of the currency of a figure in el, which s has just left. An empty code is ignored.
func (e *evaluator) currency(s *xmlscan.Scanner, el xmlscan.Element, code string) {
	e.sum.firstCurrency = cmp.Or(e.sum.firstCurrency, code)
	if code == "" || strings.EqualFold(code, e.sum.firstCurrency) {
		return
	}
	e.sum.mixed = true
	if slices.ContainsFunc(e.rules, func(r rules) bool { return r.oneCurrency }) && !e.omitIfFull() {
		e.add(ruleCurrency, childPlace(s, el), quote(e.sum.firstCurrency)+" (the document's first currency)", quote(code))
	}
}

// apply runs one rule on a part of the document, unless the rule is nil.
func apply[Part any](rule func(*report, *Part), r *report, part *Part) {
	if rule != nil {
		rule(r, part)
	}
}

func (e *evaluator) line(l *line) {
	for _, r := range e.rules {
		apply(r.line, e.report, l)
	}
	e.sum.addLine(l)
}

func (e *evaluator) taxSubtotal(t *taxSubtotal) {
	for _, r := range e.rules {
		apply(r.taxSubtotal, e.report, t)
	}
}

func (e *evaluator) taxTotal(t *taxTotal) {
	for _, r := range e.rules {
		apply(r.taxTotal, e.report, t)
	}
}

func (e *evaluator) summary() {
	for _, r := range e.rules {
		apply(r.summary, e.report, &e.sum)
	}
}
