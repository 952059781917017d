// Package cache keeps recently used values in memory, up to a number of bytes.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit func() int

	mu    sync.Mutex
	lru   *simplelru.LRU[K, sized[V]]
	bytes int
}

type sized[V any] struct {
	value V
	bytes int
}

// New returns an empty cache. It asks limit for its size in bytes whenever a value is added.
func New[K comparable, V any](limit func() int) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit}
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, s sized[V]) { c.bytes -= s.bytes }) // fails only for a size below 1
	return c
}

// Get returns a value, if the cache has it.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.lru.Get(key)
	return s.value, ok
}

// Add keeps a value of so many bytes, and drops the least recently used ones to make room.
func (c *Cache[K, V]) Add(key K, value V, bytes int) {
	const overhead = 512
	limit := c.limit()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Remove(key)
	c.lru.Add(key, sized[V]{value, bytes + overhead})
	for c.bytes += bytes + overhead; c.bytes > limit; {
		c.lru.RemoveOldest()
	}
}
