package memory

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// largeBytes is the size from which a few copies of one value are most of a process's memory.
	largeBytes = 8 << 20
	// The limit leaves room for so many copies of each large value, and for otherBytes more than was live before.
	copies, otherBytes = 3, 48 << 20
)

var tight struct {
	sync.Mutex
	sizes, live, before int64
}

// Tighten gives the process a soft limit on its memory until done is called, if size is large. It is for a library that
// copies a value many times, where the collector's usual pace would let those copies pile up.
func Tighten(size int) (done func()) {
	if size < largeBytes {
		return func() {}
	}
	resize(int64(size))
	return func() { resize(-int64(size)) }
}

func resize(by int64) {
	tight.Lock()
	defer tight.Unlock()
	if tight.sizes == 0 {
		debug.FreeOSMemory()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		tight.live, tight.before = max(int64(sample[0].Value.Uint64())-by, 0), debug.SetMemoryLimit(-1)
	}
	tight.sizes += by
	if tight.sizes == 0 {
		debug.FreeOSMemory()
		debug.SetMemoryLimit(tight.before)
	} else {
		debug.SetMemoryLimit(min(tight.live+otherBytes+copies*tight.sizes, tight.before))
	}
}
