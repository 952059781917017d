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

	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/yamlfile"
)

// An actionDefinition is the YAML form of a request or a response.
type actionDefinition struct {
	UBL        map[string][]string `yaml:"ubl"` // the required children, by root element
	RosettaNet map[string][]string `yaml:"rosettanet"`
	XML        []xmlDefinition     `yaml:"xml"`
	CII        *bool               `yaml:"cii"`
	X12        x12Definition       `yaml:"x12"`
	EDIFACT    []string            `yaml:"edifact"`
	JSON       *jsonDefinition     `yaml:"json"`
	Opaque     *bool               `yaml:"opaque"`
	Only       []family            `yaml:"only"`
	XSD        yamlfile.OneOrMore  `yaml:"xsd"`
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
	err := cmp.Or(d.applyRoots(&a, code, at), d.applyEDI(&a, at), d.JSON.apply(&a, at.Key("json"), dir))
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
		return nil,
			at.Errorf(`this action accepts no document: add ubl, rosettanet, xml, x12, edifact, "json: {}" or "opaque: true"`)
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
	if d.CII != nil {
		a.roots = slices.DeleteFunc(a.roots, func(r xmlRoot) bool { return r.family == familyCII })
		if *d.CII {
			a.putRoot(xmlRoot{family: familyCII, name: ciiRoot, namespace: ciiNamespace})
		}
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
		known := []family{familyUBL, familyRosettaNet, familyCII, familyXML, familyX12, familyEDIFACT, familyJSON, familyOpaque}
		if !slices.Contains(known, f) {
			return at.Index(i).Errorf("unknown family %s: use %s", quote(string(f)), oneOf(known))
		}
	}
	a.roots = slices.DeleteFunc(a.roots, func(r xmlRoot) bool { return !slices.Contains(d.Only, r.family) })
	a.edi = slices.DeleteFunc(a.edi, func(t ediType) bool { return !slices.Contains(d.Only, t.family()) })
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

// An x12Definition is a list of transaction sets, or a mapping that gives each its layout.
type x12Definition map[string]x12Layout

func (d *x12Definition) UnmarshalYAML(unmarshal func(any) error) error {
	var names []string
	if unmarshal(&names) != nil {
		return unmarshal((*map[string]x12Layout)(d))
	}
	*d = x12Definition{}
	for _, name := range names {
		(*d)[name] = x12Layout{}
	}
	return nil
}

var x12Name, edifactName = regexp.MustCompile(`^\d{3}$`), regexp.MustCompile(`^[A-Z]{6}$`)

func (d *actionDefinition) applyEDI(a *action, at yamlfile.Place) error {
	a.edi = slices.Clone(a.edi)
	put := func(t ediType) {
		t.kind = kindOfType(t.name)
		a.edi = append(slices.DeleteFunc(a.edi, func(old ediType) bool { return old.name == t.name }), t)
	}
	for _, name := range slices.Sorted(maps.Keys(d.X12)) {
		if !x12Name.MatchString(name) {
			return at.Key("x12").Errorf("%s is not a transaction set: write its three digits, such as 850", quote(name))
		}
		put(ediType{syntax: edi.X12, name: name, x12: cmp.Or(d.X12[name], x12Layouts[name])})
	}
	for i, name := range d.EDIFACT {
		if !edifactName.MatchString(strings.ToUpper(name)) {
			return at.Key("edifact").Index(i).Errorf("%s is not a message type: write its six letters, such as ORDERS",
				quote(name))
		}
		put(ediType{syntax: edi.EDIFACT, name: strings.ToUpper(name)})
	}
	return nil
}
