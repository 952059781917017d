package memory

import (
	"runtime/debug"
	"sync"
)

// largeBytes is the size from which a few copies of one value are most of a process's memory.
const largeBytes = 8 << 20

// tightPercent is the collector's GOGC meanwhile. A collection is cheap then, since large values have no pointers.
const tightPercent = 5

var tight struct {
	sync.Mutex
	users, before int
}

// Tighten makes the collector run more often until done is called, if size is large. It is for a library that copies a
// value many times, where the usual pace would let the heap grow to twice of all the copies that are live.
func Tighten(size int) (done func()) {
	if size < largeBytes {
		return func() {}
	}
	tight.Lock()
	defer tight.Unlock()
	if tight.users == 0 {
		tight.before = debug.SetGCPercent(tightPercent)
		debug.FreeOSMemory()
	}
	tight.users++
	return func() {
		tight.Lock()
		defer tight.Unlock()
		tight.users--
		if tight.users == 0 {
			debug.FreeOSMemory()
			debug.SetGCPercent(tight.before)
		}
	}
}
