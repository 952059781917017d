// Package files reads and writes the files that users name.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/pip"
)

// ErrTooLarge means that a document is past [pip.MaxDocumentBytes].
var ErrTooLarge = fmt.Errorf("a document may have at most %d MiB (%d bytes)", pip.MaxDocumentBytes>>20, pip.MaxDocumentBytes)

// ReadDocument reads a file, or stdin for "-". A file that is too large is refused without being read.
func ReadDocument(name string, stdin io.Reader) (body []byte, err error) {
	size := int64(0)
	if name != "-" {
		f, openErr := os.Open(name)
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		stdin, size = f, info.Size()
	}
	if size > pip.MaxDocumentBytes {
		return nil, fmt.Errorf("%s has %d bytes, and %w", name, size, ErrTooLarge)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(stdin, pip.MaxDocumentBytes+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > pip.MaxDocumentBytes {
		return nil, fmt.Errorf("%s is too long: %w", name, ErrTooLarge)
	}
	return buffer.Bytes(), nil
}

// Replace writes a file so that a reader sees all of it or none. A device, a pipe or a link is written through.
func Replace(name string, data []byte) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return WriteInPlace(name, data)
	}
	if err := maybe.WriteFile(name, data, 0o666); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(name))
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
	file, err := os.CreateTemp(filepath.Dir(name), ".synservice-*.part")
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
