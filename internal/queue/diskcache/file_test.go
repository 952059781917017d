package diskcache

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

func TestACachedStateEqualsOneInMemory(t *testing.T) {
	for seed := range uint64(2) {
		w := newTwin(t, seed)
		for round := range 30 {
			w.commit(w.random.IntN(25))
			must(0, w.save(w.random.IntN(4)))
			if w.random.IntN(5) == 0 {
				must(w.restart())
			}
			if round%6 == 5 {
				runtime.GC() // so that the next save deletes runs
				w.compare()
			}
		}
		if w.rebuilds > 0 {
			t.Errorf("seed %d: a sound file was rebuilt", seed)
		}
	}
}

func TestASaveLeavesNoHistoryAndNoIdleObjectInMemory(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	if rows := slices.Collect(w.cached.View().Recent); len(rows) > 0 {
		t.Errorf("%d rows are left", len(rows))
	}
	for c := range w.cached.Snapshot(machine.Key{}) {
		if archivable(c.Key) && c.Entry.Due.IsZero() && c.Entry.Work.Kind == "" {
			t.Errorf("%q is in memory", c.Key)
		}
	}
}

func TestABorrowedStateEqualsTheLenders(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	w.commit(20)
	view, parts := w.cached.Lend()
	borrowed := machine.NewState(w.record).Archiving(func(machine.Key) bool { return true }, nil)
	for _, part := range parts {
		must(0, borrowed.Load(part))
	}
	borrowed.Attach(view)
	got, _ := borrowed.NextDue()
	if want, ok := w.memory.NextDue(); !ok || !got.Equal(want) {
		t.Errorf("the next deadline is %v, want %v", got, want)
	}
	w.commit(30)
	must(0, w.save(0))
	w.same(describe(w.replay(borrowed, uint64(len(w.journal)))), describe(w.memory))
}

func TestAViewOutlastsMergesAndItsSpaceIsFreedAfterwards(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	view, want := w.cached.View(), slices.Collect(w.memory.Checkpoint())
	oldest := w.file.saved.Runs[len(w.file.saved.Runs)-1].Series
	for range 3 {
		w.fill()
		runtime.GC()
	}
	got := slices.Collect(func(yield func([]byte) bool) { must(0, view.Checkpoint(yield)) })
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Error("the view has changed")
	}
	runtime.GC()
	must(0, w.save(0))
	if _, err := w.file.store.get(blockID{series: oldest}); err == nil {
		t.Error("the file still has a run that nothing reads")
	}
}

func TestAKillDuringASaveLeavesThePreviousOne(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	saved := w.cached.Head().Sequence
	w.commit(400)
	var left []byte
	view := w.cached.View()
	must(w.file.Save(t.Context(), view.Archive(), view.Recent, func(yield func([]byte) bool) {
		// The merged run is in the file, and so are these parts, which fill a transaction.
		yield(make([]byte, batchBytes))
		left = must(os.ReadFile(w.file.path))
	}, nil))
	w.file.Close()
	must(0, os.WriteFile(w.file.path, left, 0o600))
	if got := must(w.restart()); got != saved {
		t.Errorf("the file is at record %d, want %d", got, saved)
	}
	must(0, w.save(0))
	w.compare()
	if w.rebuilds > 0 {
		t.Error("the file was rebuilt")
	}
}

// spoil damages a file in place.
func spoil(path string, r *rand.Rand, round int) {
	f := must(os.OpenFile(path, os.O_RDWR, 0))
	defer func() { must(0, f.Close()) }()
	data := must(os.ReadFile(path))
	page := os.Getpagesize()
	pages := len(bytes.TrimRight(data, "\x00")) / page
	switch round % 4 {
	case 0:
		must(0, f.Truncate(int64(round/4*pages/5*page)))
	case 1: // a page is lost
		for range 8 {
			must(f.WriteAt(make([]byte, page), int64(r.IntN(pages)*page)))
		}
	case 2: // a page is written to the wrong place
		for range 8 {
			must(f.WriteAt(data[r.IntN(pages)*page:][:page], int64(r.IntN(pages)*page)))
		}
	case 3:
		for range 20 {
			at := r.IntN(pages * page)
			must(f.WriteAt([]byte{data[at] ^ 1<<r.IntN(8)}, int64(at)))
		}
	}
}

