package diskcache

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/internal/queue/machine"
)

// An archive is a list of runs, newest first. A row hides those with the same key in older runs.
type archive struct {
	store *store
	runs  []*run
}

// Scan implements [machine.Archive].
func (a *archive) Scan(prefix, from []byte, yield func(machine.Row) bool) error {
	runs := a.runs
	if key := machine.LookupKey(prefix); key != nil {
		runs = nil
		hash := xxhash.Sum64(key)
		for _, r := range a.runs {
			if r.filter.mayHave(hash) {
				runs = append(runs, r)
			}
		}
	}
	return merge(runs, from, func(row machine.Row) bool {
		return bytes.HasPrefix(row.Key, prefix) && (row.Deleted() || yield(row))
	})
}

// merge yields the newest row for each key in some runs, in order, from a key on.
func merge(runs []*run, from []byte, yield func(machine.Row) bool) error {
	cursors := make([]cursor, len(runs))
	for i, r := range runs {
		if err := cursors[i].seek(r, from); err != nil {
			return err
		}
	}
	for {
		var first machine.Row
		for i := range cursors {
			if row := &cursors[i].row; row.Key != nil && (first.Key == nil || bytes.Compare(row.Key, first.Key) < 0) {
				first = *row
			}
		}
		if first.Key == nil || !yield(first) {
			return nil
		}
		for i := range cursors {
			if c := &cursors[i]; bytes.Equal(c.row.Key, first.Key) {
				if err := c.advance(); err != nil {
					return err
				}
			}
		}
	}
}

// A cursor is a place in a run.
type cursor struct {
	run  *run
	row  machine.Row // without a key after the end
	rest []byte      // of its block
	next int         // block
}

func (c *cursor) seek(r *run, from []byte) error {
	c.run = r
	c.next, _ = slices.BinarySearchFunc(r.last, from, bytes.Compare)
	for {
		if err := c.advance(); err != nil || c.row.Key == nil || bytes.Compare(c.row.Key, from) >= 0 {
			return err
		}
	}
}

func (c *cursor) advance() (err error) {
	if len(c.rest) == 0 {
		if c.next == c.run.Blocks {
			c.row = machine.Row{}
			return nil
		}
		if c.rest, err = c.run.read(c.next); err != nil {
			return err
		}
		c.next++
	}
	var ok bool
	if c.row, c.rest, ok = machine.CutRow(c.rest); !ok {
		return fmt.Errorf("%w: a block is malformed", machine.ErrArchive)
	}
	return nil
}
