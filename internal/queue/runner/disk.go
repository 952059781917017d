package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// cacheBacklog is how many bytes of journal come between two saves of the cache, and so what a restart reads.
	// It takes a small fraction of a second to read, and holds tens of thousands of results.
	cacheBacklog = 32 << 20
	// briefBacklog is smaller, since each command pays for it.
	briefBacklog = 8 << 20
	// checkpointWeight is how many bytes of journal take as long to load as a byte of checkpoint, which is denser.
	checkpointWeight = 4
	// maxRebuilds is how often a cache may fail before the process does without it. Each rebuild stops the machine for a while.
	maxRebuilds = 3
)

// A CacheFile keeps one queue's history on the local disk. Package diskcache has it, so that libraries do not link the store.
// One goroutine calls its methods, and any number may read its archives.
type CacheFile interface {
	// Load gives take the parts of the last saved checkpoint, and returns its archive and stamp. Without a file, those are nil.
	Load(take func(part []byte) error) (a machine.Archive, stamp []byte, err error)
	// Save returns an archive that has the rows on top of base. That is the last archive from Load or Save, or nil to begin
	// anew. Unless checkpoint is nil, the next Load returns it, with this archive and stamp. After an error base is as it was.
	Save(
		ctx context.Context, base machine.Archive, rows iter.Seq[machine.Row], checkpoint iter.Seq[[]byte], stamp []byte,
	) (machine.Archive, error)
	// Drop removes the file, unless another process has it.
	Drop()
	Close()
}

// ErrCacheInUse is from a [CacheFile] that another process has.
var ErrCacheInUse = errors.New("another process has the file")

// Caching says how runners keep a large state out of memory.
type Caching struct {
	// File, unless nil, returns the cache of the queue with this name.
	File func(queue string) CacheFile
	// Brief is for a process that runs one command. Unless it takes work, it borrows a running replica's state.
	// Its state stays readable after Run, and so its file stays open until the process ends.
	Brief bool
	// Backlog, unless 0, replaces the bytes of journal from which a state counts as large.
	Backlog int
}

type cachingKey struct{}

type caching struct {
	Caching
	life context.Context
}

// WithCaching returns a context with which [Open] uses a cache, also through the public packages.
// The end of ctx ends any rebuild of that cache.
func WithCaching(ctx context.Context, c Caching) context.Context {
	return context.WithValue(ctx, cachingKey{}, caching{c, ctx})
}

// A diskCache is a runner's use of [Caching].
type diskCache struct {
	caching
	stop       context.CancelFunc // ends life
	file       CacheFile          // may be nil
	archivable func(machine.Key) bool
	mayBorrow  bool

	backlog  atomic.Int64 // bytes of journal since the last save
	resident atomic.Int64 // bytes of the last saved checkpoint
	rebuilds atomic.Int32
	borrowed atomic.Bool
	wake     chan struct{}
	failure  string // of the last save
}

// newDiskCache returns nil if ctx has no [Caching].
func newDiskCache(ctx context.Context, config Config) *diskCache {
	c, ok := ctx.Value(cachingKey{}).(caching)
	if !ok {
		return nil
	}
	d := &diskCache{caching: c, mayBorrow: c.Brief && len(config.Kinds) == 0, wake: make(chan struct{}, 1)}
	d.life, d.stop = context.WithCancel(c.life)
	if c.Brief {
		d.Backlog = cmp.Or(d.Backlog, briefBacklog)
	}
	d.Backlog = cmp.Or(d.Backlog, cacheBacklog)
	if c.File != nil {
		d.file = c.File(config.Queue.Name)
	}
	if archiver, ok := config.Machine.(machine.Archiver); ok {
		d.archivable = archiver.Archivable
	}
	return d
}

func (d *diskCache) close() {
	if d == nil {
		return
	}
	d.stop()
	if d.file != nil {
		d.file.Close()
	}
}

// add counts bytes of journal that a restart would have to read.
func (d *diskCache) add(bytes int) {
	if d == nil {
		return
	}
	d.backlog.Add(int64(bytes))
	if d.due() {
		Notify(d.wake)
	}
}

func (d *diskCache) due() bool {
	return d != nil && d.file != nil && !d.borrowed.Load() && d.rebuilds.Load() < maxRebuilds &&
		d.backlog.Load() >= max(int64(d.Backlog), backlogFactor*d.resident.Load())
}

func (r *Reader) newState() *machine.State {
	state := machine.NewState(r.record).ReducedBy(r.reducer)
	if r.disk != nil {
		state.Archiving(r.disk.archivable, r.rebuild)
	}
	return state
}

