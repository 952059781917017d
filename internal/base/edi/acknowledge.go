package edi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Subject is what one acknowledgement is about: an X12 group, or an interchange. It has all that is needed to write that.
type Subject struct {
	Form Form `json:"form" cbor:"1,keyasint"`
	// Delimiters are X12's element separator, component separator and terminator.
	Delimiters  string `json:"delimiters,omitzero" cbor:"2,keyasint,omitempty"`
	Interchange header `json:"interchange" cbor:"3,keyasint"`
	// Groups are their headers. Stated is the count in an X12 group's trailer.
	Groups []header `json:"groups,omitempty" cbor:"4,keyasint,omitempty"`
	Stated int      `json:"stated,omitzero" cbor:"5,keyasint,omitempty"`
	// Error is the code with which the whole envelope is rejected, or "".
	Error     string   `json:"error,omitzero" cbor:"6,keyasint,omitempty"`
	Documents []Listed `json:"documents,omitempty" cbor:"7,keyasint,omitempty"`
}

// A Listed is one document of a Subject.
type Listed struct {
	Type    []string `json:"type" cbor:"1,keyasint"`
	Control string   `json:"control" cbor:"2,keyasint"`
	Group   int      `json:"group,omitzero" cbor:"3,keyasint,omitempty"` // counted from 1; 0 for none
	// Error is the code with which it is rejected, or "".
	Error string `json:"error,omitzero" cbor:"4,keyasint,omitempty"`
}

// A header has the components of each element of a segment, by the element's number.
type header map[int][]string

func headerOf(s Segment, elements ...int) header {
	h := header{}
	for _, i := range elements {
		h[i] = components(s, i)
	}
	return h
}

func components(s Segment, element int) (all []string) {
	if s.in.Syntax == X12 {
		return []string{short(s.Value(element))}
	}
	const most = 5
	for i := range most {
		all = append(all, short(s.Component(element, i+1)))
	}
	for len(all) > 0 && all[len(all)-1] == "" {
		all = all[:len(all)-1]
	}
	return all
}

func (h header) value(element int) string { return strings.Join(h[element], "") }

// The error codes of each flaw, at each level.
var (
	ta1Codes     = map[Flaw]string{Malformed: "024", NoTrailer: "023", WrongCount: "021", WrongControlNumber: "001"}
	groupCodes   = map[Flaw]string{Malformed: "1", NoTrailer: "3", WrongCount: "5", WrongControlNumber: "4"}
	setCodes     = map[Flaw]string{Malformed: "5", NoTrailer: "2", WrongCount: "4", WrongControlNumber: "3"}
	edifactCodes = map[Flaw]string{
		Malformed: "18", NoTrailer: "13", WrongCount: "29", WrongControlNumber: "28", WrongEncoding: "21",
	}
)

func codeOf(faults []Fault, codes map[Flaw]string) string {
	if len(faults) == 0 {
		return ""
	}
	return cmp.Or(codes[faults[0].Flaw], codes[Malformed])
}

// Subject returns the interchange as the subject of a TA1 or a CONTRL, with no documents yet. It needs a Header.
func (in *Interchange) Subject() Subject {
	if in.Syntax == EDIFACT {
		faults := in.Faults
		for _, g := range in.Groups {
			faults = slices.Concat(faults, g.Faults)
		}
		return Subject{Form: FormCONTRL, Interchange: headerOf(in.Header, 1, 2, 3, 5, 11), Error: codeOf(faults, edifactCodes)}
	}
	delimiters := in.Element + in.Component + in.Terminator
	if !isASCII(delimiters) {
		delimiters = "*>~"
	}
	isa := headerOf(in.Header, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15)
	return Subject{Form: FormTA1, Delimiters: delimiters, Interchange: isa, Error: codeOf(in.Faults, ta1Codes)}
}

