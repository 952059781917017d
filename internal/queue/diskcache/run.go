package diskcache

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// blockBytes is what a look-up reads. Two blocks with their keys fill eight pages. A larger row has a block of its own.
	blockBytes = 16<<10 - 64
	// chunkBytes cuts a run's index and filter into blocks.
	chunkBytes = 256 << 10
	// batchBytes is what one transaction writes. A larger sync would hold up the journal's on the same disk.
	batchBytes = 2 << 20
)

// A runInfo describes a series that has the blocks of rows, then those of the index, and then those of the filter.
type runInfo struct {
	Series                   uint64
	Blocks, Indexes, Filters int
	Keys, Bytes              int // the keys in the filter, and the size of the rows
}

// A run is a sorted list of rows, in blocks. It never changes.
type run struct {
	runInfo
	read   func(number int) ([]byte, error)
	last   [][]byte // the last key of each block
	filter filter
}

func (s *store) reader(series uint64) func(int) ([]byte, error) {
	return func(number int) ([]byte, error) { return s.get(blockID{series, number}) }
}

func loadRun(s *store, info runInfo) (*run, error) {
	r := &run{runInfo: info, read: s.reader(info.Series)}
	index, err := r.join(info.Blocks, info.Indexes)
	if err != nil {
		return nil, err
	}
	r.setIndex(index)
	r.filter, err = r.join(info.Blocks+info.Indexes, info.Filters)
	return r, err
}

func (r *run) join(first, count int) ([]byte, error) {
	chunks := make([][]byte, count)
	for i := range chunks {
		var err error
		if chunks[i], err = r.read(first + i); err != nil {
			return nil, err
		}
	}
	return slices.Concat(chunks...), nil
}

func (r *run) setIndex(index []byte) {
	for row, rest, ok := machine.CutRow(index); ok; row, rest, ok = machine.CutRow(rest) {
		r.last = append(r.last, row.Key)
	}
}

// pack cuts sorted rows into blocks for put, and returns their index. It counts them in r, and fills its filter if it has one.
func (r *run) pack(rows iter.Seq[machine.Row], put func([]byte) error) (index []byte, _ error) {
	var data, last []byte
	flush := func() error {
		index = machine.Row{Key: last}.Append(index)
		r.Blocks++
		r.Bytes += len(data)
		return put(data)
	}
	for row := range rows {
		if len(data) > 0 && len(data)+len(row.Key)+len(row.Value) > blockBytes {
			if err := flush(); err != nil {
				return nil, err
			}
			data = make([]byte, 0, blockBytes+8)
		}
		data, last = row.Append(data), row.Key
		if key := machine.LookupKey(row.Key); key != nil {
			r.Keys++
			if r.filter != nil {
				r.filter.add(xxhash.Sum64(key))
			}
		}
	}
	if len(data) == 0 {
		return index, nil
	}
	err := flush()
	return index, err
}

// memoryRun returns rows as a run that is only good for merging.
func memoryRun(rows iter.Seq[machine.Row]) *run {
	var blocks [][]byte
	r := &run{read: func(number int) ([]byte, error) { return blocks[number], nil }}
	index, _ := r.pack(rows, func(data []byte) error {
		blocks = append(blocks, data)
		return nil
	})
	r.setIndex(index)
	return r
}

// writeRun merges runs, newest first, into a new one. Deleted rows are kept only if there is an older run to hide rows of.
func writeRun(ctx context.Context, s *store, runs []*run, keepDeleted bool) (*run, error) {
	keys := 0
	for _, r := range runs {
		keys += r.Keys
	}
	w := newSeriesWriter(ctx, s)
	r := &run{runInfo: runInfo{Series: w.series}, read: s.reader(w.series), filter: newFilter(keys)}
	var readErr error
	index, err := r.pack(func(yield func(machine.Row) bool) {
		readErr = merge(runs, nil, func(row machine.Row) bool { return !keepDeleted && row.Deleted() || yield(row) })
	}, w.add)
	if err = cmp.Or(readErr, err); err != nil {
		return nil, err
	}
	r.setIndex(index)
	if r.Indexes, err = w.addAll(slices.Chunk(index, chunkBytes)); err != nil {
		return nil, err
	}
	if r.Filters, err = w.addAll(slices.Chunk([]byte(r.filter), chunkBytes)); err != nil {
		return nil, err
	}
	return r, w.flush()
}

// A seriesWriter stores a new series of blocks, in as many transactions as it takes.
type seriesWriter struct {
	ctx     context.Context
	store   *store
	series  uint64
	next    int
	pending []block
	bytes   int
}

func newSeriesWriter(ctx context.Context, s *store) *seriesWriter {
	return &seriesWriter{ctx: ctx, store: s, series: rand.Uint64() | 1} // the manifest has series 0
}

func (w *seriesWriter) add(data []byte) error {
	w.pending = append(w.pending, block{blockID{w.series, w.next}, data})
	w.next++
	w.bytes += len(data)
	if w.bytes < batchBytes {
		return nil
	}
	return w.flush()
}

func (w *seriesWriter) addAll(blocks iter.Seq[[]byte]) (count int, _ error) {
	for data := range blocks {
		if err := w.add(data); err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

func (w *seriesWriter) flush() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	blocks := w.pending
	w.pending, w.bytes = nil, 0
	return w.store.put(blocks)
}