func TestADamagedFileGivesNoWrongAnswerAndIsReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut there")
	}
	for _, running := range []bool{true, false} {
		noticed := 0
		for round := range 12 {
			w := newTwin(t, uint64(round))
			w.fill()
			if !running {
				w.file.Close()
			}
			spoil(w.file.path, w.random, round)
			if !running {
				if _, err := w.restart(); err != nil {
					noticed++
				}
			}
			w.commit(20)
			w.same(describe(w.cached), describe(w.memory))
			if view := w.cached.View(); errors.Is(w.save(0), machine.ErrArchive) {
				must(0, w.cached.Rebuild(view))
				must(0, w.save(0))
			}
			noticed += w.rebuilds
			_, _ = w.restart() // damage to blocks that only a start reads shows now
			w.same(describe(w.cached), describe(w.memory))
		}
		if noticed < 8 {
			t.Errorf("only %d of 12 files had damage that counted", noticed)
		}
	}
}

// bbolt itself would follow the first link for ever, and free billions of pages for the second.
func TestABadLinkOrLengthInAPageIsFoundBeforeItIsFollowed(t *testing.T) {
	for name, offset := range map[string]int{"link": headerBytes + 8, "overflow": 12} {
		w := newTwin(t, 1)
		w.fill()
		var root uint64
		must(0, w.file.store.view(func(tx *bbolt.Tx) error {
			root = uint64(tx.Bucket(bucket).Root())
			return nil
		}))
		w.file.Close()
		data := must(os.ReadFile(w.file.path))
		field := data[int(root)*os.Getpagesize()+offset:]
		if name == "link" {
			native.PutUint64(field, root)
		} else {
			native.PutUint32(field, 1<<31)
		}
		must(0, os.WriteFile(w.file.path, data, 0o600))
		if _, err := w.restart(); !errors.Is(err, errCrashed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAListingThatMeetsDamageGoesOnWithTheStateThatItBeganWith(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	var got, want []string
	for c, err := range w.memory.Entries(machine.Key{}) {
		want = append(want, fmt.Sprint(c, err))
	}
	for c, err := range w.cached.Entries(machine.Key{}) {
		if got = append(got, fmt.Sprint(c, err)); len(got) == 1 {
			w.commit(50)
			w.file.Drop()
		}
	}
	w.same(got, want)
	if w.rebuilds == 0 {
		t.Error("the listing has met no damage")
	}
	w.compare()
}

func TestAFullDiskKeepsHistoryInMemoryUntilThereIsRoom(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	w.file.maxBytes = 1
	saved := must(w.restart())
	w.commit(500)
	if err := w.save(2); !errors.Is(err, berrors.ErrMaxSizeReached) {
		t.Fatalf("got %v", err)
	}
	w.compare()
	w.file.store.db.MaxSize = 0
	must(0, w.save(0))
	if got := must(w.restart()); got <= saved || w.rebuilds > 0 {
		t.Errorf("the file is at record %d, after %d rebuilds", got, w.rebuilds)
	}
	w.compare()
}

func TestAFileThatAnotherHasIsLeftAlone(t *testing.T) {
	owner, other := newTwin(t, 1), newTwin(t, 2)
	owner.fill()
	other.file.path = owner.file.path
	other.commit(50)
	_, loadErr := other.restart()
	if saveErr := other.save(0); !errors.Is(loadErr, runner.ErrCacheInUse) || !errors.Is(saveErr, runner.ErrCacheInUse) {
		t.Errorf("got %v and %v", loadErr, saveErr)
	}
	other.compare()
	if must(owner.restart()) == 0 {
		t.Error("the file is gone")
	}
	owner.compare()

	owner.file.Close()
	must(0, other.save(0))
	must(other.restart())
	other.compare()
}

func TestAFileOfAnotherFormatIsRefused(t *testing.T) {
	w := newTwin(t, 1)
	w.fill()
	must(0, w.file.store.put([]block{{data: []byte(`{"Format": 2, "RowFormat": 1}`)}}))
	if _, err := w.restart(); err == nil || !strings.Contains(err.Error(), "another release") {
		t.Errorf("got %v", err)
	}
}

func TestAFilterHasItsKeysAndFewOthers(t *testing.T) {
	const keys = 20_000
	f, added := newFilter(keys), rand.New(rand.NewPCG(1, 1))
	for range keys {
		f.add(added.Uint64())
	}
	again, others := rand.New(rand.NewPCG(1, 1)), 0
	for range keys {
		if !f.mayHave(again.Uint64()) {
			t.Fatal("a key is missing")
		}
		if f.mayHave(added.Uint64()) {
			others++
		}
	}
	if others > keys/200 {
		t.Errorf("%d of %d other keys pass", others, keys)
	}
}
