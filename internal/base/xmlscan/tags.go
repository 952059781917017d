package xmlscan

import (
	"slices"
	"strings"
)

type namespace struct {
	prefix, uri string
	id          int // the same for equal URIs, and cheaper to compare than they are
}

// The predefined namespaces have ids below 1, which is where those of declared namespaces start.
var (
	noNamespace    = namespace{}
	xmlNamespace   = namespace{"xml", "http://www.w3.org/XML/1998/namespace", -1}
	xmlnsNamespace = namespace{"xmlns", "http://www.w3.org/2000/xmlns/", -2}
)

type attribute struct {
	prefix, local, value string
	space                int
}

func (s *Scanner) startTag() bool {
	start, inScope := s.pos, len(s.namespaces)
	if len(s.open) == MaxDepth {
		s.exceed(start, MaxDepth, "levels of nesting")
		return false
	}
	s.pos++
	prefix, local := s.qualifiedName()
	name := s.text[start+1 : s.pos]
	s.attributes = s.attributes[:0]
	for s.err == nil {
		spaced := s.skipSpace()
		if s.accept(">") {
			break
		}
		if s.accept("/>") {
			s.selfClosed = true
			break
		}
		if !spaced {
			s.unexpected(`">" or a space`)
			break
		}
		s.attribute()
	}
	space := s.resolve(prefix, start).uri
	s.checkAttributes(start)
	if s.err != nil {
		s.selfClosed = false
		return false
	}
	s.open = append(s.open, frame{Element{space, local, start}, name, inScope})
	return true
}

func (s *Scanner) endTag() {
	start, name := s.pos, s.open[len(s.open)-1].name
	s.pos += len("</")
	if s.accept(name) {
		s.skipSpace()
		if s.accept(">") {
			s.pop()
			return
		}
	}
	s.pos = start
	s.unexpected("</" + name + ">")
}

func (s *Scanner) attribute() {
	start := s.pos
	if len(s.attributes) == maxAttributes {
		s.exceed(start, maxAttributes, "attributes on an element")
		return
	}
	var a attribute
	a.prefix, a.local = s.qualifiedName()
	s.skipSpace()
	if !s.accept("=") {
		s.unexpected(`"=" after an attribute's name`)
		return
	}
	s.skipSpace()
	offset := s.pos + 1
	raw := s.quoted()
	if i := strings.IndexByte(raw, '<'); i >= 0 {
		s.fail(offset+i, `"&lt;" in an attribute`, `"<"`)
	}
	var value collector
	s.unescape(raw, offset, &value)
	a.value = value.String()
	s.attributes = append(s.attributes, a)

	switch {
	case a.prefix == "" && a.local == "xmlns":
		s.declare("", a.value, start)
	case a.prefix == "xmlns" && a.value == "":
		s.fail(start, "a namespace for the prefix "+a.local, "an empty one")
	case a.prefix == "xmlns":
		s.declare(a.local, a.value, start)
	}
}

func (s *Scanner) declare(prefix, uri string, offset int) {
	if len(s.namespaces) == maxNamespaces {
		s.exceed(offset, maxNamespaces, "namespace declarations in scope")
	}
	s.namespaces = append(s.namespaces, namespace{prefix: prefix, uri: uri})
	first := slices.IndexFunc(s.namespaces, func(n namespace) bool { return n.uri == uri })
	s.namespaces[len(s.namespaces)-1].id = first + 1
}

func (s *Scanner) resolve(prefix string, offset int) namespace {
	for i := len(s.namespaces) - 1; i >= 0; i-- {
		if s.namespaces[i].prefix == prefix {
			return s.namespaces[i]
		}
	}
	if prefix == "xml" {
		return xmlNamespace
	}
	if prefix != "" {
		s.fail(offset, "a declaration xmlns:"+prefix, "none")
	}
	return noNamespace
}

// checkAttributes refuses duplicate attributes. It runs after the whole tag has been read, since a prefix may be
// declared after its use, and two prefixes may stand for one namespace.
func (s *Scanner) checkAttributes(offset int) {
	for i := range s.attributes {
		a := &s.attributes[i]
		if a.prefix == "xmlns" {
			a.space = xmlnsNamespace.id
		} else if a.prefix != "" {
			a.space = s.resolve(a.prefix, offset).id
		}
		for _, b := range s.attributes[:i] {
			if a.local == b.local && a.space == b.space {
				s.fail(offset, "each attribute once", a.local+" twice")
				return
			}
		}
	}
}
