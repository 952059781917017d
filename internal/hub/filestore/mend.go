package filestore

import (
	"bytes"
	"fmt"
	"hash"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/internal/base/files"
)

// A mender rewrites the blocks of one stream with their intact records. In a gapless stream it fills the gaps.
type mender struct {
	*stream
	out  []byte
	hash hash.Hash64

	first, next uint64 // the first sequence met, and the one that is due; 0 while unknown
	time        uint64 // of the last message
	end         uint64 // how far the stream is known to have reached
	removed     uint64 // the last tombstone
	skipped     bool   // corrupt bytes have come since the last intact record
	lost        uint64
}

// mend keeps a copy of each block that it changes, and returns how many placeholders it has written.
func (s *stream) mend() (lost uint64, err error) {
	m := &mender{stream: s, next: s.start(), end: max(s.index.last, s.reached)}
	blocks := s.blocks
	if len(blocks) == 0 {
		blocks = []int{max(s.index.lastBlock, 1)}
		if err := files.MkdirAll(filepath.Dir(s.file(blocks[0])), 0o700); err != nil {
			return 0, err
		}
	}
	for i, block := range blocks {
		data, err := os.ReadFile(s.file(block))
		if err != nil && len(s.blocks) > 0 {
			return 0, err
		}
		m.rewrite(block, data, i == len(blocks)-1)
		if bytes.Equal(m.out, data) {
			continue
		}
		if _, err := s.folder.keep(s.name, fmt.Sprint(block, ".blk"), data); err != nil {
			return 0, err
		}
		if err := files.WriteSecret(s.file(block), m.out); err != nil {
			return 0, err
		}
	}
	// Without its index, the whole stream is checked at the next start, and the server counts its messages again.
	return m.lost, remove(filepath.Join(s.dir, indexFile))
}

func (m *mender) rewrite(block int, data []byte, isLast bool) {
	m.out, m.hash = m.out[:0], m.stream.hash(block)
	for len(data) > 0 {
		r, ok := m.decode(m.hash, data)
		if ok {
			m.copy(r, data[:r.size])
			data, m.skipped = data[r.size:], false
			continue
		}
		if m.next == 0 && block == 1 {
			m.next = 1
		}
		m.skipped = !torn(m.hash, data)
		data = data[nextIntact(m.hash, data):]
	}
	if !isLast || !m.gapless() {
		return
	}
	if m.skipped {
		m.end = max(m.end, m.next)
	}
	if m.next == 0 { // nothing is left that shows where the stream began
		m.next = max(m.retainedFrom(), 1)
	}
	m.fill(m.end + 1)
}

func (m *mender) copy(r record, encoded []byte) {
	switch {
	case !m.gapless():
	case !r.tombstone:
		if m.time == 0 {
			m.time = r.time
		}
		if !r.erased {
			m.fill(r.sequence)
		}
		if m.first == 0 {
			m.first, m.next = r.sequence, r.sequence
		}
		m.next, m.time = max(m.next, r.sequence+1), r.time
	case m.first > 0 && r.sequence >= m.next: // the server's note of an end that it has lost, which would remove a placeholder
		m.end = max(m.end, r.sequence)
		return
	default:
		// A message whose tombstone is lost would come back, with a gap after it.
		for lost := max(m.removed+1, m.first); m.skipped && m.first > 0 && lost < r.sequence; lost++ {
			m.out = record{sequence: lost, time: r.time, tombstone: true}.appendTo(m.out, m.hash)
		}
		m.removed, m.next = max(m.removed, r.sequence), max(m.next, r.sequence+1)
	}
	m.out = append(m.out, encoded...)
}

// fill writes placeholders up to the sequence before one. They have a neighbour's time, so that they expire nothing.
func (m *mender) fill(before uint64) {
	for ; m.next > 0 && m.next < before; m.next++ {
		m.out = m.placeholder(m.next, max(m.time, 1)).appendTo(m.out, m.hash)
		m.lost++
	}
}
