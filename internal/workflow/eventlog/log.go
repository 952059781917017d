package eventlog

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// FeedEvents lists all events in order.
	FeedEvents = "EVENTS"
	// AnyKey, as a wait's key, selects events whatever their key.
	AnyKey = "*"
	// MaxLookBack bounds the earlier events of one topic that a wait looks at.
	MaxLookBack = 1000
	// CursorGroup has a [Cursor] for each feed that is read.
	CursorGroup = "\x00follow"
	// WorkFollow, followed by a feed's name, is the kind of work that reads the feed.
	WorkFollow = "follow/"
	// MaxBatchBytes bounds the events of one [Batch], which one step stores.
	MaxBatchBytes = 128 << 10
	// pageBytes is the size at which a page of waiters is full, so that one step can notify all of them.
	pageBytes = 4 << 10
)

// A Topic is the hash of an event's type and key, or of those and its id. Events are closed entries, numbered from 1
// within the topic of their type and key, so they cost no memory beyond the index.
type Topic [16]byte

// TopicOf takes a type and a key, and perhaps an id.
func TopicOf(parts ...string) Topic { return Topic([]byte(store.Hash(parts...))) }

// Key names an entry about the topic. Each kind of entry has a prefix of its own.
func (t Topic) Key(prefix string, n int) machine.Key {
	return machine.Key{Group: prefix + string(t[:]), Name: strconv.Itoa(n)}
}

// EventKey is the entry of the topic's nth event.
func (t Topic) EventKey(n int) machine.Key { return t.Key("\x00e", n) }

func (t Topic) countKey() machine.Key { return t.Key("\x00h", 0) }

// idKey holds the address of the one event of a topic with an id.
func (t Topic) idKey() machine.Key { return t.Key("\x00i", 0) }

// anyKeyIndex has the addresses of a type's events, of any key, that came while something waited with [AnyKey].
func anyKeyIndex(eventType string) Topic {
	t := TopicOf(eventType, AnyKey)
	return TopicOf(string(t[:]))
}

// Topics lists those on which the event's waiters can be. With the key "*" two are the same, which does no harm.
func (e *Event) Topics() [3]Topic {
	return [3]Topic{TopicOf(e.Type, e.Key, e.ID), TopicOf(e.Type, e.Key), TopicOf(e.Type, AnyKey)}
}

// Count returns the number of a topic's events.
func Count(r store.Reader, t Topic) int { return *cmp.Or(store.Load[int](r, t.countKey()), new(int)) }

// Get returns a stored event, or nil.
func Get(r store.Reader, key machine.Key) *Event { return store.Load[Event](r, key) }

// Find returns the address of the event of a topic with an id, or nil if that has not come.
func Find(r store.Reader, t Topic) *store.Address { return store.Load[store.Address](r, t.idKey()) }

// lookUpID returns the key under which an event's id is recorded, and whether it is recorded already.
// An id is unique only within its source, as in CloudEvents. The first source to use an id gets the key without
// a source, which is the one that release 0.1.0 wrote, and the one that [Find] reads.
func lookUpID(r store.Reader, e *Event) (key machine.Key, repeat bool) {
	if e.ID == "" {
		return key, false
	}
	key = TopicOf(e.Type, e.Key, e.ID).idKey()
	at := store.Load[store.Address](r, key)
	if at == nil || FeedOf(e.Type) != "" {
		return key, at != nil
	}
	if first := Get(r, at.Key()); first == nil || first.Source == e.Source && first.From == e.From {
		return key, true
	}
	key = TopicOf(e.Type, e.Key, e.ID, e.Source, string(e.From)).idKey()
	return key, store.Has(r, key)
}

// IsRepeat reports whether an event in canonical form is stored already.
func IsRepeat(r store.Reader, e *Event) bool {
	_, repeat := lookUpID(r, e)
	return repeat
}

