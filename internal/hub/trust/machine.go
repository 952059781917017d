package trust

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

const (
	// Feed lists the changes to the registry.
	Feed = "TRUST"
	// maxRecordBytes keeps a member well inside one commit, even when it is merged with its stored version.
	maxRecordBytes = machine.MaxStepBytes / 4
	// maxKeys is the number of keys from which a party can no longer add a signing key by itself.
	maxKeys = 64
	// recordVersion is that of the records that release 0.1.0 must not skip: links and joins.
	recordVersion = 2
	// keyOverlap is how long a party's replaced signing key stays valid, for its processes that still use it.
	keyOverlap = 7 * 24 * time.Hour
)

// A Record is one change to the registry, as the outcome log has it.
type Record struct {
	Version int `json:"version,omitzero"`
	// Secret is how release 0.1.0 gave a hub its keys. Link has taken its place.
	Secret *Secret    `json:"secret,omitzero"`
	Link   *keys.Link `json:"link,omitzero"`
	Join   *keys.Join `json:"join,omitzero"`
	Member *Member    `json:"member,omitzero"`
	Signer *Signer    `json:"signer,omitzero"`
	// Allowance is described at [DefaultAllowance].
	Allowance int          `json:"allowance,omitzero"`
	Token     *TokenRecord `json:"token,omitzero"`
	SealKey   *SealKey     `json:"seal_key,omitzero"`
}

// Encode returns the record as the log stores it.
func (r Record) Encode() ([]byte, error) {
	if r.Link != nil || r.Join != nil {
		r.Version = recordVersion
	}
	return json.Marshal(&r)
}

// A Signer is a signing key that a party has made itself, and has asked the hub to add.
type Signer struct {
	Party agreement.Party `json:"party"`
	Key   keys.Public     `json:"key"`
}

func memberKey(name agreement.Party) machine.Key {
	return machine.Key{Group: entries.Members, Name: string(name)}
}

func decode[T any](value []byte) (*T, error) {
	v := new(T)
	if json.Unmarshal(value, v) != nil { // the decoder's error could quote a secret
		return v, fmt.Errorf("%w: an entry of the registry is unreadable", machine.ErrDamaged)
	}
	return v, nil
}

// Every outcome reads the same few entries, so they are decoded once. The caches are keyed by the stored bytes, so
// steps stay deterministic.
var decodeMember = cached(decode[Member])

func cached[T any](decode func([]byte) (*T, error)) func([]byte) (*T, error) {
	cache, _ := lru.New[string, *T](8192) // fails only for a size below 1
	return func(value []byte) (*T, error) {
		if v, ok := cache.Get(string(value)); ok {
			return v, nil
		}
		v, err := decode(value)
		if err == nil {
			cache.Add(string(value), v)
		}
		return v, err
	}
}

func get[T any](tx *machine.Tx, key machine.Key, decode func([]byte) (*T, error)) *T {
	entry, ok := tx.GetOpen(key)
	if !ok {
		return nil
	}
	v, err := decode(entry.Value)
	tx.Fail(err)
	return v
}

func put[T any](tx *machine.Tx, key machine.Key, v *T) {
	data, err := json.Marshal(v)
	tx.Fail(err)
	tx.Put(key, machine.Entry{Value: data}, Feed)
}

// Members finds members as a step sees them. They are shared, and must not be changed.
func Members(tx *machine.Tx) Lookup {
	return func(name agreement.Party) *Member { return get(tx, memberKey(name), decodeMember) }
}

// Step applies a [Record]. The first secret stands, and a member is merged with its stored version.
func Step(tx *machine.Tx, data []byte) error {
	r, err := decode[Record](data)
	switch {
	case r.Version > recordVersion:
		tx.Fail(fmt.Errorf("%w: a record of the registry has version %d", machine.ErrNewer, r.Version))
	case err != nil || len(data) > maxRecordBytes:
		return errors.New("this is no record of the registry")
	case r.Secret != nil:
		if _, err := r.Secret.Key(); err != nil || SigningKey(tx) != nil {
			return err
		}
		put(tx, secretKey, r.Secret)
	case r.Link != nil:
		return addLink(tx, *r.Link)
	case r.Join != nil:
		return acceptJoin(tx, *r.Join)
	case r.Member != nil:
		return mergeMember(tx, r.Member)
	case r.Signer != nil:
		return addSigningKey(tx, *r.Signer)
	case r.Token != nil:
		return stepToken(tx, *r.Token)
	case r.Allowance > 0:
		setAllowance(tx, r.Allowance)
	case r.SealKey != nil:
		setSealKey(tx, *r.SealKey)
	}
	return nil
}

func mergeMember(tx *machine.Tx, m *Member) error {
	if name, err := agreement.ParseParty(string(m.Name)); err != nil || name != m.Name {
		return errors.New("the member's name is not valid")
	}
	old := Members(tx)(m.Name)
	if old != nil {
		m = join(old, m)
	}
	if m != old {
		put(tx, memberKey(m.Name), m)
	}
	return nil
}

// addSigningKey adds a key that a party has made itself. Its earlier such keys expire after keyOverlap.
func addSigningKey(tx *machine.Tx, s Signer) error {
	old := Members(tx)(s.Party)
	if old == nil || old.Revoked || len(old.Keys) >= maxKeys {
		return fmt.Errorf("%s cannot add a signing key: it is revoked, or has had %d keys", s.Party, maxKeys)
	}
	if old.keyIndex(s.Key) >= 0 {
		return nil
	}
	m := *old
	m.Keys = slices.Clone(old.Keys)
	for i, k := range m.Keys {
		if k.Connect == "" && k.Until.IsZero() {
			m.Keys[i].Until = tx.Now().Add(keyOverlap)
		}
	}
	m.Keys = append(m.Keys, Key{Signing: s.Key})
	putOwnChange(tx, old, &m)
	return nil
}

// putOwnChange stores a member as it has changed itself.
func putOwnChange(tx *machine.Tx, old, m *Member) {
	m.Revision++ // by one and not to the present time, so that a change by the operator on its way here still wins
	m.Note(old, string(m.Name), tx.Now())
	put(tx, memberKey(m.Name), m)
}

// IsEntry reports whether an entry belongs to the registry.
func IsEntry(key machine.Key) bool {
	return key.Group == entries.Secret || key.Group == entries.Members
}

// Read returns the registry in a state, or nil if the hub has no credentials. Its members must not be changed.
func Read(state *machine.State) (*Registry, error) { return FromEntries(state.Snapshot(secretKey)) }

// FromEntries is Read for the registry's entries in any order. It stops at the first entry that is not one of them.
func FromEntries(changes iter.Seq[machine.Change]) (_ *Registry, err error) {
	r := new(Registry)
	hubKeys := map[string][]byte{}
	for c := range changes {
		if err != nil || !IsEntry(c.Key) {
			break
		} else if c.Key.Group == entries.Secret {
			hubKeys[c.Key.Name] = c.Entry.Value
			continue
		}
		var m *Member
		m, err = decodeMember(c.Entry.Value)
		r.Merge(m)
	}
	if err != nil || len(hubKeys) == 0 {
		return nil, err
	}
	if r.Keyring, err = readKeyring(hubKeys); err != nil {
		return nil, err
	}
	return r, nil
}
