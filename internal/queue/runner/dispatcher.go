package runner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxRunning bounds the running work items of each kind, so that a backlog costs no goroutines or buffers.
const maxRunning = 512

// recentWork is the age up to which harmless work starts at once. Older work comes from a backlog or an outage, or the
// clocks differ, so unread input is more likely to have answered or cancelled it.
const recentWork = 100 * time.Millisecond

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
	share
	covered bool // by the fallback
}

// A share is one owner's part of the work of one kind.
type share struct{ kind, owner string }

// MayStart reports whether a counterpart that holds own slots may take another, while running of all slots are taken.
// It gets up to three quarters of what the others have left, and the last eighth is kept for those that hold none. So
// counterparts whose work hangs leave a slot for a further one, unless there are more of them than that eighth.
func MayStart(own, running, slots int) bool {
	free, reserved := slots-running, (slots+7)/8
	return free > 0 && (own == 0 || own < 3*(free-reserved))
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
	shares   map[share]int        // the same by owner, without zeros
	busy     map[machine.Key]bool // an entry's next item waits until its cancelled one has returned
}

type workItem struct {
	key     machine.Key
	entry   machine.Entry
	asked   time.Time      // in log time; zero if that was before the start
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
		shares: map[share]int{},
	}
	if len(r.config.Kinds) > 0 {
		for c := range r.state.Snapshot(machine.Key{}) {
			if c.Entry.Work.Kind != "" {
				d.observe([]machine.Change{c}, time.Time{})
			}
		}
	}
	return d
}

func (d *dispatcher) observe(changes []machine.Change, logTime time.Time) {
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
			d.items[c.Key] = &workItem{key: c.Key, entry: c.Entry, asked: logTime}
			if !d.busy[c.Key] {
				d.enqueue(d.items[c.Key])
			}
		}
	}
}

func (d *dispatcher) shareOf(key machine.Key, kind string) share {
	if d.config.Owner == nil {
		return share{kind: kind}
	}
	return share{kind, d.config.Owner(key)}
}

func (d *dispatcher) enqueue(item *workItem) {
	class := workClass{d.shareOf(item.key, item.entry.Work.Kind), d.config.Fallback != nil && d.config.Fallback.Covers(item.key)}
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
		atOnce, afterSync := d.pick()
		for _, item := range atOnce {
			running.Go(func() { d.runItem(ctx, item) })
		}
		if len(afterSync) == 0 {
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
		for _, item := range afterSync {
			running.Go(func() { d.runItem(ctx, item) })
		}
	}
}

// pick dequeues the items that may start, and counts them as running.
func (d *dispatcher) pick() (atOnce, afterSync []*workItem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	byKind := map[string][]workClass{}
	for class := range d.queued {
		byKind[class.kind] = append(byKind[class.kind], class)
	}
	for kind, classes := range byKind {
		slots := d.slots(kind)
		if f := d.config.Fallback; slots == 0 && f != nil {
			classes = slices.DeleteFunc(classes, func(c workClass) bool { return !c.covered })
			if len(classes) > 0 && d.replicas.assigned(f.Name) {
				slots = min(f.Slots(kind), maxRunning)
			}
		}
		for class, ok := d.nextClass(classes, slots); ok; class, ok = d.nextClass(classes, slots) {
			next, _ := d.queued[class].PopMin()
			d.running[kind]++
			d.shares[class.share]++
			d.busy[next.item.key] = true
			if d.startsAtOnce(next.item) {
				atOnce = append(atOnce, next.item)
			} else {
				afterSync = append(afterSync, next.item)
			}
		}
	}
	return atOnce, afterSync
}

// startsAtOnce is false for work that another replica may have had, since its answer may be unread.
func (d *dispatcher) startsAtOnce(item *workItem) bool {
	return selects(d.config.Harmless, item.entry.Work.Kind) && d.Now().Sub(item.asked).Abs() < recentWork &&
		d.replicas.steadyFor(2*recentWork)
}

func selects(test func(kind string) bool, kind string) bool {
	return test != nil && test(kind)
}

// nextClass chooses among the classes of one kind that may start an item: the owner with the fewest running, and then
// the earliest deadline.
func (d *dispatcher) nextClass(classes []workClass, slots int) (best workClass, found bool) {
	var bestItem queuedItem
	for _, class := range classes {
		item, waiting := d.first(class)
		own, running := d.shares[class.share], d.running[class.kind]
		if !waiting || running >= slots || class.owner != "" && !MayStart(own, running, slots) {
			continue
		}
		if fewest := d.shares[best.share]; !found || own < fewest || own == fewest && item.before(bestItem) {
			best, bestItem, found = class, item, true
		}
	}
	return best, found
}

// first returns the first item of a class that is still wanted. It drops those before it, and the queue if it is empty.
func (d *dispatcher) first(class workClass) (queuedItem, bool) {
	for queue := d.queued[class]; queue != nil && queue.Len() > 0; queue.PopMin() {
		if next, _ := queue.Min(); d.items[next.item.key] == next.item {
			return next, true
		}
	}
	delete(d.queued, class)
	return queuedItem{}, false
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
	share := d.shareOf(item.key, entry.Work.Kind)
	d.shares[share]--
	if d.shares[share] == 0 {
		delete(d.shares, share)
	}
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
	var delay time.Duration
	if selects(d.config.Unhurried, entry.Work.Kind) {
		delay = sharingDelay
	}
	var at machine.Position
	err = persist.Do(ctx, func() (err error) {
		at, err = d.self.enqueue(answer, delay).Wait(grace)
		return err
	})
	if err != nil {
		return err
	}
	return d.AwaitInput(ctx, at.Sequence)
}
