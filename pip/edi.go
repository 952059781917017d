package pip

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/text"
)

// An ediType is one accepted type of X12 or EDIFACT document.
type ediType struct {
	syntax edi.Syntax
	name   string
	kind   Kind
	x12    x12Layout
}

func (t *ediType) String() string { return fmt.Sprintf("an %s %s", t.syntax, t.name) }

func (t *ediType) family() family { return family(strings.ToLower(string(t.syntax))) }

// ediType returns nil if the action does not accept the document.
func (a *action) ediType(d *edi.Document) *ediType {
	name := d.Type()
	for i := range a.edi {
		if t := &a.edi[i]; t.syntax == d.Group.Interchange.Syntax && t.name == name {
			return t
		}
	}
	return nil
}

// An ediFile is the interchanges of one file.
type ediFile []*edi.Interchange

// readEDI reads a text that was decoded from body.
func readEDI(body []byte, decoded string) (ediFile, error) {
	marked, _ := charset.Sniff(body)
	file, err := edi.Read(decoded, marked != nil)
	if err != nil {
		expected := fmt.Sprintf("at most %d documents, groups or interchanges in a file", edi.MaxParts)
		return nil, invalidDocument(ruleLimit, expected, "more")
	}
	return file, nil
}

func (f ediFile) documents(yield func(*edi.Document) bool) {
	for _, in := range f {
		for _, g := range in.Groups {
			for i := range g.Documents {
				if !yield(&g.Documents[i]) {
					return
				}
			}
		}
	}
}

// count returns how many documents the file has, and how many of those an action accepts.
func (f ediFile) count(a *action) (all, accepted int) {
	for d := range f.documents {
		all++
		if a.ediType(d) != nil {
			accepted++
		}
	}
	return all, accepted
}

var flawRules = map[edi.Flaw]string{
	edi.Malformed: ruleWellFormed, edi.NoTrailer: ruleWellFormed, edi.WrongCount: "count",
	edi.WrongControlNumber: "control-number", edi.WrongEncoding: ruleEncoding,
}

func (r *report) addFaults(faults []edi.Fault) {
	for _, f := range faults {
		r.addAt(flawRules[f.Flaw], f.Place, f.Expected, f.Found)
	}
}

// envelopes reports the faults that belong to no one document.
func (r *report) envelopes(file ediFile) {
	for _, in := range file {
		r.addFaults(in.Faults)
		empty := len(in.Faults) == 0 && len(in.Groups) == 0
		for _, g := range in.Groups {
			r.addFaults(g.Faults)
			empty = empty || len(g.Documents) == 0 && len(g.Faults) == 0
		}
		if empty {
			r.addAt(ruleRequired, in.Header.Place(0), "a document in each envelope", "none")
		}
	}
}

// edi performs base validation of a file that must have one document.
func (c *checker) edi(file ediFile) (doc *Document) {
	all, accepted := file.count(c.action)
	// Other types travel unread if the action allows that, but not in a broken envelope.
	opaque := c.action.opaque && accepted == 0
	for d := range file.documents {
		if all == 1 && !opaque {
			doc = c.ediDocument(d)
		} else {
			c.addFaults(d.Faults)
		}
	}
	c.envelopes(file)
	switch {
	case opaque:
		return new(Document)
	case all > 1:
		c.addAt(ruleOnce, "", "one document",
			fmt.Sprintf("%d: the folder outbox/ sends each of a file's documents by itself", all))
	}
	return doc
}

// ediDocument performs base validation of one document. It returns nil if that is not of an accepted type.
// The next call overwrites the result, so that a file of many documents leaves little garbage.
func (c *checker) ediDocument(d *edi.Document) *Document {
	c.addFaults(d.Faults)
	t := c.action.ediType(d)
	if t == nil {
		found := ediType{syntax: d.Group.Interchange.Syntax, name: quote(d.Type())}
		c.addAt(ruleDocumentType, d.Header().Place(0), c.expectedType(), found.String())
		return nil
	}
	if c.current == nil {
		c.current = new(ediDocument)
	}
	e := c.current
	*e = ediDocument{Document{ediType: t.name}, x12Content{ediSource{d, t}}, edifactContent{ediSource{d, t}}}
	if t.syntax == edi.X12 {
		e.content, e.source = &e.x12, &e.x12
		c.x12(&e.Document, e.x12)
	} else {
		e.content, e.source = &e.edifact, &e.edifact
		c.edifact(&e.Document, e.edifact)
	}
	return &e.Document
}

