// Package trust is the hub's registry: its members, their keys and limits, and the hub's own secret. The registry is a
// part of the hub's state machine, and changes through the outcome log, so that an audit needs no configuration.
package trust

import (
	"cmp"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A Secret is a hub's identity: its private keys. All nodes of a cluster have the same.
type Secret struct {
	Seed  string `json:"seed"`
	CA    []byte `json:"ca"`
	CAKey []byte `json:"ca_key"`
}

// Key returns the key with which the hub connects to the broker. Its signing key is derived from that.
func (s Secret) Key() (*keys.Secret, error) { return keys.Parse(s.Seed) }

// A Registry is a hub's secret and all of its members.
type Registry struct {
	Version int       `json:"version"`
	Secret  Secret    `json:"secret"`
	URL     string    `json:"url,omitempty"` // where members connect, if the operator has set it
	Members []*Member `json:"members"`       // sorted by name
}

func (r *Registry) index(name agreement.Party) (int, bool) {
	return slices.BinarySearchFunc(r.Members, name, func(m *Member, n agreement.Party) int { return cmp.Compare(m.Name, n) })
}

// Find returns a member, or nil.
func (r *Registry) Find(name agreement.Party) *Member {
	if i, ok := r.index(name); ok {
		return r.Members[i]
	}
	return nil
}

// Merge adds a member, or merges it with the version that is there. Merging never undoes a revocation or an expiry.
func (r *Registry) Merge(m *Member) {
	if i, ok := r.index(m.Name); ok {
		r.Members[i] = join(r.Members[i], m)
	} else {
		r.Members = slices.Insert(r.Members, i, m)
	}
}

// Revision returns the revision of the last change.
func (r *Registry) Revision() (latest int64) {
	for _, m := range r.Members {
		latest = max(latest, m.Revision)
	}
	return latest
}

// Touch gives a changed member the newest revision. It reads the clock, so no step may call it.
func (r *Registry) Touch(m *Member) { m.Revision = max(r.Revision()+1, time.Now().UnixNano()) }

// Issue gives a member a new key, and returns its credentials file. The key is random, so no step may call it.
func (r *Registry) Issue(m *Member, server, namespace string) ([]byte, error) {
	hub, err := r.Secret.Key()
	if err != nil {
		return nil, err
	}
	connect := keys.New()
	file := keys.File{
		Name: string(m.Name), Kind: string(m.Kind), Server: server, Namespace: namespace,
		Connect: connect, Signing: connect.Signing(), Hub: hub.Signing().Public(), CA: r.Secret.CA,
	}
	for _, k := range m.Keys {
		file.Earlier = append(file.Earlier, k.Signing)
	}
	token := keys.HashToken(connect.Token())
	m.Keys = append(m.Keys, Key{Connect: connect.Public(), Token: token, Signing: file.Signing.Public()})
	return file.Encode()
}
