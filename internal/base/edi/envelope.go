package edi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxParts bounds each of the interchanges, groups and documents in one file, since all are held in memory.
	MaxParts = 500_000
	// maxFaults bounds the faults of one of them.
	maxFaults = 5
)

// ErrTooMany means that a file is beyond MaxParts.
var ErrTooMany = errors.New("too many documents")

// A Flaw is a kind of fault.
type Flaw int

// The flaws.
const (
	Malformed Flaw = iota
	NoTrailer
	WrongCount
	WrongControlNumber
	WrongEncoding
)

// A Fault is something wrong with an envelope or a segment.
type Fault struct {
	Flaw                   Flaw
	Place, Expected, Found string
}

func (f Fault) Error() string {
	return fmt.Sprintf("%s: expected %s, found %s", f.Place, f.Expected, f.Found)
}

// A span is the place and the faults of an interchange, a group or a document.
type span struct {
	Start, End int
	Faults     []Fault
}

func (p *span) fault(flaw Flaw, place, expected, found string) {
	if len(p.Faults) < maxFaults {
		p.Faults = append(p.Faults, Fault{flaw, place, expected, found})
	}
}

// An Interchange is the outermost envelope. Text that stands between interchanges is one too, with a fault and no Syntax.
type Interchange struct {
	span
	Syntax Syntax
	Delimiters
	Header, Trailer Segment
	Groups          []*Group
	// Receipts are X12's TA1 segments, which stand outside any group.
	Receipts []Segment

	text    string // the whole file
	charset string // "" if none is declared beyond ASCII
}

// Text is the interchange as it is written.
func (in *Interchange) Text() string { return in.text[in.Start:in.End] }

// A Group has documents of one type. In EDIFACT, which seldom uses groups, its Header may be zero.
type Group struct {
	span
	Interchange     *Interchange
	Header, Trailer Segment
	Documents       []Document
}

// A Document is an X12 transaction set, or an EDIFACT message.
type Document struct {
	span
	Group *Group
	first int // the number of its first segment
}

// Header is its ST or UNH.
func (d *Document) Header() Segment { return d.Group.Interchange.segmentAt(d.Start, d.first) }

// Type is such as 850 or ORDERS.
func (d *Document) Type() string {
	if d.Group.Interchange.Syntax == X12 {
		return d.Header().Value(1)
	}
	return d.Header().Value(2)
}

// Segments yields those between its header and its trailer.
func (d *Document) Segments(yield func(Segment) bool) {
	in := d.Group.Interchange
	for s := d.Header(); ; {
		pos := skipPadding(in.text, s.End)
		if pos >= d.End {
			return
		}
		s = in.segmentAt(pos, s.Number+1)
		if s.Tag == grammars[in.Syntax].document.trailer || !yield(s) {
			return
		}
	}
}

// A level names the header and the trailer of one kind of envelope, and the header's element with the control number.
type level struct {
	header, trailer string
	control         int
}

type grammar struct{ interchange, group, document level }

var grammars = map[Syntax]*grammar{
	X12:     {level{"ISA", "IEA", 13}, level{"GS", "GE", 6}, level{"ST", "SE", 2}},
	EDIFACT: {level{"UNB", "UNZ", 5}, level{"UNG", "UNE", 5}, level{"UNH", "UNT", 1}},
}

// Read finds the envelopes of a file, and checks their counts and control numbers. If unicode is set, the text is known
// to be UTF-8, whatever it declares.
func Read(text string, unicode bool) ([]*Interchange, error) {
	r := reader{text: text, unicode: unicode}
	var all []*Interchange
	for r.pos = skipPadding(text, 0); r.pos < len(text); r.pos = skipPadding(text, r.pos) {
		r.in = &Interchange{span: span{Start: r.pos}, Syntax: syntaxAt(text[r.pos:]), text: text}
		r.interchange()
		r.in.End = r.pos
		all = append(all, r.in)
		if max(len(all), r.groups, r.documents) > MaxParts {
			return nil, ErrTooMany
		}
	}
	return all, nil
}

type reader struct {
	text              string
	unicode           bool
	pos               int
	groups, documents int

	in *Interchange
	*grammar
	next Segment // it starts at pos, and is zero at the interchange's end
	last int     // the number of the last segment that was read
}

// advance takes the next segment, and looks at the one after it.
func (r *reader) advance() Segment {
	taken := r.next
	r.pos, r.last = taken.End, taken.Number
	r.next = Segment{}
	if start := skipPadding(r.text, r.pos); start < len(r.text) && syntaxAt(r.text[start:]) == "" {
		r.next = r.in.segmentAt(start, r.last+1)
	}
	return taken
}

// skipText moves to the next line that starts an interchange.
func (r *reader) skipText() {
	for r.pos < len(r.text) {
		line := strings.IndexAny(r.text[r.pos:], "\r\n")
		if line < 0 {
			r.pos = len(r.text)
			return
		}
		r.pos = skipPadding(r.text, r.pos+line)
		if syntaxAt(r.text[r.pos:]) != "" {
			return
		}
	}
}

