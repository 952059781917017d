package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// room is the least garbage that may gather between collections. Go's own pace, as much again as is live,
	// collects a small heap many times a second, and lets a large one double.
	room = 96 << 20
	// syncing is how many goroutines mostly wait for the disk. Go is slow to give their cores to others.
	syncing = 2
)

// TuneRuntime prepares a program that may come under load. GOGC and GOMAXPROCS, where set, win.
var TuneRuntime = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		afterCollection(leaveRoom)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + syncing)
	}
})

// leaveRoom lets the heap grow by room, or by as much as a collection has to scan if that is more.
// Most of a busy broker's heap is buffers, which cost a collection nothing.
func leaveRoom() {
	read := func(name string) uint64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	live := read("/gc/heap/live:bytes") + read("/gc/scan/stack:bytes") + read("/gc/scan/globals:bytes")
	debug.SetGCPercent(percent(live, read("/gc/scan/total:bytes")))
	afterCollection(leaveRoom)
}

// percent has a cap, since the next collection applies it at first to a heap that may have grown in a burst.
func percent(live, scanned uint64) int {
	return int(min(max(100*max(room, scanned)/max(live, 1), 10), 400))
}

func afterCollection(f func()) { runtime.AddCleanup(new(*byte), func(f func()) { f() }, f) }
