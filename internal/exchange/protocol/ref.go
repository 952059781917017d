package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/pip"
)

// A Ref identifies a conversation, in the same way at both parties.
type Ref struct {
	ID        string          `json:"id"`
	PIP       pip.Code        `json:"pip"`
	Initiator agreement.Party `json:"initiator"`
	Responder agreement.Party `json:"responder"`
}

// Canonical returns r as it is compared.
func (r Ref) Canonical() (Ref, error) {
	var errs [4]error
	r.ID, errs[0] = agreement.ParseID(r.ID)
	r.PIP, errs[1] = pip.ParseCode(string(r.PIP))
	r.Initiator, errs[2] = agreement.ParseParty(string(r.Initiator))
	r.Responder, errs[3] = agreement.ParseParty(string(r.Responder))
	if err := errors.Join(errs[:]...); err != nil {
		return r, err
	}
	if r.Initiator == r.Responder {
		return r, fmt.Errorf("%s cannot hold a conversation with itself: name another party", r.Initiator)
	}
	return r, nil
}

// Key is the key of the conversation's entry. Conversations with one id form a group.
func (r Ref) Key() machine.Key {
	return machine.Key{Group: r.ID, Name: string(r.Initiator) + "/" + string(r.Responder) + "/" + string(r.PIP)}
}

// RefOf is the reverse of Key. It reports false for an entry that is no conversation.
func RefOf(key machine.Key) (Ref, bool) {
	initiator, rest, _ := strings.Cut(key.Name, "/")
	responder, code, ok := strings.Cut(rest, "/")
	return Ref{key.Group, pip.Code(code), agreement.Party(initiator), agreement.Party(responder)}, ok && key.Group >= " "
}

// Scope is the scope of one of the conversation's agreements.
func (r Ref) Scope(mode Mode, sync Sync) string {
	return subject.ConversationScope + string(r.PIP) + "/" + string(r.Initiator) + "/" + string(mode) + "/" + string(sync)
}

// ParseScope finds the conversation that an agreement belongs to.
func ParseScope(t agreement.Terms) (ref Ref, mode Mode, sync Sync, ok bool) {
	parts := strings.Split(t.Scope, "/")
	if len(parts) != 5 || len(t.Parties) != 2 || t.Rule != agreement.All {
		return ref, mode, sync, false
	}
	ref = Ref{t.ID, pip.Code(parts[1]), t.Parties[0], t.Parties[1]}
	if string(ref.Initiator) != parts[2] {
		ref.Initiator, ref.Responder = ref.Responder, ref.Initiator
	}
	ref, err := ref.Canonical()
	mode, sync = Mode(parts[3]), Sync(parts[4])
	known := mode == Full && sync == Application || (mode == Full || mode == CommunicationOnly) && sync == Communication
	return ref, mode, sync, err == nil && known && t.Scope == ref.Scope(mode, sync)
}

// Label names a conversation among those with its id.
func (r Ref) Label() string { return fmt.Sprintf("%s from %s to %s", r.PIP, r.Initiator, r.Responder) }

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

// Selects reports whether a conversation matches.
func (s Selector) Selects(r Ref) bool {
	return selects(s.With, r.Initiator, r.Responder) && selects(s.PIP, r.PIP) && selects(s.From, r.Initiator)
}

// SelectsTerms reports whether an agreement matches. One outside any conversation has no PIP and no initiator.
func (s Selector) SelectsTerms(t agreement.Terms) bool {
	if ref, _, _, ok := ParseScope(t); ok {
		return s.Selects(ref)
	}
	return selects(s.With, t.Parties...) && s.PIP == "" && s.From == ""
}
