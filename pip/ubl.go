package pip

import (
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

// ublChildren leaves out the elements of other vocabularies, such as extensions.
func ublChildren(s *xmlscan.Scanner) iter.Seq[xmlscan.Element] {
	return func(yield func(xmlscan.Element) bool) {
		for el := range s.Children() {
			if (el.Space == ublBasic || el.Space == ublAggregate) && !yield(el) {
				return
			}
		}
	}
}

// ublType needs no schema, since UBL ends each field's name with its type.
// It returns nil for text, codes and ids.
func ublType(name string) *dataType {
	is := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	switch {
	case name == "TimeAmount": // text, and the one exception in UBL 2.1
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

// ubl checks the children of root, which s has just entered.
func (c *check) ubl(s *xmlscan.Scanner, root xmlscan.Element, required []string) *Document {
	doc := &Document{content: ublContent(c.text)}
	seen := make([]bool, len(required))
	for el := range ublChildren(s) {
		i := slices.Index(required, el.Local)
		isID := el.Local == "ID"
		if el.Space == ublBasic && (i >= 0 || isID) {
			switch value := c.ublValue(s, el); {
			case isID && doc.id != "", i >= 0 && seen[i] && el.Local == "IssueDate":
				c.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
			case value == "" && i >= 0 && ublType(el.Local) == nil:
				c.add(ruleRequired, childPlace(s, el), "a value", "none")
			case isID:
				doc.id = strings.Clone(value)
			}
		} else if c.ublElement(s, el); isID || ublType(el.Local) != nil {
			continue // a field's name in the aggregates' namespace is not that field
		}
		if i >= 0 {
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
func (c *check) ublElement(s *xmlscan.Scanner, el xmlscan.Element) {
	if el.Space == ublAggregate {
		for child := range ublChildren(s) {
			c.ublElement(s, child)
		}
	} else if ublType(el.Local) != nil {
		c.ublValue(s, el)
	}
}

// ublValue reads a field, and checks its data type.
func (c *check) ublValue(s *xmlscan.Scanner, el xmlscan.Element) string {
	value, simple := s.Text()
	// A path can be long, so it is built only for a finding that will be kept.
	if t := ublType(el.Local); t != nil && !t.valid(value) && !c.omit() {
		found := quote(value)
		if !simple {
			found = "child elements"
		}
		c.add(ruleDataType, childPlace(s, el), t.expected, found)
	}
	return value
}

// childPlace is the place of an element that s has just left.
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
			if id, _ := s.Text(); !yield(id, childPlace(s, field)) {
				return
			}
		}
	}
}