// keepCache saves the cache whenever it is due, beside the goroutine that commits.
func (r *Reader) keepCache(ctx context.Context) {
	if !r.disk.Brief {
		context.AfterFunc(ctx, r.disk.stop) // a step may be waiting for a rebuild, and Run for that step
	}
	for {
		select {
		case <-r.disk.wake:
			r.saveCacheIfDue(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// saveCacheIfDue moves recent history from memory to the file. If that fails, it stays in memory until the next save.
func (r *Reader) saveCacheIfDue(ctx context.Context) {
	d := r.disk
	r.state.AwaitRebuild() // a view from before its end would have the damaged archive
	if !d.due() {
		return
	}
	d.backlog.Store(0)
	view := r.state.View()
	if view.Head().Sequence == 0 {
		return
	}
	err := r.saveCache(ctx, view)
	if errors.Is(err, machine.ErrArchive) && view.Archive() != nil {
		err = r.state.Rebuild(view)
	}
	if err == nil {
		d.failure = ""
	} else if ctx.Err() == nil && err.Error() != d.failure {
		d.failure = err.Error()
		r.logCache("cannot save the cache; history stays in memory", err)
	}
}

// logCache does not warn in a command, where it is normal that another has the file.
func (r *Reader) logCache(message string, err error) {
	if r.disk.Brief {
		r.log.Debug(message, "error", err)
	} else {
		r.log.Warn(message, "error", err)
	}
}

func (r *Reader) saveCache(ctx context.Context, view *machine.View) error {
	stamp, err := r.stamp(ctx, view.Head())
	if err == nil {
		err = r.checkJournal(ctx)
	}
	if err != nil {
		return err
	}
	size := 0
	checkpoint := func(yield func([]byte) bool) {
		view.Resident(func(part []byte) bool {
			size += len(part)
			return yield(part)
		})
	}
	archive, err := r.disk.file.Save(ctx, view.Archive(), view.Recent, checkpoint, stamp)
	if err != nil {
		return err
	}
	r.state.Archived(view, archive)
	r.disk.resident.Store(int64(size))
	r.checkpoints.makeRare()
	return nil
}

// spill bounds the memory of a state that is loading a checkpoint. It is called after each part, with the size of that.
func (r *Reader) spill(ctx context.Context, state *machine.State, size int) {
	d := r.disk
	d.add(checkpointWeight * size)
	if !d.due() || !state.Spillable() {
		return
	}
	d.backlog.Store(0)
	view := state.View()
	// After a failure the rows stay in memory, and the first whole save reports the reason.
	if archive, err := d.file.Save(ctx, view.Archive(), view.Recent, nil, nil); err == nil {
		state.Archived(view, archive)
	}
}

var errOtherJournal = errors.New("it belongs to another journal")

// stamp identifies the journal up to a head, by the bytes of that record and the time when the broker stored it.
// The head alone would not do: a repair can reach the same head through other records, and the index names records.
func (r *Reader) stamp(ctx context.Context, head machine.Head) ([]byte, error) {
	m, err := getMessage(ctx, r.streams.journal, head.Sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, errOtherJournal
	} else if err != nil {
		return nil, err
	}
	if stored, err := machine.DecodeHead(m.Data); err != nil || !stored.Matches(head) {
		return nil, errOtherJournal
	}
	stamp := binary.BigEndian.AppendUint64(nil, uint64(m.Time.UnixNano()))
	return binary.BigEndian.AppendUint64(stamp, xxhash.Sum64(m.Data)), nil
}

// loadCache returns the state that the cache has, or nil if the cache is of no use.
func (r *Reader) loadCache(ctx context.Context) (*machine.State, error) {
	d, state, size := r.disk, r.newState(), 0
	if d.file == nil {
		return nil, nil
	}
	archive, saved, err := d.file.Load(func(part []byte) error {
		size += len(part)
		return state.Load(part)
	})
	if d.Brief && errors.Is(err, ErrCacheInUse) { // a save would replace a good file, once that is free
		d.file = nil
		return nil, nil
	} else if err == nil && archive == nil {
		return nil, nil
	}
	if err == nil {
		var stamp []byte
		stamp, err = r.stamp(ctx, state.Head())
		if err != nil && !errors.Is(err, errOtherJournal) && !fatal(err) {
			return nil, err
		} else if err == nil && !bytes.Equal(stamp, saved) {
			err = errOtherJournal
		}
	}
	if err != nil {
		r.logCache("the cache is unusable; rebuilding it", err)
		d.file.Drop()
		return nil, nil
	}
	shared, sharedSize, err := r.lastCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	head := state.Head().Sequence
	if r.journalBytes(head, shared) > max(checkpointWeight*sharedSize, 2*cacheBacklog) {
		d.file.Drop() // it is so old that the checkpoint is the shorter way
		return nil, nil
	}
	r.checkpoints.loaded(sharedSize, r.journalBytes(shared, head))
	r.checkpoints.makeRare()
	d.resident.Store(int64(size))
	state.Attach(archive)
	return state, nil
}

// journalBytes estimates the size of the records after one sequence, up to another.
func (r *Reader) journalBytes(after, last uint64) int {
	journal := r.streams.journal.CachedInfo().State
	return int(min((last-min(after, last))*(journal.Bytes/max(journal.Msgs, 1)), math.MaxInt))
}

// rebuild implements [machine.Rebuilder]. The next save begins a new file.
func (r *Reader) rebuild(sequence uint64) (*machine.State, error) {
	d, ctx := r.disk, r.disk.life
	if ctx.Err() != nil {
		return nil, ErrStopped
	}
	if !d.borrowed.Load() {
		r.logCache("the cache is unusable; rebuilding it", machine.ErrArchive)
	}
	state, err := r.loadShared(ctx, sequence, func(*machine.State, int) {})
	if err != nil {
		return nil, err
	}
	err = Scan(ctx, r.streams.journal, state.Head().Sequence+1, sequence, func(m storedMessage) error {
		record, err := machine.DecodeRecord(m.Data)
		if err != nil {
			return fmt.Errorf("record %d of the journal of %s: %w", m.Sequence, r.queue.Name, err)
		}
		return state.Apply(record)
	})
	if err = cmp.Or(err, r.checkJournal(ctx)); err != nil {
		return nil, err
	}
	d.rebuilds.Add(1)
	d.resident.Store(0)
	d.backlog.Store(int64(d.Backlog))
	Notify(d.wake)
	return state, nil
}
