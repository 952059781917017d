package reconcile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// A Fact is the state of a conversation or an agreement.
type Fact struct {
	ID     string
	With   []agreement.Party
	PIP    pip.Code // empty for a plain agreement
	State  agreement.State
	Reason string
	// Reported is why a success was reported as invalid with PIP 0A1.
	Reported string
	// Label tells it from others with its id, for people.
	Label string
	// Optional means that the books need not have it, although it is a success.
	Optional bool
}

// due is the state that the books should have.
func (f Fact) due() agreement.State {
	if f.Reported != "" {
		return agreement.StateFailure
	}
	return f.State
}

func (f Fact) detail() string {
	if f.Reported != "" {
		return "reported with 0A1: " + f.Reported
	}
	return f.Reason
}

// A Kind tells programs how a booking and a fact differ.
type Kind string

// The kinds.
const (
	Differs   Kind = "differs"
	Unknown   Kind = "unknown"   // the file has an id that nobody has used
	Ambiguous Kind = "ambiguous" // several facts have the id, and not all are as booked
	NotBooked Kind = "not-booked"
	Twice     Kind = "booked-twice"
)

// A Difference is one thing for a person to look at.
type Difference struct {
	Kind   Kind            `json:"difference"`
	ID     string          `json:"id"`
	Line   int             `json:"line,omitzero"`
	Booked string          `json:"booked,omitempty"`
	State  agreement.State `json:"state,omitempty"`
	Detail string          `json:"detail,omitempty"`
}

func (b Booking) means(f Fact) bool {
	return (b.PIP == "" || same(b.PIP)(string(f.PIP))) &&
		(b.Party == "" || slices.ContainsFunc(f.With, func(p agreement.Party) bool { return same(b.Party)(string(p)) }))
}

// Compare returns the differences in the file's order, and then the successes that the file lacks.
// One row accounts for one fact.
func Compare(bookings []Booking, facts []Fact) (differences []Difference) {
	byNumber := map[string]string{}
	for _, f := range facts {
		byNumber[strings.TrimLeft(f.ID, "0")] = f.ID
	}
	m, surplus := match(bookings, facts)
	rivals := map[int][]int{} // by fact: those that a row cannot tell from it
	for row, b := range bookings {
		meant := m.meant[row]
		d := Difference{Kind: Differs, ID: b.ID, Line: b.Line, Booked: b.Status}
		if len(meant) == 0 {
			d.Kind, d.Detail = Unknown, explainUnknown(b.ID, byNumber[b.ID])
			differences = append(differences, d)
			continue
		}
		for _, i := range meant {
			if len(meant) > len(rivals[i]) {
				rivals[i] = meant
			}
		}
		first := facts[meant[0]]
		if surplus[row] {
			differences = append(differences, Difference{
				Kind: Twice, ID: b.ID, Line: b.Line, Booked: b.Status, State: first.State,
				Detail: fmt.Sprintf("booked twice: also in line %d", bookings[m.rowOf[meant[0]]].Line),
			})
		}
		switch {
		case slices.ContainsFunc(meant, func(i int) bool { return facts[i].due() != first.due() }):
			d.Kind = Ambiguous
			d.Detail = fmt.Sprintf("%d with this id have ended differently (%s): %s", len(meant), labels(facts, meant), tellApart)
		case first.due() == b.State:
			continue
		default:
			d.State, d.Detail = first.State, first.detail()
		}
		differences = append(differences, d)
	}
	for i, f := range facts {
		if _, booked := m.rowOf[i]; booked || !f.needsRow() {
			continue
		}
		d := Difference{Kind: NotBooked, ID: f.ID, State: f.State, Detail: strings.TrimSuffix("agreed, and not in the file: "+f.Label, ": ")}
		if list := rivals[i]; len(list) > 1 {
			d.Detail = fmt.Sprintf("%d have this id (%s), and the file has too few rows for them: %s", len(list), labels(facts, list), tellApart)
		}
		differences = append(differences, d)
	}
	return differences
}

const tellApart = "add the columns party and pip, or pass --with, --pip and --from"

// maxLabels keeps a line short when hundreds of counterparts use one id.
const maxLabels = 5

func labels(facts []Fact, indexes []int) string {
	var list []string
	for _, i := range indexes[:min(len(indexes), maxLabels)] {
		list = append(list, facts[i].Label)
	}
	if len(indexes) > maxLabels {
		list = append(list, "and more")
	}
	return strings.Join(list, "; ")
}

var scientific = regexp.MustCompile(`^\d[.,]?\d*[eE]\+\d+$`)

func explainUnknown(id, padded string) string {
	switch {
	case padded != "" && padded != id:
		return fmt.Sprintf("there is %s: a spreadsheet may have removed its leading zeros", padded)
	case scientific.MatchString(id):
		return "a spreadsheet has turned this id into a number: export the column as text"
	}
	return "no conversation or agreement has this id"
}