func (r *reader) interchange() {
	in, here := r.in, fmt.Sprint("segment ", r.last+1)
	if in.Syntax == "" {
		in.fault(Malformed, here, "ISA, UNA or UNB, or the end of the file", fmt.Sprintf("%.20q", r.text[r.pos:]))
		r.skipText()
		return
	}
	r.grammar = grammars[in.Syntax]
	header, ok := in.readDelimiters()
	if ok {
		r.next = in.segmentAt(header, r.last+1)
	}
	if !ok || r.next.Tag != r.grammar.interchange.header || in.Syntax == X12 && r.next.Raw(isaElements) == "" {
		expected := "a whole " + r.grammar.interchange.header + ", with delimiters that differ and are no letters or digits"
		in.fault(Malformed, here, expected, "one that is cut off or damaged")
		r.skipText()
		return
	}
	in.Header = r.advance()
	if r.unicode {
		in.charset = utf8Name
	} else if in.Syntax == EDIFACT {
		in.charset = charsets[in.Header.Value(1)]
	}
	in.Trailer = r.close(&in.span, in.Header, r.grammar.interchange, r.content(), "groups, or documents without a group")
}

// content reads what is inside an interchange, and returns the count that its trailer must have.
func (r *reader) content() (count int) {
	for r.next.in != nil && r.next.Tag != r.grammar.interchange.trailer && max(r.groups, r.documents) <= MaxParts {
		switch {
		case r.next.Tag == r.grammar.group.header:
			g := r.group(r.advance())
			g.Trailer = r.close(&g.span, g.Header, r.grammar.group, len(g.Documents), "documents")
			count++
		case r.next.Tag == r.grammar.document.header:
			if r.in.Syntax == X12 {
				r.in.fault(Malformed, r.next.Place(0), "GS before it", "none")
			}
			count += len(r.group(Segment{Start: r.next.Start}).Documents)
		case r.next.Tag == "TA1" && len(r.in.Receipts) < MaxParts:
			r.in.Receipts = append(r.in.Receipts, r.advance())
		default:
			r.stray(&r.in.span, "a group, a document or "+r.grammar.interchange.trailer)
		}
	}
	return count
}

func (r *reader) stray(p *span, expected string) {
	if s := r.advance(); len(p.Faults) < maxFaults {
		p.fault(Malformed, s.Place(0), expected, fmt.Sprintf("%.20q", s.raw))
	}
}

// ends reports whether the next segment belongs to an envelope around documents.
func (r *reader) ends() bool {
	tag := r.next.Tag
	return r.next.in == nil || tag == r.grammar.group.trailer || tag == r.grammar.group.header ||
		tag == r.grammar.interchange.trailer
}

func (r *reader) group(header Segment) *Group {
	g := &Group{span: span{Start: header.Start}, Interchange: r.in, Header: header}
	r.in.Groups = append(r.in.Groups, g)
	r.groups++
	for !r.ends() && r.documents <= MaxParts {
		if r.next.Tag == r.grammar.document.header {
			if n := len(g.Documents); n == cap(g.Documents) { // append grows a long slice in steps that leave more garbage
				g.Documents = slices.Grow(g.Documents, n)
			}
			g.Documents = append(g.Documents, r.document(g))
		} else {
			r.stray(&g.span, r.grammar.document.header+", or the end of the group")
		}
	}
	g.End = r.pos
	return g
}

func (r *reader) document(g *Group) Document {
	header := r.advance()
	d := Document{span: span{Start: header.Start}, Group: g, first: header.Number}
	r.documents++
	for !r.ends() && r.next.Tag != r.grammar.document.trailer && r.next.Tag != header.Tag {
		switch {
		case r.next.Tag == "":
			r.stray(&d.span, "a segment that starts with a tag")
		case len(d.Faults) == 0 && !r.in.allows(r.next.raw):
			expected := fmt.Sprintf("only characters of %.4s, as UNB declares", r.in.Header.Value(1))
			d.fault(WrongEncoding, r.advance().Place(0), expected, "others: declare UNOC for ISO 8859-1, or UNOW for UTF-8")
		default:
			r.advance()
		}
	}
	r.close(&d.span, header, r.grammar.document, r.last-header.Number+2, "segments, with header and trailer")
	return d
}

// close reads an envelope's trailer, which has a count and repeats the header's control number.
func (r *reader) close(p *span, header Segment, l level, count int, counted string) (trailer Segment) {
	defer func() { p.End = r.pos }()
	if r.next.Tag != l.trailer {
		found := cmp.Or(r.next.Tag, "the end of the interchange, so it may be cut off")
		p.fault(NoTrailer, fmt.Sprint("segment ", r.last+1), l.trailer+", to end the "+header.Tag+" in "+
			fmt.Sprint("segment ", header.Number), found)
		return trailer
	}
	trailer = r.advance()
	if n, err := strconv.Atoi(trailer.Value(1)); err != nil || n != count {
		p.fault(WrongCount, trailer.Place(1), fmt.Sprintf("%d (the number of %s)", count, counted), quote(trailer.Value(1)))
	}
	switch control := header.Value(l.control); {
	case control == "":
		p.fault(WrongControlNumber, header.Place(l.control), "a control number", "none")
	case !SameNumber(control, trailer.Value(2)):
		p.fault(WrongControlNumber, trailer.Place(2), quote(control)+", as in "+header.Name(l.control), quote(trailer.Value(2)))
	}
	return trailer
}

// SameNumber compares two control numbers. Senders pad them with zeros in one place, and not in another.
func SameNumber(a, b string) bool {
	return a != "" && b != "" && strings.TrimLeft(a, "0") == strings.TrimLeft(b, "0")
}

func quote(value string) string { return fmt.Sprintf("%.40q", value) }
