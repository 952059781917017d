//go:build unix

// Package faults runs a three-node cluster and two partners as real processes, breaks them under load,
// and checks that no result is split, lost or changed. docs/testing.md has the commands.
package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	faultCount   = flag.Int("faults", 0, "how many faults to inject; 14 is every kind once")
	restoreCount = flag.Int("restores", 0, "how many times to lose a cluster with credentials, and to restore it")
	seedFlag     = flag.Uint64("seed", 0, "chooses the faults and the load, though not their timing (default: random)")
	only         = flag.String("only", "", "a regular expression for the kinds of fault")
)

const (
	// The run goes on until it has this much work for each fault that was asked for.
	agreementsPerFault    = 1000
	conversationsPerFault = 20
	// timeLimit bounds every wait but one. It is not a check of speed.
	timeLimit = 90 * time.Second
	// catchUpLimit bounds a replica's return. A former leader drops its uncommitted writes one at a time, in up to two
	// seconds each, until the new leader's next snapshot ends that.
	catchUpLimit = 6 * time.Minute
)

// A run is what all parts of the test share.
type run struct {
	*testing.T
	ctx      context.Context // ends early at the first broken check
	abort    context.CancelFunc
	dir, bin string
	seed     uint64
	failures atomic.Int64
	helpers  sync.WaitGroup
}

func TestNoResultIsSplitLostOrChanged(t *testing.T) {
	if *faultCount <= 0 || testing.Short() {
		t.Skip("takes minutes: run it with go test ./test/faults -v -faults 14, and without -short")
	}
	r := newRun(t)
	c := startCluster(r)
	results := newResultLog(r)
	plain, trade := newAgreements(c, results), newConversations(c, results)
	in := &injector{cluster: c, trade: trade, random: r.random(0)}

	loading, stopLoad := context.WithCancel(r.ctx)
	defer stopLoad()
	var load sync.WaitGroup
	load.Go(func() { plain.load(loading) })
	load.Go(func() { trade.load(loading) })
	r.Cleanup(func() {
		r.abort()
		load.Wait()
		r.helpers.Wait()
	})

	chosen := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !regexp.MustCompile(*only).MatchString(k.name) })
	if len(chosen) == 0 {
		t.Fatalf("no kind of fault matches %q", *only)
	}
	var measured []measurement
	start := time.Now()
	for len(measured) < *faultCount {
		in.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		for _, k := range chosen[:min(len(chosen), *faultCount-len(measured))] {
			measured = append(measured, in.inject(k))
			t.Logf("%3d %v", len(measured), measured[len(measured)-1])
		}
	}
	for *only == "" && (plain.count() < *faultCount*agreementsPerFault || trade.count() < *faultCount*conversationsPerFault) {
		measured = append(measured, in.inject(chosen[in.random.IntN(len(chosen))]))
		t.Logf("%3d %v", len(measured), measured[len(measured)-1])
	}
	stopLoad()
	load.Wait()
	t.Logf("%d faults in %v; load average %s\n%s", len(measured), time.Since(start).Round(time.Second), loadAverage(), table(measured))

	trade.check()
	plain.check()
	c.check()
}

func newRun(t *testing.T) *run {
	r := &run{T: t, dir: t.ArtifactDir(), bin: t.TempDir(), seed: *seedFlag}
	if r.seed == 0 {
		r.seed = uint64(rand.Uint32())
	}
	t.Logf("-seed %d; -artifacts keeps the logs and the data", r.seed)
	r.ctx, r.abort = context.WithCancel(t.Context())
	// The panic at the end of -timeout would leave the processes running.
	if deadline, ok := t.Deadline(); ok {
		timer := time.AfterFunc(time.Until(deadline)-15*time.Second, func() { r.fail("out of time: allow 15 s a fault with -timeout") })
		t.Cleanup(func() { timer.Stop() })
	}
	r.build()
	return r
}

// random returns one of the seed's independent sequences.
func (r *run) random(sequence uint64) *rand.Rand { return rand.New(rand.NewPCG(r.seed, sequence)) }

// fail ends the run from any goroutine. One broken promise tends to show a thousand times, so only the first ten are reported.
func (r *run) fail(format string, args ...any) {
	r.Helper()
	if r.failures.Add(1) <= 10 {
		r.Errorf(format, args...)
	}
	r.abort()
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// sleep reports whether the run goes on.
func (r *run) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}

// await tries until there is no error. Only the test's own goroutine may call it.
func (r *run) await(what string, try func() error) {
	r.Helper()
	r.awaitWithin(timeLimit, what, try)
}

func (r *run) awaitWithin(limit time.Duration, what string, try func() error) {
	r.Helper()
	for start := time.Now(); ; {
		err := try()
		if err == nil {
			return
		}
		if time.Since(start) > limit || !r.sleep(50*time.Millisecond) {
			r.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// retry repeats a call that is safe to repeat, as an application would, and reports whether it succeeded.
func (r *run) retry(what string, call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(r.ctx, 2*timeLimit)
	defer cancel()
	for {
		err := call(ctx)
		if err == nil || r.ctx.Err() != nil {
			return err == nil
		}
		if ctx.Err() != nil || refused(err) {
			r.fail("%s: %v", what, err)
			return false
		}
		r.sleep(100 * time.Millisecond)
	}
}

// pace starts operations at each tick until ctx ends, with at most limit in progress, and then waits for them.
func pace(ctx context.Context, every time.Duration, burst, limit int, next func() (operation func())) {
	var running sync.WaitGroup
	defer running.Wait()
	slots, ticks := make(chan struct{}, limit), time.Tick(every)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		for range min(burst, limit-len(slots)) {
			slots <- struct{}{}
			operation := next()
			running.Go(func() {
				operation()
				<-slots
			})
		}
	}
}

func loadAverage() string {
	data, _ := os.ReadFile("/proc/loadavg")
	if fields := strings.Fields(string(data)); len(fields) >= 3 {
		return fmt.Sprint(fields[:3])
	}
	return "unknown"
}