// Append stores an event, and returns its address, or nil for a repeat. awaited means that one of its topics has waiters.
// n is its number in its topic, or 0 to look that up.
func Append(w store.Writer, e *Event, n int) (at *store.Address, awaited bool) {
	idKey, repeat := lookUpID(w, e)
	if repeat {
		return nil, false
	}
	topic := TopicOf(e.Type, e.Key)
	if n == 0 {
		n = Count(w, topic) + 1
	}
	at = new(store.AddressOf(topic.EventKey(n)))
	store.PutClosed(w, at.Key(), e, FeedEvents)
	store.PutClosed(w, topic.countKey(), &n)
	if e.ID != "" {
		store.PutClosed(w, idKey, at)
	}
	for _, t := range e.Topics() {
		waiting := store.IsOpen(w, t.pageKey(0))
		awaited = awaited || waiting
		if waiting && t == TopicOf(e.Type, AnyKey) {
			index := anyKeyIndex(e.Type)
			next := Count(w, index) + 1
			store.PutClosed(w, index.EventKey(next), at)
			store.PutClosed(w, index.countKey(), &next)
		}
	}
	return at, awaited
}

// Since lists the keys of the events that a wait with [AnyKey] could have had from a time on, oldest first.
func Since(r store.Reader, eventType string, since codec.Time) (keys []machine.Key) {
	index := anyKeyIndex(eventType)
	for n := Count(r, index); n > 0 && len(keys) < MaxLookBack; n-- {
		key := cmp.Or(store.Load[store.Address](r, index.EventKey(n)), &store.Address{}).Key()
		if e := Get(r, key); e == nil || e.At < since {
			break
		}
		keys = append(keys, key)
	}
	slices.Reverse(keys)
	return keys
}

// A Feed is a source of events outside the engine. A work item reads it, from the position that is stored here.
type Feed string

// The feeds.
const (
	Results       Feed = "results"
	Conversations Feed = "conversations"
)

// FeedOf returns the feed that brings a type's events, or "". Those events reach the log only while an engine runs.
func FeedOf(eventType string) Feed {
	return map[string]Feed{TypeResult: Results, TypeConversation: Conversations}[eventType]
}

// Key is the entry of the feed's cursor.
func (f Feed) Key() machine.Key { return machine.Key{Group: CursorGroup, Name: string(f)} }

// A Cursor says how far a feed has been read.
type Cursor struct {
	Position uint64 `cbor:"1,keyasint"`
	// Since lets a party with a long history skip the events that had expired before anything could wait for them.
	Since codec.Time `cbor:"2,keyasint"`
}

// CursorOf returns nil for a feed that nothing has needed yet.
func CursorOf(r store.Reader, f Feed) *Cursor { return store.LoadOpen[Cursor](r, f.Key()) }

// Follow makes sure that a feed is read from now on.
func Follow(w store.Writer, f Feed) {
	if !store.IsOpen(w, f.Key()) {
		putCursor(w, f, &Cursor{Since: w.Now().Add(-defaultKeep)})
	}
}

func putCursor(w store.Writer, f Feed, c *Cursor) {
	work := machine.Work{Kind: WorkFollow + string(f), ID: strconv.FormatUint(c.Position, 10)}
	w.Put(f.Key(), machine.Entry{Value: codec.Encode(c), Work: work})
}

// A Batch has a feed's events between two positions.
type Batch struct {
	Feed   Feed    `json:"feed"`
	From   uint64  `json:"from"`
	To     uint64  `json:"to"`
	Events []Event `json:"events,omitempty"`
}

// Advance gives a batch's events to post, and moves the cursor. It ignores a batch that is stale, or would leave a gap.
func Advance(w store.Writer, b Batch, post func(e Event, n int)) error {
	cursor := CursorOf(w, b.Feed)
	if cursor == nil || b.From > cursor.Position || b.To <= cursor.Position {
		return nil
	}
	size := 0
	for i := range b.Events {
		if err := b.Events[i].CheckResult(); err != nil {
			return err
		}
		size += b.Events[i].Weight()
		if size > 2*MaxBatchBytes {
			return errors.New("too many events at once")
		}
	}
	for _, e := range b.Events {
		post(e, 0)
	}
	cursor.Position = b.To
	putCursor(w, b.Feed, cursor)
	return nil
}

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
