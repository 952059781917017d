// Package link tells a slow connection to the broker from a broken one.
//
// Everything on a connection waits behind what was sent before it, so a fixed timeout gives up on requests that are merely
// on their way. A ping waits in the same line, and is therefore a barrier in both directions: when its answer arrives, the
// server has all that was sent before it, and all that the server had sent has arrived.
package link

import (
	"context"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxDelay is the longest wait for a ping's answer. At 1 Mbit/s it allows for 15 MB ahead of the ping.
	MaxDelay = 2 * time.Minute
	// minRate, in bytes a second, is the slowest link for which allowances are made: 256 kbit/s.
	minRate = 32 << 10

	// A link is slow if no round trip was shorter than slowRoundTrip, or if a ping has lately taken slowPing.
	slowRoundTrip = 50 * time.Millisecond
	slowPing      = 400 * time.Millisecond
	// pingMemory is how long a delayed ping counts.
	pingMemory = 5 * time.Minute

	// window and slowWindow bound the bytes of documents that are in flight on one connection. Two whole chunks keep a slow
	// link busy, and more would only hold up commits.
	window     = 2 << 20
	slowWindow = 512 << 10
)

// A state is what has been measured of one connection.
type state struct {
	chunks *semaphore.Weighted

	mu         sync.Mutex
	fastest    time.Duration // of all answers; zero before the first
	worstPing  time.Duration
	worstSince time.Time
}

// states holds its connections weakly, since they belong to callers who do not report that they have closed them.
var states sync.Map

func stateOf(nc *nats.Conn) *state {
	key := weak.Make(nc)
	s, known := states.Load(key)
	if !known {
		s, known = states.LoadOrStore(key, &state{chunks: semaphore.NewWeighted(window)})
	}
	if !known {
		runtime.AddCleanup(nc, func(key weak.Pointer[nats.Conn]) { states.Delete(key) }, key)
	}
	return s.(*state)
}

func (s *state) answered(took time.Duration, ping bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fastest == 0 || took < s.fastest {
		s.fastest = max(took, 1)
	}
	if ping && (took > s.worstPing || time.Since(s.worstSince) > pingMemory) {
		s.worstPing, s.worstSince = took, time.Now()
	}
}

// Ping returns once all that was under way on the connection has arrived. It fails at once if the connection breaks.
func Ping(ctx context.Context, nc *nats.Conn) error {
	if nc.IsReconnecting() {
		return nats.ErrConnectionReconnecting
	}
	ctx, cancel := context.WithTimeout(ctx, MaxDelay)
	defer cancel()
	start := time.Now()
	if err := nc.FlushWithContext(ctx); err != nil {
		return err
	}
	stateOf(nc).answered(time.Since(start), true)
	return nil
}

// Delay is the longest that anything has lately waited on a slow link. It is zero for a link that is not slow.
func Delay(nc *nats.Conn) time.Duration {
	if nc.Opts.InProcessServer != nil {
		return 0 // its delays are those of a busy process
	}
	s := stateOf(nc)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.worstPing >= slowPing && time.Since(s.worstSince) <= pingMemory:
		return s.worstPing
	case s.fastest >= slowRoundTrip:
		return s.fastest
	}
	return 0
}

// Slow reports whether the broker is far away, or the link has lately been congested. It may choose between two ways
// of doing the same, and must never decide anything.
func Slow(nc *nats.Conn) bool { return Delay(nc) > 0 }

// Allowance is the time that so many bytes may need on the slowest link.
func Allowance(bytes int) time.Duration { return time.Duration(bytes) * time.Second / minRate }

// Chunk is [Call] for so many bytes of a document. It first waits for its turn on the connection.
func Chunk[T any](ctx context.Context, nc *nats.Conn, bytes int, request Request[T]) (none T, _ error) {
	chunks, weight := stateOf(nc).chunks, int64(min(bytes, slowWindow))
	if Slow(nc) {
		weight *= window / slowWindow
	}
	if err := chunks.Acquire(ctx, weight); err != nil {
		return none, err
	}
	defer chunks.Release(weight)
	return Call(ctx, nc, Timeout, request)
}
