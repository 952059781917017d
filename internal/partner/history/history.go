// Package history keeps snapshots of a party's conversations in its own folder, and hands them back to a restored hub.
//
// Each day has a folder, with one log of JSON lines and a file for each large document. Only a restore reads them.
package history

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

const (
	logName = "log.jsonl"
	// inlineBytes is the largest document in a line. A larger one costs two more syncs, but is written only once a day.
	inlineBytes = 64 << 10
)

// A record is one line: a snapshot or, without State, the note that a conversation's end has been delivered.
type record struct {
	conversation.Ref
	RetryOf  string   `json:"retry_of,omitzero"`
	Ended    bool     `json:"ended,omitzero"`
	Result   string   `json:"result,omitzero"`
	State    []byte   `json:"state,omitzero"`
	Sent     document `json:"sent,omitzero"`
	Received document `json:"received,omitzero"`
}

// A document is in its line, or in the file that is named after its digest.
type document struct {
	Digest protocol.Digest `json:"sha256"`
	Body   []byte          `json:"body,omitzero"`
}

func (d document) inFile() bool { return d.Digest != "" && d.Body == nil }

// A History is the folder of one party's snapshots. It is safe for concurrent use by one process.
type History struct {
	dir string
	log *slog.Logger
	now func() time.Time

	mu      sync.Mutex
	waiting *batch

	writing sync.Mutex
	synced  string // the day whose log is known to be in its folder on disk

	storing sync.Mutex // held while a large document is written
}

// A batch is the lines that share one sync.
type batch struct {
	lines   []byte
	written bool
	err     error
}

// New returns the history in a folder, which need not exist yet. It reads nothing.
func New(dir string, log *slog.Logger) *History {
	return &History{dir: dir, log: log, now: time.Now, waiting: &batch{}}
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Keep returns once the snapshot is on disk.
func (h *History) Keep(ctx context.Context, s conversation.Snapshot) error {
	day := dayOf(h.now())
	sent, sentErr := h.store(day, s.Sent)
	received, receivedErr := h.store(day, s.Received)
	if err := errors.Join(sentErr, receivedErr); err != nil {
		return err
	}
	if err := h.append(record{s.Ref, s.RetryOf, s.Ended, string(s.Result), s.State, sent, received}); err != nil {
		return err
	}
	if dayOf(h.now()) != day && (sent.inFile() || received.inFile()) { // the line may be in the next day's folder
		return h.Keep(ctx, s)
	}
	return nil
}

// NoteDelivered records that the ends of conversations have been delivered, so that no restore delivers them again.
func (h *History) NoteDelivered(refs []conversation.Ref) error {
	records := make([]record, len(refs))
	for i, ref := range refs {
		records[i].Ref = ref
	}
	return h.append(records...)
}

func (h *History) store(day string, body []byte) (document, error) {
	if body == nil {
		return document{}, nil
	}
	d := document{Digest: protocol.Sum(body)}
	if len(body) <= inlineBytes {
		d.Body = body
		return d, nil
	}
	h.storing.Lock()
	defer h.storing.Unlock()
	file := filepath.Join(h.dir, day, string(d.Digest))
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		return d, err
	}
	if err := files.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return d, err
	}
	return d, files.ReplaceVia(file, file+".part", body)
}

// append writes whatever is waiting with one sync, so that concurrent conversations share it.
func (h *History) append(records ...record) error {
	var lines []byte
	for _, r := range records {
		line, err := encodeLine(r)
		if err != nil {
			return err
		}
		lines = append(lines, line...)
	}
	if len(lines) == 0 {
		return nil
	}
	h.mu.Lock()
	b := h.waiting
	b.lines = append(b.lines, lines...)
	h.mu.Unlock()

	h.writing.Lock()
	defer h.writing.Unlock()
	if !b.written {
		h.mu.Lock()
		h.waiting = &batch{}
		h.mu.Unlock()
		b.written, b.err = true, h.write(b.lines)
	}
	return b.err
}

func (h *History) write(lines []byte) error {
	day := dayOf(h.now())
	dir, first := filepath.Join(h.dir, day), h.synced != day
	h.synced = ""
	if first {
		if err := files.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		lines = slices.Concat([]byte(tornEnd), lines)
	}
	file, err := os.OpenFile(filepath.Join(dir, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil && first {
		err = files.SyncDir(dir)
	}
	if err == nil {
		h.synced = day
	}
	return err
}

// days lists the days that have a folder, oldest first.
func (h *History) days() (days []string, err error) {
	entries, err := os.ReadDir(h.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, err := time.Parse(time.DateOnly, entry.Name()); err == nil {
			days = append(days, entry.Name())
		}
	}
	return days, err
}

// A place is where a record is.
type place struct {
	day  string
	line int
}

// read gives take the records of some days in order. It gives damaged lines to skip.
func (h *History) read(days []string, skip func(damage), take func(place, record) error) error {
	for _, day := range days {
		if err := h.readDay(day, skip, take); err != nil {
			return err
		}
	}
	return nil
}

func (h *History) readDay(day string, skip func(damage), take func(place, record) error) error {
	file, err := os.Open(filepath.Join(h.dir, day, logName))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	reader := bufio.NewReader(file)
	for at := (place{day, 1}); ; at.line++ {
		line, err := reader.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) || len(line) == 0 {
			return ignoreEOF(err)
		}
		switch r, d := decodeLine(line); {
		case d != nil:
			d.place = at
			skip(*d)
		case r != nil:
			if err := take(at, *r); err != nil {
				return err
			}
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Replay gives take the snapshots that a backup of some time may lack, in the order in which they were kept. It logs and
// skips damaged ones.
func (h *History) Replay(backup time.Time, take func(conversation.Snapshot) error) error {
	days, err := h.days()
	if err != nil {
		return err
	}
	first, _ := slices.BinarySearch(days, dayOf(backup.Add(-24*time.Hour)))
	skip := func(d damage) {
		h.log.Error("a line of the history is damaged", "dir", h.dir, "day", d.day, "line", d.line)
	}
	return h.read(days[first:], skip, func(at place, r record) error {
		s, err := h.snapshot(at.day, r)
		if errors.Is(err, conversation.ErrSnapshot) {
			skip(damage{place: at})
			return nil
		} else if err != nil {
			return err
		}
		return take(s)
	})
}

// snapshot is the reverse of Keep.
func (h *History) snapshot(day string, r record) (conversation.Snapshot, error) {
	sent, sentErr := h.load(day, r.Sent)
	received, receivedErr := h.load(day, r.Received)
	s := conversation.Snapshot{Ref: r.Ref, RetryOf: r.RetryOf, State: r.State, Sent: sent, Received: received, Ended: r.Ended}
	if r.Result != "" {
		s.Result = []byte(r.Result)
	}
	return s, errors.Join(sentErr, receivedErr)
}

func (h *History) load(day string, d document) (body []byte, err error) {
	body = d.Body
	if d.inFile() {
		body, err = os.ReadFile(filepath.Join(h.dir, day, filepath.Base(string(d.Digest))))
	}
	if errors.Is(err, os.ErrNotExist) || err == nil && d.Digest != "" && protocol.Sum(body) != d.Digest {
		return nil, fmt.Errorf("%w: the document %s is missing or damaged", conversation.ErrSnapshot, d.Digest)
	}
	return body, err
}
