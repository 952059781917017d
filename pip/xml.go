package pip

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// xml performs base validation of an XML document. The root element decides which family it belongs to.
func (c *checker) xml(ctx context.Context) (*Document, error) {
	s, root := xmlscan.Open(c.text)
	if isEnvelope(root) && c.action.root(root.Space, root.Local) == nil {
		content := c.unwrap(s, root)
		if content == "" {
			return nil, nil
		}
		c.text = content
		s, root = xmlscan.Open(content)
	}
	var doc *Document
	accepted := c.action.root(root.Space, root.Local)
	switch {
	case accepted == nil:
		c.wrongRoot(root, place{s.Path(), root.Offset})
	case accepted.family == familyUBL:
		doc = c.ubl(s, root, accepted.required)
	case accepted.family == familyRosettaNet:
		doc = c.rosettaNet(s, root, accepted.required)
	case accepted.family == familyCII:
		doc = &Document{id: c.fields(s, root, ciiRules), content: ciiContent(c.text), source: &xmlSource{c.text, ciiVocabulary}}
	default:
		doc = &Document{id: c.fields(s, root, fieldRules{id: accepted.id, required: accepted.required})}
		doc.source = &xmlSource{c.text, accepted.vocabulary}
	}
	if !c.wellFormed(s) {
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

// wellFormed reads the rest of the text.
func (c *checker) wellFormed(s *xmlscan.Scanner) bool {
	err := s.Finish()
	if err == nil {
		return true
	}
	rule := ruleWellFormed
	if err.Limit {
		rule = ruleLimit
	}
	c.replaceAll(rule, place{s.Path(), err.Offset}, err.Expected, err.Found)
	return false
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

// A walker visits elements, and tracks each one's path of local names below the root. It ignores namespaces, for
// vocabularies whose elements are in many or in none.
type walker struct {
	*xmlscan.Scanner
	path  []byte
	visit func(xmlscan.Element) // calls descend or Content to visit the children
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

// fieldRules are the rules of base validation for a vocabulary that is read with a walker.
type fieldRules struct {
	id       string // the path of the id, which is one of required, or ""
	header   string // if not "", id is required only of a document that has this element
	required []string
	types    map[string]*dataType // by local name or required path, for elements without children
}

// fields checks the elements below root, which s has just entered, and returns the document's id.
func (c *checker) fields(s *xmlscan.Scanner, root xmlscan.Element, rules fieldRules) (id string) {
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
		if t == nil {
			t = rules.types[string(w.path)]
		}
		value, simple := w.Content(w.enter)
		isID := string(w.path) == rules.id
		switch {
		case isID && seen[i]:
			c.add(ruleOnce, childPlace(s, el), "one "+el.Local, "a second")
		case i >= 0 && value == "" && (simple || isID):
			c.add(ruleRequired, childPlace(s, el), "a value", "none")
		case isID:
			id = strings.Clone(value)
		case t != nil && simple && !t.valid(value) && !c.omitIfFull():
			c.add(ruleDataType, childPlace(s, el), t.expected, quote(value))
		}
		if i >= 0 {
			seen[i] = true
		}
	}
	w.descend()
	for i, path := range rules.required {
		optional := path == rules.id && !needsID
		if !seen[i] && !optional && slices.Index(rules.required, path) == i {
			c.add(ruleRequired, place{"/" + root.Local, root.Offset}, "the element "+path, "none")
		}
	}
	return id
}
