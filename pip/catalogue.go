package pip

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

//go:embed catalogue.yaml
var builtinYAML []byte

// A Catalogue is a set of PIPs.
type Catalogue struct {
	pips []*PIP
}

var builtin = sync.OnceValue(func() *Catalogue {
	c, err := new(Catalogue).Extend(builtinYAML, "")
	if err != nil {
		panic("pip: the embedded catalogue is broken: " + err.Error())
	}
	return c
})

// Builtin returns the PIPs that ship with SynService. All callers share them, so copy a PIP before changing it.
func Builtin() *Catalogue { return builtin() }

// Lookup finds a PIP by its code, in either letter case.
func (c *Catalogue) Lookup(code Code) (*PIP, error) {
	if i := c.index(code); i >= 0 {
		return c.pips[i], nil
	}
	var known []Code
	for _, p := range c.pips {
		known = append(known, p.Code)
	}
	return nil, fmt.Errorf("unknown PIP %s: use %s", quote(string(code)), oneOf(known))
}

func (c *Catalogue) index(code Code) int {
	return slices.IndexFunc(c.pips, func(p *PIP) bool { return strings.EqualFold(string(p.Code), string(code)) })
}

// All returns the PIPs in the order of their definitions.
func (c *Catalogue) All() []*PIP { return slices.Clone(c.pips) }

// Extend returns a new catalogue with c's PIPs and the entries under the top-level key "pips" of a YAML file. It
// ignores other top-level keys. An entry with a known code changes only the keys that it has, and an entry with a new
// code defines a PIP.
//
// Extend compiles the schemas, and resolves relative paths to them against dir. Each error reads "line N: cause: remedy".
func (c *Catalogue) Extend(file []byte, dir string) (*Catalogue, error) {
	entries, root, err := yamlfile.Decode[catalogueFile](file)
	if err := cmp.Or(err, root.CheckLookalikes()); err != nil {
		return nil, err
	}
	extended := &Catalogue{pips: c.All()}
	given := map[Code]bool{}
	var errs []error
	for i, entry := range entries.PIPs {
		at := root.Key("pips").Index(i)
		code, err := entry.code(at)
		switch {
		case err != nil:
		case given[code]:
			err = at.Errorf("PIP %s has a second entry here: merge the two", code)
		default:
			given[code] = true
			err = extended.put(code, entry, at, dir)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return extended, nil
}

func (c *Catalogue) put(code Code, entry *definition, at yamlfile.Place, dir string) error {
	i := c.index(code)
	if i < 0 {
		i = len(c.pips)
		c.pips = append(c.pips, &PIP{Code: code, Limits: defaultLimits})
	}
	changed := *c.pips[i]
	c.pips[i] = &changed
	return entry.apply(&changed, at, dir)
}