// Subject returns an X12 group as the subject of a 997 or a 999, with no documents yet. It needs a Header.
func (g *Group) Subject(form Form) Subject {
	s := g.Interchange.Subject()
	s.Form, s.Groups, s.Error = form, []header{headerOf(g.Header, 1, 2, 3, 6, 8)}, codeOf(g.Faults, groupCodes)
	if _, err := fmt.Sscan(g.Trailer.Value(1), &s.Stated); err != nil {
		s.Stated = len(g.Documents)
	}
	for i := 0; i < len(g.Documents) && s.Error == ""; i++ {
		if g.Documents[i].Acknowledges() { // it is not acknowledged in turn
			s.Stated--
		}
	}
	return s
}

// Name says which envelope the subject is, for people.
func (s *Subject) Name() string {
	switch {
	case s.Form == FormCONTRL:
		return "interchange " + s.Interchange.value(5)
	case len(s.Groups) > 0:
		return "group " + s.Groups[0].value(6)
	}
	return "interchange " + s.Interchange.value(13)
}

// Add lists the subject's next document.
func (s *Subject) Add(d *Document) {
	h := d.Header()
	if s.Form != FormCONTRL {
		s.Documents = append(s.Documents, Listed{components(h, 1), short(h.Value(2)), 0, codeOf(d.Faults, setCodes)})
		return
	}
	listed := Listed{components(h, 2), short(h.Value(1)), 0, codeOf(d.Faults, edifactCodes)}
	if g := d.Group; g.Header.in != nil {
		if d == &g.Documents[0] {
			s.Groups = append(s.Groups, headerOf(g.Header, 2, 3, 5))
		}
		listed.Group = len(s.Groups)
	}
	s.Documents = append(s.Documents, listed)
}

// Reject rejects a document, unless it has a more exact error.
func (s *Subject) Reject(i int) { s.reject(i, setCodes[Malformed], edifactCodes[Malformed]) }

// RejectType rejects a document because its type is not supported.
func (s *Subject) RejectType(i int) { s.reject(i, "1", "14") }

func (s *Subject) reject(i int, x12, edifact string) {
	if s.Form == FormCONTRL {
		x12 = edifact
	}
	s.Documents[i].Error = cmp.Or(s.Documents[i].Error, x12)
}

// RejectAll rejects the whole envelope, unless that has a more exact error.
func (s *Subject) RejectAll() {
	codes := groupCodes
	if s.Form == FormCONTRL {
		codes = edifactCodes
	}
	s.Error = cmp.Or(s.Error, codes[Malformed])
}

// Acknowledgement returns a whole interchange, in which sender and receiver have changed places.
func (s *Subject) Acknowledgement(number uint64, now time.Time) string {
	if s.Form == FormCONTRL {
		return s.contrl(strconv.FormatUint(number, 10), now.UTC())
	}
	return s.x12(number, now.UTC())
}

// A writer writes segments, and counts them.
type writer struct {
	strings.Builder
	element, terminator string
	count               int
}

func (w *writer) segment(values ...string) {
	for values[len(values)-1] == "" {
		values = values[:len(values)-1]
	}
	w.WriteString(strings.Join(values, w.element) + w.terminator)
	w.count++
}

// answerISA starts an interchange that goes back to the subject's sender.
func (s *Subject) answerISA(control string, now time.Time) *writer {
	delimiters := (s.Delimiters + "*>~")[:3]
	w, isa := &writer{element: delimiters[:1], terminator: delimiters[2:]}, s.Interchange
	fixed := func(element, width int) string { return fmt.Sprintf("%-*.*s", width, width, isa.value(element)) }
	const noPassword = "          "
	w.segment("ISA", "00", noPassword, "00", noPassword, fixed(7, 2), fixed(8, 15), fixed(5, 2), fixed(6, 15),
		now.Format("060102"), now.Format("1504"), fixed(11, 1), fixed(12, 5), control, "0", fixed(15, 1), delimiters[1:2])
	return w
}

