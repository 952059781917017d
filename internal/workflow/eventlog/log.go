package eventlog

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// FeedEvents lists all events in order.
	FeedEvents = "EVENTS"
	// AnyKey, as a wait's key, selects events whatever their key.
	AnyKey = "*"
	// MaxLookBack bounds the earlier events of one topic that a wait looks at.
	MaxLookBack = 1000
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
