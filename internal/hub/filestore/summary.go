package filestore

import (
	"bytes"
	"errors"
	"hash"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
)

// summaryFile is in a stream's folder, so that it moves and goes with the stream. It has the format of a block, with a record for
// each summary. It is only a cache: a block without a summary is read again.
const summaryFile = "summaries.v1"

// A stamp tells whether a block file has been written to.
type stamp struct{ Size, Modified int64 }

// A span is the sequences from First to Last.
type span struct{ First, Last uint64 }

// A summary is what the server's index needs to know of an intact block whose messages have consecutive sequences.
type summary struct {
	Block               int
	Stamp               stamp
	Messages            span // zero if there is none
	FirstTime, LastTime int64
	Bytes               uint64
	Subjects            map[string]uint64 // how many messages each has
	Tombstones          []span
}

func (b *summary) empty() bool { return b.Messages.First == 0 }

// summarize reads a block, and leaves out the messages before a sequence. It returns nil if anything is unusual.
func (s *stream) summarize(block int, from uint64, buffer *bytes.Buffer) *summary {
	data, err := read(s.file(block), buffer)
	if err != nil || int64(len(data)) != s.stamps[block].Size {
		return nil
	}
	b := &summary{Block: block, Stamp: s.stamps[block], Subjects: map[string]uint64{}}
	for h := s.hash(block); len(data) > 0; {
		r, ok := s.decode(h, data)
		switch {
		case !ok, r.erased, r.sequence == 0, s.awaitsRebuild(r):
			return nil
		case r.tombstone:
			b.addTombstone(r.sequence)
		case r.sequence < from:
		case b.empty() || r.sequence == b.Messages.Last+1:
			b.addMessage(r)
		default:
			return nil
		}
		data = data[r.size:]
	}
	for subject := range b.Subjects {
		// The server would refuse an index with such a subject, and rebuild from blocks that nobody has checked.
		if !server.IsValidSubject(subject) || !utf8.ValidString(subject) || strings.Contains(subject, "\x00") {
			return nil
		}
	}
	// A cluster's node does not sync each write, and a summary must not outlast its block in a power cut.
	if syncFile(s.file(block)) != nil {
		return nil
	}
	return b
}

func (b *summary) addMessage(r record) {
	if b.empty() {
		b.Messages.First, b.FirstTime = r.sequence, int64(r.time)
	}
	b.Messages.Last, b.LastTime = r.sequence, int64(r.time)
	b.Bytes += uint64(r.size)
	b.Subjects[string(r.subject)]++
}

func (b *summary) addTombstone(sequence uint64) {
	if n := len(b.Tombstones); n > 0 && b.Tombstones[n-1].Last+1 == sequence {
		b.Tombstones[n-1].Last = sequence
		return
	}
	b.Tombstones = append(b.Tombstones, span{sequence, sequence})
}

func syncFile(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0) // Windows syncs no file that is open only for reading
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (s *stream) summaryHash() hash.Hash64 { return newHash(s.name + "-" + summaryFile) }

// loadSummaries returns, by block, the stored summaries that still hold. It also reports whether the file has anything else.
func (s *stream) loadSummaries() (valid map[int]*summary, stale bool) {
	data, _ := os.ReadFile(filepath.Join(s.dir, summaryFile)) // without it, the blocks are read
	valid = map[int]*summary{}
	for h := s.summaryHash(); len(data) > 0; {
		r, ok := decode(h, data, statedSize(data))
		b := new(summary)
		if !ok || json.Unmarshal(r.data, b) != nil {
			return valid, true
		}
		if b.Stamp == s.stamps[b.Block] {
			valid[b.Block] = b
		} else {
			stale = true
		}
		data = data[r.size:]
	}
	return valid, stale
}

// storeSummaries writes to the file, with os.O_APPEND or os.O_TRUNC. It does not sync, since a lost summary costs only time.
func (s *stream) storeSummaries(mode int, summaries ...*summary) error {
	var data []byte
	h := s.summaryHash()
	for _, b := range summaries {
		encoded, err := json.Marshal(b)
		if err != nil {
			return err
		}
		data = record{data: encoded}.appendTo(data, h)
	}
	file, err := os.OpenFile(filepath.Join(s.dir, summaryFile), os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
