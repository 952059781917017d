package trust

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
)

const version = 1

// ErrOtherHub means that a folder and a log have different secrets.
var ErrOtherHub = errors.New("it belongs to another hub than the one in these streams")

// A Folder is a hub's data folder. Its copy of the registry lets the broker demand credentials before the log
// can be read, and lets the operator make changes while the hub is stopped.
type Folder string

// File holds the registry.
func (f Folder) File() string { return filepath.Join(string(f), "trust.json") }

// Load returns the registry, or nil if the hub has no credentials.
func (f Folder) Load() (*Registry, error) {
	data, err := os.ReadFile(f.File())
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := new(Registry)
	// The decoder's error could quote a secret.
	unreadable := json.Unmarshal(data, r) != nil || slices.Contains(r.Members, nil)
	if r.Version > version {
		return nil, fmt.Errorf("%s was written by a newer release", f.File())
	}
	if _, err := r.Secret.Key(); unreadable || err != nil {
		return nil, hint.Wrap(fmt.Errorf("%s is damaged", f.File()), "remove it, and start the hub on loopback: it writes the file again from its log")
	}
	slices.SortFunc(r.Members, func(a, b *Member) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return r, nil
}

// Update changes the registry, which it creates if need be. Nothing is written if change fails.
func (f Folder) Update(change func(r *Registry, created bool) error) (r *Registry, err error) {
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
		r = &Registry{Version: version}
		if r.Secret, err = newSecret(); err != nil {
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

// Adopt merges the log's registry into the folder's.
func (f Folder) Adopt(log *Registry) (*Registry, error) {
	return f.Update(func(r *Registry, created bool) error {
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

// A Note is what a hub tells the commands that work on its folder.
type Note struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace"`
	// Applied is the registry's revision that is in force.
	Applied int64 `json:"applied"`
	// External means that the broker is an existing NATS, whose accounts the hub cannot change.
	External bool `json:"external,omitzero"`
}

func (f Folder) note() string { return filepath.Join(string(f), "hub.json") }

// Note returns the last note, which is empty if no hub has run here.
func (f Folder) Note() (n Note) {
	if data, err := os.ReadFile(f.note()); err == nil {
		_ = json.Unmarshal(data, &n) // it is only a convenience
	}
	return n
}

// SetNote replaces the note.
func (f Folder) SetNote(n Note) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return files.WriteSecret(f.note(), data)
}
