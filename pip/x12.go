package pip

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/edi"
)

// An x12Element names an element as the standard does: BEG03 is the third of the segment BEG. Zero means none.
type x12Element struct {
	tag   string
	index int
}

var x12ElementName = regexp.MustCompile(`^([A-Z][A-Z0-9]{1,2})(0[1-9]|[1-9][0-9])$`)

func (e *x12Element) UnmarshalYAML(node *yaml.Node) error {
	m := x12ElementName.FindStringSubmatch(strings.ToUpper(node.Value))
	if m == nil {
		return fmt.Errorf("line %d: %s is not an element's name: write it as BEG03", node.Line, quote(node.Value))
	}
	e.tag = m[1]
	e.index, _ = strconv.Atoi(m[2]) // it has two digits
	return nil
}

func (e x12Element) String() string { return fmt.Sprintf("%s%02d", e.tag, e.index) }

// of returns the element's value if s is its segment.
func (e x12Element) of(s edi.Segment) string {
	if s.Tag != e.tag || e.tag == "" {
		return ""
	}
	return s.Value(e.index)
}

// An x12Layout says where a transaction set has its header. EDIFACT needs none, since all its messages are alike in that.
type x12Layout struct {
	Number   x12Element `yaml:"number"`
	Date     x12Element `yaml:"date"`
	Order    x12Element `yaml:"order"`
	Sequence x12Element `yaml:"sequence"`

	release    x12Element // of a blanket order, in a change or its answer
	unnumbered bool       // the standard does not require the number
}

var x12Layouts = map[string]x12Layout{
	"850": {Number: x12Element{"BEG", 3}, Date: x12Element{"BEG", 5}, Sequence: x12Element{"BEG", 4}},
	"855": {Order: x12Element{"BAK", 3}, Date: x12Element{"BAK", 4}},
	"860": {Order: x12Element{"BCH", 3}, Date: x12Element{"BCH", 6}, Sequence: x12Element{"BCH", 5},
		release: x12Element{"BCH", 4}},
	"865": {Order: x12Element{"BCA", 3}, Date: x12Element{"BCA", 6}, Sequence: x12Element{"BCA", 5},
		release: x12Element{"BCA", 4}},
	"856": {Number: x12Element{"BSN", 2}, Date: x12Element{"BSN", 3}, Order: x12Element{"PRF", 1}},
	"810": {Number: x12Element{"BIG", 2}, Date: x12Element{"BIG", 1}, Order: x12Element{"BIG", 4}},
	"820": {Number: x12Element{"TRN", 2}, Date: x12Element{"BPR", 16}, unnumbered: true},
}

// x12Content is a transaction set of an accepted type.
type x12Content struct{ ediSource }

// find returns the first segment that can have an element.
func (c x12Content) find(e x12Element) (edi.Segment, bool) {
	if e.tag != "" {
		for s := range c.Segments {
			if s.Tag == e.tag {
				return s, true
			}
		}
	}
	return edi.Segment{}, false
}

// x12Date reads a date with or without its century, and with any time after it. It returns "" if there is none.
func x12Date(value string) string {
	if len(value) == len("060102") {
		value = "20" + value
	}
	if len(value) < len("20060102") || !allDigits(value[:len("20060102")]) {
		return ""
	}
	return day(value)
}

func (c *checker) x12(doc *Document, content x12Content) {
	layout := content.x12
	required := cmp.Or(layout.Number, layout.Order)
	s, found := content.find(required)
	switch number := required.of(s); {
	case required.tag == "" || layout.unnumbered || number != "":
	case found:
		c.add(ruleRequired, placeIn(s, required.index), "the document's number", "none")
	default:
		c.add(ruleRequired, placeIn(content.Header(), 0), "the document's number in "+required.String(), "no "+required.tag)
	}
	doc.id, doc.orderID = layout.Number.of(s), layout.Order.of(s)
	if s.Tag != layout.Date.tag {
		s, found = content.find(layout.Date)
	}
	if layout.unnumbered && !found {
		c.add(ruleRequired, placeIn(content.Header(), 0), "the segment "+layout.Date.tag, "none")
	}
	if date := layout.Date.of(s); date != "" && x12Date(date) == "" {
		c.add(ruleDataType, placeIn(s, layout.Date.index), "a date such as 20260131", quote(date))
	}
}

