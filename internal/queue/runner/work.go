package runner

import (
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxRunning bounds the calls of Work in progress for each kind, so that a backlog costs no memory.
const maxRunning = 512

// rework paces the tries at work that keeps failing.
var rework = retry.Policy{MaxPause: 10 * time.Second}

// A Fallback lets a process do the work of some entries, without taking that kind of work for all the others.
type Fallback struct {
	// Name is one of [Config.Kinds]. Of several processes with the same name, one does the work.
	Name string
	// Covers selects the entries. The kinds of their work must be among [Config.Kinds] too.
	Covers func(key machine.Key) bool
	// Slots counts while the process has no ordinary slots for a kind. It must give zero if another process does that kind.
	Slots func(kind string) int
}

// A workClass is work that shares a queue.
type workClass struct {
	kind    string
	covered bool // by the fallback
}

// A dispatcher runs the work that open entries ask for, in this process.
type dispatcher struct {
	*Runner
	wake chan struct{}

	mu      sync.Mutex
	jobs    map[machine.Key]*job // the work that each entry wants now
	queued  map[workClass]machine.Tree[turn]
	turns   uint64
	running map[string]int       // by kind
	busy    map[machine.Key]bool // an entry's next work waits until its cancelled one has returned
}

type job struct {
	key     machine.Key
	entry   machine.Entry
	backoff *retry.Backoff // nil until it has failed
	cancel  context.CancelFunc
}

// A turn is a job's place in its queue: by deadline, and then by arrival.
type turn struct {
	due    int64
	number uint64
	job    *job
}

func (t turn) before(o turn) bool { return t.due < o.due || t.due == o.due && t.number < o.number }

func newDispatcher(r *Runner) *dispatcher {
	d := &dispatcher{
		Runner: r, wake: make(chan struct{}, 1), jobs: map[machine.Key]*job{},
		queued: map[workClass]machine.Tree[turn]{}, running: map[string]int{}, busy: map[machine.Key]bool{},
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
		if j := d.jobs[c.Key]; j != nil {
			if j.entry.Work == c.Entry.Work {
				j.entry = c.Entry
				continue
			}
			delete(d.jobs, c.Key)
			if j.cancel != nil {
				j.cancel()
			}
		}
		if kind := c.Entry.Work.Kind; kind != "" && d.replicas.self.fit(kind) > 0 {
			d.jobs[c.Key] = &job{key: c.Key, entry: c.Entry}
			if !d.busy[c.Key] {
				d.enqueue(d.jobs[c.Key])
			}
		}
	}
}

func (d *dispatcher) enqueue(j *job) {
	class, due := workClass{j.entry.Work.Kind, d.config.Fallback != nil && d.config.Fallback.Covers(j.key)}, int64(math.MaxInt64)
	if !j.entry.Due.IsZero() {
		due = j.entry.Due.UnixNano()
	}
	if d.queued[class] == nil {
		d.queued[class] = machine.NewTree(turn.before)
	}
	d.turns++
	d.queued[class].Set(turn{due, d.turns, j})
	d.poke()
}

func (d *dispatcher) poke() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *dispatcher) run(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	// A fallback's slots can rise with no word from anyone, when whoever did the work falls silent.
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
		// What is waiting in the input may cancel this work: an order may have died while we were away.
		if persist.Do(ctx, func() error { return d.Sync(ctx) }) != nil {
			return
		}
		for _, j := range picked {
			calls.Go(func() { d.call(ctx, j) })
		}
	}
}

// pick takes the jobs that may start, and counts them as running.
func (d *dispatcher) pick() (picked []*job) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for class, queue := range d.queued {
		kind, slots := class.kind, d.slots(class.kind)
		if f := d.config.Fallback; slots == 0 && class.covered && d.replicas.assigned(f.Name) {
			slots = min(f.Slots(kind), maxRunning)
		}
		for next, ok := queue.Min(); ok; next, ok = queue.Min() {
			if j := next.job; d.jobs[j.key] == j {
				if d.running[kind] >= slots {
					break
				}
				d.running[kind]++
				d.busy[j.key] = true
				picked = append(picked, j)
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

func (d *dispatcher) call(ctx context.Context, j *job) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.mu.Lock()
	wanted, entry := d.jobs[j.key] == j, j.entry
	j.cancel = cancel
	d.mu.Unlock()

	if wanted {
		if err := d.answer(ctx, j.key, entry); err != nil && ctx.Err() == nil {
			d.log.Warn("work failed; trying again", "kind", entry.Work.Kind, "id", j.key.Group, "error", err)
		}
	}
	d.mu.Lock()
	d.running[entry.Work.Kind]--
	wanted = d.jobs[j.key] == j
	d.poke()
	d.mu.Unlock()

	if wanted {
		if j.backoff == nil {
			j.backoff = rework.Backoff().Skip(3)
		}
		j.backoff.Wait(ctx)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.busy, j.key)
	if next := d.jobs[j.key]; next != nil {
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
	// Work that is done is worth storing even during a shutdown.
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
	return d.Reach(ctx, at.Sequence)
}
