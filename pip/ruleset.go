package pip

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// A RuleSet names a group of rules for content validation. A set accepts any type of document that it does not
// apply to, unless [Strict] is among the sets. [Schematron] makes a set of a standard's own rules.
type RuleSet string

const (
	// EN16931 checks that standard's rules for totals, BR-CO-10 to BR-CO-17, in UBL and CII invoices and credit notes.
	// It is not the whole standard.
	EN16931 RuleSet = "en16931"
	// Peppol checks Peppol's rules for line amounts and for a single currency in UBL invoices, credit notes and orders,
	// and for the sum of an order's lines. It is not the whole standard.
	Peppol RuleSet = "peppol"
	// Amounts checks line amounts and their sum in UBL orders, order responses, invoices and credit notes, wherever the
	// figures are present. They must all be in one currency. It does the same for CII, X12 and EDIFACT.
	Amounts RuleSet = "amounts"
	// RosettaNet checks the same as Amounts, in RosettaNet's purchase orders and invoices.
	RosettaNet RuleSet = "rosettanet"
	// Answers stands for [Document.Answers]. That needs the request too, so a conversation applies it and Validate does not.
	Answers RuleSet = "answers"
	// Strict is no set of its own. It rejects a document in which one of the others has found nothing to judge.
	Strict RuleSet = "strict"
)

// A documentKind selects the rules of a set. It is coarser than [Kind], since several kinds share their rules.
type documentKind int

const (
	invoice            documentKind = iota + 1 // or a credit note
	order                                      // as first placed
	orderUpdate                                // a response to an order, or a change
	rosettaNetDocument                         // any of RosettaNet's
)

// rules are the checks that one set makes on one kind of document. Any of the functions may be nil.
type rules struct {
	line        func(*report, *line)
	taxSubtotal func(*report, *taxSubtotal)
	taxTotal    func(*report, *taxTotal)
	summary     func(*report, *summary)
	// oneCurrency requires the figures of the lines and of their total to be in one currency.
	oneCurrency bool
}

// ruleSets lists every rule set, with its rules for each kind of document that it applies to.
var ruleSets = map[RuleSet]map[documentKind]rules{
	EN16931: {invoice: {taxSubtotal: en16931Subtotal, taxTotal: en16931Tax, summary: en16931Totals}},
	Peppol: {
		invoice: {line: peppolLine("PEPPOL-EN16931-R120"), summary: peppolInvoice},
		order:   {line: peppolLine("PEPPOL-T01-R024"), summary: peppolOrder},
	},
	Amounts:    {invoice: amountsRules, order: amountsRules, orderUpdate: amountsRules},
	RosettaNet: {rosettaNetDocument: amountsRules},
	Answers:    nil,
}

// ParseRuleSets returns the rule sets with the given names, in either letter case, without duplicates.
func ParseRuleSets(names ...string) ([]RuleSet, error) {
	var sets []RuleSet
	for _, name := range names {
		set := RuleSet(strings.ToLower(strings.TrimSpace(name)))
		if _, known := ruleSets[set]; !known {
			return nil, unknownSet(set)
		}
		if !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	return sets, nil
}

func checkSets(sets ...RuleSet) error {
	for _, set := range sets {
		if _, known := ruleSets[set]; !known && set != Strict && set.File() == "" {
			return unknownSet(set)
		}
	}
	return nil
}

func unknownSet(set RuleSet) error {
	return fmt.Errorf("unknown rule set %s: use %s", quote(string(set)), oneOf(slices.Sorted(maps.Keys(ruleSets))))
}

// An evaluator applies all chosen rule sets in one pass, to the figures that a reader passes to it.
type evaluator struct {
	*report
	rules []rules
	sets  []RuleSet // of those rules
	sum   summary
}

func newEvaluator(findings *report, kind documentKind, sets []RuleSet) *evaluator {
	e := &evaluator{report: findings}
	for i, set := range sets {
		if r, ok := ruleSets[set][kind]; ok && !slices.Contains(sets[:i], set) {
			e.rules, e.sets = append(e.rules, r), append(e.sets, set)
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

// summary comes last. It returns the sets that have judged something.
func (e *evaluator) summary() (judged []RuleSet) {
	for i, r := range e.rules {
		apply(r.summary, e.report, &e.sum)
		if set := e.sets[i]; e.compared || set != Amounts && set != RosettaNet {
			judged = append(judged, set)
		}
	}
	return judged
}
