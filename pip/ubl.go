package pip

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	ublBasic     = "urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2"
	ublAggregate = "urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
)

func ublNamespace(root string) string {
	return "urn:oasis:names:specification:ubl:schema:xsd:" + root + "-2"
}

func isUBL(root xmlscan.Element) bool { return root.Space == ublNamespace(root.Local) }

// ublChildren yields the current element's children in UBL's namespaces, and skips others, such as extensions.
func ublChildren(s *xmlscan.Scanner) iter.Seq[xmlscan.Element] {
	return func(yield func(xmlscan.Element) bool) {
		for el := range s.Children() {
			if (el.Space == ublBasic || el.Space == ublAggregate) && !yield(el) {
				return
			}
		}
	}
}

// ublType derives a field's data type from its name, which in UBL ends with the type. It returns nil for text, codes and ids.
func ublType(name string) *dataType {
	is := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	switch {
	case name == "TimeAmount": // this is text, and the only such exception in UBL 2.1
		return nil
	case is("Amount"), is("Quantity"), is("Percent"), is("Numeric"), is("Measure"), is("Rate"):
		return decimalType
	case is("Date"):
		return dateType
	case is("Time"):
		return timeType
	case is("Indicator"):
		return booleanType
	}
	return nil
}

// ubl performs base validation of the children of root, which s has just entered.
func (c *checker) ubl(s *xmlscan.Scanner, root xmlscan.Element, required []string) *Document {
	doc := &Document{content: ublContent(c.text), source: &xmlSource{c.text, ublVocabulary}}
	seen := make([]bool, len(required))
	for el := range ublChildren(s) {
		i := slices.Index(required, el.Local)
		isID := el.Local == "ID"
		if el.Space == ublBasic && (i >= 0 || isID) {
			value := c.ublValue(s, el)
			repeated := isID && doc.id != "" || el.Local == "IssueDate" && i >= 0 && seen[i]
			switch {
			case repeated:
				c.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
			case value == "" && i >= 0 && ublType(el.Local) == nil:
				c.add(ruleRequired, childPlace(s, el), "a value", "none")
			case isID:
				doc.id = strings.Clone(value)
			}
		} else {
			c.ublElement(s, el)
		}
		// An element with a field's name in the namespace of aggregates does not count as that field.
		wrongNamespace := el.Space != ublBasic && (isID || ublType(el.Local) != nil)
		if i >= 0 && !wrongNamespace {
			seen[i] = true
		}
	}
	for i, name := range required {
		if !seen[i] && !slices.Contains(required[:i], name) {
			c.add(ruleRequired, place{"/" + root.Local, root.Offset}, "the UBL element "+name, "none")
		}
	}
	return doc
}

// ublElement checks the data types in el and below it.
func (c *checker) ublElement(s *xmlscan.Scanner, el xmlscan.Element) {
	if el.Space == ublAggregate {
		for child := range ublChildren(s) {
			c.ublElement(s, child)
		}
	} else if ublType(el.Local) != nil {
		c.ublValue(s, el)
	}
}

// ublValue reads a field, and checks its data type.
func (c *checker) ublValue(s *xmlscan.Scanner, el xmlscan.Element) string {
	value, simple := s.Text()
	// A path can be long, so it is built only for a finding that will be kept.
	if t := ublType(el.Local); t != nil && !t.valid(value) && !c.omitIfFull() {
		found := quote(value)
		if !simple {
			found = "child elements"
		}
		c.add(ruleDataType, childPlace(s, el), t.expected, found)
	}
	return value
}

// childPlace returns the place of an element that s has just left.
func childPlace(s *xmlscan.Scanner, el xmlscan.Element) place {
	return place{s.Path() + "/" + el.Local, el.Offset}
}

// ublContent is the text of a base-valid UBL document.
type ublContent string

func (c ublContent) text() string { return string(c) }

func (c ublContent) amends() bool {
	_, root := xmlscan.Open(string(c))
	return root.Local == "OrderChange" || root.Local == "OrderCancellation"
}

func (c ublContent) references(yield func(string, place) bool) {
	s, _ := xmlscan.Open(string(c))
	for el := range ublChildren(s) {
		if el.Local != "OrderReference" && el.Local != "RequestForQuotationDocumentReference" {
			continue
		}
		for field := range ublChildren(s) {
			if field.Local != "ID" {
				continue
			}
			id, _ := s.Text()
			if !yield(id, childPlace(s, field)) {
				return
			}
		}
	}
}

var ublKinds = map[string]documentKind{
	"Invoice":       invoice,
	"CreditNote":    invoice,
	"Order":         order,
	"OrderResponse": orderUpdate,
	"OrderChange":   orderUpdate,
}

func (c ublContent) validate(findings *report, sets []RuleSet) []RuleSet {
	s, root := xmlscan.Open(string(c))
	r := ublReader{s: s, eval: newEvaluator(findings, ublKinds[root.Local], sets)}
	if len(r.eval.rules) == 0 {
		return nil
	}
	r.document()
	return r.eval.summary()
}

