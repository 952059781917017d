package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
)

// A Selector tells apart conversations and agreements that have one id. An empty field selects all.
type Selector struct {
	With string // one of the parties
	PIP  string
	From string // the initiator, for one id that is used in both directions
}

func selects[T ~string](want string, has ...T) bool {
	want = strings.TrimSpace(want)
	return want == "" || slices.ContainsFunc(has, func(s T) bool { return strings.EqualFold(want, string(s)) })
}

// Selects reports whether a conversation is meant.
func (s Selector) Selects(r Ref) bool {
	return selects(s.With, r.Initiator, r.Responder) && selects(s.PIP, r.PIP) && selects(s.From, r.Initiator)
}

// SelectsTerms reports whether an agreement is meant. One outside any conversation has no PIP and no initiator.
func (s Selector) SelectsTerms(t agreement.Terms) bool {
	if ref, _, _, ok := ParseScope(t); ok {
		return s.Selects(ref)
	}
	return selects(s.With, t.Parties...) && s.PIP == "" && s.From == ""
}

// Label names a conversation among those with its id.
func (r Ref) Label() string { return fmt.Sprintf("%s from %s to %s", r.PIP, r.Initiator, r.Responder) }
