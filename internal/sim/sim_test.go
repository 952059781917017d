package sim

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seeds = flag.Uint64("seeds", coverageSeeds, "how many schedules to play")
	first = flag.Uint64("first", 1, "the first seed")
	story = flag.Bool("story", false, "print all that happens; for -seeds 1")
)

// coverageSeeds is enough for every kind of event to occur.
const coverageSeeds = 600

func TestSchedules(t *testing.T) {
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
			for n := next.Add(1); n <= *seeds && failures.Load() < 5; n = next.Add(1) {
				seed := *first + n - 1
				if broken := run(seed, o, tallies[i]); broken != nil {
					failures.Add(1)
					t.Errorf("seed %d: %v\nreplay: go test ./internal/sim -run TestSchedules -v -seeds 1 -first %d -story", seed, broken, seed)
				}
			}
		})
	}
	workers.Wait()
	if t.Failed() || *seeds < coverageSeeds {
		return
	}
	var report strings.Builder
	for k, name := range kindNames {
		total := 0
		for _, counts := range tallies {
			total += counts[k]
		}
		if fmt.Fprintf(&report, "%12d  %s\n", total, name); total == 0 {
			t.Errorf("this never happened: %s", name)
		}
	}
	t.Logf("%d schedules in %v on %d cores\n%s", *seeds, time.Since(began).Round(time.Millisecond), len(tallies), &report)
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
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
