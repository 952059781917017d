// Package files writes files atomically and durably: a reader never sees half of one, and a power cut loses nothing.
package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/internal/base/hint"
)

// Replace writes a file atomically, and keeps the mode of an existing one. A device, a pipe or a link is written in place.
func Replace(name string, data []byte) error {
	info, err := os.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return WriteInPlace(name, data)
	}
	return replace(name, hiddenName(name), 0o666, func(file *os.File) error {
		if info != nil {
			_ = file.Chmod(info.Mode().Perm()) // some network shares have no modes
		}
		return writeAll(file, data)
	})
}

// ReplaceVia is Replace through a temporary file with a known name, which the caller can remove after a crash.
func ReplaceVia(name, temporary string, data []byte) error {
	return replace(name, temporary, 0o666, func(file *os.File) error { return writeAll(file, data) })
}

// WriteSecret is Replace for a file that only its owner may read, whatever the mode of one that it replaces.
func WriteSecret(name string, data []byte) error {
	return WriteSecretStream(name, func(w io.Writer) error { return writeAll(w, data) })
}

// WriteSecretStream is WriteSecret for content that a function writes piece by piece.
func WriteSecretStream(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", name)
	}
	return replace(name, hiddenName(name), 0o600, func(file *os.File) error { return write(file) })
}

func writeAll(w io.Writer, data []byte) error {
	_, err := w.Write(data)
	return err
}

func hiddenName(beside string) string {
	return filepath.Join(filepath.Dir(beside), ".synservice-"+rand.Text()+".part")
}

// replace writes a temporary file and renames it. The renameio library does the same, but on Windows it can neither
// stream nor rename.
func replace(name, temporary string, mode fs.FileMode, write func(*os.File) error) error {
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		err = fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
		return hint.Wrap(err, "name a file in a folder that you can write to")
	}
	err = errors.Join(write(file), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return SyncDir(filepath.Dir(name))
}
