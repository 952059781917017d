package reconcile

import (
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// withNames returns the records with the further names that rows may use for them: their numbers, and the ids of their
// earlier attempts. An attempt that has failed makes way for its successor, unless that has a row under its own id.
func withNames(bookings []Booking, records []Record) (named []Record) {
	booked := map[string]bool{}
	for _, b := range bookings {
		booked[b.ID] = true
	}
	records = slices.Clone(records)
	next, replaced := successors(records), map[int]bool{}
	for i, r := range records {
		last := i
		for hops := 0; next[last] != last && !booked[records[next[last]].ID] && hops < len(records); hops++ {
			last = next[last]
		}
		if last != i {
			replaced[i], records[last].names = true, append(records[last].names, r.ID)
			records[last].failures++
		}
	}
	for i, r := range records {
		if r.Header.Number != "" && !booked[r.ID] && next[i] == i {
			r.names = append(r.names, r.Header.Number)
		}
		r.names = append(r.names, r.ID)
		slices.Sort(r.names)
		r.names = slices.Compact(r.names)
		if !replaced[i] {
			named = append(named, r)
		}
	}
	return named
}

// successors gives for each failure the record that has taken its place: its retry, or the same document under another
// id. Any other record is its own successor.
func successors(records []Record) []int {
	type key struct {
		label, id string
		identity  protocol.Identity
	}
	identity := func(r Record) protocol.Identity { return protocol.NewHeader(r.PIP, r.Header).Identity(r.PIP) }
	index := map[key]int{}
	for i, r := range records {
		index[key{label: r.Label, id: r.ID}] = i
		if r.Header.Number != "" && r.expected() != agreement.StateFailure {
			index[key{label: r.Label, identity: identity(r)}] = i
		}
	}
	next := make([]int, len(records))
	for i, r := range records {
		successor, found := index[key{label: r.Label, id: r.RetriedAs}]
		if !found {
			successor, found = index[key{label: r.Label, identity: identity(r)}]
		}
		next[i] = i
		if found && r.expected() == agreement.StateFailure && r.Conflict == "" {
			next[i] = successor
		}
	}
	return next
}

// withoutEarlierAttempts leaves out the rows that book an earlier attempt's failure, beside a row for the last attempt.
func withoutEarlierAttempts(bookings []Booking, records []Record) []Booking {
	rows, earlier := map[string][]int{}, map[int]bool{}
	for i, b := range bookings {
		rows[b.ID] = append(rows[b.ID], i)
	}
	for _, r := range records {
		var fitting []int
		for _, name := range r.names {
			fitting = append(fitting, rows[name]...)
		}
		fitting = slices.DeleteFunc(fitting, func(i int) bool { return !r.fits(bookings[i]) })
		spare := min(r.failures, len(fitting)-1)
		for _, i := range fitting {
			if spare > 0 && bookings[i].State == agreement.StateFailure {
				earlier[i], spare = true, spare-1
			}
		}
	}
	var kept []Booking
	for i, b := range bookings {
		if !earlier[i] {
			kept = append(kept, b)
		}
	}
	return kept
}