// A ublReader passes a UBL document's figures to an evaluator. Each method reads the element that s has just entered.
type ublReader struct {
	s    *xmlscan.Scanner
	eval *evaluator
}

func (r ublReader) document() {
	sum := &r.eval.sum
	for el := range ublChildren(r.s) {
		switch el.Local {
		case "DocumentCurrencyCode":
			r.eval.readOnce(r.s, el, &sum.currency)
		case "AllowanceCharge":
			r.adjustment(el, &sum.adjustments, r.figure)
		case "TaxTotal":
			tax := r.taxTotal(el)
			r.eval.taxTotal(&tax)
			// UBL's schema puts DocumentCurrencyCode before TaxTotal, so the currency is known by now.
			if tax.amount.present && sum.currency != "" && tax.currency == sum.currency {
				sum.tax = tax.amount.decimal
				sum.taxTotals++
			}
		case "LegalMonetaryTotal", "AnticipatedMonetaryTotal":
			r.totals(el, &sum.totals)
		case "InvoiceLine", "CreditNoteLine":
			r.line(el)
		case "OrderLine":
			for item := range ublChildren(r.s) {
				if item.Local == "LineItem" {
					r.line(item)
				}
			}
		}
	}
}

func (r ublReader) line(el xmlscan.Element) {
	l := line{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "LineExtensionAmount":
			l.currency = r.currency()
			r.money(field, &l.amount)
			l.at = childPlace(r.s, field)
		case "Quantity", "InvoicedQuantity", "CreditedQuantity":
			r.figure(field, &l.quantity)
		case "AllowanceCharge":
			r.adjustment(field, &l.adjustments, r.money)
		case "Price":
			r.price(&l)
		}
	}
	r.eval.line(&l)
}

// price ignores the allowances inside it, which PriceAmount already reflects.
func (r ublReader) price(l *line) {
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "PriceAmount":
			r.money(field, &l.price)
		case "BaseQuantity":
			r.figure(field, &l.baseQuantity)
		}
	}
}

func (r ublReader) adjustment(el xmlscan.Element, sums *adjustments, readAmount func(xmlscan.Element, *figure)) {
	var amount figure
	var indicator string
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "ChargeIndicator":
			r.eval.readOnce(r.s, field, &indicator)
		case "Amount":
			readAmount(field, &amount)
		}
	}
	r.eval.adjust(sums, indicator, amount, childPlace(r.s, el))
}

func (r ublReader) taxTotal(el xmlscan.Element) taxTotal {
	tax := taxTotal{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "TaxAmount":
			tax.currency = r.s.Attribute("currencyID")
			r.figure(field, &tax.amount)
			tax.at = childPlace(r.s, field)
		case "TaxSubtotal":
			sub := r.taxSubtotal(field)
			r.eval.taxSubtotal(&sub)
			tax.subtotals, tax.hasSubtotals = tax.subtotals.plus(sub.amount.decimal), true
		}
	}
	return tax
}

func (r ublReader) taxSubtotal(el xmlscan.Element) taxSubtotal {
	sub := taxSubtotal{at: place{r.s.Path(), el.Offset}}
	for field := range ublChildren(r.s) {
		switch field.Local {
		case "TaxableAmount":
			r.figure(field, &sub.taxable)
		case "TaxAmount":
			r.figure(field, &sub.amount)
			sub.at = childPlace(r.s, field)
		case "TaxCategory":
			for part := range ublChildren(r.s) {
				if part.Local == "Percent" {
					r.figure(part, &sub.rate)
				}
			}
		}
	}
	return sub
}

func (r ublReader) totals(el xmlscan.Element, t *totals) {
	t.at, t.linesName = place{r.s.Path(), el.Offset}, "LineExtensionAmount"
	others := map[string]*figure{
		"AllowanceTotalAmount": &t.allowances, "ChargeTotalAmount": &t.charges,
		"TaxExclusiveAmount": &t.taxExclusive, "TaxInclusiveAmount": &t.taxInclusive,
		"PrepaidAmount": &t.prepaid, "PayableRoundingAmount": &t.rounding, "PayableAmount": &t.payable,
	}
	for field := range ublChildren(r.s) {
		if field.Local == t.linesName {
			r.money(field, &t.lines)
		} else if f := others[field.Local]; f != nil {
			r.figure(field, f)
		}
	}
}

func (r ublReader) figure(el xmlscan.Element, f *figure) { r.eval.readFigure(r.s, el, decimalType, f) }

// money reads a figure that counts towards the sum of the lines, and so must be in the same currency as the others.
func (r ublReader) money(el xmlscan.Element, f *figure) {
	code := r.currency()
	r.figure(el, f)
	r.eval.currency(r.s, el, code)
}

// currency returns the currency of the amount just entered, which is the document's unless the amount names one.
func (r ublReader) currency() string {
	return cmp.Or(r.s.Attribute("currencyID"), r.eval.sum.currency)
}
