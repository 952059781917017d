package pip

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// xml picks the family by the root element.
func (c *check) xml(ctx context.Context) (*Document, error) {
	s, root := xmlscan.Open(c.text)
	var doc *Document
	form := c.action.root(root.Space, root.Local)
	switch {
	case form == nil:
		c.wrongRoot(root, place{s.Path(), root.Offset})
	case form.family == familyUBL:
		doc = c.ubl(s, root, form.required)
	case form.family == familyRosettaNet:
		doc = c.rosettaNet(s, root, form.required)
	default:
		doc = &Document{id: c.fields(s, root, fieldRules{id: form.id, required: form.required})}
	}
	if err := s.Finish(); err != nil {
		rule := ruleWellFormed
		if err.Limit {
			rule = ruleLimit
		}
		c.only(rule, place{s.Path(), err.Offset}, err.Expected, err.Found)
		return nil, nil
	}
	if c.err() != nil {
		return doc, nil
	}
	schema := c.action.xsd(*form, root.Space)
	if schema == nil {
		return doc, nil
	}
	// Whoever asks for a schema has a strict parser. xmllint cannot tell, since it gets no declaration.
	if rest := strings.TrimLeft(c.text, whiteSpace); len(rest) < len(c.text) && declarationStart.MatchString(rest) {
		c.add(ruleWellFormed, place{}, "the XML declaration at the very start, since an XSD applies", "white space before it")
		return doc, nil
	}
	return doc, schema.validate(ctx, &c.report)
}

func (c *check) wrongRoot(root xmlscan.Element, at place) {
	for _, r := range c.action.roots {
		if expected := r.namespaceOf(root.Local); expected != "" {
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

// namespaceOf says where an element of this name belongs, or "" if r has no such name.
func (r *xmlRoot) namespaceOf(name string) string {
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

// A walker goes through elements by the local names of their paths below the
// root. It serves vocabularies whose children are in many namespaces, or none.
type walker struct {
	*xmlscan.Scanner
	path  []byte
	visit func(xmlscan.Element) // goes deeper by calling descend or content
}

func (w *walker) enter(el xmlscan.Element) {
	parent := len(w.path)
	if parent > 0 {
		w.path = append(w.path, '/')
	}
	w.path = append(w.path, el.Local...)
	w.visit(el)
	w.path = w.path[:parent]
}

func (w *walker) descend() {
	for el := range w.Children() {
		w.enter(el)
	}
}

// content returns the current element's text, or else visits its children.
func (w *walker) content() (text string, simple bool) { return w.Content(w.enter) }

// fieldRules are base validation for such a vocabulary.
type fieldRules struct {
	id       string // one of required, or ""
	header   string // if not "", id is required only of a document that has this element
	required []string
	types    map[string]*dataType // by local name, for elements without children
}

// fields checks what is below root, which s has just entered, and returns the id.
func (c *check) fields(s *xmlscan.Scanner, root xmlscan.Element, rules fieldRules) (id string) {
	seen := make([]bool, len(rules.required))
	needsID := rules.header == ""
	w := &walker{Scanner: s}
	w.visit = func(el xmlscan.Element) {
		needsID = needsID || string(w.path) == rules.header
		i := slices.IndexFunc(rules.required, func(path string) bool { return path == string(w.path) })
		t := rules.types[el.Local]
		if i < 0 && t == nil {
			w.descend()
			return
		}
		value, simple := w.content()
		isID := string(w.path) == rules.id
		switch {
		case isID && seen[i]:
			c.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
		case i >= 0 && value == "" && (simple || isID):
			c.add(ruleRequired, childPlace(s, el), "a value", "none")
		case isID:
			id = strings.Clone(value)
		case t != nil && simple && !t.valid(value) && !c.omit():
			c.add(ruleDataType, childPlace(s, el), t.expected, quote(value))
		}
		if i >= 0 {
			seen[i] = true
		}
	}
	w.descend()
	for i, path := range rules.required {
		if !seen[i] && (needsID || path != rules.id) && !slices.Contains(rules.required[:i], path) {
			c.add(ruleRequired, place{"/" + root.Local, root.Offset}, "the element "+path, "none")
		}
	}
	return id
}
