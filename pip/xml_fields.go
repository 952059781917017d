package pip

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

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
	types    map[string]*dataType // by local name, for elements without children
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
