package filestore

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
)

const (
	// summaryInterval bounds what a start after a kill must read, and finds a sealed block still in the page cache.
	summaryInterval = 2 * time.Second
	// summaryRate, in bytes a second, is well above what a hub writes. It slows only the first pass over an old store.
	summaryRate = 256 << 20
)

// A summarizer stores a summary of each block of an input or a journal, once the running server has gone on to the next block.
type summarizer struct {
	Folder
	log    *slog.Logger
	known  map[string]*progress // by folder
	buffer bytes.Buffer         // kept while each round reads a block
}

// progress is how far one stream has been summarized.
type progress struct {
	listed time.Time     // the modification time of the blocks' folder, when they were last listed
	read   map[int]stamp // by block, also for those that gave no summary
}

func (z *summarizer) run(ctx context.Context) {
	for retry.Sleep(ctx, summaryInterval) {
		z.round(ctx)
	}
}

func (z *summarizer) round(ctx context.Context) {
	if z.buffer.Len() == 0 {
		z.buffer = bytes.Buffer{}
	}
	z.buffer.Reset()
	before := z.known
	z.known = map[string]*progress{}
	for _, dir := range z.streams() {
		if s := (&stream{name: filepath.Base(dir)}); !s.classify() || !s.gapless() {
			continue
		}
		p := before[dir]
		if p == nil {
			p = new(progress)
		}
		z.known[dir] = p
		// A new block changes the folder, so an idle stream costs one call.
		info, err := os.Stat(filepath.Join(dir, "msgs"))
		if err != nil || info.ModTime().Equal(p.listed) {
			continue
		}
		p.listed = info.ModTime()
		if err := z.catchUp(ctx, dir, p); err != nil {
			p.read = nil // the file may end in half a record
			z.log.Warn("cannot store a summary; a start after a kill will take longer", "folder", dir, "error", err)
		}
	}
}

func (z *summarizer) catchUp(ctx context.Context, dir string, p *progress) error {
	s, err := z.open(dir, z.clustered())
	if s == nil || len(s.blocks) < 2 {
		return err
	}
	if p.read == nil || len(p.read) > 2*len(s.blocks) { // retention has removed most of what the file describes
		if err := p.load(s); err != nil {
			return err
		}
	}
	for _, block := range s.blocks[:len(s.blocks)-1] {
		if p.read[block] == s.stamps[block] {
			continue
		}
		p.read[block] = s.stamps[block]
		// Damage is left to the watcher, which reports it.
		if b := s.summarize(block, 0, &z.buffer); b != nil {
			if err := s.storeSummaries(os.O_APPEND, b); err != nil {
				return err
			}
		}
		if !retry.Sleep(ctx, time.Duration(s.stamps[block].Size)*time.Second/summaryRate) {
			break
		}
	}
	return nil
}

// load takes over the stored summaries that still hold, and removes the others from the file.
func (p *progress) load(s *stream) error {
	valid, stale := s.loadSummaries()
	p.read = map[int]stamp{}
	for block, b := range valid {
		p.read[block] = b.Stamp
	}
	if !stale {
		return nil
	}
	return s.storeSummaries(os.O_TRUNC, slices.Collect(maps.Values(valid))...)
}
