package filestore

import (
	"bytes"
	"path/filepath"
	"slices"

	"github.com/synservice/synservice/internal/queue/machine"
)

// lastRead returns the last message of an input that its journal has read, or 0 if that is unknown. An input that ends before
// it would give new messages sequences that the journal passes over. On a cluster's node either copy may lag, so it is 0 there.
func (s *stream) lastRead(buffer *bytes.Buffer) uint64 {
	if s.kind != input || s.clustered {
		return 0
	}
	// The journal's own check reports what cannot be read here.
	j, _ := s.folder.open(filepath.Join(filepath.Dir(s.dir), s.queue.JournalStream()), false)
	if j == nil {
		return 0
	}
	for _, block := range slices.Backward(j.blocks) {
		data, _ := read(j.file(block), buffer)
		cursor := j.lastCursor(block, data)
		switch {
		case cursor.Element > 0:
			return cursor.Sequence
		case cursor.Sequence > 0:
			return cursor.Sequence - 1
		}
	}
	return 0
}

// lastCursor returns the cursor in the last readable record of a journal's block, or the zero position.
func (s *stream) lastCursor(block int, data []byte) machine.Position {
	var records [][]byte
	for h := s.hash(block); len(data) > 0; {
		r, ok := s.decode(h, data)
		if !ok {
			data = data[nextIntact(h, data):]
			continue
		}
		records, data = append(records, r.data[r.headerSize:]), data[r.size:]
	}
	for _, encoded := range slices.Backward(records) {
		if head, err := machine.DecodeHead(encoded); err == nil {
			return head.Cursor
		}
	}
	return machine.Position{}
}
