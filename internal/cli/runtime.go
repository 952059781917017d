package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// minHeadroom is how much the heap may always grow between collections. With Go's default, GOGC=100,
	// a small heap is collected many times a second, and a large one doubles.
	minHeadroom = 96 << 20
	// extraProcs makes up for goroutines that mostly block in fsync, since Go is slow to hand their cores to others.
	extraProcs = 2
	// idleAfter is how long after its last collection a program gives its headroom back. Go collects every two minutes anyway.
	idleAfter = 100 * time.Second
)

// TuneRuntime tunes the collector and the scheduler for load. GOGC and GOMAXPROCS override it.
var TuneRuntime = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		idle = time.AfterFunc(idleAfter, debug.FreeOSMemory)
		afterCollection(adjustGC)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + extraProcs)
	}
})

var idle *time.Timer

// adjustGC lets the heap grow by minHeadroom, or by as much as a collection has to scan if that is more.
// Most of a busy broker's heap is buffers, which have no pointers to scan.
func adjustGC() {
	read := func(name string) uint64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	live := read("/gc/heap/live:bytes") + read("/gc/scan/stack:bytes") + read("/gc/scan/globals:bytes")
	debug.SetGCPercent(gcPercent(live, read("/gc/scan/total:bytes")))
	idle.Reset(idleAfter)
	afterCollection(adjustGC)
}

// gcPercent returns the value for GOGC. It is capped, since the next collection still uses it, on a heap that may have
// grown in a burst.
func gcPercent(live, scanned uint64) int {
	return int(min(max(100*max(minHeadroom, scanned)/max(live, 1), 10), 400))
}

func afterCollection(f func()) { runtime.AddCleanup(new(*byte), func(f func()) { f() }, f) }
