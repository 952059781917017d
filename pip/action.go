package pip

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

// A family is a group of document formats. The values are the keys of a PIP's definition in YAML.
type family string

const (
	familyUBL        family = "ubl"
	familyRosettaNet family = "rosettanet"
	familyXML        family = "xml" // a user's own vocabulary
	familyJSON       family = "json"
	familyOpaque     family = "opaque"
)

// An action says which documents one direction of a PIP accepts.
type action struct {
	roots  []xmlRoot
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
	return map[family]string{familyUBL: "a UBL ", familyRosettaNet: "a RosettaNet ", familyXML: "an XML "}[r.family] + r.name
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
// also accepts its syntax, XML or JSON, since a malformed order would otherwise pass as opaque.
func (a *action) acceptsUnread(format string) bool {
	parsed := format == "xml" && len(a.roots) > 0 || format == "json" && a.json != nil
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
	if a.json != nil {
		names = append(names, "a JSON object")
	}
	if a.opaque {
		names = append(names, "opaque bytes")
	}
	return names
}

// An actionDefinition is the YAML form of a request or a response.
type actionDefinition struct {
	UBL        map[string][]string `yaml:"ubl"` // the required children, by root element
	RosettaNet map[string][]string `yaml:"rosettanet"`
	XML        []xmlDefinition     `yaml:"xml"`
	JSON       *jsonDefinition     `yaml:"json"`
	Opaque     *bool               `yaml:"opaque"`
	Only       []family            `yaml:"only"`
	XSD        fileList            `yaml:"xsd"`
	Kind       string              `yaml:"kind"`
}

type xmlDefinition struct {
	Root      string   `yaml:"root"`
	Namespace string   `yaml:"namespace"`
	ID        string   `yaml:"id"`
	Date      string   `yaml:"date"`
	Order     string   `yaml:"order"`
	Sequence  string   `yaml:"sequence"`
	Total     string   `yaml:"total"`
	Required  []string `yaml:"required"`
}

type jsonDefinition struct {
	Required []string `yaml:"required"`
	Schema   string   `yaml:"schema"`
}

// A fileList is one path, or a list of them.
type fileList []string

func (l *fileList) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = fileList{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

var (
	localName = regexp.MustCompile(`^[\pL_][\pL\pM\pN._-]*$`)
	dtdPrefix = regexp.MustCompile(`^Pip\d[A-Z]\d+`)
)

// apply returns a copy of old with the definition applied. Old is nil for a new action.
func (d *actionDefinition) apply(old *action, code Code, at yamlfile.Place, dir string) (*action, error) {
	if d == nil {
		return old, nil
	}
	if err := errors.Join(at.Key("xml").CheckInvisibles(), at.Key("json").Key("required").CheckInvisibles()); err != nil {
		return nil, err
	}
	a := *cmp.Or(old, new(action))
	a.roots = slices.Clone(a.roots)
	err := cmp.Or(d.applyRoots(&a, code, at), d.JSON.apply(&a, at.Key("json"), dir))
	if err != nil {
		return nil, err
	}
	if d.Kind != "" {
		if a.kind, err = ParseKind(d.Kind); err != nil {
			return nil, at.Key("kind").Wrap(err)
		}
	}
	if d.Opaque != nil {
		a.opaque = *d.Opaque
	}
	if err := d.applyOnly(&a, at.Key("only")); err != nil {
		return nil, err
	}
	if a.accepted() == nil {
		return nil, at.Errorf(`this action accepts no document: add ubl, rosettanet, xml, "json: {}" or "opaque: true"`)
	}
	return &a, d.applyXSD(&a, at.Key("xsd"), dir)
}

func (d *jsonDefinition) apply(a *action, at yamlfile.Place, dir string) (err error) {
	if d == nil {
		return nil
	}
	a.json = new(*cmp.Or(a.json, new(jsonShape)))
	if d.Required != nil {
		a.json.required = d.Required
	}
	if d.Schema != "" {
		a.json.schema, err = loadJSONSchema(resolve(dir, d.Schema))
	}
	return at.Key("schema").Wrap(err)
}

func (d *actionDefinition) applyXSD(a *action, at yamlfile.Place, dir string) error {
	if d.XSD != nil {
		a.xsds = nil
	}
	for i, file := range d.XSD {
		x, err := loadXSD(resolve(dir, file))
		switch {
		case err != nil:
			return at.Index(i).Wrap(err)
		case !slices.ContainsFunc(a.roots, x.describes):
			const format = "%s describes the namespace %q, and this action accepts %s: name the schema of one of those"
			return at.Index(i).Errorf(format, file, x.namespace, oneOf(a.accepted()))
		case slices.ContainsFunc(a.xsds, func(other *xsd) bool { return other.namespace == x.namespace }):
			const format = "%s is a second schema for the namespace %q: name one that includes both"
			return at.Index(i).Errorf(format, file, x.namespace)
		}
		a.xsds = append(a.xsds, x)
	}
	return nil
}

// resolve makes a path absolute where it can, since the process may change its working directory later.
func resolve(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func (d *actionDefinition) applyRoots(a *action, code Code, at yamlfile.Place) error {
	for _, name := range slices.Sorted(maps.Keys(d.UBL)) {
		if err := checkNames(append([]string{name}, d.UBL[name]...)); err != nil {
			return at.Key("ubl").Key(name).Wrap(err)
		}
		a.putRoot(xmlRoot{family: familyUBL, name: name, namespace: ublNamespace(name), required: d.UBL[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(d.RosettaNet)) {
		if err := checkRoot(name, d.RosettaNet[name]); err != nil {
			return at.Key("rosettanet").Key(name).Wrap(err)
		}
		// The name may carry its own prefix, such as Pip3A4, so that a user's PIP can accept the documents of another.
		prefix := cmp.Or(dtdPrefix.FindString(name), "Pip"+string(code))
		short := strings.TrimPrefix(name, prefix)
		a.putRoot(xmlRoot{family: familyRosettaNet, name: short, dtdName: prefix + short, required: d.RosettaNet[name]})
	}
	for i, x := range d.XML {
		at := at.Key("xml").Index(i)
		if x.Root == "" {
			return at.Errorf("this XML document has no root: add the name of its outermost element, such as root: StockReport")
		}
		required := x.Required
		if x.ID != "" && !slices.Contains(required, x.ID) {
			required = append(required, x.ID)
		}
		stated := vocabulary{x.Date: factDate, x.Order: factOrder, x.Sequence: factSequence, x.Total: factTotal}
		delete(stated, "")
		if err := checkRoot(x.Root, slices.Concat(required, slices.Sorted(maps.Keys(stated)))); err != nil {
			return at.Wrap(err)
		}
		a.putRoot(xmlRoot{
			family: familyXML, name: x.Root, namespace: x.Namespace, required: required, id: x.ID,
			vocabulary: vocabulary{}.at("", stated),
		})
	}
	return nil
}

func (d *actionDefinition) applyOnly(a *action, at yamlfile.Place) error {
	if d.Only == nil {
		return nil
	}
	for i, f := range d.Only {
		if !slices.Contains([]family{familyUBL, familyRosettaNet, familyXML, familyJSON, familyOpaque}, f) {
			return at.Index(i).Errorf("unknown family %s: use ubl, rosettanet, xml, json or opaque", quote(string(f)))
		}
	}
	a.roots = slices.DeleteFunc(a.roots, func(r xmlRoot) bool { return !slices.Contains(d.Only, r.family) })
	if !slices.Contains(d.Only, familyJSON) {
		a.json = nil
	}
	a.opaque = a.opaque && slices.Contains(d.Only, familyOpaque)
	return nil
}

func checkRoot(name string, paths []string) error {
	names := []string{name}
	for _, path := range paths {
		names = append(names, strings.Split(path, "/")...)
	}
	return checkNames(names)
}

func checkNames(names []string) error {
	for _, name := range names {
		if !localName.MatchString(name) {
			const hint = "write it without a prefix or a leading /, such as IssueDate"
			return fmt.Errorf("%s is not an element's name: %s", quote(name), hint)
		}
	}
	return nil
}
