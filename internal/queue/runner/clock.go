package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// hangsAfter is how long a Clock waits for one work item, in real time. Then it skips on, so that the work can time out.
	hangsAfter = 5 * time.Second
	// idlePoll is how often a Clock looks at a busy runner. It is about as long as an unsynced commit takes.
	idlePoll = 200 * time.Microsecond
)

// clocks maps the id of a broker to its *Clock. It is empty outside tests.
var clocks sync.Map

// A Clock lets a test skip time for all the runners in this process that use one embedded broker. It adds the time that
// has been skipped to the wall clock, and to the broker's timestamps as they are read. No message and no stored value can
// make a runner skip. A nil Clock is the wall clock.
type Clock struct {
	broker string

	mu      sync.Mutex
	skips   []skip // oldest first
	runners map[*Runner]bool

	skipping sync.Mutex // guards seen, and lets one caller skip at a time
	seen     map[*workItem]time.Time
}

// A skip says by how much the clock is ahead, from a moment of the wall clock on.
type skip struct {
	from  time.Time
	ahead time.Duration
}

// NewClock returns the clock of the runners that are opened on nc's broker from now on, until Close.
// The broker must run in this process, so that its timestamps come from the same wall clock.
func NewClock(nc *nats.Conn) *Clock {
	c := &Clock{broker: nc.ConnectedServerId(), runners: map[*Runner]bool{}, seen: map[*workItem]time.Time{}}
	clocks.Store(c.broker, c)
	return c
}

// Close forgets the broker.
func (c *Clock) Close() { clocks.Delete(c.broker) }

// clockOf returns the clock of nc's broker, or nil if it has none.
func clockOf(nc *nats.Conn) *Clock {
	found, _ := clocks.Load(nc.ConnectedServerId())
	c, _ := found.(*Clock)
	return c
}

// join makes each skip wait for r.
func (c *Clock) join(r *Runner) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runners[r] = true
}

func (c *Clock) leave(r *Runner) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.runners, r)
}

// Now is the wall clock plus all that has been skipped.
func (c *Clock) Now() time.Time { return c.at(time.Now()) }

// at returns what the clock showed at a moment of the wall clock. So input that is read late keeps the time of its arrival.
func (c *Clock) at(wall time.Time) time.Time {
	if c == nil {
		return wall
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range slices.Backward(c.skips) {
		if !wall.Before(s.from) {
			return wall.Add(s.ahead)
		}
	}
	return wall
}

// advance moves the clock to a time, unless that has passed.
func (c *Clock) advance(to time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now().Round(0) // the broker's timestamps have no monotonic reading
	ahead := to.Sub(now)
	if ahead <= 0 || len(c.skips) > 0 && ahead <= c.skips[len(c.skips)-1].ahead {
		return
	}
	c.skips = append(c.skips, skip{now, ahead})
	for r := range c.runners {
		r.changed.raise()
	}
}

// Skip lets d pass. It stops at each deadline of each runner until all are idle, so things happen in their real order.
func (c *Clock) Skip(ctx context.Context, d time.Duration) error {
	due, err := c.settle(ctx) // d starts only now, so that it covers the timers that waiting input sets
	for end := c.Now().Add(d); err == nil; due, err = c.settle(ctx) {
		switch {
		case !due.IsZero() && !due.After(end):
			c.advance(due)
		case c.Now().Before(end):
			c.advance(end)
		default:
			return nil
		}
	}
	return err
}

// SkipUntil skips from deadline to deadline, and calls done whenever all runners are idle.
// It reports false if done is still false when no deadline is left.
func (c *Clock) SkipUntil(ctx context.Context, done func() bool) (bool, error) {
	for {
		due, err := c.settle(ctx)
		if err != nil {
			return false, err
		}
		if ok := done(); ok || due.IsZero() {
			return ok, nil
		}
		c.advance(due)
	}
}

// settle waits until all runners are idle, and returns their earliest deadline, or zero if they have none.
// A runner can wake one that was checked before it, so it takes two rounds with no commit between them.
func (c *Clock) settle(ctx context.Context) (time.Time, error) {
	c.skipping.Lock()
	defer c.skipping.Unlock()
	var last map[*Runner]uint64
	for {
		commits, due, busy := c.survey(ctx)
		if busy == nil && last != nil && maps.Equal(commits, last) {
			return due, nil
		}
		last = commits
		if busy != nil && !retry.Sleep(ctx, idlePoll) {
			return due, fmt.Errorf("%w: %w", context.Cause(ctx), busy)
		}
	}
}

// survey returns each runner's last commit and the earliest deadline, or else why some runner is busy.
func (c *Clock) survey(ctx context.Context) (commits map[*Runner]uint64, due time.Time, busy error) {
	c.mu.Lock()
	commits = map[*Runner]uint64{}
	runners := slices.Collect(maps.Keys(c.runners))
	c.mu.Unlock()
	for _, r := range runners {
		head := r.state.Head()
		next, hasNext := r.state.NextDue()
		if hasNext && !next.After(c.Now()) {
			return nil, due, fmt.Errorf("%s has a deadline that has passed", r.queue.Name)
		}
		if err := c.checkIdle(ctx, r, head); err != nil {
			return nil, due, fmt.Errorf("%s: %w", r.queue.Name, err)
		}
		if hasNext && (due.IsZero() || next.Before(due)) {
			due = next
		}
		commits[r] = head.Sequence
	}
	return commits, due, nil
}

// checkIdle returns nil if r has no output to deliver, no work to do and no input to read.
func (c *Clock) checkIdle(ctx context.Context, r *Runner, head machine.Head) error {
	r.self.hurry()
	if waiting := r.state.Undelivered(0, 1); len(waiting) > 0 {
		Notify(r.flushing)
		return fmt.Errorf("an output for %s is not delivered", waiting[0].Subject)
	}
	for item, work := range r.work.active() {
		if r.config.Waiting != nil {
			if listens, idle := r.config.Waiting(ctx, work); idle {
				continue
			} else if listens {
				return fmt.Errorf("the work %s is behind", work.Kind)
			}
		}
		if _, known := c.seen[item]; !known {
			c.seen[item] = time.Now()
		}
		if time.Since(c.seen[item]) < hangsAfter {
			return fmt.Errorf("the work %s is running", work.Kind)
		}
	}
	end, err := lastSequence(ctx, r.streams.input)
	if err == nil && end >= head.Cursor.Sequence {
		return fmt.Errorf("input %d is unread", end)
	}
	return err
}

// active returns the work items that run, wait for a retry, or are about to start. It leaves out those without a slot.
func (d *dispatcher) active() map[*workItem]machine.Work {
	d.mu.Lock()
	defer d.mu.Unlock()
	items := map[*workItem]machine.Work{}
	for key, item := range d.items {
		if kind := item.entry.Work.Kind; d.busy[key] || d.running[kind] < d.slots(kind) {
			items[item] = item.entry.Work
		}
	}
	return items
}

// Now is the time by which the queue's deadlines pass. It is the wall clock, unless a test's [Clock] has skipped.
func (r *Reader) Now() time.Time { return r.clock.Now() }

// decode is [Decode] with the time of the queue's clock.
func (r *Reader) decode(m storedMessage) machine.Message {
	msg := Decode(r.queue, m)
	msg.Time = r.clock.at(msg.Time)
	return msg
}
