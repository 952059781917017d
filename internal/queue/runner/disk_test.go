package runner_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/diskcache"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestCache(t *testing.T) {
	onBoth(t,
		smallStateHasNoFile,
		restartFromTheCacheReadsOnlyTheTail,
		missingOrDamagedCacheIsRebuilt,
		cacheDamagedUnderARunningReplicaIsRebuilt,
		cacheOfAnotherJournalIsDropped,
		replicaWorksWithoutALockedOrFullCache,
		checkpointFromACacheIsWhole,
		commandBorrowsTheState,
		commandOutlivesItsLender,
		commandLeavesAFileAloneThatWasInUse,
	)
}

// archivingTally lets open entries whose names begin with "object" leave memory.
type archivingTally struct{ tally }

func (archivingTally) Archivable(key machine.Key) bool { return strings.HasPrefix(key.Group, "object") }

// caching returns the world with runners that save a cache after each commit.
func (w *world) caching(c runner.Caching) *world {
	cached := *w
	c.Backlog = 1
	cached.ctx = runner.WithCaching(w.ctx, c)
	return &cached
}

func (w *world) startCached(dir string) *replica {
	return w.caching(runner.Caching{File: diskcache.In(dir)}).start(runner.Config{Machine: archivingTally{}, Lend: true})
}

func (w *world) cacheFile(dir string) string { return filepath.Join(dir, w.queue.Name+".db") }

const histories = 5

// makeHistory counts once more for each of some closed entries and objects, in a commit for each pair.
func (r *replica) makeHistory() {
	for n := range histories {
		r.do(command{Name: fmt.Sprint("closed", n), Close: true}, command{Name: fmt.Sprint("object", n), Pad: 9000})
	}
}

func (r *replica) hasHistory(count int) {
	r.w.Helper()
	for n := range histories {
		r.w.equal("counts", []int{r.count(fmt.Sprint("closed", n)), r.count(fmt.Sprint("object", n))}, []int{count, count})
	}
	listed := 0
	for c, err := range r.State().Entries(machine.Key{Group: "object"}) {
		r.w.check(err)
		listed += countOf(c.Entry)
	}
	r.w.equal("the sum of the listing", listed, histories*count)
}

// awaitSaved commits until nothing of the history is in memory.
func (r *replica) awaitSaved() {
	r.w.Helper()
	hubtest.Eventually(r.w, "the cache is saved", func() bool {
		r.do(command{Name: "filler"})
		view := r.State().View()
		return view.Archive() != nil && len(slices.Collect(view.Recent)) == 0
	})
}

func (w *world) savedHistory() (*replica, string) {
	dir := w.TempDir()
	r := w.startCached(dir)
	r.makeHistory()
	r.awaitSaved()
	return r, dir
}

// countingRecords returns a link, and how many of the journal's first records have been delivered through it.
func (w *world) countingRecords() (*hubtest.Link, *atomic.Int32) {
	link, count := w.hub.Link(), new(atomic.Int32)
	link.Filter(func(m hubtest.Message) hubtest.Fault {
		if m.Inbound && strings.HasSuffix(m.Subject, ".journal") && strings.Contains(string(m.Data), "closed0") {
			count.Add(1)
		}
		return hubtest.Pass
	})
	return link, count
}

func smallStateHasNoFile(w *world) {
	dir := filepath.Join(w.TempDir(), "cache")
	w.ctx = runner.WithCaching(w.ctx, runner.Caching{File: diskcache.In(dir)})
	r := w.start(runner.Config{Machine: archivingTally{}})
	r.makeHistory()
	r.hasHistory(1)
	r.stop()
	_, err := os.Stat(dir)
	w.equal("the folder is missing", errors.Is(err, os.ErrNotExist), true)
}

func restartFromTheCacheReadsOnlyTheTail(w *world) {
	first, dir := w.savedHistory()
	first.stop()
	link, early := w.countingRecords()
	second := w.caching(runner.Caching{File: diskcache.In(dir)}).startOn(link.Connect(), runner.Config{Machine: archivingTally{}})
	w.equal("early records read", early.Load(), 0)
	second.makeHistory()
	second.hasHistory(2)
}

func missingOrDamagedCacheIsRebuilt(w *world) {
	r, dir := w.savedHistory()
	for i, spoil := range []func(string) error{
		os.Remove,
		func(file string) error { return os.WriteFile(file, []byte(strings.Repeat("junk", 9000)), 0o600) },
		func(file string) error { return os.Truncate(file, 3*int64(os.Getpagesize())) },
	} {
		r.stop()
		w.check(spoil(w.cacheFile(dir)))
		r = w.startCached(dir)
		r.makeHistory()
		r.awaitSaved()
		r.hasHistory(2 + i)
	}
}

func cacheDamagedUnderARunningReplicaIsRebuilt(w *world) {
	r, dir := w.savedHistory()
	file := must(os.OpenFile(w.cacheFile(dir), os.O_WRONLY, 0))
	must(file.Write(make([]byte, must(file.Stat()).Size())))
	w.check(file.Close())
	r.makeHistory()
	r.hasHistory(2)
	r.awaitSaved()
	r.hasHistory(2)
}