func (s *Subject) x12(number uint64, now time.Time) string {
	isa, control := s.Interchange, fmt.Sprintf("%09d", number)
	w := s.answerISA(control, now)
	if s.Form == FormTA1 || len(s.Groups) == 0 {
		status := "A"
		if s.Error != "" {
			status = "R"
		}
		w.segment("TA1", isa.value(13), isa.value(9), isa.value(10), status, cmp.Or(s.Error, "000"))
		w.segment("IEA", "0", control)
		return w.String()
	}
	s.x12Group(w, strconv.FormatUint(number, 10), now)
	w.segment("IEA", "1", control)
	return w.String()
}

func (s *Subject) x12Group(w *writer, control string, now time.Time) {
	gs, verdict := s.Groups[0], "AK5"
	version, guide, answered := fmt.Sprintf("%.6s", gs.value(8)), "", ""
	if s.Form == Form999 {
		version, guide, answered, verdict = "005010X231", "005010X231", gs.value(8), "IK5"
	}
	date := now.Format("20060102")
	if version < "004" {
		date = date[2:]
	}
	w.segment("GS", "FA", gs.value(3), gs.value(2), date, now.Format("1504"), control, "X", version)
	w.count = 0
	w.segment("ST", string(s.Form), "0001", guide)
	w.segment("AK1", gs.value(1), gs.value(6), answered)
	accepted := 0
	for _, d := range s.Documents {
		w.segment("AK2", strings.Join(d.Type, ""), d.Control)
		if d.Error != "" || s.Error != "" {
			w.segment(verdict, "R", d.Error)
			continue
		}
		w.segment(verdict, "A")
		accepted++
	}
	status, received := "P", len(s.Documents)
	switch accepted {
	case 0:
		status, received = "R", cmp.Or(received, s.Stated)
	case received:
		status = "A"
	}
	w.segment("AK9", status, strconv.Itoa(s.Stated), strconv.Itoa(received), strconv.Itoa(accepted), s.Error)
	w.segment("SE", strconv.Itoa(w.count+1), "0001")
	w.segment("GE", "1", control)
}

var release = strings.NewReplacer("?", "??", "+", "?+", ":", "?:", "'", "?'")

func composite(components ...string) string {
	escaped := make([]string, len(components))
	for i, c := range components {
		escaped[i] = release.Replace(c)
	}
	return strings.Join(escaped, ":")
}

func action(code string) string {
	if code == "" {
		return "7"
	}
	return "4"
}

func (s *Subject) hasSyntax4() bool { return len(s.Interchange[1]) > 1 && s.Interchange[1][1] == "4" }

// answerUNB starts an interchange that goes back to the subject's sender.
func (s *Subject) answerUNB(control string, now time.Time) *writer {
	w, unb, date := &writer{element: "+", terminator: "'"}, s.Interchange, now.Format("060102:1504")
	if s.hasSyntax4() {
		date = now.Format("20060102:1504")
	}
	w.WriteString("UNA:+.? '")
	w.segment("UNB", composite(unb[1]...), composite(unb[3]...), composite(unb[2]...), date, control, "", "", "", "", "",
		composite(unb[11]...))
	w.count = 0
	return w
}

func (s *Subject) contrl(control string, now time.Time) string {
	w, unb, version := s.answerUNB(control, now), s.Interchange, "CONTRL:D:3:UN"
	if s.hasSyntax4() {
		version = "CONTRL:4:1:UN"
	}
	sender, recipient := composite(unb[2]...), composite(unb[3]...)
	w.segment("UNH", "1", version)
	w.segment("UCI", composite(unb[5]...), sender, recipient, action(s.Error), s.Error)
	group := 0
	for _, d := range s.Documents {
		if s.Error != "" {
			break
		} else if d.Group > group && d.Group <= len(s.Groups) {
			group = d.Group
			ung := s.Groups[group-1]
			w.segment("UCF", composite(ung[5]...), composite(ung[2]...), composite(ung[3]...), action(""))
		}
		w.segment("UCM", composite(d.Control), composite(d.Type...), action(d.Error), d.Error)
	}
	w.segment("UNT", strconv.Itoa(w.count+1), "1")
	w.segment("UNZ", "1", control)
	return w.String()
}
