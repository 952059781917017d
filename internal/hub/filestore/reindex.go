package filestore

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"

	"github.com/synservice/synservice/internal/base/files"
)

// reindex replaces the outdated index of a killed server, so that neither the check nor the server reads the summarized blocks.
// If anything is unusual it changes nothing, and both read all blocks.
func (s *stream) reindex(buffer *bytes.Buffer) error {
	name := filepath.Join(s.dir, indexFile)
	unreadable := s.index.lastBlock == 0 && exists(name) // it may be of another version, which the server can read
	if !s.gapless() || len(s.blocks) < 2 || s.settings.Created == "" || unreadable || s.indexIsCurrent() || s.suspect() {
		return nil
	}
	live := s.liveBlocks(s.allSummaries(buffer), buffer)
	// The new index replaces the evidence of how far the stream has reached.
	if len(live) == 0 || live[len(live)-1].Messages.Last < max(s.index.last, s.reached) {
		return nil
	}
	lastBlock := s.blocks[len(s.blocks)-1]
	lastChecksum, err := s.lastChecksum(lastBlock)
	if err != nil {
		return err
	}
	data := encodeIndex(s.name, live, lastBlock, lastChecksum)
	if err := files.WriteSecret(name, data); err != nil {
		return err
	}
	s.index = decodeIndex(s.name, data)
	return nil
}

// allSummaries reads the blocks that have no stored summary. It returns nil if one of them is unusual.
func (s *stream) allSummaries(buffer *bytes.Buffer) (all []*summary) {
	stored, _ := s.loadSummaries()
	for _, block := range s.blocks {
		b := stored[block]
		if b == nil {
			b = s.summarize(block, 0, buffer)
		}
		if b == nil {
			return nil
		}
		all = append(all, b)
	}
	return all
}

// liveBlocks returns the summaries of the blocks that have messages, less the messages that a purge has removed.
// It returns nil unless the stream is whole but for a purge of its start.
func (s *stream) liveBlocks(all []*summary, buffer *bytes.Buffer) (live []*summary) {
	var tombstones []span
	for _, b := range all {
		tombstones = append(tombstones, b.Tombstones...)
		if b.empty() {
			continue
		}
		if len(live) > 0 && b.Messages.First != live[len(live)-1].Messages.Last+1 {
			return nil
		}
		live = append(live, b)
	}
	if len(live) == 0 || s.start() > 0 && live[0].Messages.First > s.start() {
		return nil
	}
	// A purge deletes whole blocks, and writes tombstones for the start of the first block that stays.
	first := live[0].Messages.First
	slices.SortFunc(tombstones, func(a, b span) int { return cmp.Compare(a.First, b.First) })
	for _, removed := range tombstones {
		if removed.First > first {
			return nil
		}
		first = max(first, removed.Last+1)
	}
	if first > live[0].Messages.First {
		live[0] = s.summarize(live[0].Block, first, buffer)
	}
	if live[0] == nil || live[0].empty() {
		return nil
	}
	return live
}
