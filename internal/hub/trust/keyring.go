package trust

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A Secret is one generation of a hub's private keys.
type Secret struct {
	Seed  string `json:"seed"`
	CA    []byte `json:"ca"`
	CAKey []byte `json:"ca_key"`
}

// Key returns the key with which the hub connects to the broker. Its signing key and cluster password are derived from that.
func (s Secret) Key() (*keys.Secret, error) { return keys.Parse(s.Seed) }

// Link returns the public half, which is empty if the secret is damaged.
func (s Secret) Link() keys.Link {
	key, err := s.Key()
	if err != nil {
		return keys.Link{}
	}
	return keys.Link{Signing: key.Signing().Public(), Connect: key.Public(), CA: s.CA}
}

// A Keyring is a hub's identity. The log has its chain. Only the nodes' folders and backups have its secrets.
type Keyring struct {
	Chain keys.Chain `json:"chain,omitempty"`
	// InForce is a place in the chain. The links after it wait until every node has their secrets.
	InForce int      `json:"in_force,omitzero"`
	Secrets []Secret `json:"secrets,omitempty"` // retired ones stay, since a repair must sign the same bytes again
}

// NewKeyring returns the keyring of a hub that has never rotated.
func NewKeyring(first Secret) Keyring {
	return Keyring{Chain: keys.Chain{first.Link()}, Secrets: []Secret{first}}
}

// Settled returns the chain up to the link that is in force.
func (k Keyring) Settled() keys.Chain { return k.Chain[:min(k.InForce+1, len(k.Chain))] }

// Current returns the link that is in force.
func (k Keyring) Current() keys.Link { return k.Chain[k.InForce] }

// ErrNoSecret means that a node lacks private keys that the chain names.
var ErrNoSecret = hint.Wrap(errors.New("this node lacks the hub's private keys"),
	`start a node that has them, or pass --trust-from with its folder or a restored one; if they are lost, run `+
		`"synservice keys rotate --stolen"`)

// SecretOf returns a link's private half.
func (k Keyring) SecretOf(l keys.Link) (Secret, error) {
	for _, s := range k.Secrets {
		if key, err := s.Key(); err == nil && key.Public() == l.Connect {
			return s, nil
		}
	}
	return Secret{}, ErrNoSecret
}

// Key returns the connection key that is in force.
func (k Keyring) Key() (*keys.Secret, error) {
	s, err := k.SecretOf(k.Current())
	if err != nil {
		return nil, err
	}
	return s.Key()
}

// Rotate adds a generation of keys. Of next it takes Until, AfterTheft and By. After a theft the new keys are in force at once.
func (k *Keyring) Rotate(s Secret, next keys.Link) error {
	link := s.Link()
	link.Until, link.AfterTheft, link.By = next.Until, next.AfterTheft, next.By
	if !link.AfterTheft {
		last, err := Keyring{k.Chain, len(k.Chain) - 1, k.Secrets}.Key()
		if err != nil {
			return err
		}
		if link.Proof, err = last.Signing().Sign(link.Statement()); err != nil {
			return err
		}
	}
	k.Chain, k.Secrets = append(k.Chain, link), append(k.Secrets, s)
	k.InForce = max(k.InForce, k.Chain.Stolen())
	return nil
}

// ErrOtherHub means that two keyrings begin with different keys.
var ErrOtherHub = errors.New("it belongs to another hub than the one in these streams")

// Valid reports whether a keyring from a file or a message is whole.
func (k Keyring) Valid() bool {
	damaged := func(s Secret) bool { return s.Link().Signing == "" }
	return k.InForce >= 0 && k.InForce < len(k.Chain) && !slices.ContainsFunc(k.Secrets, damaged)
}

// With returns the union of two keyrings. What is in force in other comes first, and no secret is dropped.
func (k Keyring) With(other Keyring) (Keyring, error) {
	switch {
	case len(k.Chain) == 0:
		return other, nil
	case len(other.Chain) == 0:
		return k, nil
	case k.Chain[0].Signing != other.Chain[0].Signing:
		return k, ErrOtherHub
	}
	// If two nodes rotate at once, all must choose the same of the two links.
	waiting := slices.Concat(k.Chain[k.InForce+1:], other.Chain[other.InForce+1:])
	slices.SortStableFunc(waiting, func(a, b keys.Link) int {
		return cmp.Or(cmp.Compare(max(k.Chain.Index(a.Signing), other.Chain.Index(a.Signing)),
			max(k.Chain.Index(b.Signing), other.Chain.Index(b.Signing))), cmp.Compare(a.Signing, b.Signing))
	})
	union := Keyring{Chain: slices.Clone(other.Settled()), Secrets: slices.Clone(k.Secrets)}
	for _, link := range slices.Concat(k.Settled(), waiting) {
		if union.Chain.Accepts(link) {
			union.Chain = append(union.Chain, link)
		}
	}
	union.InForce = max(other.InForce, union.Chain.Index(k.Current().Signing))
	for _, s := range other.Secrets {
		if !slices.ContainsFunc(union.Secrets, func(have Secret) bool { return have.Seed == s.Seed }) {
			union.Secrets = append(union.Secrets, s)
		}
	}
	return union, nil
}

// Signers holds the signing keys that a process knows, by the public key that the log names. It is safe for concurrent use.
type Signers struct{ known sync.Map }

// Add adds a keyring's secrets. The key that has replaced a lost one signs in its place, or the log could not be read on.
func (s *Signers) Add(k Keyring) {
	var replacement *keys.Secret
	for _, link := range slices.Backward(k.Chain) {
		secret, _ := k.SecretOf(link)
		if key, err := secret.Key(); err == nil {
			s.known.Store(link.Signing, key.Signing())
			if link.AfterTheft {
				replacement = key.Signing()
			}
		} else if replacement != nil {
			s.known.LoadOrStore(link.Signing, replacement)
		}
	}
}

// Sign signs with a key, or returns [ErrNoSecret].
func (s *Signers) Sign(key keys.Public, payload []byte) (string, error) {
	known, _ := s.known.Load(key)
	if secret, ok := known.(*keys.Secret); ok {
		return secret.Sign(payload)
	}
	return "", ErrNoSecret
}
