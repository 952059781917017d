package pip

import (
	"github.com/synservice/synservice/internal/base/xmlscan"
)

// Matching returns the PIPs whose request may be a document of this type, for a document that has come without one.
// Those that would read it are in typed, and those that would take it as opaque bytes are in opaque. It validates nothing.
func (c *Catalogue) Matching(body []byte) (typed, opaque []*PIP) {
	format, reads := Extension(body), func(*action) bool { return false }
	switch text, _ := decode(body); format { // Check reports what is wrong with it
	case "json":
		reads = func(a *action) bool { return a.json != nil }
	case "xml":
		s, root := xmlscan.Open(text)
		inner := root
		if isEnvelope(root) {
			for inner = range s.Children() {
				if inner.Space != envelopeNamespace {
					break
				}
			}
		}
		reads = func(a *action) bool {
			return a.root(root.Space, root.Local) != nil || a.root(inner.Space, inner.Local) != nil
		}
	case "edi":
		file, _ := readEDI(body, text)
		reads = func(a *action) bool {
			_, accepted := file.count(a)
			return accepted > 0
		}
	}
	for _, p := range c.pips {
		if reads(p.request) {
			typed = append(typed, p)
		} else if p.request.acceptsUnread(format) || p.request.opaque && format == "edi" {
			opaque = append(opaque, p)
		}
	}
	return typed, opaque
}
