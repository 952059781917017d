// Package filestore checks and mends the embedded broker's files, without the broker.
//
// The NATS server cuts a file at its first bad record, and loses the good ones after it. It also believes a record's sequence
// before its checksum, so that one flipped bit can take all memory. The format is the server's own and undocumented. This
// package's tests run on files that the linked server has written.
package filestore

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A Folder is a hub's data folder.
type Folder struct {
	Dir string
	Hub machine.Queue
}

type kind int

const (
	input kind = iota
	journal
	checkpoints
	documents
)

const (
	settingsFile = "meta.inf"
	settingsSum  = "meta.sum"
	indexFile    = "msgs/index.db"
)

// A stream is the folder of one stream, as it was when it was opened.
type stream struct {
	folder    Folder
	dir, name string
	kind      kind
	queue     machine.Queue
	clustered bool
	gone      bool // its folder is missing, and should not be

	settings        settings
	settingsDamaged bool
	index           index
	blocks          []int // in order
	stamps          map[int]stamp
	reached         uint64 // how far its journal, or an earlier scan, saw it reach
}

type settings struct {
	Created     string            `json:"Created"`
	Subjects    []string          `json:"subjects"`
	Compression string            `json:"compression"`
	Metadata    map[string]string `json:"metadata"`
}

func (f Folder) store() string { return filepath.Join(f.Dir, "jetstream") }

func (f Folder) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(f.store()), pattern) // fails only for a malformed pattern
	for i, name := range names {
		names[i] = filepath.Join(f.store(), name)
	}
	return names
}

// streams returns the folders of all streams. The server is deleting those whose names start with a dot.
func (f Folder) streams() []string { return f.glob("*/streams/[^.]*") }

