package xmlscan

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const endOfText = "the end of the document"

func (s *Scanner) at(token string) bool { return strings.HasPrefix(s.text[s.pos:], token) }

func (s *Scanner) accept(token string) bool {
	if !s.at(token) {
		return false
	}
	s.pos += len(token)
	return true
}

// skipSpace takes every byte up to a space for white space, since checkCharacters has refused other control characters.
func (s *Scanner) skipSpace() bool {
	start, i := s.pos, s.pos
	for i < len(s.text) && s.text[i] <= ' ' {
		i++
	}
	s.pos = i
	return i > start
}

// readThrough moves past the next occurrence of end, and returns the text before it.
func (s *Scanner) readThrough(end string) string {
	before, _, found := strings.Cut(s.text[s.pos:], end)
	if !found {
		s.fail(s.pos, "a closing "+end, endOfText)
		return ""
	}
	s.pos += len(before) + len(end)
	return before
}

func (s *Scanner) quoted() string {
	if !s.accept(`"`) && !s.accept("'") {
		s.unexpected("a value in quotes")
		return ""
	}
	return s.readThrough(s.text[s.pos-1 : s.pos])
}

func (s *Scanner) qualifiedName() (prefix, local string) {
	local = s.name()
	if s.accept(":") {
		return local, s.name()
	}
	return "", local
}

var asciiInName = func() (table [256]bool) {
	for c := range rune(utf8.RuneSelf) {
		table[c] = continuesName(c)
	}
	return table
}()

// name reads a name without a colon.
func (s *Scanner) name() string {
	rest := s.text[s.pos:]
	if r, _ := utf8.DecodeRuneInString(rest); rest == "" || !startsName(r) {
		s.unexpected("a name")
		return ""
	}
	n := 0
	for n < len(rest) {
		if asciiInName[rest[n]] {
			n++
			continue
		}
		r, size := utf8.DecodeRuneInString(rest[n:])
		if size == 1 || !continuesName(r) {
			break
		}
		n += size
	}
	s.pos += n
	return rest[:n]
}

// startsName and continuesName are productions 4 and 4a of XML 1.0, less the colon.
func startsName(r rune) bool {
	in := func(lo, hi rune) bool { return lo <= r && r <= hi }
	return in('a', 'z') || in('A', 'Z') || r == '_' ||
		in(0xC0, 0x2FF) && r != 0xD7 && r != 0xF7 || in(0x370, 0x1FFF) && r != 0x37E ||
		in(0x200C, 0x200D) || in(0x2070, 0x218F) || in(0x2C00, 0x2FEF) || in(0x3001, 0xD7FF) ||
		in(0xF900, 0xFDCF) || in(0xFDF0, 0xFFFD) || in(0x10000, 0xEFFFF)
}

func continuesName(r rune) bool {
	return startsName(r) || '0' <= r && r <= '9' || r == '-' || r == '.' ||
		r == 0xB7 || 0x300 <= r && r <= 0x36F || r == 0x203F || r == 0x2040
}

func (s *Scanner) fail(offset int, expected, found string) {
	if s.err == nil {
		s.err = &Error{Offset: offset, Expected: expected, Found: found}
	}
}

func (s *Scanner) unexpected(expected string) {
	found := endOfText
	if s.pos < len(s.text) {
		found = fmt.Sprintf("%.24q", s.text[s.pos:])
	}
	s.fail(s.pos, expected, found)
}

func (s *Scanner) exceed(offset, limit int, what string) {
	if s.err == nil {
		s.err = &Error{Offset: offset, Expected: fmt.Sprintf("at most %d %s", limit, what), Found: "more", Limit: true}
	}
}
