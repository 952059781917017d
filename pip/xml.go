package pip

import (
	"context"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// xml performs base validation of an XML document. The root element decides which family it belongs to.
func (c *checker) xml(ctx context.Context) (*Document, error) {
	s, root := xmlscan.Open(c.text)
	var doc *Document
	accepted := c.action.root(root.Space, root.Local)
	switch {
	case accepted == nil:
		c.wrongRoot(root, place{s.Path(), root.Offset})
	case accepted.family == familyUBL:
		doc = c.ubl(s, root, accepted.required)
	case accepted.family == familyRosettaNet:
		doc = c.rosettaNet(s, root, accepted.required)
	default:
		doc = &Document{id: c.fields(s, root, fieldRules{id: accepted.id, required: accepted.required})}
	}
	if err := s.Finish(); err != nil {
		rule := ruleWellFormed
		if err.Limit {
			rule = ruleLimit
		}
		c.replaceAll(rule, place{s.Path(), err.Offset}, err.Expected, err.Found)
		return nil, nil
	}
	if c.err() != nil {
		return doc, nil
	}
	schema := c.action.xsd(*accepted, root.Space)
	if schema == nil {
		return doc, nil
	}
	// An XSD implies a strict parser downstream. xmllint cannot check this, since it gets the text without its declaration.
	if rest := strings.TrimLeft(c.text, whiteSpace); len(rest) < len(c.text) && declarationStart.MatchString(rest) {
		c.add(ruleWellFormed, place{}, "the XML declaration at the very start, since an XSD applies", "white space before it")
		return doc, nil
	}
	return doc, schema.validate(ctx, &c.report)
}

func (c *checker) wrongRoot(root xmlscan.Element, at place) {
	for _, r := range c.action.roots {
		if expected := r.expectedNamespace(root.Local); expected != "" {
			found := "none"
			if root.Space != "" {
				found = fmt.Sprintf("%.*q", maxFieldRunes, root.Space)
			}
			c.add(ruleDocumentType, at, expected, found)
			return
		}
	}
	switch {
	case isUBL(root):
		c.wrongType(at, "a UBL "+root.Local)
	case v11Namespace.MatchString(root.Space), dtdPrefix.MatchString(root.Local):
		c.wrongType(at, "a RosettaNet "+root.Local)
	default:
		c.wrongType(at, "XML with the root element "+root.Local)
	}
}

// expectedNamespace describes the namespace that a root element of this name must have, or is "" if r has another name.
func (r *xmlRoot) expectedNamespace(name string) string {
	switch {
	case name == "" || name != r.name && name != r.dtdName:
		return ""
	case r.family == familyRosettaNet && name == r.name:
		return "the namespace urn:rosettanet:specification:interchange:" + name + ":xsd:schema:NN.NN"
	case r.namespace == "":
		return "no namespace"
	}
	return "the namespace " + r.namespace
}
