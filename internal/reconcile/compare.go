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
func Compare(bookings []Booking, facts []Fact) (differences []Difference) {
	byID, byNumber := map[string][]int{}, map[string]string{}
	for i, f := range facts {
		byID[f.ID] = append(byID[f.ID], i)
		byNumber[strings.TrimLeft(f.ID, "0")] = f.ID
	}
	booked := make([]bool, len(facts))
	lines := map[string][]int{} // of the bookings so far, by the facts that they mean
	for _, b := range bookings {
		var found []Fact
		var meant string
		for _, i := range byID[b.ID] {
			if b.means(facts[i]) {
				found, booked[i] = append(found, facts[i]), true
				meant += fmt.Sprint(i, " ")
			}
		}
		// An order and its invoice may share an id, and have a row each.
		if lines[meant] = append(lines[meant], b.Line); len(found) > 0 && len(lines[meant]) > len(found) {
			differences = append(differences, Difference{
				Kind: Twice, ID: b.ID, Line: b.Line, Booked: b.Status, State: found[0].State, Detail: fmt.Sprintf("booked twice: also in line %d", lines[meant][0]),
			})
		}
		d := Difference{Kind: Differs, ID: b.ID, Line: b.Line, Booked: b.Status}
		switch {
		case len(found) == 0:
			d.Kind, d.Detail = Unknown, explainUnknown(b.ID, byNumber[b.ID])
		case slices.ContainsFunc(found, func(f Fact) bool { return f.due() != found[0].due() }):
			d.Kind, d.Detail = Ambiguous, fmt.Sprintf("%d with this id have ended differently: add the columns party and pip, or pass --with and --pip", len(found))
		case found[0].due() == b.State:
			continue
		default:
			d.State, d.Detail = found[0].State, found[0].detail()
		}
		differences = append(differences, d)
	}
	for i, f := range facts {
		if !booked[i] && f.due() == agreement.StateSuccess {
			differences = append(differences, Difference{Kind: NotBooked, ID: f.ID, State: f.State, Detail: "agreed, and not in the file"})
		}
	}
	return differences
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
