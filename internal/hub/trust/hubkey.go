package trust

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// secretKey has a [head]. The links of the chain follow it in the same group.
var secretKey = machine.Key{Group: entries.Secret}

func linkKey(i int) machine.Key {
	return machine.Key{Group: entries.Secret, Name: fmt.Sprintf("%06d", i)}
}

// A head names the key that is in force. Release 0.1.0 stored the secret itself, and cannot sign once that is gone.
type head struct {
	Seed    string      `json:"seed,omitempty"`
	CA      []byte      `json:"ca,omitempty"`
	CAKey   []byte      `json:"ca_key,omitempty"`
	Signing keys.Public `json:"signing,omitempty"`
	Links   int         `json:"links,omitzero"`
}

// keyring is all that is known while the chain has no entries.
func (h *head) keyring() Keyring {
	if h.Seed == "" {
		return Keyring{Chain: keys.Chain{{Signing: h.Signing}}}
	}
	return NewKeyring(Secret{h.Seed, h.CA, h.CAKey})
}

// A HubKey is the key with which the hub signs at one point of its log.
type HubKey struct {
	head
	logged *keys.Secret // nil unless the log has it
}

// Public returns the key that verifies its signatures.
func (k *HubKey) Public() keys.Public { return k.Signing }

// A SignFunc signs with a private key that is kept outside the log.
type SignFunc func(key keys.Public, payload []byte) (signature string, err error)

// Sign calls sign, unless the private key is in the log.
func (k *HubKey) Sign(sign SignFunc, payload []byte) (string, error) {
	switch {
	case k.logged != nil:
		return k.logged.Sign(payload)
	case sign == nil:
		return "", ErrNoSecret
	}
	return sign(k.Signing, payload)
}

var decodeHubKey = cached(func(value []byte) (*HubKey, error) {
	h, err := decode[head](value)
	if err != nil || h.Seed == "" {
		return &HubKey{head: *h}, err
	}
	key, err := keys.Parse(h.Seed)
	if err != nil {
		return nil, err
	}
	h.Signing = key.Signing().Public()
	return &HubKey{*h, key.Signing()}, nil
})

// SigningKey returns the key with which the hub signs results, or nil while it has no credentials.
func SigningKey(tx *machine.Tx) *HubKey { return get(tx, secretKey, decodeHubKey) }

// Chain returns all keys that the hub has had.
func Chain(tx *machine.Tx) (chain keys.Chain) {
	key := SigningKey(tx)
	if key == nil {
		return nil
	} else if key.Links == 0 {
		return key.keyring().Chain
	}
	for i := range key.Links {
		chain = append(chain, *cmp.Or(get(tx, linkKey(i), decodeLink), new(keys.Link)))
	}
	return chain
}

var decodeLink = cached(decode[keys.Link])

// addLink puts the hub's next keys in force.
func addLink(tx *machine.Tx, link keys.Link) error {
	chain := Chain(tx)
	if chain.Index(link.Signing) >= 0 {
		return nil
	}
	if _, err := keys.ParsePublic(string(link.Signing)); err != nil || !chain.Accepts(link) {
		return errors.New("these keys do not follow the hub's present ones")
	}
	if len(chain) == 1 && SigningKey(tx).Links == 0 {
		put(tx, linkKey(0), &chain[0])
	}
	link.At = tx.Now().UTC()
	put(tx, linkKey(len(chain)), &link)
	put(tx, secretKey, &head{Signing: link.Signing, Links: len(chain) + 1})
	return nil
}

// readKeyring decodes the entries of the head's group, by their names.
func readKeyring(values map[string][]byte) (Keyring, error) {
	h, err := decode[head](values[secretKey.Name])
	if err != nil || h.Links == 0 {
		return h.keyring(), err
	}
	k := Keyring{InForce: h.Links - 1}
	for i := range h.Links {
		link, err := decodeLink(values[linkKey(i).Name])
		if err != nil {
			return k, err
		}
		k.Chain = append(k.Chain, *link)
	}
	return k, nil
}

// Redact replaces a secret in an element of the log by its public half, which gives the same results.
func Redact(element []byte) ([]byte, error) {
	r, err := decode[Record](element)
	if err != nil || r.Secret == nil {
		return element, nil //nolint:nilerr // the step refuses it, and it is no record that the hub wrote
	}
	return json.Marshal(&Record{Version: recordVersion, Link: new(r.Secret.Link())})
}

// RedactEntry is Redact for a change in the journal.
func RedactEntry(c *machine.Change) error {
	if c.Key != secretKey {
		return nil
	}
	key, err := decodeHubKey(c.Entry.Value)
	if err == nil {
		c.Entry.Value, err = json.Marshal(&head{Signing: key.Signing, Links: key.Links})
	}
	return err
}

// SecretOutsideLog returns the signing key that a change puts in force, if the log lacks its private half.
func SecretOutsideLog(c machine.Change) (keys.Public, bool) {
	if c.Key != secretKey {
		return "", false
	}
	key, err := decodeHubKey(c.Entry.Value)
	if err != nil {
		return "", false
	}
	return key.Signing, key.logged == nil
}
