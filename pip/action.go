package pip

import (
	"regexp"
	"slices"
)

// A family is a group of document formats. The values are the keys of a PIP's definition in YAML.
type family string

const (
	familyUBL        family = "ubl"
	familyRosettaNet family = "rosettanet"
	familyXML        family = "xml" // a user's own vocabulary
	familyCII        family = "cii"
	familyX12        family = "x12"
	familyEDIFACT    family = "edifact"
	familyJSON       family = "json"
	familyOpaque     family = "opaque"
)

// An action says which documents one direction of a PIP accepts.
type action struct {
	roots  []xmlRoot
	edi    []ediType
	json   *jsonShape
	opaque bool
	xsds   []*xsd
	kind   Kind
}

// An xmlRoot is one accepted type of XML document.
type xmlRoot struct {
	family     family
	name       string
	namespace  string     // "" for RosettaNet, whose namespaces carry a version
	dtdName    string     // the name in RosettaNet's DTDs, which came before the schemas of V11
	required   []string   // paths below the root; for UBL, only names of its children
	id         string     // the path of the id, in a user's own vocabulary
	vocabulary vocabulary // likewise
}

type jsonShape struct {
	required []string // fields of the outermost object
	schema   *jsonSchema
}

var v11Namespace = regexp.MustCompile(`^urn:rosettanet:specification:interchange:([^:]+):xsd:schema:\d+(\.\d+)+$`)

// nameIn returns the root element's name in a namespace, or "" if the root does not belong to that namespace.
func (r *xmlRoot) nameIn(namespace string) string {
	switch {
	case r.family != familyRosettaNet && namespace == r.namespace:
		return r.name
	case r.family != familyRosettaNet:
		return ""
	case namespace == "":
		return r.dtdName
	}
	if m := v11Namespace.FindStringSubmatch(namespace); m != nil && m[1] == r.name {
		return r.name
	}
	return ""
}

func (r *xmlRoot) String() string {
	articles := map[family]string{
		familyUBL: "a UBL ", familyRosettaNet: "a RosettaNet ", familyCII: "a CII ", familyXML: "an XML ",
	}
	return articles[r.family] + r.name
}

// root returns nil if the action does not accept this root element.
func (a *action) root(namespace, name string) *xmlRoot {
	for i := range a.roots {
		if r := &a.roots[i]; name != "" && r.nameIn(namespace) == name {
			return r
		}
	}
	return nil
}

// acceptsUnread reports whether a document with this [Extension] is accepted as opaque bytes. It is not if the action
// also accepts its syntax, XML, JSON or EDI, since a malformed order would otherwise pass as opaque.
func (a *action) acceptsUnread(format string) bool {
	parsed := format == "xml" && len(a.roots) > 0 || format == "json" && a.json != nil || format == "edi" && len(a.edi) > 0
	return a.opaque && !parsed
}

// putRoot adds a root, or replaces the one of that name.
func (a *action) putRoot(r xmlRoot) {
	i := slices.IndexFunc(a.roots, func(old xmlRoot) bool {
		return old.family == r.family && old.namespace == r.namespace && old.name == r.name
	})
	if i < 0 {
		a.roots = append(a.roots, r)
	} else {
		a.roots[i] = r
	}
}

// accepted describes the accepted documents, for messages.
func (a *action) accepted() (names []string) {
	for _, r := range a.roots {
		names = append(names, r.String())
	}
	for _, t := range a.edi {
		names = append(names, t.String())
	}
	if a.json != nil {
		names = append(names, "a JSON object")
	}
	if a.opaque {
		names = append(names, "opaque bytes")
	}
	return names
}
