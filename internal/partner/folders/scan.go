package folders

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/partner/policy"
)

const (
	// scanEvery is a poll, because network shares give no notice of new files.
	scanEvery = 250 * time.Millisecond
	// quiet is how long a file must stay unchanged before it is read.
	quiet = time.Second
	// patience is that time for a file that may be cut short: one that is not well-formed, or whose end cannot be told.
	patience = 10 * time.Second
	// takers lets that many files share each synced write.
	takers = 16
	// sweepEvery is in scans.
	sweepEvery = 20
)

// A sighting is a dropped file as it was when it last changed. The time is ours: a copied file keeps its old one.
type sighting struct {
	size     int64
	modified time.Time
	since    time.Time
	wait     time.Duration
	held     bool // by its writer, as the log has said
	reported bool // as left alone
}

// sight returns what is known of a file, which starts anew if it has changed.
func (s *scanner) sight(path string, info fs.FileInfo) sighting {
	last := s.seen[path]
	if last.size == info.Size() && last.modified.Equal(info.ModTime()) && !last.since.IsZero() {
		return last
	}
	return sighting{size: info.Size(), modified: info.ModTime(), since: time.Now(), wait: quiet, reported: last.reported}
}

// A scanner takes the files that users drop.
type scanner struct {
	*Folders
	manager *conversation.Manager
	policy  *policy.Policy
	seen    map[string]sighting
	fault   string
}

// Run takes what is dropped into outbox/, respond/ and reject/, until ctx ends.
func (f *Folders) Run(ctx context.Context, manager *conversation.Manager, policy *policy.Policy) {
	s := &scanner{Folders: f, manager: manager, policy: policy}
	ticker := time.NewTicker(scanEvery)
	defer ticker.Stop()
	for scans := 0; ctx.Err() == nil; scans++ {
		err := errors.Join(f.writers.refresh(), s.claimDropped(ctx), s.takeClaimed(ctx))
		if scans%sweepEvery == 0 {
			err = errors.Join(err, f.sweep(manager.Ledger))
		}
		if err == nil {
			s.fault = ""
		} else if ctx.Err() == nil && err.Error() != s.fault {
			s.fault = err.Error()
			f.log.Warn("cannot take a file for now; trying again", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// A claim is a dropped file that is out of its writer's reach. From then on a crash cannot lose it,
// and a new file of the same name is not mistaken for it.
type claim struct {
	batch string // the folder of one scan's claims
	path  string // where it was dropped, from DIR
}

func (c claim) file() string { return filepath.Join(c.batch, c.path) }

// claimDropped claims the files that are finished.
func (s *scanner) claimDropped(ctx context.Context) error {
	seen, batch := map[string]sighting{}, filepath.Join(string(claimed), time.Now().UTC().Format("20060102T150405.000-")+rand.Text())
	defer func() { s.seen = seen }()
	leave := func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		if err != nil || housekeeping(entry.Name()) {
			return
		}
		now := s.sight(path, info)
		if !now.reported && time.Since(now.since) >= quiet {
			now.reported = true
			s.log.Warn("not taken, since its name is a temporary one: rename it when it is finished, or remove it", "file", path)
		}
		seen[path] = now
	}
	return walker{root: s.dir, follow: true, leave: leave, visit: func(path string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return nil // it has been taken back
		}
		now := s.sight(path, info)
		ripe := time.Since(now.since) >= now.wait
		if ripe && info.Mode().IsRegular() && s.writers.hold(s.path(path)) {
			if !now.held {
				s.log.Info("waiting for a file's writer to close it", "file", path)
			}
			now.held, ripe = true, false
		}
		if ripe && now.wait == quiet && info.Mode().IsRegular() && s.mayBeCutShort(ctx, path) {
			now.wait, ripe = patience, false
			s.log.Info("waiting to see whether a file is complete", "file", path, "for", patience)
		}
		if ripe {
			err = s.claim(batch, path)
		}
		if !ripe || err != nil {
			seen[path] = now
		}
		return err
	}}.walk()
}

// claim moves a file into a batch. An answer is bound to its request first.
func (s *scanner) claim(batch, path string) error {
	if err := s.makeDir(filepath.Dir(filepath.Join(batch, path))); err != nil {
		return err
	}
	c := claim{s.path(batch), path}
	if d, err := s.parse(path); err == nil && d.folder != outbox {
		if _, err := s.bind(c, d); err != nil {
			return err
		}
	}
	err := files.Rename(s.path(path), c.file())
	if errors.Is(err, syscall.EXDEV) {
		return fmt.Errorf("%s cannot be taken: its folder must be on the same file system as %s", path, s.dir)
	}
	return err
}

// takeClaimed acts on claimed files, oldest first, and removes each once its command is stored.
func (s *scanner) takeClaimed(ctx context.Context) error {
	batches, err := os.ReadDir(s.path(string(claimed)))
	for _, batch := range batches {
		root := s.path(string(claimed), batch.Name())
		var group errgroup.Group
		group.SetLimit(takers)
		walkErr := walker{root: root, visit: func(path string, entry fs.DirEntry) error {
			take := func() error { return s.take(ctx, claim{root, path}) }
			if info, err := entry.Info(); err == nil && info.Size() > largeBytes {
				return take()
			}
			group.Go(take)
			return nil
		}}.walk()
		batchErr := errors.Join(walkErr, group.Wait())
		if batchErr == nil {
			batchErr = os.RemoveAll(root)
		}
		err = errors.Join(err, batchErr)
	}
	return err
}

// largeBytes is the size from which files are taken one at a time, to bound memory.
const largeBytes = 1 << 20