// A repair can write a journal that has the same head at the same sequence, and its entries in other records.
func cacheOfAnotherJournalIsDropped(w *world) {
	first, dir := w.savedHistory()
	first.stop()
	var records []*machine.Record
	journal := w.stream("journal")
	for sequence := range journal.CachedInfo().State.LastSeq {
		records = append(records, must(machine.DecodeRecord(must(journal.GetMsg(w.ctx, sequence+1)).Data)))
	}
	records[0].Changes, records[1].Changes = records[1].Changes, records[0].Changes
	repaired := w.another()
	repaired.start(runner.Config{}).stop()
	for _, record := range records {
		must(w.js.Publish(w.ctx, repaired.queue.Subject("journal"), record.Encode()))
	}
	for range w.stream("input").CachedInfo().State.LastSeq {
		repaired.put(command{Name: "read already"})
	}
	saved := must(os.ReadFile(w.cacheFile(dir)))
	w.check(os.WriteFile(repaired.cacheFile(dir), saved, 0o600))
	repaired.startCached(dir).hasHistory(1)

	// A restore makes the journal shorter.
	restored := w.another()
	w.check(os.WriteFile(restored.cacheFile(dir), saved, 0o600))
	r := restored.startCached(dir)
	r.makeHistory()
	r.hasHistory(1)
}

type fullDisk struct {
	runner.CacheFile
	refused *atomic.Int32
}

// Save fails the first few times.
func (f fullDisk) Save(
	ctx context.Context, base machine.Archive, rows iter.Seq[machine.Row], checkpoint iter.Seq[[]byte], stamp []byte,
) (machine.Archive, error) {
	if f.refused.Add(1) <= histories {
		return nil, syscall.ENOSPC
	}
	return f.CacheFile.Save(ctx, base, rows, checkpoint, stamp)
}

func replicaWorksWithoutALockedOrFullCache(w *world) {
	first, dir := w.savedHistory()
	locked := w.startCached(dir)
	locked.makeHistory()
	locked.hasHistory(2)
	w.equal("it has an archive", locked.State().View().Archive() != nil, false)
	locked.stop()
	first.stop()

	full := func(queue string) runner.CacheFile { return fullDisk{diskcache.In(dir)(queue), new(atomic.Int32)} }
	r := w.caching(runner.Caching{File: full}).start(runner.Config{Machine: archivingTally{}})
	r.makeHistory()
	r.hasHistory(3)
	r.awaitSaved()
	r.hasHistory(3)
}

func checkpointFromACacheIsWhole(w *world) {
	slow(w, "it writes megabytes to cause a checkpoint")
	r, _ := w.savedHistory()
	for range 5 {
		r.do(command{Name: "large", Pad: 900 << 10})
	}
	hubtest.Eventually(w, "there is a checkpoint", func() bool {
		_, err := w.stream("checkpoints").GetLastMsgForSubject(w.ctx, w.queue.Subject("checkpoint.end"))
		return err == nil
	})
	r.stop()
	link, early := w.countingRecords()
	reader := must(runner.Read(w.ctx, must(jetstream.New(link.Connect())), w.queue))
	(&replica{Runner: &runner.Runner{Reader: reader}, w: w}).hasHistory(1)
	w.equal("early records read", early.Load(), 0)

	// A new cache is filled from that checkpoint, part by part.
	dir := w.TempDir()
	w.startCached(dir).stop()
	again := w.startCached(dir)
	again.hasHistory(1)
	w.equal("the large entry's count", again.count("large"), 5)
}

func commandBorrowsTheState(w *world) {
	lender, _ := w.savedHistory()
	lender.do(command{Name: "in memory"})
	link, early := w.countingRecords()
	r := w.caching(runner.Caching{Brief: true}).startOn(link.Connect(), runner.Config{Machine: archivingTally{}})
	w.equal("entries in memory", r.State().OpenCount()+len(slices.Collect(r.State().View().Recent)), 0)
	w.equal("the count", r.count("in memory"), 1)
	r.hasHistory(1)
	w.equal("early records read", early.Load(), 0)
	r.makeHistory()
	r.hasHistory(2)
	r.stop()
	w.equal("the count after the stop", r.count("in memory"), 1)
}

func commandOutlivesItsLender(w *world) {
	lender, _ := w.savedHistory()
	var waiting []command
	for n := range 100 {
		waiting = append(waiting, command{Name: fmt.Sprint("due", n), Due: time.Now().Add(time.Hour)})
	}
	lender.do(waiting...)
	brief := w.caching(runner.Caching{Brief: true})
	stopped, leading := brief.start(runner.Config{}), brief.start(runner.Config{})
	stopped.stop()
	lender.stop()
	stopped.hasHistory(1)
	leading.do(command{Name: "after"})
	w.equal("the deadlines that the new leader has", len(leading.State().Due(time.Time{}, 0, 1000)), 100)
	leading.makeHistory()
	leading.hasHistory(2)
}

// A busyFile is in use when it is loaded, and free afterwards.
type busyFile struct {
	runner.CacheFile // nil, so that any other call panics
}

func (busyFile) Load(func([]byte) error) (machine.Archive, []byte, error) {
	return nil, nil, runner.ErrCacheInUse
}

func commandLeavesAFileAloneThatWasInUse(w *world) {
	earlier, _ := w.savedHistory()
	earlier.stop()
	r := w.caching(runner.Caching{Brief: true, File: func(string) runner.CacheFile { return busyFile{} }}).start(runner.Config{})
	r.makeHistory()
	r.hasHistory(2)
}
