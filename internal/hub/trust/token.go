package trust

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// MaxTokens keeps a member inside one record. A revoked token counts until its key expires, since it is kept to win merges.
const MaxTokens = 200

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

// A TokenRecord is a change that a party has made to its own tokens.
type TokenRecord struct {
	Party  agreement.Party     `json:"party"`
	Change payload.TokenChange `json:"change"`
}

func (m *Member) connectsWith(key keys.Public, at time.Time) bool {
	return key != "" && slices.ContainsFunc(m.ValidKeys(at), func(k Key) bool { return k.Connect == key })
}

// ValidTokens returns the named tokens that are valid at a time. A token expires with the key under which it was made,
// so that replacing a stolen credentials file also ends the tokens that the thief has made.
func (m *Member) ValidTokens(now time.Time) []payload.Token {
	ended := func(t payload.Token) bool { return t.Revoked || !m.connectsWith(t.Key, now) }
	return slices.DeleteFunc(slices.Clone(m.Tokens), ended)
}

// HasToken reports whether the member has a valid token with a name.
func (m *Member) HasToken(name string, now time.Time) bool {
	return slices.ContainsFunc(m.ValidTokens(now), func(t payload.Token) bool { return t.Name == name })
}

func (m *Member) tokenIndex(hash string) int {
	return slices.IndexFunc(m.Tokens, func(t payload.Token) bool { return t.Hash == hash })
}

// ChangeToken adds or revokes a token. A repeat changes nothing. It writes to no slice that another version may share.
func (m *Member) ChangeToken(c payload.TokenChange, now time.Time) error {
	if c.Add != nil {
		return m.addToken(*c.Add, now)
	}
	if !slices.ContainsFunc(m.Tokens, func(t payload.Token) bool { return t.Name == c.Revoke }) {
		return fmt.Errorf(`%s has no token %.70q: "token list" shows the names`, m.Name, c.Revoke)
	}
	m.Tokens = slices.Clone(m.Tokens)
	for i, t := range m.Tokens {
		m.Tokens[i].Revoked = t.Revoked || t.Name == c.Revoke
	}
	return nil
}

func (m *Member) addToken(t payload.Token, now time.Time) error {
	kept := slices.DeleteFunc(slices.Clone(m.Tokens), func(t payload.Token) bool { return !m.connectsWith(t.Key, now) })
	// A name is free again under a new key, so that a clerk can get the next token during a rotation's overlap.
	taken := func(o payload.Token) bool { return o.Name == t.Name && o.Key == t.Key && !o.Revoked }
	switch name, err := agreement.ParseParty(t.Name); {
	case err != nil || string(name) != t.Name || !sha256Hex.MatchString(t.Hash):
		return errors.New("a token needs a name in lower case, and a SHA-256 hash")
	case !m.mayGrant(t.Role):
		return fmt.Errorf("%s %s cannot have a token of role %.20q: a party has clerks and readers", m.Kind, m.Name, t.Role)
	case !m.connectsWith(t.Key, now):
		return fmt.Errorf("a token needs a valid credentials file of %s: ask the operator for one", m.Name)
	case m.tokenIndex(t.Hash) >= 0:
		return nil
	case slices.ContainsFunc(kept, taken):
		return fmt.Errorf("%s has a token %s already: revoke it first, or choose another name", m.Name, t.Name)
	case len(kept) >= MaxTokens:
		return fmt.Errorf("%s has made %d tokens, which is the limit: rotate its credentials file", m.Name, MaxTokens)
	}
	t.Added, t.Revoked = now.UTC(), false
	m.Tokens = append(slices.Clip(kept), t)
	return nil
}

func (m *Member) mayGrant(role keys.Role) bool {
	return m.Kind == keys.Party && (role == keys.Clerk || role == keys.Reader) || m.Kind == keys.Operator && role == keys.Auditor
}

func stepToken(tx *machine.Tx, r TokenRecord) error {
	old, err := Members(tx).Party(r.Party)
	if err != nil {
		return err
	}
	m := *old
	if err := m.ChangeToken(r.Change, tx.Now()); err != nil || slices.Equal(m.Tokens, old.Tokens) {
		return err
	}
	putOwnChange(tx, old, &m)
	return nil
}

// joinTokens adds the tokens and the revocations of an earlier version, and reports whether there were any.
// It leaves out tokens that had expired by the last change, which may have dropped them.
func (m *Member) joinTokens(earlier *Member) (changed bool) {
	m.Tokens = slices.Clone(m.Tokens)
	for _, t := range earlier.Tokens {
		if i := m.tokenIndex(t.Hash); i < 0 && m.connectsWith(t.Key, m.lastChange()) {
			m.Tokens, changed = append(m.Tokens, t), true
		} else if i >= 0 && t.Revoked && !m.Tokens[i].Revoked {
			m.Tokens[i].Revoked, changed = true, true
		}
	}
	return changed
}
