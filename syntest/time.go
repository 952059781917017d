package syntest

import (
	"context"
	"errors"
	"time"
)

// skipLimit is the real time that one skip may take. It ends a test whose process loops or retries without end.
const skipLimit = time.Minute

var errSkipLimit = errors.New("skipping has taken a minute of real time, so something may loop or retry without end")

// Now is the hub's time: the wall clock plus all that has been skipped. Compute deadlines from it, and not from [time.Now].
func (h *Hub) Now() time.Time { return h.clock.Now() }

// Skip lets d pass for the hub, and for each manager, engine and queue that the test's process runs on it. It stops at each
// deadline until all of them are idle, so things happen in the order that real time would give. Skip(0) only waits until
// they are idle.
//
// A handler takes no skipped time. But one that still runs, or still returns errors to a manager, after five seconds of real
// time counts as hanging, and is left behind. Contexts and other programs keep the real time.
func (h *Hub) Skip(d time.Duration) {
	h.t.Helper()
	if d < 0 {
		h.t.Fatalf("syntest: cannot skip %v, since time does not go back", d)
	}
	ctx, cancel := context.WithTimeoutCause(h.t.Context(), skipLimit, errSkipLimit)
	defer cancel()
	h.check(h.clock.Skip(ctx, d))
}

// SkipUntil is [Hub.Skip] up to the first deadline after which done is true. It skips nothing if done is true as soon as all
// are idle. It reports false if done is still false when no deadline is left.
func (h *Hub) SkipUntil(done func() bool) bool {
	h.t.Helper()
	ctx, cancel := context.WithTimeoutCause(h.t.Context(), skipLimit, errSkipLimit)
	defer cancel()
	ok, err := h.clock.SkipUntil(ctx, done)
	h.check(err)
	return ok
}
