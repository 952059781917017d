// Package rule reads and evaluates the monotone rules by which outcomes combine.
package rule

import (
	"fmt"
	"slices"
	"strings"
)

// A Rule is a tree. A leaf holds if its party has succeeded, and any other node if enough of its parts hold.
type Rule struct {
	party string
	need  int
	of    []Rule
}

// Holds evaluates the rule. Every rule is monotone: one more success never turns it false.
func (r Rule) Holds(succeeded func(party string) bool) bool {
	if r.of == nil {
		return succeeded(r.party)
	}
	n := 0
	for _, part := range r.of {
		if part.Holds(succeeded) {
			n++
		}
	}
	return n >= r.need
}

func (r Rule) and() bool { return r.of != nil && r.need == len(r.of) }

func (r Rule) or() bool { return r.of != nil && r.need == 1 }

// String is the canonical text, which is part of an agreement's key.
func (r Rule) String() string {
	if r.of == nil {
		return r.party
	}
	parts := make([]string, len(r.of))
	for i, part := range r.of {
		parts[i] = part.String()
		if (r.and() || r.or()) && (part.and() || part.or()) {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	switch {
	case r.and():
		return strings.Join(parts, " and ")
	case r.or():
		return strings.Join(parts, " or ")
	}
	return fmt.Sprintf("%d of (%s)", r.need, strings.Join(parts, ", "))
}

// combine returns a rule in canonical form: nested "and" and "or" are flattened, and parts are sorted.
func combine(need int, parts []Rule) Rule {
	if len(parts) == 1 {
		return parts[0]
	}
	and, or := need == len(parts), need == 1
	var flat []Rule
	for _, part := range parts {
		if and && part.and() || or && part.or() {
			flat = append(flat, part.of...)
		} else {
			flat = append(flat, part)
		}
	}
	slices.SortFunc(flat, func(a, b Rule) int { return strings.Compare(a.String(), b.String()) })
	if and || or {
		flat = slices.CompactFunc(flat, func(a, b Rule) bool { return a.String() == b.String() })
	}
	switch {
	case len(flat) == 1:
		return flat[0]
	case and:
		need = len(flat)
	}
	return Rule{need: need, of: flat}
}
