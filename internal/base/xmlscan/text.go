package xmlscan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// checkCharacters refuses invalid UTF-8 and characters that XML forbids. It runs first, so all other code can work on bytes.
func (s *Scanner) checkCharacters() {
	text := s.text
	for i := 0; i < len(text); i++ {
		if text[i]-' ' < utf8.RuneSelf-' ' {
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if r == utf8.RuneError && size == 1 {
			s.fail(i, "UTF-8, or a declaration that names the encoding", fmt.Sprintf("the byte 0x%02X", text[i]))
			return
		}
		if !isCharacter(r) {
			s.fail(i, "a character that XML allows", fmt.Sprintf("%U", r))
			return
		}
		i += size - 1
	}
}

func isCharacter(r rune) bool {
	if r < ' ' {
		return r == '\t' || r == '\n' || r == '\r'
	}
	return utf8.ValidRune(r) && r != 0xFFFE && r != 0xFFFF
}

// characterData reads up to the next "<".
func (s *Scanner) characterData(t *collector) {
	if t == nil {
		s.skipSpace()
		if s.at("<") {
			return
		}
	}
	raw, _, _ := strings.Cut(s.text[s.pos:], "<")
	if i := strings.Index(raw, "]]>"); i >= 0 {
		s.fail(s.pos+i, `"]]&gt;" in text`, `"]]>"`)
	}
	s.unescape(raw, s.pos, t)
	s.pos += len(raw)
}

// unescape checks the references in raw, which starts at offset, and adds its value to t.
func (s *Scanner) unescape(raw string, offset int, t *collector) {
	if s.entities.depth == 0 && t != nil {
		t.coming = len(raw)
	}
	for rest := raw; s.err == nil; {
		literal, after, found := strings.Cut(rest, "&")
		t.addLiteral(literal)
		if !found {
			return
		}
		at := offset
		if s.entities.depth == 0 {
			at += len(raw) - len(after) - 1
		}
		name, next, closed := strings.Cut(after, ";")
		if r, ok := characterFor(name); closed && ok {
			if t != nil {
				t.add(string(r))
			}
		} else if e, ok := s.entities.declared[name]; closed && ok {
			s.expand(name, e, at, t)
		} else {
			s.fail(at, "&amp; &lt; &gt; &quot; &apos; a character's number, or an entity that this file defines",
				fmt.Sprintf("%.24q", rest[len(literal):]))
		}
		rest = next
	}
}

var predefinedEntities = map[string]rune{"amp": '&', "lt": '<', "gt": '>', "quot": '"', "apos": '\''}

// characterFor returns the character that a predefined entity or a numeric reference stands for.
func characterFor(name string) (rune, bool) {
	digits, numeric := strings.CutPrefix(name, "#")
	if !numeric {
		r, ok := predefinedEntities[name]
		return r, ok
	}
	base := 10
	if hex, ok := strings.CutPrefix(digits, "x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 21)
	return rune(n), err == nil && isCharacter(rune(n))
}

// A collector joins pieces of text, and copies only if there are several. A nil collector discards them.
type collector struct {
	only   string
	joined strings.Builder
	coming int // an upper bound on the bytes that will follow, so that joined grows only once
}

// addLiteral adds text as it is written, except that it turns CR and CRLF into LF.
func (c *collector) addLiteral(piece string) {
	for c != nil {
		line, rest, more := strings.Cut(piece, "\r")
		c.add(line)
		if !more {
			return
		}
		c.add("\n")
		piece = strings.TrimPrefix(rest, "\n")
	}
}

func (c *collector) add(piece string) {
	switch {
	case piece == "":
	case c.only == "" && c.joined.Len() == 0:
		c.only = piece
	default:
		c.joined.Grow(len(c.only) + max(c.coming, len(piece)))
		c.joined.WriteString(c.only)
		c.joined.WriteString(piece)
		c.only, c.coming = "", 0
	}
}

func (c *collector) String() string { return cmp.Or(c.only, c.joined.String()) }
