package keys

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"
)

// A Link is the public half of one generation of a hub's keys.
type Link struct {
	Signing Public `json:"signing"`
	Connect Public `json:"connect,omitempty"`
	CA      []byte `json:"ca,omitempty"` // DER
	// Until ends the overlap, in which the CA before this one still serves.
	Until time.Time `json:"until,omitzero"`
	// Proof is the signature of the signing key before this one.
	Proof string `json:"proof,omitempty"`
	// AfterTheft means that all earlier keys are stolen or lost. Such a link has no proof, since a thief could make one too.
	AfterTheft bool `json:"after_theft,omitzero"`
	// By and At say who made the link, and when the log took it. The proof covers neither.
	By string    `json:"by,omitempty"`
	At time.Time `json:"at,omitzero"`
}

// Statement returns the bytes that Proof signs.
func (l Link) Statement() []byte {
	return fmt.Appendf(nil, "synservice/hub-key/1\n%s\n%s\n%x\n%d", l.Signing, l.Connect, sha256.Sum256(l.CA), l.Until.Unix())
}

func (l Link) provenBy(key Public) bool {
	signer, err := Verify(l.Proof, l.Statement())
	return err == nil && signer == key && !l.AfterTheft
}

// A Chain is all generations of a hub's keys, the oldest first.
type Chain []Link

// Index returns the place of a signing key, or -1.
func (c Chain) Index(key Public) int {
	return slices.IndexFunc(c, func(l Link) bool { return l.Signing == key })
}

// Accepts reports whether a link can come next.
func (c Chain) Accepts(l Link) bool {
	return len(c) == 0 || c.Index(l.Signing) < 0 && (l.AfterTheft || l.provenBy(c[len(c)-1].Signing))
}

// Stolen returns how many of the first keys are stolen.
func (c Chain) Stolen() int {
	for i, l := range slices.Backward(c) {
		if l.AfterTheft {
			return i
		}
	}
	return 0
}

// Serving returns the place of the oldest CA whose overlap has not ended.
func (c Chain) Serving(now time.Time) int {
	i := len(c) - 1
	for i > 0 && !c[i].AfterTheft && now.Before(c[i].Until) {
		i--
	}
	return i
}

// Pins returns what a member needs in order to trust the chain's last link.
func (c Chain) Pins() Pins {
	last := len(c) - 1
	p := Pins{Hub: c[last].Signing, CA: c[last].CA}
	for i, l := range c[:last] {
		if i < c.Stolen() {
			p.StolenHub = append(p.StolenHub, l.Signing)
		} else {
			p.EarlierHub = append(p.EarlierHub, l.Signing)
		}
	}
	return p
}
