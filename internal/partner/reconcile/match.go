package reconcile

import (
	"cmp"
	"slices"

	"github.com/synservice/synservice/agreement"
)

// A matching gives each fact at most one row, and each row at most one fact. Both are named by their indexes.
type matching struct {
	meant [][]int     // the facts that each row can mean
	rowOf map[int]int // by fact
}

// match pairs as many rows as it can, earlier ones first, and returns those that are left without a fact.
func match(bookings []Booking, facts []Fact) (m matching, surplus map[int]bool) {
	byID := map[string][]int{}
	for i, f := range facts {
		byID[f.ID] = append(byID[f.ID], i)
	}
	// A row goes to a fact that needs one, if it can.
	rank := func(i int) int {
		if facts[i].needsRow() {
			return 0
		}
		return 1
	}
	for _, list := range byID {
		slices.SortStableFunc(list, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	}
	m, surplus = matching{make([][]int, len(bookings)), map[int]int{}}, map[int]bool{}
	for row, b := range bookings {
		for _, i := range byID[b.ID] {
			if b.means(facts[i]) {
				m.meant[row] = append(m.meant[row], i)
			}
		}
		if !m.place(row, map[int]bool{}) {
			surplus[row] = true
		}
	}
	return m, surplus
}

// place finds a fact for a row. An earlier row that can mean another fact makes room.
func (m matching) place(row int, tried map[int]bool) bool {
	for _, i := range m.meant[row] {
		if _, taken := m.rowOf[i]; !taken {
			m.rowOf[i] = row
			return true
		}
	}
	for _, i := range m.meant[row] {
		if tried[i] {
			continue
		}
		tried[i] = true
		if m.place(m.rowOf[i], tried) {
			m.rowOf[i] = row
			return true
		}
	}
	return false
}

func (f Fact) needsRow() bool { return f.due() == agreement.StateSuccess && !f.Optional }
