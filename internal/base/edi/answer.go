package edi

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

// A Form is a kind of acknowledgement.
type Form string

// The forms.
const (
	Form997    Form = "997"
	Form999    Form = "999"
	FormTA1    Form = "TA1"
	FormCONTRL Form = "CONTRL"
)

// A Status is what an acknowledgement says of a document or an envelope.
type Status string

// The statuses.
const (
	Accepted Status = "accepted"
	Rejected Status = "rejected"
	Received Status = "received" // the envelope has arrived, and its documents are not judged
	Unclear  Status = "unclear"  // it does not fit what was sent, or contradicts itself
)

// An Answer is an acknowledgement that has been read.
type Answer struct {
	Form Form `json:"form"`
	// Control is the number of the group that a 997 or 999 is about, or else of the interchange.
	Control string `json:"control"`
	// Kind is that group's functional identifier.
	Kind string `json:"kind,omitzero"`
	Verdict
	// NotAll means that its counts are not those of one document that is accepted.
	NotAll bool `json:"not_all,omitzero"`
	// Documents are those that it names, by their control numbers.
	Documents map[string]Verdict `json:"documents,omitempty"`
}

// A Verdict is a status, with the segments that report errors.
type Verdict struct {
	Status Status `json:"status"`
	Errors string `json:"errors,omitzero"`
	Type   string `json:"type,omitzero"` // of a document
}

// These bound an answer. Those to our own interchanges name one document.
const (
	maxNamed      = 1000
	maxErrorBytes = 300
)

// For returns the verdict on the only document of an interchange, whose control number the answer has. If it is not named,
// it shares the fate of its envelope. Small control numbers come up again, so all else that the answer says must fit too.
func (a Answer) For(sent Numbers) Verdict {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	v, named := a.Documents[strings.TrimLeft(sent.Document, "0")]
	unclear := func(why string) Verdict { return Verdict{Status: Unclear, Errors: why + " (" + a.Errors + ")"} }
	switch {
	case (a.Form == FormCONTRL) != (sent.Syntax == EDIFACT):
		return unclear("it is in the other syntax")
	case differ(a.Kind, sent.Kind) || differ(v.Type, sent.Type):
		return unclear("it is about another type of document")
	case !named && len(a.Documents) > 0:
		return unclear("it names only documents that were not in that envelope")
	case named && (a.Status != Rejected || v.Status == Rejected):
		return v
	case a.Status == Accepted && a.NotAll:
		return unclear("its counts do not say that one document is accepted")
	}
	return a.Verdict
}

func (a *Answer) name(control string, v Verdict) {
	if len(a.Documents) < maxNamed {
		a.Documents[short(strings.TrimLeft(control, "0"))] = v
	}
}

func (v *Verdict) note(s Segment) {
	if len(v.Errors) < maxErrorBytes {
		v.Errors = text.Clip(strings.TrimSpace(v.Errors+" "+s.in.plain(text.Clip(s.raw, maxErrorBytes))), maxErrorBytes)
	}
}

// Acknowledges reports whether the document is an acknowledgement.
func (d *Document) Acknowledges() bool {
	return slices.Contains([]Form{Form997, Form999, FormCONTRL}, Form(d.Type()))
}

// ReadTA1 reads one of [Interchange.Receipts].
func ReadTA1(s Segment) (Answer, error) {
	a := Answer{Form: FormTA1, Control: short(s.Value(1))}
	a.Status = map[string]Status{"A": Received, "E": Received, "R": Rejected}[s.Value(4)]
	a.note(s)
	return a, a.check()
}

// Answer reads a document that [Document.Acknowledges].
func (d *Document) Answer() (Answer, error) {
	a := Answer{Form: Form(d.Type()), Documents: map[string]Verdict{}}
	switch {
	case len(d.Faults) > 0:
		return a, d.Faults[0]
	case a.Form == FormCONTRL:
		a.readCONTRL(d)
	default:
		a.readX12(d)
	}
	return a, a.check()
}

func (a *Answer) check() error {
	unknown := slices.ContainsFunc(slices.Collect(maps.Values(a.Documents)), func(v Verdict) bool { return v.Status == "" })
	if a.Control == "" || a.Status == "" || unknown {
		return fmt.Errorf("the %s lacks a control number or a known status", a.Form)
	}
	return nil
}

var x12Statuses = map[string]Status{
	"A": Accepted, "E": Accepted, "P": Accepted, "R": Rejected, "M": Rejected, "W": Rejected, "X": Rejected,
}

func (a *Answer) readX12(d *Document) {
	var control string
	var v Verdict
	for s := range d.Segments {
		switch s.Tag {
		case "AK1":
			a.Kind, a.Control = short(s.Value(1)), short(s.Value(2))
		case "AK2":
			control, v = s.Value(2), Verdict{Type: short(s.Value(1))}
			a.name(control, v)
		case "AK3", "AK4", "IK3", "IK4":
			v.note(s)
		case "AK5", "IK5":
			v.Status = x12Statuses[s.Value(1)]
			v.note(s)
			a.name(control, v)
		case "AK9":
			a.Status = x12Statuses[s.Value(1)]
			if accepted, err := strconv.Atoi(s.Value(4)); s.Value(1) == "P" && err == nil && accepted == 0 {
				a.Status = Rejected
			}
			isOne := func(element int) bool { return s.Value(element) == "" || SameNumber(s.Value(element), "1") }
			a.NotAll = s.Value(1) == "P" || !isOne(2) || !isOne(3) || !isOne(4)
			a.note(s)
		}
	}
}

var actions = map[string]Status{"4": Rejected, "7": Accepted, "8": Received}

func (a *Answer) readCONTRL(d *Document) {
	var control string
	var v Verdict
	for s := range d.Segments {
		switch s.Tag {
		case "UCI":
			a.Control, a.Status = short(s.Value(1)), actions[s.Value(4)]
			a.note(s)
		case "UCF": // our interchanges have one group at most
			if actions[s.Value(4)] == Rejected {
				a.Status = Rejected
				a.note(s)
			}
		case "UCM":
			control, v = s.Value(1), Verdict{Status: actions[s.Value(3)], Type: short(s.Component(2, 1))}
			fallthrough
		case "UCS", "UCD":
			if control != "" {
				v.note(s)
				a.name(control, v)
			}
		}
	}
}

// OfGroup reports whether the form answers a group. The others answer an interchange.
func (f Form) OfGroup() bool { return f == Form997 || f == Form999 }

// Answers yields the acknowledgements of a file that can be read.
func Answers(file []*Interchange) iter.Seq[Answer] {
	return func(yield func(Answer) bool) {
		for _, in := range file {
			for _, s := range in.Receipts {
				if a, err := ReadTA1(s); err == nil && !yield(a) {
					return
				}
			}
		}
		for _, d := range Split(file) {
			if d == nil || !d.Acknowledges() {
				continue
			}
			if a, err := d.Answer(); err == nil && !yield(a) {
				return
			}
		}
	}
}
