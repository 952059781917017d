package runner

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cacheBytes is what each of a runner's caches may hold. Repeats and feeds mostly want the last second's records.
const cacheBytes = 16 << 20

// A cache keeps recently used messages of a stream, decoded.
type cache[T any] struct {
	mu    sync.Mutex
	lru   *simplelru.LRU[uint64, sized[T]]
	bytes int
}

type sized[T any] struct {
	value T
	bytes int
}

func newCache[T any]() *cache[T] {
	c := &cache[T]{}
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ uint64, s sized[T]) { c.bytes -= s.bytes }) // fails only for a size below 1
	return c
}

func (c *cache[T]) get(sequence uint64) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.lru.Get(sequence)
	return s.value, ok
}

func (c *cache[T]) add(sequence uint64, value T, bytes int) {
	const overhead = 512
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Remove(sequence)
	c.lru.Add(sequence, sized[T]{value, bytes + overhead})
	for c.bytes += bytes + overhead; c.bytes > cacheBytes; {
		c.lru.RemoveOldest()
	}
}
