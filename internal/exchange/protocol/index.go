package protocol

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
)

// These start the groups of entries that are no conversations. No id can, since ids have no control characters.
// All such entries are closed, so every open entry is a conversation, as release 0.1.0 expects.
const (
	identityGroup = "\x01"
	indexGroup    = "\x02"
	noticeGroup   = "\x03"
)

// Names are what a conversation is found by, besides its id: its first attempt's id, its number, and those of its orders.
func (c *Conversation) Names() []string {
	names := []string{c.Terms.FirstID}
	if h := c.Header; h != nil {
		names = append(append(names, h.Number, h.RefersTo), h.AlsoRefersTo...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == c.ID })
}

func (s *step) index() {
	for _, name := range s.Names() {
		s.tx.Put(machine.Key{Group: indexGroup + name, Name: s.Key().Name + "\n" + s.ID}, machine.Entry{Closed: true})
	}
}

// Indexed returns the conversations that have had a name among their [Conversation.Names]. A correction may have changed it.
func Indexed(state *machine.State, name string) (refs []Ref, _ error) {
	group, err := state.Group(indexGroup + name)
	for _, change := range group {
		key, id, _ := strings.Cut(change.Key.Name, "\n")
		ref, _ := RefOf(machine.Key{Group: id, Name: key})
		refs = append(refs, ref)
	}
	return refs, err
}
