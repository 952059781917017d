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
