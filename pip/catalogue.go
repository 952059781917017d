package pip

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"
)

//go:embed catalogue.yaml
var builtinYAML string

// A Catalogue is a set of PIPs.
type Catalogue struct {
	pips []*PIP
}

var builtin = sync.OnceValue(func() *Catalogue {
	c, err := parseCatalogue(builtinYAML)
	if err != nil {
		panic("pip: the embedded catalogue is broken: " + err.Error())
	}
	return c
})

// Builtin returns the PIPs that ship with SynService. All callers share them,
// so copy a PIP before changing it.
func Builtin() *Catalogue { return builtin() }

// Lookup finds a PIP by its code, in either letter case.
func (c *Catalogue) Lookup(code Code) (*PIP, error) {
	for _, p := range c.pips {
		if strings.EqualFold(string(p.Code), string(code)) {
			return p, nil
		}
	}
	known := make([]string, len(c.pips))
	for i, p := range c.pips {
		known[i] = string(p.Code)
	}
	return nil, fmt.Errorf("unknown PIP %s: use %s", quote(string(code)), oneOf(known))
}

// All returns the PIPs in the order of their definitions.
func (c *Catalogue) All() []*PIP { return slices.Clone(c.pips) }
