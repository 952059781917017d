// Package pace keeps events within a rate that can change at any time.
package pace

import (
	"sync"

	"golang.org/x/time/rate"
)

// A Limiter holds up to one second's allowance. The zero value is ready for concurrent use.
type Limiter struct {
	mu     sync.Mutex
	bucket *rate.Limiter
}

// Allow reports whether one more event may happen now, and counts it if so. A rate of 0 allows everything.
func (l *Limiter) Allow(perSecond int) bool {
	if perSecond <= 0 {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bucket == nil || l.bucket.Burst() != perSecond {
		l.bucket = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
	return l.bucket.Allow()
}
