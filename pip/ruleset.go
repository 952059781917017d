package pip

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// A RuleSet names rules of content validation. A set passes any document that
// it does not judge.
type RuleSet string

const (
	// EN16931 is the arithmetic of that standard's totals, BR-CO-10 to BR-CO-17,
	// for UBL invoices and credit notes. It is not the whole standard.
	EN16931 RuleSet = "en16931"
	// Peppol is Peppol's line arithmetic for UBL invoices, credit notes and
	// orders, its rule of one currency, and its sum of an order's lines. It is
	// not the whole standard.
	Peppol RuleSet = "peppol"
	// Amounts is the arithmetic of lines and their sum, in one currency, for UBL orders,
	// order responses, invoices and credit notes, wherever the figures are present.
	Amounts RuleSet = "amounts"
	// RosettaNet is the arithmetic of lines and their sum, in one currency, for
	// RosettaNet's purchase orders and invoices, wherever the figures are present.
	RosettaNet RuleSet = "rosettanet"
	// Answers is [Document.Answers]. It needs the request too, so a conversation applies it, and Validate does not.
	Answers RuleSet = "answers"
)

// A documentKind is a document's business meaning, whatever its family.
type documentKind int

const (
	invoice            documentKind = iota + 1 // or a credit note
	order                                      // as first placed
	orderUpdate                                // a response to an order, or a change
	rosettaNetDocument                         // any of RosettaNet's
)

// rules are one set's rules for one kind of document. Any of them may be nil.
type rules struct {
	line        func(*report, *line)
	taxSubtotal func(*report, *taxSubtotal)
	taxTotal    func(*report, *taxTotal)
	summary     func(*report, *summary)
	// oneCurrency requires the figures of the lines and of their total to be in one currency.
	oneCurrency bool
}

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

// ParseRuleSets turns names, in either letter case, into rule sets, each once.
func ParseRuleSets(names ...string) ([]RuleSet, error) {
	var sets []RuleSet
	for _, name := range names {
		set := RuleSet(strings.ToLower(strings.TrimSpace(name)))
		if err := set.check(); err != nil {
			return nil, err
		}
		if !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	return sets, nil
}

func (set RuleSet) check() error {
	if _, ok := ruleSets[set]; ok {
		return nil
	}
	var known []string
	for _, name := range slices.Sorted(maps.Keys(ruleSets)) {
		known = append(known, string(name))
	}
	return fmt.Errorf("unknown rule set %s: use %s", quote(string(set)), oneOf(known))
}

// Validate is content validation by the given rule sets. It returns nil or an
// [*InvalidError]. A set that [ParseRuleSets] would refuse is the caller's
// mistake and no verdict, so it gives a plain error.
func (d *Document) Validate(sets ...RuleSet) error {
	if err := checkSets(sets); err != nil || d.content == nil || len(sets) == 0 {
		return err
	}
	r := report{text: d.content.text()}
	d.content.validate(&r, sets)
	return r.err()
}

func checkSets(sets []RuleSet) error {
	for _, set := range sets {
		if err := set.check(); err != nil {
			return err
		}
	}
	return nil
}

// A judge applies all chosen rules in one reading of a document.
type judge struct {
	*report
	rules []rules
	sum   summary
}

func newJudge(findings *report, kind documentKind, sets []RuleSet) *judge {
	j := &judge{report: findings}
	for i, set := range sets {
		if r, ok := ruleSets[set][kind]; ok && !slices.Contains(sets[:i], set) {
			j.rules = append(j.rules, r)
		}
	}
	return j
}

// currency takes note of the currency of a figure in el, which s has just left. An empty code is ignored.
func (j *judge) currency(s *xmlscan.Scanner, el xmlscan.Element, code string) {
	j.sum.firstCurrency = cmp.Or(j.sum.firstCurrency, code)
	if code == "" || strings.EqualFold(code, j.sum.firstCurrency) {
		return
	}
	j.sum.mixed = true
	if slices.ContainsFunc(j.rules, func(r rules) bool { return r.oneCurrency }) && !j.omit() {
		j.add(ruleCurrency, childPlace(s, el), quote(j.sum.firstCurrency)+" (the document's first currency)", quote(code))
	}
}

func (j *judge) line(l *line) {
	for _, r := range j.rules {
		if r.line != nil {
			r.line(j.report, l)
		}
	}
	j.sum.addLine(l)
}

func (j *judge) taxSubtotal(t *taxSubtotal) {
	for _, r := range j.rules {
		if r.taxSubtotal != nil {
			r.taxSubtotal(j.report, t)
		}
	}
}

func (j *judge) taxTotal(t *taxTotal) {
	for _, r := range j.rules {
		if r.taxTotal != nil {
			r.taxTotal(j.report, t)
		}
	}
}

func (j *judge) summary() {
	for _, r := range j.rules {
		if r.summary != nil {
			r.summary(j.report, &j.sum)
		}
	}
}
