package reconcile

import (
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// A Record is the state of one conversation or agreement, as SynService knows it.
type Record struct {
	ID     string
	With   []agreement.Party
	PIP    pip.Code        // empty for a plain agreement
	From   agreement.Party // the initiator; empty for a plain agreement
	State  agreement.State
	Reason string
	// Reported is the reason with which PIP 0A1 reported a success as invalid.
	Reported string
	// Label distinguishes the record from others with its id, in messages.
	Label string
	// Optional means that the books need not have the record, although it is a success.
	Optional bool
	// Excluded means that the record is outside the selection. It only serves to recognise the rows that refer to it.
	Excluded bool
}

// expected returns the state that the books should have.
func (r Record) expected() agreement.State {
	if r.Reported != "" {
		return agreement.StateFailure
	}
	return r.State
}

func (r Record) needsRow() bool {
	return r.expected() == agreement.StateSuccess && !r.Optional && !r.Excluded
}

func (r Record) detail() string {
	if r.Reported != "" {
		return "reported with 0A1: " + r.Reported
	}
	return r.Reason
}

// fits reports whether the columns party, pip and from allow a booking to refer to r. An empty cell allows any.
func (r Record) fits(b Booking) bool {
	return allows(b.Party, r.With...) && allows(b.PIP, r.PIP) && allows(b.From, r.From)
}

func allows[S ~string](cell string, values ...S) bool {
	return cell == "" || slices.ContainsFunc(values, func(v S) bool { return equalTo(cell)(string(v)) })
}
