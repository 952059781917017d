package bridge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
)

const (
	pollEvery = 200 * time.Millisecond
	// quietFor is how long a file that is not whole must stay unchanged before it is taken all the same.
	quietFor = 30 * time.Second
	// staging is a folder inside the outgoing one, and so on the same file system, where the gateway does not look.
	staging = ".staging"
)

// A folderTransport exchanges files with another gateway.
type folderTransport struct {
	*counterpart
	// seen has the files of the last look at the incoming folder.
	seen map[string]sighting
}

type sighting struct {
	size     int64
	modified time.Time
	since    time.Time
	partial  bool
}

func newFolders(c *counterpart) (*folderTransport, error) {
	return &folderTransport{counterpart: c},
		errors.Join(files.MkdirAll(c.In, 0o777), files.MkdirAll(filepath.Join(c.Out, staging), 0o777))
}

// pack stages the file. It is transmitted by a rename, so that it appears once, however soon the gateway removes it.
func (t *folderTransport) pack(ctx context.Context, r *run, id bridging.ID, out *bridging.Outgoing) (none [2][]byte, _ error) {
	d, err := r.document(ctx, t.name, id, out)
	if err != nil {
		return none, err
	}
	out.Packed = bridging.Packed{ID: d.Name}
	_ = os.Mkdir(filepath.Join(t.Out, staging), 0o777) // somebody may have emptied the folder; the write reports any fault
	return none, asUnpackable(files.WriteInPlace(filepath.Join(t.Out, staging, d.Name), d.Body))
}

func (t *folderTransport) transmit(_ context.Context, _ *run, out *bridging.Outgoing, _ []byte) (bridging.Sent, []byte) {
	err := files.Rename(filepath.Join(t.Out, staging, out.Packed.ID), filepath.Join(t.Out, out.Packed.ID))
	if errors.Is(err, fs.ErrNotExist) { // it has been renamed before, unless the whole folder is away
		_, err = os.Stat(filepath.Join(t.Out, staging))
	}
	if err != nil {
		return bridging.Sent{Fault: err.Error()}, nil
	}
	return bridging.Sent{Final: true}, nil
}

// poll takes the files that appear in the incoming folder, until ctx ends.
func (t *folderTransport) poll(ctx context.Context, r *run) {
	warning := rate.Sometimes{Interval: time.Minute}
	for retry.Sleep(ctx, pollEvery) {
		if err := t.scan(ctx, r); err != nil && ctx.Err() == nil {
			warning.Do(func() { r.log.Warn("a file cannot be taken for now; trying again", "from", t.name, "error", err) })
		}
	}
}

// temporary matches the names under which programs write a file before they rename it.
var temporary = regexp.MustCompile(`(?i)^[.~]|\.(tmp|temp|part|partial|filepart)$`)

func (t *folderTransport) scan(ctx context.Context, r *run) error {
	entries, err := os.ReadDir(t.In)
	before, now := t.seen, time.Now()
	t.seen = map[string]sighting{}
	for _, entry := range entries {
		info, statErr := entry.Info()
		if statErr != nil || !info.Mode().IsRegular() || temporary.MatchString(entry.Name()) {
			continue
		}
		s, known := before[entry.Name()]
		if !known || s.size != info.Size() || !s.modified.Equal(info.ModTime()) {
			s = sighting{size: info.Size(), modified: info.ModTime(), since: now}
		} else if patient := now.Sub(s.since) < quietFor; !s.partial || !patient {
			var takeErr error
			s.partial, takeErr = t.take(ctx, r, info, patient)
			err = errors.Join(err, takeErr)
		}
		t.seen[entry.Name()] = s
	}
	return err
}

// take stores a file and removes it. If patient is set, it leaves one that may still be growing, and reports that.
func (t *folderTransport) take(ctx context.Context, r *run, info fs.FileInfo, patient bool) (partial bool, _ error) {
	path, name := filepath.Join(t.In, info.Name()), "file "+strconv.Quote(text.Clip(info.Name(), 200))
	if err := r.checkStandIn(ctx, t.counterpart); err != nil {
		return false, err
	}
	body, err := documents.ReadFile(path, nil)
	switch {
	case errors.Is(err, documents.ErrTooLarge) && patient:
		return true, nil
	case errors.Is(err, documents.ErrTooLarge): // it stays where it is, under a name that is not taken
		hidden := filepath.Join(t.In, ".too-large-"+info.Name())
		err = r.refuse(ctx, t.name, fileStem(info.Name()), name, nil,
			fmt.Errorf("%w; it is now %s", documents.ErrTooLarge, hidden))
		if err != nil {
			return false, err
		}
		return false, os.Rename(path, hidden)
	case err != nil:
		return false, err
	case patient && !whole(body):
		return true, nil
	}
	raw := bridging.Stored{Body: bridging.Describe(body)}
	// A file that is dropped again is a new message, whose documents get the answers that they had before.
	id := bridging.IDOf(info.Name(), info.ModTime().UTC().String(), string(raw.Body.Digest))
	if _, err := r.receive(ctx, bridging.Command{With: t.name, ID: id, Received: &bridging.Incoming{Name: name, Raw: raw}},
		body); err != nil {
		return false, err
	}
	if now, err := os.Stat(path); err != nil || now.Size() != int64(len(body)) || !now.ModTime().Equal(info.ModTime()) {
		return false, err // it has grown, and is taken again
	}
	return false, os.Remove(path)
}

// whole reports whether a file ends with the trailer of an interchange.
func whole(body []byte) bool {
	file, _, _ := readEDI(body)
	return len(file) > 0 && file[len(file)-1].Trailer.Value(2) != "" &&
		!slices.ContainsFunc(file[len(file)-1].Faults, func(f edi.Fault) bool { return f.Flaw == edi.WrongControlNumber })
}
