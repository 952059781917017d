package edi

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// syntaxAt returns the syntax of the interchange that a text starts with, or "".
func syntaxAt(text string) Syntax {
	if text == "" || text[0] != 'I' && text[0] != 'U' {
		return ""
	}
	switch tag, rest := tagAt(text); {
	case rest == "":
	case tag == "ISA":
		return X12
	case tag == "UNA" || tag == "UNB":
		return EDIFACT
	}
	return ""
}

// Starts reports whether a text starts with an interchange.
func Starts(text string) bool { return syntaxAt(text[skipPadding(text, 0):]) != "" }

// A headerReader reads delimiters, across the line ends that wrapping has put among them.
type headerReader struct{ rest string }

// character returns the next byte, or the next character if that is UTF-8. It is "" at the end.
func (r *headerReader) character() string {
	r.rest = strings.TrimLeft(r.rest, "\r\n")
	_, size := utf8.DecodeRuneInString(r.rest)
	c := r.rest[:size]
	r.rest = r.rest[size:]
	return c
}

// terminator is a line end only if the next segment follows that at once.
func (r *headerReader) terminator() string {
	next := r.rest[skipPadding(r.rest, 0):]
	if strings.ContainsAny(r.rest[:len(r.rest)-len(next)], "\r\n") && (next == "" || isTagCharacter(next[0])) {
		return "\n"
	}
	return r.character()
}

// isaElements is how many elements ISA has. They are counted, since some senders trim their fixed widths.
const isaElements = 16

// readDelimiters returns where the interchange's header starts, which is after any UNA. It reports false if the text is
// cut off before it has named them.
func (in *Interchange) readDelimiters() (header int, ok bool) {
	tag, rest := tagAt(in.text[in.Start:])
	r := headerReader{rest}
	switch tag {
	case "ISA":
		in.Element = r.character()
		for range isaElements - 1 {
			_, r.rest, _ = strings.Cut(r.rest, in.Element)
		}
		in.Component = r.character()
		in.Terminator = r.terminator()
	case "UNA":
		in.Component, in.Element = r.character(), r.character()
		r.character() // the decimal mark, for which both a point and a comma are always understood
		in.Release = strings.TrimSpace(r.character())
		r.character() // the separator of repetitions, which no value that is read here has
		in.Terminator = r.terminator()
		return skipPadding(in.text, len(in.text)-len(r.rest)), in.usable()
	default:
		in.Delimiters = Delimiters{"+", ":", "'", "?"}
		if rest[0] == 0x1D { // the defaults of UNOB
			in.Delimiters = Delimiters{"\x1d", "\x1f", "\x1c", ""}
		}
	}
	return in.Start, in.usable()
}

func (d Delimiters) usable() bool {
	all := []string{d.Element, d.Component, d.Terminator}
	for i, c := range all {
		if c == "" || c == " " || isTagCharacter(c[0]) || c == d.Release || slices.Index(all, c) < i {
			return false
		}
	}
	return true
}
