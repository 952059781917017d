package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
)

// roomBytes is what a start needs to write, with some to spare.
const roomBytes = 2 << 20

// CheckRoom fails if a data folder cannot be written to.
func CheckRoom(dir string) error {
	name := filepath.Join(dir, "probe")
	file, err := os.Create(name)
	if err == nil {
		_, err = file.Write(make([]byte, roomBytes))
		err = errors.Join(err, file.Close(), os.Remove(name))
	}
	if err != nil {
		return hint.Wrap(fmt.Errorf("the data folder %s cannot be written to: %w", dir, err), "free some space on its disk, or mend the disk; nothing that was stored is lost")
	}
	return nil
}

// Store is the folder in which a broker keeps its streams.
func Store(dir string) string { return filepath.Join(dir, "jetstream") }

// SyncAll puts on disk whatever an Unsynced broker has written.
func SyncAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return files.SyncDir(path)
		}
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
