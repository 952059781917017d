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
	doc := &Document{content: ublContent(c.text)}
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
