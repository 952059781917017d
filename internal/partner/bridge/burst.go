package bridge

import (
	"sync"
	"time"

	"github.com/synservice/synservice/internal/exchange/bridging"
)

// A sender waits for its MDN on an open connection, and a stored message can wait without harm. So in a burst, the cores go
// to the listener first.
const (
	// burstSenders that wait at once are a burst.
	burstSenders = 16
	// burstSlots is how many messages are read at once meanwhile.
	burstSlots = 2
	// longestBurst bounds what that delays, since the unread messages have deadlines of others waiting for them.
	longestBurst = 20 * time.Second
)

type burst struct {
	mu      sync.Mutex
	senders int
	began   time.Time // zero outside a burst
}

// join counts a sender until leave is called. ended is called when the last one of a burst leaves.
func (b *burst) join(ended func()) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders++
	if b.senders >= burstSenders && b.began.IsZero() {
		b.began = time.Now()
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.senders--
		if b.senders == 0 && !b.began.IsZero() {
			b.began = time.Time{}
			ended()
		}
	}
}

func (r *run) slots(kind string) int {
	r.burst.mu.Lock()
	defer r.burst.mu.Unlock()
	if kind == bridging.WorkRead && time.Since(r.burst.began) < longestBurst {
		return burstSlots
	}
	return inFlight
}