func (f Folder) clustered() bool { return len(f.glob("*/_js_/_meta_")) > 0 }

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// open returns nil for a stream that is not to be checked, such as another program's.
func (f Folder) open(dir string, clustered bool) (*stream, error) {
	s := &stream{folder: f, dir: dir, name: filepath.Base(dir), clustered: clustered, stamps: map[int]stamp{}}
	// The server finishes or undoes an interrupted purge at its start.
	if !s.classify() || exists(filepath.Join(dir, "__new_msgs__")) {
		return nil, nil
	}
	if err := s.readSettings(); err != nil {
		return nil, err
	}
	internal := func(subject string) bool { return strings.HasPrefix(subject, machine.InternalPrefix) }
	foreign := s.kind != documents && s.settings.Created != "" && !slices.ContainsFunc(s.settings.Subjects, internal)
	if foreign || s.settings.Compression == "s2" {
		return nil, nil
	}
	// The index is read first, so that under a running server the blocks reach at least as far.
	data, _ := os.ReadFile(filepath.Join(dir, indexFile)) // the server also does without an index that it cannot read
	s.index = decodeIndex(s.name, data)
	entries, err := os.ReadDir(filepath.Join(dir, "msgs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		digits, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		block, numberErr := strconv.Atoi(digits)
		if info, err := entry.Info(); isBlock && numberErr == nil && err == nil {
			s.blocks, s.stamps[block] = append(s.blocks, block), stamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	slices.Sort(s.blocks)
	return s, nil
}

func (s *stream) classify() bool {
	if strings.HasPrefix(s.name, "OBJ_") && strings.Contains(s.name, "_documents_") {
		s.kind = documents
		return true
	}
	s.queue.Name = s.name[:max(strings.LastIndex(s.name, "_"), 0)]
	s.kind = kind(slices.Index([]string{s.queue.InputStream(), s.queue.JournalStream(), s.queue.CheckpointStream()}, s.name))
	return s.kind >= 0
}

func (s *stream) readSettings() error {
	data, err := os.ReadFile(filepath.Join(s.dir, settingsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the stream is being created or deleted
	} else if err != nil {
		return err
	}
	sum, err := os.ReadFile(filepath.Join(s.dir, settingsSum))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.settingsDamaged = string(sum) != hex.EncodeToString(checksum(newHash(s.name), data))
	if s.settingsDamaged {
		return nil
	}
	return json.Unmarshal(data, &s.settings)
}

func (s *stream) file(block int) string {
	return filepath.Join(s.dir, "msgs", fmt.Sprint(block, ".blk"))
}

func (s *stream) hash(block int) hash.Hash64 { return newHash(fmt.Sprint(s.name, "-", block)) }

// gapless reports whether every sequence from the stream's first message to its last must be there.
func (s *stream) gapless() bool { return s.kind == input || s.kind == journal }

// vital reports whether the stream is the outcome log or the hub's journal.
func (s *stream) vital() bool { return s.gapless() && s.queue.Name == s.folder.Hub.Name }

// start returns a sequence from which on every message must be there, or 0 if none is known.
func (s *stream) start() uint64 {
	switch {
	case s.kind == journal:
		return 1
	case s.kind == input && s.index.first > 0 && !s.clustered:
		// The index is out of date if the server was killed while it removed what retention had announced.
		return max(s.index.first, s.retainedFrom())
	}
	return 0
}

// retainedFrom returns the sequence at which retention lets an input begin, or 0.
func (s *stream) retainedFrom() uint64 {
	first, _ := strconv.ParseUint(s.settings.Metadata[machine.RetainedFrom], 10, 64)
	return first
}

// indexIsCurrent reports whether the stream ends where its index says.
func (s *stream) indexIsCurrent() bool {
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1] != s.index.lastBlock {
		return false
	}
	end, err := s.lastChecksum(s.index.lastBlock)
	return err == nil && bytes.Equal(end, s.index.lastChecksum)
}

func (s *stream) lastChecksum(block int) ([]byte, error) {
	file, err := os.Open(s.file(block))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	end := make([]byte, checksumSize)
	if size := s.stamps[block].Size; size >= checksumSize { // an empty block has zeros in the index too
		_, err = file.ReadAt(end, size-checksumSize)
	}
	return end, err
}

// suspect reports whether there is a sign of damage that needs no block to be read.
func (s *stream) suspect() bool { return s.shortBlock() > 0 || exists(s.folder.marker(s.name)) }

// shortBlock returns the first block that is missing or smaller than the index says, or 0.
func (s *stream) shortBlock() (first int) {
	for block, size := range s.index.liveBytes {
		if s.stamps[block].Size < size && (first == 0 || block < first) {
			first = block
		}
	}
	return first
}

// decode reads the record at the start of data. The index's list of subjects shows a wrong subject length.
func (s *stream) decode(h hash.Hash64, data []byte) (record, bool) {
	r, ok := decode(h, data, statedSize(data))
	indexed := s.gapless() && !s.clustered && s.index.subjects != nil && r.sequence >= s.index.first && r.sequence <= s.index.last
	if ok && indexed && !r.tombstone && !r.erased {
		return r, s.index.subjects[string(r.subject)] || s.isPlaceholder(r)
	}
	return r, ok
}

// placeholder stands in for a lost message. An input's machine passes over it. In a journal it is an unreadable record.
func (s *stream) placeholder(sequence, time uint64) record {
	subject := s.queue.ControlSubject()
	if s.kind == journal {
		subject = s.queue.Subject("journal")
	}
	return record{sequence: sequence, time: time, subject: []byte(subject), data: []byte(machine.Lost)}
}

func (s *stream) isPlaceholder(r record) bool {
	return string(r.data) == string(machine.Lost) && bytes.Equal(r.subject, s.placeholder(0, 0).subject)
}

// awaitsRebuild reports whether r is a placeholder in the hub's journal, which stays damaged until it is rebuilt.
func (s *stream) awaitsRebuild(r record) bool {
	return s.kind == journal && s.vital() && s.isPlaceholder(r)
}
