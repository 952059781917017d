package admission

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// windowElements is how much of a sender's input may be unread when its next write begins.
	windowElements = pieceElements
	// elementBytes is how many bytes weigh as much in a window as one element.
	elementBytes = 8 << 10
	// windowWait bounds a write's wait for the reader. It is below the two seconds that our clients wait for a reply.
	// A reader that commits nothing for so long counts as down.
	windowWait = time.Second
)

// A window holds a sender back while too much of its stored input is unread. Taking writes in turn is not enough, since a
// stream stores input many times faster than its machine reads it.
type window struct {
	cursors *cursors
	queue   machine.Queue
	cursor  *cursor // nil until the sender could exceed the window
	writes  []write // the latest; all but the first fit the window
	weight  int     // of those
}

type write struct {
	sequence uint64
	weight   int
}

func weightOf(elements, bytes int) int { return elements + bytes/elementBytes }

func (w *window) add(sequence uint64, weight int) {
	w.writes = append(w.writes, write{sequence, weight})
	w.weight += weight
	for w.weight-w.writes[0].weight > windowElements {
		w.weight -= w.writes[0].weight
		w.writes = w.writes[1:]
	}
}

// await returns when the next write may begin.
func (w *window) await(ctx context.Context, weight int, latest time.Time) {
	if w.cursor != nil && w.weight > windowElements {
		w.cursor.awaitRead(ctx, w.writes[0].sequence, latest)
	}
	// Watching begins before the write that exceeds the window, so the commit that reads it cannot be missed.
	if w.cursor == nil && w.weight+weight > windowElements {
		w.cursor = w.cursors.watch(w.queue)
	}
}

func (w *window) close() {
	if w.cursor != nil {
		w.cursors.release(w.cursor)
	}
}

// cursors shares one subscription to a queue's commits among the lanes that lead into it.
type cursors struct {
	nc *nats.Conn

	mu     sync.Mutex
	byName map[string]*cursor
}

// A cursor is how far a queue's machine has read. It comes from commits as they are sent, which the journal may yet
// refuse. That only lets a write in early.
type cursor struct {
	queue string
	sub   *nats.Subscription
	users int // guarded by the lock of cursors

	mu      sync.Mutex
	next    uint64    // the first sequence that is not read to its end
	downAt  time.Time // when the reader counts as down; zero until someone waits after its last commit
	changed chan struct{}
}

func (cs *cursors) watch(q machine.Queue) *cursor {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.byName[q.Name]
	if c == nil {
		c = &cursor{queue: q.Name, changed: make(chan struct{})}
		c.sub, _ = cs.nc.Subscribe(q.Subject("journal"), c.onCommit) // without it, the reader counts as down
		cs.byName[q.Name] = c
	}
	c.users++
	return c
}

func (cs *cursors) release(c *cursor) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.users--
	if c.users == 0 {
		_ = c.sub.Unsubscribe() // fails only if it has ended already
		delete(cs.byName, c.queue)
	}
}

func (c *cursor) onCommit(msg *nats.Msg) {
	head, err := machine.DecodeHead(msg.Data)
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next, c.downAt = head.Cursor.Sequence, time.Time{}
	close(c.changed)
	c.changed = make(chan struct{})
}

// awaitRead returns once a sequence has been read, the reader is down, or the time latest has come.
func (c *cursor) awaitRead(ctx context.Context, sequence uint64, latest time.Time) {
	for {
		c.mu.Lock()
		if c.next > sequence {
			c.mu.Unlock()
			return
		}
		if c.downAt.IsZero() {
			c.downAt = time.Now().Add(windowWait)
		}
		changed, wait := c.changed, min(time.Until(latest), time.Until(c.downAt))
		c.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(wait):
			return
		case <-ctx.Done():
			return
		}
	}
}
