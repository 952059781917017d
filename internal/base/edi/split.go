package edi

import (
	"fmt"
	"iter"
)

// Split yields each document of some interchanges in a copy of its envelopes, with the counts corrected.
// A group or an interchange that has a fault stays whole, so that nothing which was invalid becomes valid.
// With each text it yields its document, or nil if it is not one document.
func Split(all []*Interchange) iter.Seq2[string, *Document] {
	return func(yield func(string, *Document) bool) {
		for _, in := range all {
			if !in.split(yield) {
				return
			}
		}
	}
}

func (in *Interchange) split(yield func(string, *Document) bool) bool {
	if len(in.Faults) > 0 || len(in.Groups) == 0 {
		return yield(in.text[in.Start:in.End], nil)
	}
	l := grammars[in.Syntax]
	for _, g := range in.Groups {
		if len(g.Faults) > 0 || len(g.Documents) == 0 {
			count := 1
			if g.Header.in == nil {
				count = len(g.Documents)
			}
			if !yield(in.enclose(in.Start, in.Header, l.interchange, count, in.lines(g.Start, g.End)), nil) {
				return false
			}
			continue
		}
		for i := range g.Documents {
			d := &g.Documents[i]
			inner := in.lines(d.Start, d.End)
			if g.Header.in != nil {
				inner = in.enclose(g.Start, g.Header, l.group, 1, inner)
			}
			if !yield(in.enclose(in.Start, in.Header, l.interchange, 1, inner), d) {
				return false
			}
		}
	}
	return true
}

// lines returns a part of the text, with the line ends that follow it.
func (in *Interchange) lines(start, end int) string {
	for end < len(in.text) && isLineEnd(in.text[end]) {
		end++
	}
	return in.text[start:end]
}

// enclose puts a text between a header, as it is written from start on, and a new trailer.
func (in *Interchange) enclose(start int, header Segment, l level, count int, inner string) string {
	opening := in.lines(start, header.End)
	ending := opening[header.Start+len(header.raw)-start:]
	return fmt.Sprint(opening, inner, l.trailer, in.Element, count, in.Element, header.Raw(l.control), ending)
}
