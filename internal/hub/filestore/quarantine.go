package filestore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/machine"
)

func (f Folder) quarantine(stream string) string { return filepath.Join(f.Dir, "quarantine", stream) }

// marker is a file that makes each start read the whole stream, so that a restart does not forget damage in an old block.
func (f Folder) marker(stream string) string {
	return filepath.Join(f.quarantine(stream), "unrepaired")
}

// keep stores bytes in the quarantine. The name includes their hash, so that repeated starts make one copy.
func (f Folder) keep(stream, name string, data []byte) (string, error) {
	sum := sha256.Sum256(data)
	kept := filepath.Join(f.quarantine(stream), fmt.Sprintf("%s.%x", name, sum[:4]))
	if exists(kept) {
		return kept, nil
	}
	if err := files.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return "", err
	}
	return kept, files.WriteSecret(kept, data)
}

func (f Folder) keepFile(stream, name string) error {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = f.keep(stream, filepath.Base(name), data)
	return err
}

// KeepBlock copies a block file that the running server is about to cut, and returns the folder with the copy.
func (f Folder) KeepBlock(name string) (string, error) {
	stream := filepath.Base(filepath.Dir(filepath.Dir(name)))
	return f.quarantine(stream), errors.Join(f.keepFile(stream, name), f.mark(stream))
}

func (f Folder) mark(stream string) error {
	if err := files.MkdirAll(f.quarantine(stream), 0o700); err != nil {
		return err
	}
	return files.WriteSecret(f.marker(stream), nil)
}

func remove(names ...string) (err error) {
	for _, name := range names {
		if removeErr := os.Remove(name); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr, files.SyncDir(filepath.Dir(name)))
		}
	}
	return err
}

// report keeps a copy of the damaged files, and returns an error that names the damage, the copy and the way out.
func (s *stream) report(found *finding) error {
	err := errors.Join(s.folder.mark(s.name), s.folder.keepFile(s.name, filepath.Join(s.dir, indexFile)))
	for _, block := range found.blocks {
		err = errors.Join(err, s.folder.keepFile(s.name, s.file(block)))
	}
	copies := "copies are in " + s.folder.quarantine(s.name)
	if s.gone {
		copies = "nothing is left for the quarantine"
	} else if err != nil {
		copies = fmt.Sprintf("no copy could be kept: %v", err)
	}
	return hint.Wrap(fmt.Errorf("%w: stream %s: %s (%s)", machine.ErrDamaged, s.name, found.what, copies), "%s", s.wayOut())
}

func (s *stream) wayOut() string {
	repair := "synservice repair --data " + s.folder.Dir
	switch {
	case s.clustered:
		return s.folder.nodeWayOut()
	case s.kind == journal:
		return fmt.Sprintf(`with the hub stopped, "%s" rebuilds the journal from its input`, repair)
	case s.gone && s.vital():
		return `put the stream's folder back, or restore a backup into an empty folder with "synservice restore"`
	case s.kind == input:
		return fmt.Sprintf(`with the hub stopped, "%s --accept-loss" gives up only the damaged messages, and keeps all results; `+
			`or go back to a backup with "synservice restore"`, repair)
	case s.kind == checkpoints:
		return "the hub's next start removes the damaged records, and nothing is lost"
	}
	return "the hub's next start removes the damaged records; a document that had one must be sent again"
}

func (f Folder) nodeWayOut() string {
	return fmt.Sprintf("if the other nodes are ready and have no replica behind, stop this one, move %s away, and start it: "+
		"it catches up", f.store())
}
