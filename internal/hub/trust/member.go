package trust

import (
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// Limits keep one party from starving the rest. Zero means no limit.
type Limits struct {
	// Open bounds the agreements that the party has opened, and that have no result.
	Open int `json:"open"`
	// Bytes bounds each of the party's streams separately, including the one that stores its large documents.
	Bytes       int64 `json:"bytes"`
	Connections int   `json:"connections"`
	// Rate bounds what the party starts in a second, on each node. Only an embedded broker enforces it.
	Rate int `json:"rate,omitzero"`
}

// DefaultLimits are far above honest use, and let 200 parties fit one machine's memory.
var DefaultLimits = Limits{Open: 100_000, Bytes: 16 << 30, Connections: 256}

// A Key is the public half of one credentials file. If a party has made a signing key itself, only Signing is set.
type Key struct {
	Connect keys.Public `json:"connect,omitempty"`
	Token   string      `json:"token_sha256,omitempty"`
	Signing keys.Public `json:"signing"`
	// Until is when the key expires. It is zero until the key is replaced or revoked.
	Until time.Time `json:"until,omitzero"`
	// Invitation is the signing key of the invitation with which the party has registered this key.
	Invitation keys.Public `json:"invitation,omitempty"`
}

// ValidAt reports whether the key has not expired by a time.
func (k Key) ValidAt(t time.Time) bool { return k.Until.IsZero() || t.Before(k.Until) }

// A Member is a party, a listener, a topic or an operator. No two members have the same name, whatever their kinds.
type Member struct {
	Name agreement.Party `json:"name"`
	Kind keys.Kind       `json:"kind"`
	// Revision orders the versions of a member, so that nodes can merge what they know.
	Revision int64 `json:"revision"`
	// Added is the revision at which the member was last added. Only adding it again ends a revocation.
	Added   int64 `json:"added"`
	Revoked bool  `json:"revoked,omitzero"`
	Keys    []Key `json:"keys"`
	// Invitation is the latest, which may be used or expired.
	Invitation *Invitation `json:"invitation,omitzero"`
	// TradesWith, if not empty, names the only parties that the member deals with.
	TradesWith []agreement.Party `json:"trades_with,omitempty"`
	Readers    []agreement.Party `json:"readers,omitempty"` // who may read it, if it is a topic
	MustSign   bool              `json:"must_sign,omitzero"`
	Limits     Limits            `json:"limits"`
	// StandInFor is the party whose bridge runs this one, with that party's own keys. A stand-in trades with nobody else.
	StandInFor agreement.Party `json:"stand_in_for,omitzero"`
	// StoodInFor is what that was before its firm joined. That party can still read its bridge's messages, for evidence.
	StoodInFor agreement.Party `json:"stood_in_for,omitzero"`
	// Hosted means that the hub runs the party's manager. WasHosted stays set once it has.
	Hosted    bool `json:"hosted,omitzero"`
	WasHosted bool `json:"was_hosted,omitzero"`
	// Tokens are its named tokens, and Notes its latest changes.
	Tokens []payload.Token `json:"tokens,omitempty"`
	Notes  []Note          `json:"notes,omitempty"`
}

// ValidKeys returns the keys that are valid at a time. A revoked member has none.
func (m *Member) ValidKeys(now time.Time) []Key {
	return slices.DeleteFunc(slices.Clone(m.Keys), func(k Key) bool { return m.Revoked || !k.ValidAt(now) })
}

// Retire makes every key expire at a time, unless it expires earlier.
func (m *Member) Retire(at time.Time) {
	for i, k := range m.Keys {
		if k.ValidAt(at) {
			m.Keys[i].Until = at.UTC()
		}
	}
}

func (m *Member) keyIndex(signing keys.Public) int {
	return slices.IndexFunc(m.Keys, func(k Key) bool { return k.Signing == signing })
}

func (m *Member) allows(other *Member) bool {
	if m.StandInFor != "" {
		return other.Name == m.StandInFor
	}
	return len(m.TradesWith) == 0 || other.Kind != keys.Party || other.StandInFor == m.Name ||
		slices.Contains(m.TradesWith, other.Name)
}

// TradedWith reports whether other is a party, and neither member excludes the other. It ignores revocations.
func (m *Member) TradedWith(other *Member) bool {
	return other.Kind == keys.Party && m.allows(other) && other.allows(m)
}

// join merges two versions of a member, and changes neither. The later version wins, except that a revocation, an
// added key or an earlier expiry in the other is kept. So an edit in an outdated data folder makes nothing valid again.
func join(later, earlier *Member) *Member {
	if later.Revision < earlier.Revision {
		later, earlier = earlier, later
	}
	joined := *later
	joined.Revoked = later.Revoked || earlier.Revoked && earlier.Added >= later.Added
	joined.Keys = slices.Clone(later.Keys)
	for _, key := range earlier.Keys {
		if i := joined.keyIndex(key.Signing); i < 0 {
			joined.Keys = append(joined.Keys, key)
		} else if !key.Until.IsZero() && joined.Keys[i].ValidAt(key.Until) {
			joined.Keys[i].Until = key.Until
		}
	}
	newTokens, newNotes := joined.joinTokens(earlier), joined.joinNotes(earlier)
	if joined.Revoked == later.Revoked && slices.Equal(joined.Keys, later.Keys) && !newTokens && !newNotes {
		return later
	}
	joined.Revision++
	return &joined
}

// A Lookup finds a member, or returns nil.
type Lookup func(agreement.Party) *Member

// Party returns a member that is a party and is not revoked, or else a refusal.
func (find Lookup) Party(name agreement.Party) (*Member, error) {
	m := find(name)
	if m == nil || m.Revoked || m.Kind != keys.Party {
		return nil, entries.Refusef(agreement.CodeForbidden, "%s is not a party of this hub", name)
	}
	return m, nil
}

// MayAddress returns a refusal unless from may use a name as a party of an agreement or, with asListener, as a listener.
func (find Lookup) MayAddress(from *Member, name agreement.Party, asListener bool) error {
	to := find(name)
	switch {
	case to == nil || to.Revoked || to.Kind == keys.Operator:
		return entries.Refusef(agreement.CodeUnknownParty,
			"the hub does not know %s: check the name, or ask the operator to add it", name)
	case to.Kind != keys.Party && !asListener:
		return entries.Refusef(agreement.CodeUnknownParty, "%s is a %s, and has no say: name it in notify", name, to.Kind)
	case from.Name != name && (!from.allows(to) || !to.allows(from)):
		return entries.Refusef(agreement.CodeForbidden, "%s may not trade with %s: ask the operator", from.Name, name)
	}
	return nil
}
