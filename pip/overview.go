package pip

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	// maxOverviewLines is about what a person still reads on a screen.
	maxOverviewLines = 200
	// maxFurtherOrders bounds what a conversation stores of a collective invoice.
	maxFurtherOrders = 32
	// maxValueBytes is above the longest id, so that no clipped number can pass for one.
	maxValueBytes = 1100
)

// An Overview is what a person wants to see of a document. All values are as they are written, and any may be empty.
type Overview struct {
	Header
	Seller, Buyer string
	Note          string
	// Lines are the first 200, and MoreLines counts the others.
	Lines     []Line
	MoreLines int
	// Net is the total without Tax.
	Net, Tax string
}

// A Line is one item of an [Overview].
type Line struct{ Number, Item, Quantity, Unit, Price, Amount string }

// Overview reads the document for a person.
func (d *Document) Overview() Overview { return d.describe(maxOverviewLines) }

// A fact is something that documents of many formats state.
type fact int

const (
	factNumber fact = iota + 1
	factType
	factTypeCode // of UNTDID 1001
	factDate
	factSequence
	factOrder
	factCurrency
	factTotal
	factPayable
	factNet
	factTax
	factSeller
	factBuyer
	factNote
	factLine // begins a line, which the facts below belong to
	factLineNumber
	factItem
	factItemID // or whatever else stands in for a name
	factQuantity
	factUnit
	factPrice
	factAmount
	factCount
)

// A source is a document that can list its facts.
type source interface {
	// facts may leave out those of lines, unless it is asked for them.
	facts(take func(fact, string), lines bool)
}

// A description gathers facts. Of each, the first value counts.
type description struct {
	values          [factCount]string
	orders          []string
	lines           []Line
	maxLines, count int
}

func (d *description) take(f fact, value string) {
	switch {
	case f == factLine:
		d.endLine()
		d.count++
	case value == "" || f > factLine && d.count > d.maxLines:
	case f == factOrder && len(d.orders) <= maxFurtherOrders && !slices.Contains(d.orders, value):
		d.orders = append(d.orders, strings.Clone(text.Clip(value, maxValueBytes)))
	case d.values[f] == "":
		d.values[f] = strings.Clone(text.Clip(value, maxValueBytes))
	}
}

func (d *description) endLine() {
	if v := &d.values; d.count > 0 && d.count <= d.maxLines {
		item := cmp.Or(v[factItem], v[factItemID])
		d.lines = append(d.lines, Line{v[factLineNumber], item, v[factQuantity], v[factUnit], v[factPrice], v[factAmount]})
	}
	clear(d.values[factLine:])
}

func (d *Document) describe(maxLines int) Overview {
	found := description{maxLines: maxLines}
	found.take(factNumber, d.id)
	if d.source != nil {
		d.source.facts(found.take, maxLines > 0)
	}
	found.endLine()
	v := &found.values
	h := Header{
		Kind: cmp.Or(kindOfType(v[factType]), d.kind), Type: v[factType], Number: v[factNumber], Date: day(v[factDate]),
		Total: v[factTotal], Payable: v[factPayable], Currency: v[factCurrency],
	}
	if h.Kind == Invoice && slices.Contains(creditCodes, v[factTypeCode]) {
		h.Kind = CreditNote
	}
	if len(found.orders) > 0 && h.Kind != Order {
		h.RefersTo = found.orders[0]
		h.AlsoRefersTo = append(h.AlsoRefersTo, found.orders[1:]...)
	}
	if h.Kind == Order || h.Kind == DespatchAdvice { // a release or a replacement shares the number of the first
		h.Sequence = v[factSequence]
	}
	if h.Kind == OrderChange || h.Kind == OrderResponse || h.Kind == OrderCancellation {
		h.Number, h.Sequence = cmp.Or(h.Number, h.RefersTo), v[factSequence]
		if h.Sequence == "" && h.Number != "" && h.Number == h.RefersTo && h.Kind != OrderCancellation {
			h.Sequence = fmt.Sprintf("%.4x", sha256.Sum256(*d.body))
		}
	}
	return Overview{
		h, v[factSeller], v[factBuyer], v[factNote], found.lines, found.count - len(found.lines), v[factNet], v[factTax],
	}
}

// A vocabulary says where an XML format states its facts. A key is a path of local names below the root. A path that
// only leads to others has no fact.
type vocabulary map[string]fact

// at adds facts below each of some paths, which are separated by spaces.
func (v vocabulary) at(parents string, facts vocabulary) vocabulary {
	for parent := range strings.SplitSeq(parents, " ") {
		for child, f := range facts {
			path := strings.Trim(parent+"/"+child, "/")
			v[path] = f
			for i, c := range path {
				if _, known := v[path[:i]]; c == '/' && !known {
					v[path[:i]] = 0
				}
			}
		}
	}
	return v
}

// An xmlSource is a well-formed text with its vocabulary.
type xmlSource struct {
	text       string
	vocabulary vocabulary
}

func (x *xmlSource) facts(take func(fact, string), _ bool) {
	s, root := xmlscan.Open(x.text)
	take(factType, root.Local)
	w := &walker{Scanner: s}
	w.visit = func(xmlscan.Element) {
		switch f, known := x.vocabulary[string(w.path)]; {
		case !known:
		case f == 0:
			w.descend()
		case f == factLine:
			take(f, "")
			w.descend()
		case f == factOrder:
			take(f, orderReference(s))
		default:
			if f == factQuantity {
				take(factUnit, s.Attribute("unitCode"))
			}
			value, _ := s.Text()
			take(f, value)
		}
	}
	w.descend()
}

// orderReference reads an order's number. RosettaNet has one element for all references, which names the other document's type.
func orderReference(s *xmlscan.Scanner) string {
	var number, documentType string
	plain, _ := s.Content(func(el xmlscan.Element) {
		switch value, _ := s.Text(); el.Local {
		case "Identifier", "ProprietaryDocumentIdentifier":
			number = value
		case "DocumentType", "GlobalDocumentReferenceTypeCode":
			documentType = value
		}
	})
	if documentType == "POO" || documentType == "Purchase Order" {
		return number
	}
	return plain
}
