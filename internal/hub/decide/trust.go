package decide

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// FeedTrust lists the changes to the registry. It is in the log, so that an audit needs no configuration.
const FeedTrust = "TRUST"

const (
	// maxSigners bounds the signing keys that a party can add by itself.
	maxSigners = 64
	// signerOverlap lets the processes that still have a party's last key go on for a while.
	signerOverlap = 7 * 24 * time.Hour
)

var secretKey = machine.Key{Group: "\x02"}

func memberKey(name agreement.Party) machine.Key {
	return machine.Key{Group: "\x03", Name: string(name)}
}

func openedKey(name agreement.Party) machine.Key {
	return machine.Key{Group: "\x04", Name: string(name)}
}

// A memo spares each outcome the decoding of the same few entries. It is keyed by their bytes, so it changes no step.
type memo[T any] struct {
	cache  *lru.Cache[string, *T]
	decode func([]byte) (*T, error)
}

func newMemo[T any](decode func([]byte) (*T, error)) memo[T] {
	cache, _ := lru.New[string, *T](8192) // fails only for a size below 1
	return memo[T]{cache, decode}
}

func (m memo[T]) get(value []byte) (*T, error) {
	if v, ok := m.cache.Get(string(value)); ok {
		return v, nil
	}
	v, err := m.decode(value)
	if err == nil {
		m.cache.Add(string(value), v)
	}
	return v, err
}

func decodeJSON[T any](value []byte) (*T, error) {
	v := new(T)
	if json.Unmarshal(value, v) != nil { // the error could quote a secret
		return v, fmt.Errorf("%w: an entry of the registry is unreadable", machine.ErrDamaged)
	}
	return v, nil
}

var (
	members = newMemo(decodeJSON[trust.Member])
	signers = newMemo(func(value []byte) (*keys.Secret, error) {
		secret, err := decodeJSON[trust.Secret](value)
		if err != nil {
			return nil, err
		}
		key, err := secret.Key()
		if err != nil {
			return nil, err
		}
		return key.Signing(), nil
	})
)

// signer returns the hub's signing key, or nil while it has no credentials.
func signer(tx *machine.Tx) *keys.Secret {
	entry, ok := tx.GetOpen(secretKey)
	if !ok {
		return nil
	}
	key, err := signers.get(entry.Value)
	tx.Fail(err)
	return key
}

func lookup(tx *machine.Tx) trust.Lookup {
	return func(name agreement.Party) *trust.Member {
		entry, ok := tx.Get(memberKey(name))
		if !ok {
			return nil
		}
		m, err := members.get(entry.Value)
		tx.Fail(err)
		return m
	}
}

func putJSON[T any](tx *machine.Tx, key machine.Key, v *T) {
	data, err := json.Marshal(v)
	tx.Fail(err)
	tx.Put(key, machine.Entry{Value: data}, FeedTrust)
}

// register takes a change to the registry. The first secret stands, and a member's versions are joined.
func register(tx *machine.Tx, data []byte) error {
	r, err := decodeJSON[trust.Record](data)
	switch {
	case r.Version > 1:
		tx.Fail(fmt.Errorf("%w: a record of the registry has version %d", machine.ErrNewer, r.Version))
	case err != nil || len(data) > machine.MaxStepBytes/4:
		return errors.New("this is no record of the registry")
	case r.Secret != nil:
		if _, err := r.Secret.Key(); err != nil || signer(tx) != nil {
			return err
		}
		putJSON(tx, secretKey, r.Secret)
	case r.Member != nil:
		if name, err := agreement.ParseParty(string(r.Member.Name)); err != nil || name != r.Member.Name {
			return errors.New("the member's name is not valid")
		}
		if old := lookup(tx)(r.Member.Name); old == nil {
			putJSON(tx, memberKey(r.Member.Name), r.Member)
		} else if joined := trust.Join(old, r.Member); joined != old {
			putJSON(tx, memberKey(joined.Name), joined)
		}
	case r.Signer != nil:
		return addSigner(tx, *r.Signer)
	}
	return nil
}

// addSigner replaces a party's own signing key, after an overlap.
func addSigner(tx *machine.Tx, s trust.Signer) error {
	old := lookup(tx)(s.Party)
	if old == nil || old.Revoked || len(old.Keys) >= maxSigners {
		return fmt.Errorf("%s cannot add a signing key: it is revoked, or has had %d keys", s.Party, maxSigners)
	}
	if slices.ContainsFunc(old.Keys, func(k trust.Key) bool { return k.Signing == s.Key }) {
		return nil
	}
	m := *old
	m.Keys, m.Revision = slices.Clone(old.Keys), old.Revision+1 // so that it overtakes no change by the operator
	for i, k := range m.Keys {
		if k.Connect == "" && k.Until.IsZero() {
			m.Keys[i].Until = tx.Now().Add(signerOverlap)
		}
	}
	m.Keys = append(m.Keys, trust.Key{Signing: s.Key})
	putJSON(tx, memberKey(m.Name), &m)
	return nil
}

// Registry returns the registry that some entries hold, or nil. Its members must not be changed.
func Registry(get func(group string) ([]machine.Change, error)) (*trust.Registry, error) {
	secret, err := get(secretKey.Group)
	if err != nil || len(secret) == 0 {
		return nil, err
	}
	s, err := decodeJSON[trust.Secret](secret[0].Entry.Value)
	if err != nil {
		return nil, err
	}
	r := &trust.Registry{Secret: *s}
	entries, err := get(memberKey("").Group)
	for _, c := range entries {
		m, err := members.get(c.Entry.Value)
		if err != nil {
			return nil, err
		}
		r.Merge(m)
	}
	return r, err
}

// IsRegistry tells the entries that Registry reads.
func IsRegistry(key machine.Key) bool { return key == secretKey || key.Group == memberKey("").Group }

// countOpened changes the number of open agreements that a party has opened, and returns it.
func countOpened(tx *machine.Tx, party agreement.Party, delta int) int {
	n := new(int)
	if entry, ok := tx.Get(openedKey(party)); ok {
		var err error
		n, err = codec.Decode[int](entry.Value)
		tx.Fail(err)
	}
	*n += delta
	if delta != 0 {
		tx.Put(openedKey(party), machine.Entry{Value: codec.Encode(n)})
	}
	return *n
}
