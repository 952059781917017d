package diskcache

import (
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

// BenchmarkHistory looks up a new key and closes it, as a hub does for each result. Run it with -benchtime 10000000x.
func BenchmarkHistory(b *testing.B) {
	const perRecord, perSave = 250, 60_000
	f := &file{path: filepath.Join(b.TempDir(), "queue.db")}
	defer f.Close()
	state := machine.NewState(func(uint64) (*machine.Record, error) { return new(machine.Record), nil })
	var record machine.Record
	for n := 1; b.Loop(); n++ {
		key := machine.Key{Group: strconv.Itoa(n)}
		if _, found, err := state.Get(key); found || err != nil {
			b.Fatal(found, err)
		}
		record.Changes = append(record.Changes, machine.Change{Key: key, Entry: machine.Entry{Closed: true}})
		if n%perRecord == 0 {
			record.Sequence++
			must(0, state.Apply(&record))
			record.Changes = record.Changes[:0]
		}
		if n%perSave == 0 {
			view := state.View()
			state.Archived(view, must(f.Save(b.Context(), view.Archive(), view.Recent, view.Resident, nil)))
		}
	}
	began := time.Now()
	must(0, state.View().Checkpoint(func([]byte) bool { return true }))
	b.ReportMetric(time.Since(began).Seconds()*1e3, "ms/checkpoint")
	f.Close()
	began = time.Now()
	_, _, err := f.Load(machine.NewState(nil).Load)
	b.ReportMetric(time.Since(must(began, err)).Seconds()*1e3, "ms/load")
}
