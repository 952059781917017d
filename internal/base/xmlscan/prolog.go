package xmlscan

import (
	"regexp"
	"strings"
)

var declaration = regexp.MustCompile(`^<\?xml\s+version\s*=\s*("1\.\d+"|'1\.\d+')` +
	`(\s+encoding\s*=\s*("[\w.:-]+"|'[\w.:-]+'))?` +
	`(\s+standalone\s*=\s*("yes"|"no"|'yes'|'no'))?\s*\?>`)

// prolog reads up to the root element. Unlike the standard, it allows white space before the XML declaration, because
// templates often leave some there.
func (s *Scanner) prolog() {
	s.skipSpace()
	if end := strings.Index(s.text[s.pos:], "?>"); end >= 0 && declaration.MatchString(s.text[s.pos:s.pos+end+2]) {
		s.pos += end + 2
	}
	s.skipMisc()
	if s.accept("<!DOCTYPE") {
		s.doctype()
		s.skipMisc()
	}
	if !s.at("<") {
		s.unexpected("a root element")
	}
}

// skipMisc skips what may stand outside the root element.
func (s *Scanner) skipMisc() {
	for s.err == nil {
		s.skipSpace()
		switch {
		case s.at("<!--"):
			s.comment()
		case s.at("<?"):
			s.instruction()
		default:
			return
		}
	}
}

// doctype finds the end of a DOCTYPE, and interprets only its entities.
func (s *Scanner) doctype() {
	for subset := false; s.err == nil; {
		switch {
		case s.pos == len(s.text):
			s.unexpected("the end of the DOCTYPE")
		case s.at(`"`), s.at("'"):
			s.quoted()
		case s.at("<!--"):
			s.comment()
		case s.at("<?"):
			s.instruction()
		case subset && s.accept("<!ENTITY"):
			s.declareEntity()
		case s.accept("["):
			subset = true
		case s.accept("]"):
			subset = false
		case !subset && s.accept(">"):
			return
		default:
			s.pos++
		}
	}
}

func (s *Scanner) comment() {
	if !s.accept("<!--") {
		s.unexpected("a comment or a CDATA section")
		return
	}
	s.readThrough("--")
	if !s.accept(">") {
		s.unexpected(`">" after "--" in a comment`)
	}
}

func (s *Scanner) instruction() {
	start := s.pos
	s.pos += len("<?")
	if strings.EqualFold(s.name(), "xml") {
		s.pos = start
		s.unexpected(`<?xml version="1.0" encoding="..."?>, and only at the start`)
	}
	if !s.skipSpace() && !s.at("?>") {
		s.unexpected(`"?>" or a space`)
	}
	s.readThrough("?>")
}

const (
	// maxEntities bounds the memory for a DOCTYPE. HTML's character entities, the largest set in use, number about 2,200.
	maxEntities = 4096
	// maxEntityDepth bounds the nesting of entities, which also stops one that refers to itself.
	maxEntityDepth = 8
	// maxExpansion bounds the bytes that all entity references expand to, so that a small text cannot become huge.
	maxExpansion = 4 << 20
)

// entities are what a DOCTYPE's internal subset declares.
type entities struct {
	declared map[string]entity
	expanded int // bytes, so far
	depth    int
}

type entity struct {
	literal  string // as written
	external bool
}

// declareEntity reads the name and the value after "<!ENTITY", and leaves the rest to its caller.
func (s *Scanner) declareEntity() {
	s.skipSpace()
	if s.accept("%") {
		return
	}
	start, name := s.pos, s.name()
	s.skipSpace()
	e := entity{external: !s.at(`"`) && !s.at("'")}
	if !e.external {
		e.literal = s.quoted()
	}
	_, again := s.entities.declared[name]
	switch {
	case again: // XML says that the first declaration counts
	case len(s.entities.declared) == maxEntities:
		s.exceed(start, maxEntities, "entities in a DOCTYPE")
	case s.entities.declared == nil:
		s.entities.declared = map[string]entity{name: e}
	default:
		s.entities.declared[name] = e
	}
}

var characterReference = regexp.MustCompile(`&#\w+;`)

// expand adds an entity's text to t. An error is placed at offset, where the reference is.
func (s *Scanner) expand(name string, e entity, offset int, t *collector) {
	s.entities.expanded += max(len(e.literal), 1)
	switch {
	case e.external:
		s.fail(offset, "the text itself, since an external entity is never read", "&"+name+";")
	case s.entities.expanded > maxExpansion:
		s.exceed(offset, maxExpansion, "bytes from entities")
	case s.entities.depth == maxEntityDepth:
		s.exceed(offset, maxEntityDepth, "levels of entities inside entities")
	}
	if s.err != nil {
		return
	}
	// XML resolves character references when the entity is declared, and parses the result again at each use.
	replacement := characterReference.ReplaceAllStringFunc(e.literal, func(written string) string {
		if r, ok := characterFor(written[1 : len(written)-1]); ok {
			return string(r)
		}
		return written
	})
	if strings.Contains(replacement, "<") {
		s.fail(offset, "the markup itself, since only entities of plain text are expanded", "&"+name+";")
		return
	}
	s.entities.depth++
	s.unescape(replacement, offset, t)
	s.entities.depth--
}
