package runner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxRunning bounds the running work items of each kind, so that a backlog costs no goroutines or buffers.
const maxRunning = 512

// workRetry paces the retries of work that keeps failing.
var workRetry = retry.Policy{MaxPause: 10 * time.Second}

// A Fallback lets a process do the work of some entries, without taking that kind of work for all the others.
type Fallback struct {
	// Name is one of [Config.Kinds]. Of several processes with the same name, one does the work.
	Name string
	// Covers selects the entries. The kinds of their work must be among [Config.Kinds] too.
	Covers func(key machine.Key) bool
	// Slots applies while the process has no ordinary slots for a kind. It must be zero if another process does that kind.
	Slots func(kind string) int
}

// A workClass groups the work items that wait in one queue.
type workClass struct {
	kind    string
	covered bool // by the fallback
}

// A dispatcher runs the work that open entries ask for, in this process.
type dispatcher struct {
	*Runner
	wake chan struct{}

	mu       sync.Mutex
	items    map[machine.Key]*workItem // the work that each entry wants now
	queued   map[workClass]machine.Tree[queuedItem]
	arrivals uint64
	running  map[string]int       // by kind
	busy     map[machine.Key]bool // an entry's next item waits until its cancelled one has returned
}

type workItem struct {
	key     machine.Key
	entry   machine.Entry
	backoff *retry.Backoff // nil until it has failed
	cancel  context.CancelFunc
}

// A queuedItem is a work item's place in its queue, which is ordered by deadline and then by arrival.
type queuedItem struct {
	due     int64
	arrival uint64
	item    *workItem
}

func (q queuedItem) before(o queuedItem) bool {
	return q.due < o.due || q.due == o.due && q.arrival < o.arrival
}

func newDispatcher(r *Runner) *dispatcher {
	d := &dispatcher{
		Runner: r, wake: make(chan struct{}, 1), items: map[machine.Key]*workItem{},
		queued: map[workClass]machine.Tree[queuedItem]{}, running: map[string]int{}, busy: map[machine.Key]bool{},
	}
	if len(r.config.Kinds) > 0 {
		for c := range r.state.Snapshot(machine.Key{}) {
			if c.Entry.Work.Kind != "" {
				d.observe([]machine.Change{c})
			}
		}
	}
	return d
}

func (d *dispatcher) observe(changes []machine.Change) {
	if len(d.config.Kinds) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range changes {
		if item := d.items[c.Key]; item != nil {
			if item.entry.Work == c.Entry.Work {
				item.entry = c.Entry
				continue
			}
			delete(d.items, c.Key)
			if item.cancel != nil {
				item.cancel()
			}
		}
		if kind := c.Entry.Work.Kind; kind != "" && d.replicas.self.fit(kind) > 0 {
			d.items[c.Key] = &workItem{key: c.Key, entry: c.Entry}
			if !d.busy[c.Key] {
				d.enqueue(d.items[c.Key])
			}
		}
	}
}

func (d *dispatcher) enqueue(item *workItem) {
	class := workClass{item.entry.Work.Kind, d.config.Fallback != nil && d.config.Fallback.Covers(item.key)}
	due := cmp.Or(machine.ToNanos(item.entry.Due), math.MaxInt64)
	if d.queued[class] == nil {
		d.queued[class] = machine.NewTree(queuedItem.before)
	}
	d.arrivals++
	d.queued[class].Set(queuedItem{due, d.arrivals, item})
	Notify(d.wake)
}

func (d *dispatcher) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	// A fallback's slots can rise without any event, when the process that did the work times out. So poll them.
	var recheck <-chan time.Time
	if d.config.Fallback != nil {
		recheck = time.Tick(beatEvery)
	}
	for ctx.Err() == nil {
		changed := d.replicas.changed.next()
		picked := d.pick()
		if len(picked) == 0 {
			select {
			case <-d.wake:
			case <-changed:
			case <-recheck:
			case <-ctx.Done():
			}
			continue
		}
		// Unread input may cancel this work, as when a conversation failed while this process was down.
		if persist.Do(ctx, func() error { return d.Sync(ctx) }) != nil {
			return
		}
		for _, item := range picked {
			running.Go(func() { d.runItem(ctx, item) })
		}
	}
}

// pick dequeues the items that may start, and counts them as running.
func (d *dispatcher) pick() (picked []*workItem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for class, queue := range d.queued {
		kind, slots := class.kind, d.slots(class.kind)
		if f := d.config.Fallback; slots == 0 && class.covered && d.replicas.assigned(f.Name) {
			slots = min(f.Slots(kind), maxRunning)
		}
		for next, ok := queue.Min(); ok; next, ok = queue.Min() {
			if item := next.item; d.items[item.key] == item {
				if d.running[kind] >= slots {
					break
				}
				d.running[kind]++
				d.busy[item.key] = true
				picked = append(picked, item)
			}
			queue.PopMin()
		}
		if queue.Len() == 0 {
			delete(d.queued, class)
		}
	}
	return picked
}

func (d *dispatcher) slots(kind string) int {
	switch {
	case !d.replicas.assigned(kind):
		return 0
	case d.config.Slots != nil:
		return min(d.config.Slots(kind), maxRunning)
	}
	return maxRunning
}

func (d *dispatcher) runItem(ctx context.Context, item *workItem) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.mu.Lock()
	wanted, entry := d.items[item.key] == item, item.entry
	item.cancel = cancel
	d.mu.Unlock()

	if wanted {
		if err := d.answer(ctx, item.key, entry); err != nil && ctx.Err() == nil {
			d.log.Warn("work failed; trying again", "kind", entry.Work.Kind, "id", item.key.Group, "error", err)
		}
	}
	d.mu.Lock()
	d.running[entry.Work.Kind]--
	wanted = d.items[item.key] == item
	Notify(d.wake)
	d.mu.Unlock()

	if wanted {
		if item.backoff == nil {
			item.backoff = workRetry.Backoff().Skip(3)
		}
		item.backoff.Wait(ctx)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.busy, item.key)
	if next := d.items[item.key]; next != nil {
		d.enqueue(next)
	}
}

// answer does the work once, and returns when its answer has been stored and read.
func (d *dispatcher) answer(ctx context.Context, key machine.Key, entry machine.Entry) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	answer, err := d.config.Work(ctx, key, entry)
	if err != nil {
		return err
	}
	if err := checkElement(answer); err != nil {
		return err
	}
	// An answer is worth storing even during a shutdown, so the write gets a grace period.
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(requestTimeout, cancel) })()
	var at machine.Position
	err = persist.Do(ctx, func() (err error) {
		at, err = d.Append(grace, answer)
		return err
	})
	if err != nil {
		return err
	}
	return d.AwaitInput(ctx, at.Sequence)
}