func (c x12Content) references(yield func(string, place) bool) {
	for s := range c.Segments {
		if order := c.x12.Order.of(s); order != "" && !yield(order, placeIn(s, c.x12.Order.index)) {
			return
		}
	}
}

// An x12Line says where a segment that begins a line has its figures. Zero means nowhere.
type x12Line struct{ quantity, unit, price, basis, product int }

var x12Lines = map[string]x12Line{
	"PO1": {2, 3, 4, 5, 7}, "IT1": {2, 3, 4, 5, 7}, "POC": {3, 5, 6, 7, 9}, "LIN": {product: 3}, "RMR": {product: 2},
}

// beginsLine leaves out LIN where it only adds to a line. In a ship notice it is the line.
func (c x12Content) beginsLine(s edi.Segment) (x12Line, bool) {
	l, ok := x12Lines[s.Tag]
	return l, ok && (s.Tag != "LIN" || c.name == "856")
}

var x12Parties = map[string]fact{
	"SE": factSeller, "SU": factSeller, "VN": factSeller, "RE": factSeller, "PE": factSeller, "SF": factSeller,
	"BY": factBuyer, "BT": factBuyer, "PR": factBuyer,
}

func (c x12Content) facts(take func(fact, string), lines bool) {
	take(factType, c.name)
	sequence, release, revises := "", "", false
	for s := range c.Segments {
		take(factDate, x12Date(c.x12.Date.of(s)))
		take(factOrder, c.x12.Order.of(s))
		sequence, release = cmp.Or(sequence, c.x12.Sequence.of(s)), cmp.Or(release, c.x12.release.of(s))
		if lines {
			c.lineFacts(s, take)
		}
		switch s.Tag {
		case "BEG", "BSN":
			revises = c.revises(s.Value(1))
		case "BIG":
			if code := s.Value(7); code == "CR" || code == "CN" {
				take(factTypeCode, "381")
			}
		case "CUR":
			take(factCurrency, s.Value(2))
		case "N1":
			take(x12Parties[s.Value(1)], cmp.Or(s.Value(2), s.Value(4)))
		case "TDS":
			if total := new(report).impliedCents(s, 1); total.present {
				take(factTotal, total.String())
			}
		case "BPR":
			take(factTotal, s.Value(2))
		case "AMT":
			if isX12Total(s) {
				take(factTotal, s.Value(2))
			}
		}
	}
	if sequence == "" && c.needsSequence() || revises {
		sequence = sequenceOf(c.Document)
	} else if release != "" {
		sequence = release + "." + sequence
	}
	take(factSequence, sequence)
}

func isX12Total(amt edi.Segment) bool { return amt.Value(1) == "TT" || amt.Value(1) == "GV" }

func (c x12Content) lineFacts(s edi.Segment, take func(fact, string)) {
	l, begins := c.beginsLine(s)
	switch {
	case s.Tag == "RMR":
		take(factLine, "")
		take(factItemID, s.Value(l.product))
		take(factAmount, s.Value(4))
	case begins:
		take(factLine, "")
		take(factLineNumber, s.Value(1))
		for f, index := range map[fact]int{factQuantity: l.quantity, factUnit: l.unit, factPrice: l.price,
			factItemID: l.product} {
			if index != 0 {
				take(f, s.Value(index))
			}
		}
	case s.Tag == "SN1":
		take(factQuantity, s.Value(2))
		take(factUnit, s.Value(3))
	case s.Tag == "PID":
		take(factItem, s.Value(5))
	case s.Tag == "AMT" && s.Value(1) == "1":
		take(factAmount, s.Value(2))
	}
}
