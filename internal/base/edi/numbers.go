package edi

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

// MaxControlNumber is the largest that fits ISA13.
const MaxControlNumber = 999_999_999

// Numbers are the control numbers of an interchange that has one document. Group is "" if it has no group.
type Numbers struct {
	Syntax      Syntax `json:"syntax,omitzero" cbor:"1,keyasint,omitempty"`
	Interchange string `json:"interchange,omitzero" cbor:"2,keyasint,omitempty"`
	Group       string `json:"group,omitzero" cbor:"3,keyasint,omitempty"`
	Document    string `json:"document,omitzero" cbor:"4,keyasint,omitempty"`
	// Kind is an X12 group's functional identifier, and Type is the document's. An acknowledgement repeats them.
	Kind string `json:"kind,omitzero" cbor:"5,keyasint,omitempty"`
	Type string `json:"type,omitzero" cbor:"6,keyasint,omitempty"`
}

// Only returns the document of a file that has exactly one, or nil.
func Only(file []*Interchange) *Document {
	if len(file) != 1 || len(file[0].Groups) != 1 || len(file[0].Groups[0].Documents) != 1 {
		return nil
	}
	return &file[0].Groups[0].Documents[0]
}

// Numbers returns those of the document and its envelopes.
func (d *Document) Numbers() Numbers {
	in := d.Group.Interchange
	l := grammars[in.Syntax]
	return Numbers{
		in.Syntax, short(in.Header.Value(l.interchange.control)), short(d.Group.Header.Value(l.group.control)),
		short(d.Header().Value(l.document.control)), short(d.Group.Header.Value(1)), short(d.Type()),
	}
}

// Renumber returns the file of an [Only] document with another control number for its interchange and its group.
func (d *Document) Renumber(number uint64) []byte {
	g, in := d.Group, d.Group.Interchange
	l, inner := grammars[in.Syntax], strconv.FormatUint(number, 10)
	outer := inner
	if in.Syntax == X12 {
		outer = fmt.Sprintf("%09d", number)
	}
	out, copied := make([]byte, 0, len(in.text)+4*len(outer)), 0
	replace := func(s Segment, element int, value string) {
		if s.in == nil {
			return
		}
		rest := s.raw
		for range element {
			_, rest, _ = in.cut(rest, in.Element)
		}
		start := s.Start + len(s.raw) - len(rest)
		out, copied = append(append(out, in.text[copied:start]...), value...), start+len(s.Raw(element))
	}
	replace(in.Header, l.interchange.control, outer)
	replace(g.Header, l.group.control, inner)
	replace(g.Trailer, 2, inner)
	replace(in.Trailer, 2, outer)
	return append(out, in.text[copied:]...)
}

// SameContent reports whether two documents say the same, whatever their delimiters and envelopes.
func SameContent(a, b *Document) bool { return a.Type() == b.Type() && a.Hash() == b.Hash() }

// Hash is the SHA-256 of what a document says.
func (d *Document) Hash() [sha256.Size]byte {
	hash := sha256.New()
	for s := range d.Segments {
		for value, endsElement := range s.Values {
			_, _ = fmt.Fprintln(hash, value, endsElement) // a hash does not fail
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// maxValue is the length of the longest value in an envelope.
const maxValue = 35

func short(value string) string { return strings.Clone(text.Clip(value, maxValue)) }

// Parties returns the ids of an interchange's sender and receiver, without their qualifiers.
func (in *Interchange) Parties() (sender, receiver string) {
	if in.Syntax == X12 {
		return strings.TrimSpace(in.Header.Value(6)), strings.TrimSpace(in.Header.Value(8))
	}
	return in.Header.Component(2, 1), in.Header.Component(3, 1)
}
