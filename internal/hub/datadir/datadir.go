// Package datadir keeps the hub's private keys, and a copy of the registry, in its data folder. The copy lets the broker demand
// credentials before the log can be read, and lets the operator make changes while the hub is stopped.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/certs"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A file has the second version once its hub has rotated, since release 0.1.0 would drop the chain.
const version, rotatedVersion = 1, 2

// stored is the file's content. First is the hub's first secret, where release 0.1.0 looks for it.
type stored struct {
	trust.Registry
	First trust.Secret `json:"secret,omitzero"`
}

// NewSecret makes a generation of the hub's keys.
func NewSecret() (s trust.Secret, err error) {
	s.Seed = keys.New().Seed()
	s.CA, s.CAKey, err = certs.NewCA()
	return s, err
}

// ErrLost means that a hub has had credentials, and that its folder no longer has their file.
var ErrLost = hint.Wrap(errors.New("this hub has credentials, and its trust.json is missing"),
	`serve it with --trust-from and another node's folder, or one that a backup was restored into; or run `+
		`"synservice keys rotate --stolen"`)

// A Folder is the path of a hub's data folder.
type Folder string

// File returns the path of the registry's file.
func (f Folder) File() string { return filepath.Join(string(f), "trust.json") }

// maxRegistryBytes has room for about half a million members.
const maxRegistryBytes = 256 << 20

// Load returns the registry, or nil if the hub has no credentials.
func (f Folder) Load() (*trust.Registry, error) {
	data, err := files.Read(f.File(), maxRegistryBytes)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file stored
	r := &file.Registry
	// The decoder's error could quote a secret.
	unreadable := json.Unmarshal(data, &file) != nil || slices.Contains(r.Members, nil)
	if r.Version > rotatedVersion {
		return nil, fmt.Errorf("%s was written by a newer release", f.File())
	}
	if len(r.Chain) == 0 {
		r.Keyring = trust.NewKeyring(file.First)
	}
	if unreadable || !r.Valid() {
		return nil, hint.Wrap(fmt.Errorf("%s is damaged", f.File()),
			"remove it, and start the hub with --trust-from and another node's folder, or one that a backup was restored into")
	}
	slices.SortFunc(r.Members, func(a, b *trust.Member) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return r, nil
}

// Update changes the registry under a file lock, and creates it if there is none. Nothing is written if change fails.
func (f Folder) Update(change func(r *trust.Registry, created bool) error) (*trust.Registry, error) {
	return f.update(func(r *trust.Registry) error {
		created := len(r.Chain) == 0
		if created && f.Status().Applied > 0 {
			return ErrLost
		}
		if created {
			secret, err := NewSecret()
			if err != nil {
				return err
			}
			r.Keyring = trust.NewKeyring(secret)
		}
		return change(r, created)
	})
}

func (f Folder) update(change func(*trust.Registry) error) (r *trust.Registry, err error) {
	if err := files.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(string(f), "trust.lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if r, err = f.Load(); err != nil {
		return nil, err
	}
	r = cmp.Or(r, new(trust.Registry))
	if err := change(r); err != nil {
		return nil, err
	}
	r.Version = rotatedVersion
	var first trust.Secret
	if secret, err := r.SecretOf(r.Chain[0]); err == nil && len(r.Chain) == 1 {
		r.Version, first = version, secret
	}
	data, err := json.Marshal(&stored{*r, first}, jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	return r, files.WriteSecret(f.File(), data)
}

// Merge merges the log's registry into the folder's, and returns the result.
func (f Folder) Merge(log *trust.Registry) (*trust.Registry, error) {
	return f.update(func(r *trust.Registry) (err error) {
		if len(r.Chain) == 0 {
			r.URL = log.URL
		}
		if r.Keyring, err = r.With(log.Keyring); err != nil {
			return hint.Wrap(fmt.Errorf("%s: %w", f.File(), err),
				"remove it or copy it from another node, and add again the members that were added in this folder")
		}
		for _, m := range log.Members {
			r.Merge(m)
		}
		return nil
	})
}

// A Status is what a hub writes to its folder, for the commands that work there.
type Status struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace"`
	// Applied is the registry's revision that is in force.
	Applied int64 `json:"applied"`
	// HubKey is the signing key that the log and the broker have in force.
	HubKey    keys.Public `json:"hub_key,omitempty"`
	Clustered bool        `json:"clustered,omitzero"`
	// External means that the broker is an existing NATS, whose accounts the hub cannot change.
	External bool `json:"external,omitzero"`
}

func (f Folder) statusFile() string { return filepath.Join(string(f), "hub.json") }

// Status returns the last status, which is empty if no hub has run here.
func (f Folder) Status() (s Status) {
	data, _ := files.Read(f.statusFile(), files.MaxSettingsBytes)
	_ = json.Unmarshal(data, &s) // a missing or damaged status costs only a convenience
	return s
}

// SetStatus replaces the status.
func (f Folder) SetStatus(s Status) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return files.WriteSecret(f.statusFile(), data)
}
