// Package datadir keeps a copy of the registry in a hub's data folder. The copy lets the broker demand credentials
// before the log can be read, and lets the operator make changes while the hub is stopped.
package datadir

import (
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

const version = 1

// ErrOtherHub means that a folder and a log have different secrets.
var ErrOtherHub = errors.New("it belongs to another hub than the one in these streams")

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
	r := new(trust.Registry)
	// The decoder's error could quote a secret.
	unreadable := json.Unmarshal(data, r) != nil || slices.Contains(r.Members, nil)
	if r.Version > version {
		return nil, fmt.Errorf("%s was written by a newer release", f.File())
	}
	if _, err := r.Secret.Key(); unreadable || err != nil {
		return nil, hint.Wrap(fmt.Errorf("%s is damaged", f.File()),
			"remove it, and start the hub on loopback: it writes the file again from its log")
	}
	slices.SortFunc(r.Members, func(a, b *trust.Member) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return r, nil
}

// Update changes the registry under a file lock, and creates it if there is none. Nothing is written if change fails.
func (f Folder) Update(change func(r *trust.Registry, created bool) error) (r *trust.Registry, err error) {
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
	created := r == nil
	if created {
		r = &trust.Registry{Version: version, Secret: trust.Secret{Seed: keys.New().Seed()}}
		if r.Secret.CA, r.Secret.CAKey, err = certs.NewCA(); err != nil {
			return nil, err
		}
	}
	if err := change(r, created); err != nil {
		return nil, err
	}
	data, err := json.Marshal(r, jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	return r, files.WriteSecret(f.File(), data)
}

// Merge merges the log's registry into the folder's, and returns the result.
func (f Folder) Merge(log *trust.Registry) (*trust.Registry, error) {
	return f.Update(func(r *trust.Registry, created bool) error {
		if created {
			r.Secret, r.URL = log.Secret, log.URL
		} else if r.Secret.Seed != log.Secret.Seed {
			return hint.Wrap(fmt.Errorf("%s: %w", f.File(), ErrOtherHub),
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
