package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// A finding is the first damage in a stream.
type finding struct {
	what   string
	blocks []int // those concerned, in order
}

// A scan reads the blocks of one stream in order, one at a time.
type scan struct {
	*stream
	buffer *bytes.Buffer
	pause  func(bytesRead int) error

	last, removed uint64 // the highest sequence of a message, and of a tombstone
	lastBlock     int    // where that message is
	whole         bool   // the scan began at the stream's first block
	tornEnds      map[int][]byte
}

// run checks the blocks from one on, and then the stream's end. It returns nil if they are intact.
func (s *scan) run(from int) (*finding, error) {
	if s.gone {
		return folderGone(), nil
	}
	s.whole, s.tornEnds = len(s.blocks) == 0 || from <= s.blocks[0], map[int][]byte{}
	for i, block := range s.blocks {
		if block < from {
			continue
		}
		data, err := read(s.file(block), s.buffer)
		switch {
		case errors.Is(err, syscall.EIO):
			return &finding{err.Error(), []int{block}}, nil
		case errors.Is(err, fs.ErrNotExist): // purged meanwhile; if it was lost, the next scan finds the gap
			s.last, s.whole = 0, false
			continue
		case err != nil:
			return nil, err
		}
		if found := s.checkBlock(block, data, i == len(s.blocks)-1); found != nil {
			return found, nil
		}
		if err := s.pause(len(data)); err != nil {
			return nil, err
		}
	}
	return s.checkEnd(), nil
}

func read(name string, buffer *bytes.Buffer) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	buffer.Reset()
	if info, err := file.Stat(); err == nil {
		buffer.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = buffer.ReadFrom(file)
	return buffer.Bytes(), err
}

func (s *scan) checkBlock(block int, data []byte, isLast bool) *finding {
	h := s.hash(block)
	for at := 0; at < len(data); {
		r, ok := s.decode(h, data[at:])
		switch {
		case ok:
		// If an earlier block's end is not merely torn, a gap follows. A cluster's node writes several records between syncs,
		// and has them in its Raft log.
		case (isLast || s.gapless()) && torn(h, data[at:]), isLast && s.clustered && unwritten(data[at:]):
			s.tornEnds[block] = bytes.Clone(data[at:])
			return nil
		default:
			return &finding{fmt.Sprintf("the record at byte %d of %s is corrupt", at, s.file(block)), []int{block}}
		}
		if found := s.checkRecord(block, r); found != nil {
			return found
		}
		at += r.size
	}
	return nil
}

func (s *scan) checkRecord(block int, r record) *finding {
	if r.tombstone {
		s.removed = max(s.removed, r.sequence)
		return nil
	}
	switch {
	case !s.gapless() || r.erased:
	case s.last > 0 && r.sequence > s.last+1:
		return missing(s.last+1, r.sequence-1, s.lastBlock, block)
	case s.last == 0 && s.whole && s.start() > 0 && r.sequence > max(s.start(), s.removed+1):
		return missing(s.start(), r.sequence-1, block)
	case s.awaitsRebuild(r):
		return missing(r.sequence, r.sequence, block)
	}
	if r.sequence > s.last {
		s.last, s.lastBlock = r.sequence, block
	}
	return nil
}

// end is the last sequence that the blocks account for. Only its start is ever removed from a gapless stream.
func (s *scan) end() uint64 {
	if s.gapless() && s.last > 0 {
		return s.last
	}
	return max(s.last, s.removed)
}

func (s *scan) checkEnd() *finding {
	if s.clustered { // a replica may be cut back, and its index may be ahead of its blocks
		return nil
	}
	if block := s.shortBlock(); s.kind == documents && block > 0 && s.indexIsCurrent() {
		return &finding{s.file(block) + " is missing or cut short", []int{block}}
	}
	// A scan of the newest blocks may have met only tombstones.
	if want := max(s.index.last, s.removed, s.reached); s.end() < want && (s.whole || s.last > 0) {
		return missing(s.end()+1, want, s.lastBlock)
	}
	return nil
}

func missing(first, last uint64, blocks ...int) *finding {
	if first == last {
		return &finding{fmt.Sprintf("message %d is missing", first), blocks}
	}
	return &finding{fmt.Sprintf("messages %d to %d are missing", first, last), blocks}
}
