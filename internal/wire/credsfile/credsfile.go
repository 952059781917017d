// Package credsfile reads and rewrites a member's credentials file.
package credsfile

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/wire/keys"
)

// Read parses a file.
func Read(name string) (keys.File, error) {
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return keys.File{}, err
	}
	file, err := keys.ParseFile(data)
	if err != nil {
		return file, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// Write replaces a file atomically.
func Write(name string, file keys.File) error {
	data, err := file.Encode()
	if err != nil {
		return err
	}
	return files.WriteSecret(name, data)
}

// Update changes a file under a lock, since a process that wrote back an older copy would destroy a new private key.
func Update(name string, change func(*keys.File) error) (err error) {
	if name, err = filepath.EvalSymlinks(name); err != nil {
		return err
	}
	lock := flock.New(name + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	file, err := Read(name)
	if err != nil {
		return err
	}
	if err := change(&file); err != nil {
		return err
	}
	return Write(name, file)
}
