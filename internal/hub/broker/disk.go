package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
)

// Lock creates a data folder if need be, and takes it for this process.
func Lock(dir string) (*flock.Flock, error) {
	const remedy = "choose another folder with --data"
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot create the data folder: %w", err), remedy)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	// Retry briefly, since InUse holds the lock for an instant.
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, hint.Wrap(fmt.Errorf("cannot lock the data folder: %w", err), remedy)
	}
	if !locked {
		return nil, hint.Wrap(fmt.Errorf("the data folder %s is in use by another synservice", dir), "stop that one, or "+remedy)
	}
	return lock, nil
}

// InUse reports whether a process has taken a data folder.
func InUse(dir string) bool {
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryRLock()
	return errors.Join(err, lock.Close()) == nil && !locked
}

// probeBytes is what a start needs to write, with some to spare.
const probeBytes = 2 << 20

// CheckWritable fails if a data folder cannot be written to, or its disk is full.
func CheckWritable(dir string) error {
	name := filepath.Join(dir, "probe")
	file, err := os.Create(name)
	if err == nil {
		_, err = file.Write(make([]byte, probeBytes))
		err = errors.Join(err, file.Close(), os.Remove(name))
	}
	if err != nil {
		return hint.Wrap(fmt.Errorf("the data folder %s cannot be written to: %w", dir, err),
			"free some space on its disk, or mend the disk; nothing that was stored is lost")
	}
	return nil
}

// Store returns the folder in which a broker keeps its streams.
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
