// Package edi reads X12 and EDIFACT: their delimiters, segments and envelopes. It knows no document type.
//
// It reads a text in place, and copies a value only when it is asked for one that needs unescaping or decoding.
package edi

import (
	"fmt"
	"strconv"
	"strings"
)

// A Syntax is one of the two standards.
type Syntax string

// The syntaxes.
const (
	X12     Syntax = "X12"
	EDIFACT Syntax = "EDIFACT"
)

// Delimiters are those of one interchange. Each is one byte, or one character of UTF-8.
type Delimiters struct {
	Element, Component string
	// Terminator is "\n" if any line end serves as one. Otherwise line ends mean nothing, wherever they are.
	Terminator string
	Release    string // empty if there is none, as in X12
}

// A Segment is a tag and its elements.
type Segment struct {
	// Tag is empty if the segment does not start with one.
	Tag string
	// Number counts the file's segments from 1.
	Number int
	// Start and End are its place in the text, with its terminator.
	Start, End int

	raw string // without the terminator
	in  *Interchange
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

// isPadding also covers what fills the last block or record of a file.
func isPadding(c byte) bool { return c == ' ' || c == '\t' || c == 0 || c == 0x1A || isLineEnd(c) }

func isTagCharacter(c byte) bool { return 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' }

// skipPadding also skips byte order marks, which files that were joined have in their middle.
func skipPadding(text string, pos int) int {
	for pos < len(text) {
		switch {
		case isPadding(text[pos]):
			pos++
		case strings.HasPrefix(text[pos:], bom):
			pos += len(bom)
		default:
			return pos
		}
	}
	return pos
}

const bom = "\ufeff"

var dropLineEnds = strings.NewReplacer("\r", "", "\n", "")

// tagAt returns the letters and digits that a text starts with, and what follows them, if they can be a tag.
func tagAt(text string) (tag, rest string) {
	end, length := 0, 0
	for ; end < len(text) && length < 3 && (isTagCharacter(text[end]) || isLineEnd(text[end])); end++ {
		if !isLineEnd(text[end]) {
			length++
		}
	}
	tag, rest = text[:end], text[end:]
	if length < end {
		tag = dropLineEnds.Replace(tag)
	}
	for rest != "" && isLineEnd(rest[0]) {
		rest = rest[1:]
	}
	if length < 2 || rest != "" && (isTagCharacter(rest[0]) || 'a' <= rest[0] && rest[0] <= 'z' || rest[0] == ' ') {
		return "", text
	}
	return tag, rest
}

// segmentAt reads the segment that starts at pos. The text's last one needs no terminator.
func (in *Interchange) segmentAt(pos, number int) Segment {
	rest := in.text[pos:]
	length := in.lengthOf(rest)
	s := Segment{Number: number, Start: pos, End: min(pos+length+len(in.Terminator), len(in.text)), raw: rest[:length], in: in}
	if length == len(rest) {
		s.raw = strings.TrimRight(s.raw, " \t\r\n\x00\x1a")
	}
	tag, elements := tagAt(s.raw)
	if elements == "" || strings.HasPrefix(elements, in.Element) || strings.HasPrefix(elements, in.Component) {
		s.Tag = tag
	}
	return s
}

// lengthOf returns the index of the first terminator that is neither released nor part of binary data.
func (in *Interchange) lengthOf(text string) int {
	for from := in.binaryEnd(text); ; {
		var i int
		if in.Terminator == "\n" {
			i = strings.IndexAny(text[from:], "\r\n")
		} else {
			i = strings.Index(text[from:], in.Terminator)
		}
		if i < 0 {
			return len(text)
		} else if !in.releases(text[from : from+i]) {
			return from + i
		}
		from += i + len(in.Terminator)
	}
}

// releases reports whether a text ends in an odd number of release characters. Each pair is one plain character.
func (in *Interchange) releases(text string) (odd bool) {
	for in.Release != "" && text != "" {
		if isLineEnd(text[len(text)-1]) {
			text = text[:len(text)-1]
			continue
		}
		before, found := strings.CutSuffix(text, in.Release)
		if !found {
			break
		}
		text, odd = before, !odd
	}
	return odd
}

// binaryEnd returns where the counted bytes of X12's segment BIN end, or 0 for any other segment.
func (in *Interchange) binaryEnd(text string) int {
	if in.Syntax != X12 || !strings.HasPrefix(text, "BIN") || !strings.HasPrefix(text[3:], in.Element) {
		return 0
	}
	const longestCount = 15
	start := 3 + len(in.Element)
	count, _, found := strings.Cut(text[start:min(len(text), start+longestCount+len(in.Element))], in.Element)
	n, err := strconv.ParseUint(count, 10, 63)
	if !found || err != nil {
		return 0
	}
	return int(min(uint64(start+len(count)+len(in.Element))+n, uint64(len(text))))
}

// Value returns an element, counted from 1, as plain UTF-8 without the spaces around it. It is "" if there is none.
// In EDIFACT, where most elements can have components, it is the first component.
func (s Segment) Value(element int) string {
	if s.in != nil && s.in.Syntax == X12 {
		return s.Component(element, 0)
	}
	return s.Component(element, 1)
}

// Component is like Value, for one component, counted from 1. Component 0 is the whole element.
func (s Segment) Component(element, component int) string {
	raw := s.Raw(element)
	if component > 0 && raw != "" {
		raw = s.in.field(raw, s.in.Component, component-1)
	}
	if raw == "" {
		return ""
	}
	return s.in.plain(raw)
}

// Raw returns an element as it is written.
func (s Segment) Raw(element int) string {
	if s.in == nil {
		return ""
	}
	return s.in.field(s.raw, s.in.Element, element)
}

// Values yields the tag and each component of each element, so that segments can be compared whatever their delimiters.
func (s Segment) Values(yield func(value string, endsElement bool) bool) {
	for rest, more := s.raw, true; more; {
		var element string
		element, rest, more = s.in.cut(rest, s.in.Element)
		for further := true; further; {
			var component string
			component, element, further = s.in.cut(element, s.in.Component)
			if !yield(s.in.plain(component), !further) {
				return
			}
		}
	}
}

// field returns the part of a text with an index.
func (in *Interchange) field(text, separator string, index int) string {
	for ; index > 0 && text != ""; index-- {
		_, text, _ = in.cut(text, separator)
	}
	text, _, _ = in.cut(text, separator)
	return text
}

// cut is [strings.Cut] at the first separator that is not released.
func (in *Interchange) cut(text, separator string) (before, after string, found bool) {
	for from := 0; ; {
		i := strings.Index(text[from:], separator)
		if i < 0 {
			return text, "", false
		} else if !in.releases(text[from : from+i]) {
			return text[:from+i], text[from+i+len(separator):], true
		}
		from += i + len(separator)
	}
}

func (in *Interchange) plain(raw string) string {
	if strings.ContainsAny(raw, "\r\n") {
		raw = dropLineEnds.Replace(raw)
	}
	if in.Release != "" && strings.Contains(raw, in.Release) {
		var b strings.Builder
		for found := true; found; {
			var before string
			before, raw, found = strings.Cut(raw, in.Release)
			b.WriteString(before)
			if next, doubled := strings.CutPrefix(raw, in.Release); doubled {
				b.WriteString(in.Release)
				raw = next
			}
		}
		raw = b.String()
	}
	return strings.Trim(in.decode(raw), " ")
}

// Syntax is that of the segment's interchange.
func (s Segment) Syntax() Syntax { return s.in.Syntax }

// Name is how the standard names an element: SE01, or UNT element 1.
func (s Segment) Name(element int) string {
	if s.in.Syntax == X12 {
		return fmt.Sprintf("%s%02d", s.Tag, element)
	}
	return fmt.Sprintf("%s element %d", s.Tag, element)
}

// Place names a segment, and one of its elements unless that is 0.
func (s Segment) Place(element int) string {
	if element == 0 {
		return strings.TrimSuffix(fmt.Sprintf("segment %d, %s", s.Number, s.Tag), ", ")
	}
	return fmt.Sprintf("segment %d, %s", s.Number, s.Name(element))
}
