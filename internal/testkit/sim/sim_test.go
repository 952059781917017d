package sim

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seeds = flag.Uint64("seeds", 0, "how many schedules to play; by default enough for every kind of event")
	first = flag.Uint64("first", 1, "the first seed")
	story = flag.Bool("story", false, "print all that happens; for -seeds 1")
)

const (
	// shortSeeds is for -short, which checks the promises, and not that every kind of event occurs.
	shortSeeds = 30
	// These two are enough for every kind of event to occur.
	coverageSeeds = 600
	processSeeds  = 1000
)

func TestSchedules(t *testing.T) {
	play(t, agreements, coverageSeeds, func(k eventKind) bool {
		return !ofProcesses[k] && !ofRestores[k] && !ofDuplicates[k] && !ofBridges[k] && !ofRNIF[k]
	})
}

func TestBridges(t *testing.T) {
	play(t, bridges, coverageSeeds, func(k eventKind) bool {
		return ofBridges[k] || slices.Contains([]eventKind{fenced, crashed, secondLeader, beforeAnswer}, k)
	})
}

func TestBridgesOverRNIF(t *testing.T) {
	play(t, rnifBridges, coverageSeeds, func(k eventKind) bool {
		return ofRNIF[k] || slices.Contains([]eventKind{fenced, crashed, secondLeader, beforeAnswer}, k)
	})
}

func TestDuplicates(t *testing.T) {
	play(t, duplicates, coverageSeeds, func(k eventKind) bool {
		return ofDuplicates[k] || slices.Contains([]eventKind{fenced, crashed, secondLeader, mailRepeated, mailLate}, k)
	})
}

func TestProcesses(t *testing.T) {
	play(t, processes, processSeeds, func(k eventKind) bool {
		return ofProcesses[k] || slices.Contains([]eventKind{committed, fenced, crashed, froze, secondLeader, writeLost,
			writeUnknown, mailRepeated, mailLate}, k)
	})
}

// play requires each wanted kind to occur, if it plays enough schedules.
func play(t *testing.T, c workload, enough uint64, wanted func(eventKind) bool) {
	schedules := cmp.Or(*seeds, enough)
	if testing.Short() && *seeds == 0 {
		schedules = shortSeeds
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // the live heap is tiny, so the collector would run all the time
	var o options
	if *story {
		o.trace = os.Stdout
	}
	began := time.Now()
	var next, failures atomic.Uint64
	var workers sync.WaitGroup
	tallies := make([]tally, runtime.GOMAXPROCS(0))
	for i := range tallies {
		tallies[i] = newTally()
		workers.Go(func() {
			for n := next.Add(1); n <= schedules && failures.Load() < 5; n = next.Add(1) {
				seed := *first + n - 1
				if broken := c.run(seed, o, tallies[i]); broken != nil {
					failures.Add(1)
					t.Errorf("seed %d: %v\nreplay: go test ./internal/testkit/sim -run %s -v -seeds 1 -first %d -story", seed,
						broken, t.Name(), seed)
				}
			}
		})
	}
	workers.Wait()
	if t.Failed() || schedules < enough {
		return
	}
	var report strings.Builder
	for k, name := range kindNames {
		if !wanted(eventKind(k)) {
			continue
		}
		total := 0
		for _, counts := range tallies {
			total += counts[k]
		}
		fmt.Fprintf(&report, "%12d  %s\n", total, name)
		if total == 0 {
			t.Errorf("this never happened: %s", name)
		}
	}
	t.Logf("%d schedules in %v on %d cores\n%s", schedules, time.Since(began).Round(time.Millisecond), len(tallies), &report)
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(60) {
		run := []workload{agreements, processes, restores, rnifBridges}[seed%4].run
		var once, again strings.Builder
		traced, silent := newTally(), newTally()
		run(seed, options{trace: &once}, traced)
		run(seed, options{trace: &again}, newTally())
		run(seed, options{}, silent)
		if once.Len() == 0 || once.String() != again.String() || fmt.Sprint(traced) != fmt.Sprint(silent) {
			t.Errorf("seed %d plays differently each time", seed)
		}
	}
}
