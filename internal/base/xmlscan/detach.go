package xmlscan

import (
	"fmt"
	"slices"
	"strings"
)

// Detach leaves the element just entered, and returns it as a text of its own. That has the same DOCTYPE, declares the
// namespaces that the element had inherited, and keeps each element on its line.
func (s *Scanner) Detach() string {
	depth := len(s.open)
	el, root := s.open[depth-1], s.open[0]
	var inherited strings.Builder
	for i, n := range s.namespaces[:el.namespaces] {
		if !slices.ContainsFunc(s.namespaces[i+1:], func(later namespace) bool { return later.prefix == n.prefix }) {
			fmt.Fprintf(&inherited, ` %s="%s"`, strings.TrimSuffix("xmlns:"+n.prefix, ":"), escape.Replace(n.uri))
		}
	}
	s.leave(depth)
	if s.err != nil {
		return ""
	}
	nameEnd := el.Offset + len("<") + len(el.name)
	lines := strings.Repeat("\n", strings.Count(s.text[root.Offset:el.Offset], "\n"))
	return s.text[:root.Offset] + lines + s.text[el.Offset:nameEnd] + inherited.String() + s.text[nameEnd:s.pos]
}

var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", `"`, "&quot;", "\n", "&#10;")
