// Package diskcache keeps a queue's history in a local file, which the journal can always rebuild.
//
// The keys of the index are random, so storing each in a B-tree would write a page for each. The file therefore holds sorted
// runs of packed blocks. A save writes one new run, and merges into it the runs that are no larger. So there are about as
// many runs as the number of saves has binary digits. Each run has a filter in memory, so that a new key costs no read.
//
// The last write of a save is the manifest, which names the runs and a checkpoint. A crash before it leaves the previous save.
package diskcache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"time"
	"weak"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// format changes with the layout of the file. A file of another format is dropped.
const format = 1

// A manifest is block 0 of series 0.
type manifest struct {
	Format, RowFormat int
	Runs              []runInfo
	Checkpoint        uint64 // its series
	Parts             int
	Stamp             []byte
}

// A file implements [runner.CacheFile].
type file struct {
	path     string
	maxBytes int // lets a test fill the disk
	store    *store
	saved    manifest
	// runs are those that an archive may still read. The collector tells when the last reader has gone.
	runs map[uint64]weak.Pointer[run]
}

// In returns the files in a folder, for [runner.Caching]. Neither the folder nor a file exists before its first save.
func In(dir string) func(queue string) runner.CacheFile {
	return func(queue string) runner.CacheFile { return &file{path: filepath.Join(dir, queue+".db")} }
}

// lockWait outlasts another command, and is shorter than loading a large state without the file.
const lockWait = time.Second

func (f *file) open(wait time.Duration) (err error) {
	if f.store == nil {
		f.saved, f.runs = manifest{}, map[uint64]weak.Pointer[run]{}
		f.store, err = openStore(f.path, f.maxBytes, wait)
	}
	return err
}

// named adds the file's path to an error.
func (f *file) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

func (f *file) Load(take func([]byte) error) (machine.Archive, []byte, error) {
	if _, err := os.Stat(f.path); errors.Is(err, os.ErrNotExist) {
		return nil, nil, nil
	}
	a, err := f.load(take)
	if err != nil {
		return nil, nil, f.named(err)
	}
	return a, f.saved.Stamp, nil
}

func (f *file) load(take func([]byte) error) (*archive, error) {
	if err := f.open(lockWait); err != nil {
		return nil, err
	}
	if err := f.store.checkIfDue(); err != nil {
		return nil, err
	}
	data, err := f.store.get(blockID{})
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &f.saved) != nil || f.saved.Format != format || f.saved.RowFormat != machine.RowFormat {
		return nil, errors.New("another release has written it")
	}
	a := &archive{store: f.store}
	for _, info := range f.saved.Runs {
		r, err := loadRun(f.store, info)
		if err != nil {
			return nil, err
		}
		a.runs, f.runs[r.Series] = append(a.runs, r), weak.Make(r)
	}
	for number := range f.saved.Parts {
		part, err := f.store.get(blockID{f.saved.Checkpoint, number})
		if err == nil {
			err = take(part)
		}
		if err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (f *file) Save(
	ctx context.Context, base machine.Archive, rows iter.Seq[machine.Row], checkpoint iter.Seq[[]byte], stamp []byte,
) (machine.Archive, error) {
	older, err := f.prepare(base)
	if err != nil {
		return nil, f.named(err)
	}
	a, err := f.addRun(ctx, older, rows)
	if err == nil && checkpoint != nil {
		err = f.commit(ctx, a, checkpoint, stamp)
	}
	if err != nil {
		if base == nil { // on a full disk, the broker needs the room more
			f.Drop()
		}
		return nil, f.named(err)
	}
	return a, nil
}

// prepare returns the runs of base, and frees the space of those that nothing reads. Without a base it begins a new file.
func (f *file) prepare(base machine.Archive) ([]*run, error) {
	if base == nil {
		f.Drop()
		if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
			return nil, err
		}
		return nil, f.open(0)
	}
	a, ok := base.(*archive)
	if !ok || a.store != f.store {
		return nil, fmt.Errorf("%w: its file has been closed", machine.ErrArchive)
	}
	if err := f.store.checkIfDue(); err != nil {
		return nil, err
	}
	inUse := map[uint64]bool{0: true, f.saved.Checkpoint: true}
	for _, info := range f.saved.Runs {
		inUse[info.Series] = true
	}
	for series, r := range f.runs {
		if r.Value() == nil {
			delete(f.runs, series)
		} else {
			inUse[series] = true
		}
	}
	return a.runs, f.store.sweep(inUse)
}

func (f *file) addRun(ctx context.Context, older []*run, rows iter.Seq[machine.Row]) (*archive, error) {
	merged := []*run{memoryRun(rows)}
	size := merged[0].Bytes
	if size == 0 {
		return &archive{f.store, older}, nil
	}
	// The margin lets a run merge with one of about its own size.
	for len(older) > 0 && older[0].Bytes <= size+size/2 {
		size += older[0].Bytes
		merged, older = append(merged, older[0]), older[1:]
	}
	r, err := writeRun(ctx, f.store, merged, len(older) > 0)
	if err != nil {
		return nil, err
	}
	f.runs[r.Series] = weak.Make(r)
	return &archive{f.store, append([]*run{r}, older...)}, nil
}

func (f *file) commit(ctx context.Context, a *archive, checkpoint iter.Seq[[]byte], stamp []byte) (err error) {
	w := newSeriesWriter(ctx, f.store)
	m := manifest{Format: format, RowFormat: machine.RowFormat, Checkpoint: w.series, Stamp: stamp}
	for _, r := range a.runs {
		m.Runs = append(m.Runs, r.runInfo)
	}
	if m.Parts, err = w.addAll(checkpoint); err != nil {
		return err
	}
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	w.pending = append(w.pending, block{data: data})
	if err := w.flush(); err != nil {
		return err
	}
	f.saved = m
	return nil
}

func (f *file) Drop() {
	if _, err := os.Stat(f.path); err == nil && errors.Is(f.open(0), runner.ErrCacheInUse) {
		return
	}
	f.Close()
	_ = os.Remove(f.path) // if it stays, a new manifest replaces what it has
}

func (f *file) Close() {
	if f.store != nil {
		f.store.close()
		f.store = nil
	}
}
