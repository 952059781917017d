// Package xmlscan reads XML in one pass, strictly, without building a tree.
//
// It exists because encoding/xml accepts a second root, trailing text and duplicate attributes, and because it is
// several times too slow for a check that runs four times in each conversation (see BenchmarkScan). It never fetches
// anything. From a DOCTYPE it reads only the entities that stand for plain text.
package xmlscan

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"strings"
)

const (
	// MaxDepth bounds the nesting of elements, and so the recursion of callers. Business documents nest about 15 deep.
	MaxDepth = 100
	// maxAttributes bounds the attributes of one tag, since the search for duplicates is quadratic.
	maxAttributes = 256
	// maxNamespaces bounds the namespace declarations in scope, since they are searched for every name.
	maxNamespaces = 256
)

// An Error says where a text stops being well-formed, or exceeds a limit.
type Error struct {
	Offset          int
	Expected, Found string
	Limit           bool
}

func (e *Error) Error() string { return "expected " + e.Expected + ", found " + e.Found }

// An Element is a start tag. Its strings share memory with the whole text.
type Element struct {
	Space, Local string
	Offset       int
}

// A Scanner is a cursor in one text. After the first error every iteration ends, and Finish returns that error.
type Scanner struct {
	text       string
	pos        int
	open       []frame
	namespaces []namespace
	attributes []attribute // of the latest start tag
	selfClosed bool        // the latest start tag was also its end tag
	entities   entities
	longest    int // the most bytes between two tags, so far
	err        *Error
}

type frame struct {
	Element
	name       string // as written, to match the end tag
	namespaces int    // how many were in scope before it
}

// Open enters the root element of text, which must be UTF-8 without a byte order mark. If there is no root, the Element
// is zero and Finish says why.
func Open(text string) (*Scanner, Element) {
	s := &Scanner{
		text:       text,
		open:       make([]frame, 0, 12),
		namespaces: make([]namespace, 0, 8),
		attributes: make([]attribute, 0, 8),
	}
	s.checkCharacters()
	s.prolog()
	if s.err != nil || !s.startTag() {
		return s, Element{}
	}
	return s, s.open[0].Element
}

// Children enters each child of the current element in turn, and then leaves the element. Whatever the loop's body does
// not read is checked for well-formedness and skipped.
func (s *Scanner) Children() iter.Seq[Element] {
	return func(yield func(Element) bool) {
		depth := len(s.open)
		for depth > 0 && s.step(nil) {
			if !yield(s.open[depth].Element) {
				s.leave(depth)
				return
			}
			s.leave(depth + 1)
		}
	}
}

// Text leaves the current element and returns its text, without surrounding
// white space. It reports false if the element has child elements.
func (s *Scanner) Text() (string, bool) { return s.Content(func(Element) {}) }

// Content is like Text, but if the element has children, it enters each of them and calls visit.
func (s *Scanner) Content(visit func(Element)) (string, bool) {
	depth := len(s.open)
	if depth == 0 {
		return "", false
	}
	var t collector
	if !s.step(&t) {
		return strings.Trim(t.String(), " \t\r\n"), s.err == nil
	}
	for entered := true; entered; entered = s.step(nil) {
		visit(s.open[depth].Element)
		s.leave(depth + 1)
	}
	return "", false
}

// Attribute returns an unprefixed attribute of the element just entered, or "".
func (s *Scanner) Attribute(name string) string {
	for _, a := range s.attributes {
		if a.prefix == "" && a.local == name {
			return a.value
		}
	}
	return ""
}

// Path names the open elements, such as /Order/OrderLine.
func (s *Scanner) Path() string {
	var b strings.Builder
	for _, f := range s.open {
		b.WriteByte('/')
		b.WriteString(f.Local)
	}
	return b.String()
}

// Finish checks the rest of the text, and returns the first error, if any.
func (s *Scanner) Finish() *Error {
	s.leave(1)
	s.skipMisc()
	if s.err == nil && s.pos < len(s.text) {
		s.unexpected("nothing after the root element")
	}
	return s.err
}

// LongestText returns the greatest number of bytes between two consecutive tags of a text.
func LongestText(text string) int {
	s, _ := Open(text)
	s.leave(1)
	return s.longest
}

// leave reads on until the element at depth has ended.
func (s *Scanner) leave(depth int) {
	for s.err == nil && len(s.open) >= max(depth, 1) {
		s.step(nil)
	}
}

// step reads through the next tag, and reports whether it entered an element.
func (s *Scanner) step(t *collector) bool {
	if s.selfClosed {
		s.pop()
		return false
	}
	for start := s.pos; s.err == nil; {
		s.characterData(t)
		s.longest = max(s.longest, s.pos-start)
		switch {
		case s.err != nil:
		case s.pos+1 >= len(s.text):
			s.fail(len(s.text), "</"+s.open[len(s.open)-1].name+">", endOfText)
		case s.text[s.pos+1] == '/':
			s.endTag()
			return false
		case s.text[s.pos+1] == '?':
			s.instruction()
		case s.text[s.pos+1] != '!':
			return s.startTag()
		case s.accept("<![CDATA["):
			t.addLiteral(s.readThrough("]]>"))
		default:
			s.comment()
		}
	}
	return false
}

func (s *Scanner) pop() {
	last := len(s.open) - 1
	s.namespaces = s.namespaces[:s.open[last].namespaces]
	s.open = s.open[:last]
	s.selfClosed = false
}

// WriteStandalone rewrites a well-formed text for another parser: without its declaration and DOCTYPE, and with
// entities expanded. The result is UTF-8, refers to nothing that a parser would fetch, and keeps each element on its line.
func WriteStandalone(w io.Writer, text string) error {
	s, root := Open(text)
	out := bufio.NewWriter(w) // Flush reports its first error
	for range strings.Count(text[:root.Offset], "\n") {
		_ = out.WriteByte('\n')
	}
	written := root.Offset
	s.pos, s.entities.expanded = root.Offset, 0
	for s.err == nil && s.entities.declared != nil && s.pos < len(text) {
		switch start := s.pos; {
		case s.accept("<![CDATA["):
			s.readThrough("]]>")
		case s.at("<!--"):
			s.comment()
		case s.at("<?"):
			s.instruction()
		case s.accept("&"):
			s.readThrough(";")
			var value collector
			s.unescape(text[start:s.pos], start, &value)
			_, _ = out.WriteString(text[written:start])
			for _, r := range value.String() {
				_, _ = fmt.Fprintf(out, "&#%d;", r)
			}
			written = s.pos
		default:
			s.pos++
		}
	}
	if s.err != nil {
		return s.err
	}
	_, _ = out.WriteString(text[written:])
	return out.Flush()
}
