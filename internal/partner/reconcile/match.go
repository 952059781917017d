package reconcile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// A matching pairs rows with records, one to one. Both are named by their indexes.
type matching struct {
	selected, excluded [][]int      // by row: the records that it can refer to, inside and outside the selection
	rowOf              map[int]int  // by record
	unmatched          map[int]bool // the rows that got no record
}

// match pairs as many rows as it can, earlier ones first.
func match(bookings []Booking, records []Record) matching {
	// Records that need a row come first, so that no row is spent on an optional one in their place.
	byID := map[string][]int{}
	for _, needed := range []bool{true, false} {
		for i, r := range records {
			if r.needsRow() == needed {
				for _, name := range r.names {
					byID[name] = append(byID[name], i)
				}
			}
		}
	}
	m := matching{make([][]int, len(bookings)), make([][]int, len(bookings)), map[int]int{}, map[int]bool{}}
	for row, b := range bookings {
		for _, i := range byID[b.ID] {
			switch {
			case !records[i].fits(b):
			case records[i].Excluded:
				m.excluded[row] = append(m.excluded[row], i)
			default:
				m.selected[row] = append(m.selected[row], i)
			}
		}
		// An amount tells apart an invoice and a credit note with one number.
		otherAmount := func(i int) bool { return !records[i].hasAmount(b) }
		if equal := slices.DeleteFunc(slices.Clone(m.selected[row]), otherAmount); len(equal) > 0 {
			m.selected[row] = equal
		}
		m.unmatched[row] = !m.assign(row, map[int]bool{})
	}
	return m
}

// assign finds a record for a row. If all are taken, it tries to move an earlier row to another record.
func (m matching) assign(row int, tried map[int]bool) bool {
	for _, i := range m.selected[row] {
		if _, taken := m.rowOf[i]; !taken {
			m.rowOf[i] = row
			return true
		}
	}
	for _, i := range m.selected[row] {
		if tried[i] {
			continue
		}
		tried[i] = true
		if m.assign(m.rowOf[i], tried) {
			m.rowOf[i] = row
			return true
		}
	}
	return false
}

// candidates returns the records that a row can refer to, less those that another row identifies beyond doubt.
func (m matching) candidates(row int) []int {
	left := slices.DeleteFunc(slices.Clone(m.selected[row]), func(i int) bool {
		other, taken := m.rowOf[i]
		return taken && other != row && len(m.selected[other]) == 1
	})
	if len(left) == 0 {
		return m.selected[row]
	}
	return left
}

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
	// Conflict says how the state contradicts what was delivered before a restore of the hub.
	Conflict string
	// Label distinguishes the record from others with its id, in messages.
	Label string
	// Optional means that the books need not have the record, although it is a success.
	Optional bool
	// Excluded means that the record is outside the selection. It only serves to recognise the rows that refer to it.
	Excluded bool
	// Header and RetriedAs are a conversation's.
	Header    pip.Header
	RetriedAs string

	names    []string // all by which a row can refer to it
	failures int      // the earlier attempts that it stands for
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

func (r Record) total() string {
	if total := cmp.Or(r.Header.Total, r.Header.Payable); total != "" {
		return strings.TrimSpace(total + " " + r.Header.Currency)
	}
	return ""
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
