package eventlog

import (
	"cmp"
	"slices"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/store"
)

// pageBytes is the size at which a page of waiters is full, so that one step can notify all of them.
const pageBytes = 4 << 10

// A Wait is a subscription to the next event of a type and key, or with an ID to exactly one event.
type Wait struct {
	Type   string `cbor:"1,keyasint"`
	Key    string `cbor:"2,keyasint"`
	Source string `cbor:"3,keyasint,omitempty"`
	ID     string `cbor:"4,keyasint,omitempty"`
	// Page is one more than the number of the page that lists its waiter. Zero means that it is not subscribed.
	Page int `cbor:"5,keyasint,omitempty"`
	// Got is the event that it has taken, while its task waits for others.
	Got jsondata.Value `cbor:"6,keyasint,omitempty"`
}

// Size is about its stored bytes.
func (w Wait) Size() int {
	return len(w.Type) + len(w.Key) + len(w.Source) + len(w.ID) + len(w.Got) + 32
}

// Topic is where its events come.
func (w Wait) Topic() Topic {
	if w.ID != "" {
		return TopicOf(w.Type, w.Key, w.ID)
	}
	return TopicOf(w.Type, w.Key)
}

// A Waiter is who has a wait: a scope and one of its tasks, or a transaction.
type Waiter struct {
	_    struct{} `cbor:",toarray"`
	To   store.Address
	Task int
}

// WaiterAt makes a waiter.
func WaiterAt(key machine.Key, task int) Waiter { return Waiter{To: store.AddressOf(key), Task: task} }

// Is reports whether w is this waiter. A nil one is nobody.
func (w *Waiter) Is(key machine.Key, task int) bool {
	return w != nil && w.Task == task && w.To.Key() == key
}

// A page lists some of a topic's waiters. Page 0 also has the number of the last page, and counts the waiters on all.
type page struct {
	Waiters []Waiter `cbor:"1,keyasint,omitempty"`
	Last    int      `cbor:"2,keyasint,omitempty"`
	Count   int      `cbor:"3,keyasint,omitempty"`
}

func (t Topic) pageKey(n int) machine.Key { return t.Key("\x00w", n) }

func getPage(r store.Reader, t Topic, n int) *page {
	return cmp.Or(store.LoadOpen[page](r, t.pageKey(n)), &page{})
}

// putPages stores page n and page 0, which may be the same.
func putPages(w store.Writer, t Topic, n int, nth, first *page) {
	if len(nth.Waiters) == 0 && nth.Count == 0 {
		w.Delete(t.pageKey(n))
	} else {
		store.PutOpen(w, t.pageKey(n), nth)
	}
	if n > 0 {
		putPages(w, t, 0, first, first)
	}
}

// Subscribe lists a waiter, so that the wait's events reach it from now on.
func Subscribe(w store.Writer, key machine.Key, task int, wait *Wait) {
	t := wait.Topic()
	first := getPage(w, t, 0)
	last := first
	if first.Last > 0 {
		last = getPage(w, t, first.Last)
	}
	size := 0
	for _, other := range last.Waiters {
		size += len(other.To.Group) + len(other.To.Name) + 8
	}
	if size > pageBytes {
		first.Last, last = first.Last+1, &page{}
	}
	last.Waiters, wait.Page = append(last.Waiters, WaiterAt(key, task)), first.Last+1
	first.Count++
	putPages(w, t, first.Last, last, first)
}

// Unsubscribe undoes Subscribe. It does nothing for a wait that is not subscribed.
func Unsubscribe(w store.Writer, key machine.Key, task int, wait *Wait) {
	if wait.Page == 0 {
		return
	}
	t, n := wait.Topic(), wait.Page-1
	first := getPage(w, t, 0)
	own := first
	if n > 0 {
		own = getPage(w, t, n)
	}
	if i := slices.IndexFunc(own.Waiters, func(other Waiter) bool { return other.Is(key, task) }); i >= 0 {
		own.Waiters, first.Count = slices.Delete(own.Waiters, i, i+1), first.Count-1
	}
	wait.Page = 0
	putPages(w, t, n, own, first)
}

// Waiters returns those on a topic's page n, and the number of the next page that has any, or 0.
func Waiters(r store.Reader, t Topic, n int) (waiters []Waiter, next int) {
	// A topic that always has a waiter leaves ever more empty pages behind.
	for later, last := n+1, getPage(r, t, 0).Last; later <= last && next == 0; later++ {
		if store.IsOpen(r, t.pageKey(later)) {
			next = later
		}
	}
	return getPage(r, t, n).Waiters, next
}

// FindWaiter returns the first of a topic's waiters that matches, or nil.
func FindWaiter(r store.Reader, t Topic, matches func(Waiter) bool) *Waiter {
	for n := range getPage(r, t, 0).Last + 1 {
		waiters := getPage(r, t, n).Waiters
		if i := slices.IndexFunc(waiters, matches); i >= 0 {
			return &waiters[i]
		}
	}
	return nil
}
