// Package files writes files so that a reader sees all of one or none, and a power cut loses nothing.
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

// Replace writes a file atomically, and keeps the mode of one that exists. A device, a pipe or a link is written through.
func Replace(name string, data []byte) error {
	info, err := os.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return WriteInPlace(name, data)
	}
	return replace(name, hiddenName(name), 0o666, func(file *os.File) error {
		if info != nil {
			_ = file.Chmod(info.Mode().Perm()) // some network shares have no modes
		}
		_, err := file.Write(data)
		return err
	})
}

// ReplaceVia is Replace through a temporary file with a known name, which the caller can remove after a crash.
func ReplaceVia(name, temporary string, data []byte) error {
	return replace(name, temporary, 0o666, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteSecret is Replace for a file that only its owner may read, whatever the mode of one that it replaces.
func WriteSecret(name string, data []byte) error {
	return WriteWhole(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteWhole replaces a file only once the new one is on disk. Only its owner can read it.
func WriteWhole(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", name)
	}
	return replace(name, hiddenName(name), 0o600, func(file *os.File) error { return write(file) })
}

func hiddenName(beside string) string {
	return filepath.Join(filepath.Dir(beside), ".synservice-"+rand.Text()+".part")
}

// replace is the one atomic writer. renameio does the same, but on Windows it can neither stream nor rename.
func replace(name, temporary string, mode fs.FileMode, write func(*os.File) error) error {
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return hint.Wrap(fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err)), "name a file in a folder that you can write to")
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return SyncDir(filepath.Dir(name))
}
