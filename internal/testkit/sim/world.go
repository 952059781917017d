package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// maxEvents tells a schedule that never ends from a long one, which has a few thousand.
const maxEvents = 200_000

var (
	epoch = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	ns    subject.Namespace
)

// A world is one schedule. All chance comes from rng, and no map is ranged over, so a seed replays exactly.
type world struct {
	options
	rng     *rand.Rand
	counts  tally
	weather weather

	now     time.Duration // true time, which no machine sees
	agenda  agenda
	planned int

	broker
	// hear takes every announcement as it is published.
	hear []func(machine.Announcement)
}

func newWorld(seed uint64, o options, counts tally) *world {
	w := &world{options: o, rng: rand.New(rand.NewPCG(seed, 0)), counts: counts}
	w.weather = w.forecast()
	w.grain = pick(w, time.Microsecond, time.Microsecond, 100*time.Millisecond, time.Second)
	return w
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.planned++
	heap.Push(&w.agenda, &event{w.now + max(d, 0), w.planned, do})
}

// play runs until nothing is left to happen.
func (w *world) play() {
	for len(w.agenda) > 0 {
		if w.planned > maxEvents {
			itEnds.broken("still busy after %d events", maxEvents)
		}
		e := heap.Pop(&w.agenda).(*event)
		w.now = e.at
		e.do()
	}
	w.now = max(w.now, calm)
}

func (w *world) say(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%9.3f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }
