package reconcile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// A Kind says how the books differ from the records, for programs.
type Kind string

// The kinds of difference.
const (
	Differs     Kind = "differs"
	Unknown     Kind = "unknown"   // no record fits the row
	Ambiguous   Kind = "ambiguous" // the row fits several records, and it matters which is meant
	OtherAmount Kind = "amount-differs"
	NotBooked   Kind = "not-booked"
	Twice       Kind = "booked-twice"
	Conflict    Kind = "conflict" // the result contradicts what was delivered before a restore, whatever the file says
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

// A Report is the result of a comparison.
type Report struct {
	// Differences are in the file's order, followed by the successes that the file lacks, and by the conflicts.
	Differences []Difference
	// Outside counts the rows that were skipped because they are outside the selection.
	Outside int
	// NoTotal counts the rows whose amount could not be compared, since their document states no total.
	NoTotal int
	// Unmatched has the ids of the rows that may be inside the selection, and got no record.
	Unmatched map[string]bool
}

type comparison struct {
	matching
	bookings []Booking
	records  []Record
	knownIDs map[string]string // the records' ids, by themselves and by their form without leading zeros
	surplus  map[string]bool   // the ids that have more rows than records
	mixed    map[string]bool   // the ids with a row that fits records both inside and outside the selection
}

// Compare finds the differences between the books and the records. One row accounts for one record.
// A row is skipped if it fits only excluded records, or if its own columns contradict the selection.
func Compare(bookings []Booking, records []Record, only protocol.Selector) Report {
	records = withNames(bookings, records)
	bookings = withoutEarlierAttempts(bookings, records)
	c := comparison{match(bookings, records), bookings, records, map[string]string{}, map[string]bool{}, map[string]bool{}}
	for _, r := range records {
		for _, name := range r.names {
			short := strings.TrimLeft(name, "0")
			c.knownIDs[short] = cmp.Or(c.knownIDs[short], name)
			c.knownIDs[name] = name
		}
	}
	for row, b := range bookings {
		if len(c.selected[row]) > 0 {
			c.surplus[b.ID] = c.surplus[b.ID] || c.unmatched[row]
			c.mixed[b.ID] = c.mixed[b.ID] || len(c.excluded[row]) > 0
		}
	}
	report := Report{Unmatched: map[string]bool{}}
	for row, b := range bookings {
		if c.unmatched[row] && !b.contradicts(only) {
			report.Unmatched[b.ID] = true
		}
		if len(c.selected[row]) == 0 && (len(c.excluded[row]) > 0 || b.contradicts(only) && !c.unmapped(b)) {
			report.Outside++
			continue
		}
		report.Differences = append(report.Differences, c.compareRow(row)...)
		if fitting := c.selected[row]; b.value != nil && len(fitting) > 0 && records[fitting[0]].total() == "" {
			report.NoTotal++
		}
	}
	report.Differences = append(report.Differences, c.notBooked()...)
	for _, r := range records {
		if r.Conflict != "" && !r.Excluded {
			detail := r.Label + ": conflict: " + r.Conflict
			report.Differences = append(report.Differences, Difference{Kind: Conflict, ID: r.ID, State: r.State, Detail: detail})
		}
	}
	return report
}

func (b Booking) contradicts(only protocol.Selector) bool {
	differ := func(cell, flag string) bool { return flag != "" && !allows(cell, flag) }
	return differ(b.Party, only.With) || differ(b.PIP, only.PIP) || differ(b.From, only.From)
}

// unmapped reports whether a row has a known id, and a name that no party can have.
func (c comparison) unmapped(b Booking) bool {
	_, err := agreement.ParseParty(b.Party)
	return b.Party != "" && err != nil && c.knownIDs[b.ID] == b.ID
}

func (c comparison) compareRow(row int) (differences []Difference) {
	b, candidates := c.bookings[row], c.candidates(row)
	add := func(kind Kind, state agreement.State, detail string) []Difference {
		return append(differences, Difference{Kind: kind, ID: b.ID, Line: b.Line, Booked: b.Status, State: state, Detail: detail})
	}
	if len(candidates) == 0 && c.unmapped(b) {
		return add(Unknown, "", fmt.Sprintf("this id is known, but %.70q is no party: map it with --party-name", b.Party))
	} else if len(candidates) == 0 {
		return add(Unknown, "", explainUnknown(b.ID, c.knownIDs[b.ID]))
	}
	// Surplus rows may be bookings of excluded records, and then any row that fits one of those is in doubt.
	if c.surplus[b.ID] && len(c.excluded[row]) > 0 {
		const format = "%d have this id (%s), and this row may be outside the selection: %s"
		return add(Ambiguous, "", c.describe(format, slices.Concat(candidates, c.excluded[row])))
	}
	first := c.records[candidates[0]]
	if c.unmatched[row] && !c.mixed[b.ID] {
		earlier := c.bookings[c.rowOf[candidates[0]]]
		differences = add(Twice, first.State, fmt.Sprintf("booked twice: also in line %d", earlier.Line))
	}
	switch {
	case slices.ContainsFunc(candidates, func(i int) bool { return c.records[i].expected() != first.expected() }):
		return add(Ambiguous, "", c.describe("%d with this id have ended differently (%s): %s", candidates))
	case first.expected() != b.State:
		return add(Differs, first.State, first.detail())
	case b.value != nil && first.total() != "" && !first.hasAmount(b):
		return add(OtherAmount, first.State, fmt.Sprintf("booked as %s, and the document says %s", b.Amount, first.total()))
	}
	return differences
}

func (c comparison) notBooked() (differences []Difference) {
	alike := map[int][]int{} // by record: the most records that some row fits along with it
	for _, fitting := range c.selected {
		for _, i := range fitting {
			if len(fitting) > len(alike[i]) {
				alike[i] = fitting
			}
		}
	}
	for i, r := range c.records {
		if _, booked := c.rowOf[i]; booked || !r.needsRow() {
			continue
		}
		detail := strings.TrimSuffix("agreed, and not in the file: "+r.Label, ": ")
		if len(alike[i]) > 1 {
			detail = c.describe("%d have this id (%s), and the file has too few rows for them: %s", alike[i])
		}
		differences = append(differences, Difference{Kind: NotBooked, ID: r.ID, State: r.State, Detail: detail})
	}
	return differences
}

// maxLabels keeps a line short when hundreds of counterparts use one id.
const maxLabels = 5

// describe formats the number of some records, their labels, and advice on how to distinguish them.
func (c comparison) describe(format string, indexes []int) string {
	var labels, columns []string
	for _, i := range indexes[:min(len(indexes), maxLabels)] {
		labels = append(labels, c.records[i].Label)
	}
	if len(indexes) > maxLabels {
		labels = append(labels, "and more")
	}
	first := c.records[indexes[0]]
	for _, i := range indexes {
		switch r := c.records[i]; {
		case !slices.Equal(r.With, first.With):
			columns = append(columns, "party")
		case r.PIP != first.PIP:
			columns = append(columns, "pip")
		case r.From != first.From:
			columns = append(columns, "from")
		}
	}
	slices.Sort(columns)
	advice := "add or fill in the column " + strings.Join(slices.Compact(columns), " and the column ")
	if columns == nil {
		advice = `no column distinguishes them, so check them with "partner status"`
	}
	return fmt.Sprintf(format, len(indexes), strings.Join(labels, "; "), advice)
}

var scientific = regexp.MustCompile(`^\d[.,]?\d*[eE]\+\d+$`)

// explainUnknown takes a known id that equals id apart from leading zeros, or "".
func explainUnknown(id, known string) string {
	switch {
	case known == id:
		return "this id is known, but not with the values in this row's columns party, pip and from"
	case known != "":
		return fmt.Sprintf("there is %s: a spreadsheet may have removed its leading zeros", known)
	case scientific.MatchString(id):
		return "a spreadsheet has turned this id into a number: export the column as text"
	}
	return "no conversation or agreement has this id"
}
