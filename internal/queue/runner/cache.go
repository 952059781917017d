package runner

import (
	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// cacheBytes is what each of a runner's caches may hold. Repeats and feeds mostly want the last second's records.
	cacheBytes = 16 << 20
	// slowCacheBytes is the input that is kept behind a slow link. Work on a backlog starts when all of it has been read.
	slowCacheBytes = 64 << 20
)

// createCaches makes room for recently used messages of the journal and of the input, decoded.
func (r *Reader) createCaches() {
	r.records = cache.New[uint64, *machine.Record](func() int { return cacheBytes })
	r.inputs = cache.New[uint64, machine.Message](func() int {
		if link.Slow(r.js.Conn()) {
			return slowCacheBytes
		}
		return cacheBytes
	})
}
