package folders

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/partner/policy"
)

const (
	// scanEvery is the polling interval. Polling is needed because network shares do not notify us of new files.
	scanEvery = 250 * time.Millisecond
	// settleTime is how long a file must stay unchanged before it is read.
	settleTime = time.Second
	// longSettleTime applies to a file that may be truncated: it is malformed, or its format has no recognisable end.
	longSettleTime = 10 * time.Second
	// maxConcurrentFiles is how many files are submitted at once, so that they share the broker's synced writes.
	maxConcurrentFiles = 16
	// largeBytes is the size above which files are submitted one at a time, to bound memory.
	largeBytes = 1 << 20
	// cleanEvery is the number of scans between two removals of old delivery records.
	cleanEvery = 20
)

// An observation is what the scanner last saw of a dropped file.
type observation struct {
	size          int64
	modified      time.Time
	since         time.Time     // of the last change, by our clock: a copied file keeps its old modification time
	wait          time.Duration // the settle time that applies
	loggedOpen    bool          // the log has said that a writer has it open
	loggedIgnored bool          // the log has said that its name is a temporary one
}

// observe returns the earlier observation of a file, or a new one if the file has changed since.
func (s *scanner) observe(path string, info fs.FileInfo) observation {
	last := s.seen[path]
	if last.size == info.Size() && last.modified.Equal(info.ModTime()) && !last.since.IsZero() {
		return last
	}
	return observation{info.Size(), info.ModTime(), time.Now(), settleTime, false, last.loggedIgnored}
}

// A scanner takes the files that users drop.
type scanner struct {
	*Folders
	manager   *conversation.Manager
	policy    *policy.Policy
	seen      map[string]observation
	lastError string // kept so that the same error is logged once
	// atLimit is the hub's limit that this scan has met, so that further new documents need not be read.
	atLimit atomic.Pointer[error]
	// misnamed has the files whose name is not their document's number, until they are taken.
	misnamed map[string]bool
	notices  notTakenNotices
}

// Run takes what is dropped into outbox/, retry/, respond/ and reject/, until ctx ends.
func (f *Folders) Run(ctx context.Context, manager *conversation.Manager, policy *policy.Policy) {
	s := &scanner{Folders: f, manager: manager, policy: policy, misnamed: map[string]bool{}}
	ticker := time.NewTicker(scanEvery)
	defer ticker.Stop()
	for scans := 0; ctx.Err() == nil; scans++ {
		err := errors.Join(f.writers.refresh(), s.claimDropped(ctx), s.takeClaimed(ctx))
		if scans%cleanEvery == 0 {
			err = errors.Join(err, f.removeEndedRecords(manager.Ledger))
		}
		if err == nil {
			s.lastError = ""
		} else if ctx.Err() == nil && err.Error() != s.lastError {
			s.lastError = err.Error()
			f.log.Warn("cannot take a file for now; trying again", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// A claim is a dropped file that has been moved into .state/, away from its writer. From then on a crash cannot lose
// it, and a new file with the same name cannot be confused with it.
type claim struct {
	batch string // the folder of one scan's claims
	path  string // where it was dropped, relative to the party's directory
}

func (c claim) file() string { return filepath.Join(c.batch, c.path) }

// claimDropped claims the dropped files that are complete.
func (s *scanner) claimDropped(ctx context.Context) error {
	batch := filepath.Join(string(claimed), time.Now().UTC().Format("20060102T150405.000-")+rand.Text())
	seen := map[string]observation{}
	defer func() { s.seen = seen }()
	warn := func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		if err != nil || housekeeping(entry.Name()) {
			return
		}
		o := s.observe(path, info)
		if !o.loggedIgnored && time.Since(o.since) >= settleTime {
			o.loggedIgnored = true
			s.log.Warn("not taken, since its name is a temporary one: rename it when it is finished, or remove it", "file", path)
		}
		seen[path] = o
	}
	return walker{root: s.dir, followLinks: true, ignore: warn, visit: func(path string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return nil // its writer has removed it
		}
		o := s.observe(path, info)
		complete := s.isComplete(ctx, path, info, &o)
		if complete {
			err = s.claim(batch, path)
		}
		if !complete || err != nil {
			seen[path] = o
		}
		return err
	}}.walk()
}

// isComplete reports whether a file's writer has finished. If it finds a reason to wait longer, it notes that in o.
func (s *scanner) isComplete(ctx context.Context, path string, info fs.FileInfo, o *observation) bool {
	settled := time.Since(o.since) >= o.wait
	switch {
	case !settled || !info.Mode().IsRegular():
		return settled
	case s.writers.isOpen(s.path(path)):
		if !o.loggedOpen {
			s.log.Info("waiting for a file's writer to close it", "file", path)
		}
		o.loggedOpen = true
		return false
	case o.wait == settleTime && s.mayBeTruncated(ctx, path):
		o.wait = longSettleTime
		s.log.Info("waiting to see whether a file is complete", "file", path, "for", longSettleTime)
		return false
	}
	return true
}

// claim moves a file into a batch. If the file is an answer, it is first bound to its request.
func (s *scanner) claim(batch, path string) error {
	if err := s.makeDir(filepath.Dir(filepath.Join(batch, path))); err != nil {
		return err
	}
	c := claim{s.path(batch), path}
	if d, err := s.parse(path); err == nil && !d.folder.sends() {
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

// takeClaimed submits the claimed files, oldest batch first, and removes each once the broker has stored it.
func (s *scanner) takeClaimed(ctx context.Context) error {
	s.atLimit.Store(nil)
	batches, err := os.ReadDir(s.path(string(claimed)))
	for _, batch := range batches {
		root := s.path(string(claimed), batch.Name())
		if strings.HasSuffix(root, stagedExt) { // parts that are not all written yet
			continue
		}
		// Of two copies of a document, the one that is named after its number is sent.
		var batchErr error
		if strings.HasSuffix(root, partsExt) {
			batchErr = s.takeParts(ctx, root)
		} else {
			batchErr = errors.Join(s.takeBatch(ctx, root, false), s.takeBatch(ctx, root, true))
		}
		if batchErr == nil {
			batchErr = os.RemoveAll(root)
		}
		if !errors.Is(batchErr, conversation.ErrAtLimit) || !errors.Is(err, conversation.ErrAtLimit) { // report it once
			err = errors.Join(err, batchErr)
		}
	}
	maps.DeleteFunc(s.misnamed, func(path string, _ bool) bool { return s.seen[path].since.IsZero() })
	return err
}

func (s *scanner) takeBatch(ctx context.Context, root string, misnamed bool) error {
	var group errgroup.Group
	group.SetLimit(maxConcurrentFiles)
	err := walker{root: root, visit: func(path string, entry fs.DirEntry) error {
		if s.misnamed[path] != misnamed {
			return nil
		}
		take := func() error { return s.take(ctx, claim{root, path}) }
		if info, err := entry.Info(); err == nil && info.Size() > largeBytes {
			return take()
		}
		group.Go(take)
		return nil
	}}.walk()
	return errors.Join(err, group.Wait())
}
