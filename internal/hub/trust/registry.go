// Package trust is who may do what at a hub: its members, their keys and limits, and the hub's own secrets.
package trust

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A Kind says what a member is.
type Kind string

// The kinds.
const (
	Party    Kind = "party"
	Listener Kind = "listener"
	Topic    Kind = "topic"
	Operator Kind = "operator"
)

// Limits keep one party from starving the rest. Zero means none.
type Limits struct {
	// Open bounds the agreements that the party has opened, and that have no result.
	Open int `json:"open"`
	// Bytes bounds each stream of its manager and of its engine, and its store of large documents.
	Bytes       int64 `json:"bytes"`
	Connections int   `json:"connections"`
}

// DefaultLimits are far above honest use, and let 200 parties fit one machine's memory.
var DefaultLimits = Limits{Open: 100_000, Bytes: 16 << 30, Connections: 256}

// A Key is what the hub knows of one credentials file, or of a signing key that a party has made itself.
type Key struct {
	Connect keys.Public `json:"connect,omitempty"`
	Token   string      `json:"token_sha256,omitempty"`
	Signing keys.Public `json:"signing"`
	// Until is set once the key has been replaced or revoked.
	Until time.Time `json:"until,omitzero"`
}

// A Member is a party, a listener, a topic or an operator. All share one space of names.
type Member struct {
	Name agreement.Party `json:"name"`
	Kind Kind            `json:"kind"`
	// Revision orders the versions of a member, so that nodes can merge what they know.
	Revision int64 `json:"revision"`
	// Added is the revision at which it was last admitted. A revocation holds until a later admission.
	Added   int64 `json:"added"`
	Revoked bool  `json:"revoked,omitzero"`
	Keys    []Key `json:"keys"`
	// TradesWith, if not empty, names the only parties that it deals with.
	TradesWith []agreement.Party `json:"trades_with,omitempty"`
	Readers    []agreement.Party `json:"readers,omitempty"` // of a topic
	MustSign   bool              `json:"must_sign,omitzero"`
	Limits     Limits            `json:"limits"`
}

// ValidKeys returns the keys that count at a time.
func (m *Member) ValidKeys(now time.Time) []Key {
	return slices.DeleteFunc(slices.Clone(m.Keys), func(k Key) bool { return m.Revoked || !k.Until.IsZero() && !now.Before(k.Until) })
}

// Retire ends every key at a time, unless it ends earlier.
func (m *Member) Retire(at time.Time) {
	for i, k := range m.Keys {
		if k.Until.IsZero() || k.Until.After(at) {
			m.Keys[i].Until = at.UTC()
		}
	}
}

func (m *Member) allows(other *Member) bool {
	return len(m.TradesWith) == 0 || other.Kind != Party || slices.Contains(m.TradesWith, other.Name)
}

// TradedWith reports whether the other is a party that m may deal with, or could until it was revoked.
func (m *Member) TradedWith(other *Member) bool {
	return other.Kind == Party && m.allows(other) && other.allows(m)
}

// Lookup finds a member, or returns nil.
type Lookup func(agreement.Party) *Member

// MayAddress returns why a party may not name another as a party or, if listening is set, as a listener.
func (find Lookup) MayAddress(from *Member, name agreement.Party, listening bool) error {
	to := find(name)
	switch {
	case to == nil || to.Revoked || to.Kind == Operator:
		return &agreement.Refusal{Code: agreement.CodeUnknownParty, Message: fmt.Sprintf("the hub does not know %s: check the name, or ask the operator to add it", name)}
	case to.Kind != Party && !listening:
		return &agreement.Refusal{Code: agreement.CodeUnknownParty, Message: fmt.Sprintf("%s is a %s, and has no say: name it in notify", name, to.Kind)}
	case from.Name != name && (!from.allows(to) || !to.allows(from)):
		return &agreement.Refusal{Code: agreement.CodeForbidden, Message: fmt.Sprintf("%s may not trade with %s: ask the operator", from.Name, name)}
	}
	return nil
}

// A Registry is all of it. It holds the hub's private keys.
type Registry struct {
	Version int    `json:"version"`
	Secret  Secret `json:"secret"`
	// URL is where members connect, if the operator has said so.
	URL     string    `json:"url,omitempty"`
	Members []*Member `json:"members"` // by name
}

func (r *Registry) index(name agreement.Party) (int, bool) {
	return slices.BinarySearchFunc(r.Members, name, func(m *Member, name agreement.Party) int { return cmp.Compare(m.Name, name) })
}

// Find returns a member, or nil.
func (r *Registry) Find(name agreement.Party) *Member {
	if i, ok := r.index(name); ok {
		return r.Members[i]
	}
	return nil
}

// Join returns the later of two versions of a member, with whatever the other has ended or added among its keys.
// So an edit in a folder that was behind revives nothing. It changes neither version.
func Join(a, b *Member) *Member {
	if a.Revision < b.Revision {
		a, b = b, a
	}
	joined := *a
	joined.Keys, joined.Revoked = slices.Clone(a.Keys), a.Revoked || b.Revoked && b.Added >= a.Added
	changed := joined.Revoked != a.Revoked
	for _, key := range b.Keys {
		i := slices.IndexFunc(joined.Keys, func(k Key) bool { return k.Signing == key.Signing })
		if i < 0 {
			joined.Keys, changed = append(joined.Keys, key), true
		} else if until := joined.Keys[i].Until; !key.Until.IsZero() && (until.IsZero() || key.Until.Before(until)) {
			joined.Keys[i].Until, changed = key.Until, true
		}
	}
	if !changed {
		return a
	}
	joined.Revision++
	return &joined
}

// Merge adds a member, or joins it with the version that is there.
func (r *Registry) Merge(m *Member) {
	if i, ok := r.index(m.Name); ok {
		r.Members[i] = Join(r.Members[i], m)
	} else {
		r.Members = slices.Insert(r.Members, i, m)
	}
}

// Revision is that of the last change.
func (r *Registry) Revision() (latest int64) {
	for _, m := range r.Members {
		latest = max(latest, m.Revision)
	}
	return latest
}

// Touch marks a member as changed.
func (r *Registry) Touch(m *Member) { m.Revision = max(r.Revision()+1, time.Now().UnixNano()) }

// A Record brings a registry's secret, or one of its members, into the outcome log.
type Record struct {
	Version int     `json:"version,omitzero"`
	Secret  *Secret `json:"secret,omitzero"`
	Member  *Member `json:"member,omitzero"`
	// Signer adds a signing key to a member, as that party has asked.
	Signer *Signer `json:"signer,omitzero"`
}

// A Signer is a party's own signing key.
type Signer struct {
	Party agreement.Party `json:"party"`
	Key   keys.Public     `json:"key"`
}
