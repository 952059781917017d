package keys

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/internal/base/text"
)

// Pins are a hub's public keys, as a member keeps them.
type Pins struct {
	Hub Public
	CA  []byte // DER
	// EarlierHub and StolenHub have signed old evidence.
	EarlierHub, StolenHub []Public
	// ForkedHub were pinned once, and are not in the hub's chain: a restore has lost them, or a thief has made them.
	ForkedHub []Public
	// EarlierCAs are trusted until their overlap ends, since the hub may be restored from before its rotation.
	EarlierCAs [][]byte
}

// HubKeys returns all signing keys, the present one first.
func (p Pins) HubKeys() []Public {
	return slices.Concat([]Public{p.Hub}, p.EarlierHub, p.StolenHub, p.ForkedHub)
}

// Doubtful returns the keys that a thief may have had.
func (p Pins) Doubtful() []Public {
	if len(p.StolenHub) == 0 {
		return nil
	}
	return slices.Concat(p.StolenHub, p.ForkedHub)
}

// CheckCovered refuses pins from an operator that hold more than their fingerprint shows.
func (p Pins) CheckCovered() error {
	if len(p.EarlierCAs)+len(p.ForkedHub) > 0 {
		return errors.New("it has keys that its fingerprint does not cover, so it may have been altered")
	}
	return nil
}

// Replace returns pins that a person has confirmed, with the signing keys that only p has, for their old evidence.
func (p Pins) Replace(confirmed Pins) (Pins, error) {
	known := confirmed.HubKeys()
	confirmed.ForkedHub = slices.DeleteFunc(p.HubKeys(), func(key Public) bool { return slices.Contains(known, key) })
	unmarked := func(key Public) bool {
		return slices.Contains(known, key) && !slices.Contains(confirmed.StolenHub, key)
	}
	switch {
	case len(confirmed.ForkedHub) == len(p.HubKeys()):
		return p, errors.New("it is from another hub")
	case slices.ContainsFunc(p.StolenHub, unmarked):
		return p, errors.New("it trusts a key that was stolen, so it is from before the theft")
	}
	return confirmed, nil
}

// Fingerprint covers what the operator exports, and so not ForkedHub and EarlierCAs.
func (p Pins) Fingerprint() string {
	return Fingerprint(fmt.Sprint(p.Hub, p.EarlierHub, p.StolenHub, sha256.Sum256(p.CA)))
}

// Fingerprint returns 80 bits of a hash, in four groups of four characters that can be read out by telephone.
func Fingerprint[T ~string](of T) string {
	sum := sha256.Sum256([]byte(of))
	s := base32.StdEncoding.EncodeToString(sum[:10])
	return s[:4] + "-" + s[4:8] + "-" + s[8:12] + "-" + s[12:]
}

// ErrUnproven means that the hub has keys that the pinned one has not signed.
var ErrUnproven = errors.New("the hub has new keys that its earlier ones do not vouch for")

// Follow returns the pins after those links of a chain that follow from the pinned key. If the hub's present key is not
// among them, it returns ErrUnproven too.
func (p Pins) Follow(c Chain, now time.Time) (Pins, error) {
	i := c.Index(p.Hub)
	if i < 0 && (len(c) == 0 || slices.Contains(p.EarlierHub, c[len(c)-1].Signing)) { // it was restored from before a rotation
		return p, nil
	} else if i < 0 {
		return p, ErrUnproven
	}
	p.EarlierHub, p.EarlierCAs = slices.Clone(p.EarlierHub), slices.Clone(p.EarlierCAs)
	for i++; i < len(c) && c[i].provenBy(p.Hub); i++ {
		p.EarlierHub, p.EarlierCAs = append(p.EarlierHub, p.Hub), append(p.EarlierCAs, p.CA)
		p.Hub, p.CA = c[i].Signing, c[i].CA
	}
	serving := c[c[:i].Serving(now):i]
	p.EarlierCAs = slices.DeleteFunc(p.EarlierCAs, func(ca []byte) bool {
		return !slices.ContainsFunc(serving, func(l Link) bool { return bytes.Equal(l.CA, ca) })
	})
	if i < len(c) {
		return p, ErrUnproven
	}
	return p, nil
}

// Encode returns the pins as they end a credentials file. Release 0.1.0 reads only the first CA.
func (p Pins) Encode() []byte {
	b := appendFields(nil, [][2]string{
		{"hub-key", string(p.Hub)},
		{"earlier-hub-keys", text.Join(p.EarlierHub, " ")}, {"stolen-hub-keys", text.Join(p.StolenHub, " ")},
		{"forked-hub-keys", text.Join(p.ForkedHub, " ")},
	})
	for _, ca := range append([][]byte{p.CA}, p.EarlierCAs...) {
		b = append(append(b, '\n'), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca})...)
	}
	return b
}

var errDamaged = errors.New("it is cut short or damaged: get it again from the hub's operator")

// ParsePins reads what Encode wrote.
func ParsePins(data []byte) (Pins, error) {
	source, err := text.Decode(data)
	if err != nil {
		return Pins{}, err
	}
	fields := parseFields(source)
	p := Pins{EarlierHub: splitKeys(fields["earlier-hub-keys"]), StolenHub: splitKeys(fields["stolen-hub-keys"])}
	p.ForkedHub = splitKeys(fields["forked-hub-keys"])
	for block, rest := pem.Decode([]byte(source)); block != nil; block, rest = pem.Decode(rest) {
		if p.CA == nil {
			p.CA = block.Bytes
		} else {
			p.EarlierCAs = append(p.EarlierCAs, block.Bytes)
		}
	}
	if p.Hub, err = ParsePublic(fields["hub-key"]); err != nil || p.CA == nil {
		return p, errDamaged
	}
	return p, nil
}
