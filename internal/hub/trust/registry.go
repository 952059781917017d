// Package trust is the hub's registry: its members, their keys and limits, and the hub's own keys. The registry is a
// part of the hub's state machine, and changes through the outcome log, so that an audit needs no configuration.
package trust

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A Registry is a hub's keys and all of its members.
type Registry struct {
	Version int `json:"version"`
	Keyring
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
	file, err := r.newFile(m, server, namespace)
	if err != nil {
		return nil, err
	}
	token := keys.HashToken(file.Connect.Token())
	m.Keys = append(m.Keys, Key{Connect: file.Connect.Public(), Token: token, Signing: file.Signing.Public()})
	m.Invitation = nil
	return file.Encode()
}

func (r *Registry) newFile(m *Member, server, namespace string) (keys.File, error) {
	if !r.Valid() {
		return keys.File{}, errors.New("the hub has no keys")
	}
	connect := keys.New()
	file := keys.File{
		Name: string(m.Name), Kind: string(m.Kind), Server: server, Namespace: namespace,
		Connect: connect, Signing: connect.Signing(), Pins: r.Settled().Pins(),
	}
	for _, k := range m.Keys {
		file.Earlier = append(file.Earlier, k.Signing)
	}
	return file, nil
}