// An ediDocument is a Document with what it points to.
type ediDocument struct {
	Document
	x12     x12Content
	edifact edifactContent
}

// Split yields the documents of a file, each with its number if it has one. Several X12 or EDIFACT documents each get a
// copy of their envelopes, and what is in a faulty envelope stays together. Any other file is yielded as it is.
func (p *PIP) Split(d Direction, body []byte) iter.Seq2[[]byte, string] {
	return func(yield func([]byte, string) bool) {
		c := checker{pip: p, direction: d, action: p.action(d)}
		file := c.batch(body)
		if file == nil {
			yield(body, "")
			return
		}
		// The mark keeps a part in UTF-8, whatever it declares.
		mark := ""
		if marked, _ := charset.Sniff(body); marked != nil {
			mark = text.BOM
		}
		for part, document := range edi.Split(file) {
			var number string
			if document != nil {
				number = c.ediDocument(document).number()
			}
			if !yield([]byte(mark+part), number) {
				return
			}
		}
	}
}

// batch returns an EDI file that has several parts, of which the action accepts some. Otherwise it returns nil.
func (c *checker) batch(body []byte) ediFile {
	if c.action == nil || len(c.action.edi) == 0 || len(body) > MaxDocumentBytes || Extension(body) != "edi" {
		return nil
	}
	decoded, err := decode(body)
	if err != nil {
		return nil
	}
	c.file, _ = readEDI(body, decoded) // Check reports a file beyond the limit
	if all, accepted := c.file.count(c.action); accepted == 0 || all == 1 && len(c.file) == 1 {
		return nil
	}
	return c.file
}

// sequenceOf is a hash of what a document says, whatever its delimiters and envelopes.
func sequenceOf(d *edi.Document) string {
	return fmt.Sprintf("%.4x", d.Hash())
}

// An ediSource is what the two syntaxes share as content.
type ediSource struct {
	*edi.Document
	*ediType
}

func (ediSource) text() string { return "" }

func (c ediSource) amends() bool { return c.kind == OrderChange }

// needsSequence reports whether documents of the type can share a number.
func (c ediSource) needsSequence() bool { return c.amends() || c.kind == OrderResponse }

// revises reports whether a purpose code, which both syntaxes share, cancels, changes or replaces the document with the same
// number. An invoice's number stays its whole identity, since a second one costs money.
func (c ediSource) revises(purpose string) bool {
	return !c.kind.Bills() && slices.Contains([]string{"1", "4", "5"}, strings.TrimLeft(purpose, "0"))
}

// placeIn is the place of an element.
func placeIn(s edi.Segment, element int) place { return place{s.Place(element), noOffset} }

// An ediFigure is a number in a segment. Its place is put into words only if a finding needs it.
type ediFigure struct {
	figure
	segment edi.Segment
	element int
}

func (f ediFigure) place() place { return placeIn(f.segment, f.element) }

// ediFigure reads a value of a segment's element.
func (r *report) ediFigure(s edi.Segment, element int, value string) ediFigure {
	if value == "" {
		return ediFigure{}
	}
	d, ok := parseDecimal(strings.Replace(value, ",", ".", 1))
	// X12 has no decimal comma, so there this one may as well separate thousands.
	if _, decimals, _ := strings.Cut(value, ","); len(decimals) == 3 && s.Syntax() == edi.X12 {
		ok = false
	}
	if !ok {
		r.add(ruleDataType, placeIn(s, element), decimalType.expected, quote(value))
	}
	return ediFigure{figure{decimal: d, present: ok}, s, element}
}

// ediLine applies the line rule of the set amounts, if the line has all its figures.
func (r *report) ediLine(l line, amount ediFigure) {
	l.amount = amount.figure
	var trial report
	amountsRules.line(&trial, &l)
	r.compared = r.compared || trial.compared
	for _, f := range trial.invalid.Findings {
		r.add(f.Rule, amount.place(), f.Expected, f.Found)
	}
}

// ediCount compares the number of lines that a document states with those that it has.
func (r *report) ediCount(stated ediFigure, lines int) {
	if stated.present {
		r.compared = true
		r.requireEqual("line-count", stated.place(), stated.figure, decimal{*apd.New(int64(lines), 0)}, "the number of lines")
	}
}

// ediJudged returns the set amounts, if it has compared any figures. No other set applies to EDI.
func (r *report) ediJudged() []RuleSet {
	if r.compared {
		return []RuleSet{Amounts}
	}
	return nil
}
