package sim

import (
	"slices"

	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	announcementLost = newKind("announcement lost")
	staleFeed        = newKind("feed read from a stale replica")
	resumedFeed      = newKind("feed resumed from a position")
)

// listeners is the scenario of all who read feeds: each party, and each listener.
type listeners struct {
	*service
	readers []*reader
}

// A reader commits its position together with each result, so it must get each exactly once.
type reader struct {
	name string
	got  []*result // their number is its position in the feed
	woke bool
}

func newListeners(s *service) *listeners {
	l, w := &listeners{service: s}, s.w
	for _, name := range slices.Concat(partyNames, listenerNames) {
		l.readers = append(l.readers, &reader{name: name})
	}
	// An announcement only makes its reader look at the feed, so it may come late, twice or never.
	w.subscribers = append(w.subscribers, func(a machine.Announcement) {
		name, _ := recipient(a)
		i := slices.IndexFunc(l.readers, func(r *reader) bool { return r.name == name })
		if i < 0 || l.readers[i].woke {
			return
		}
		if w.fault(w.rates.lostMail) {
			w.counts[announcementLost]++
			return
		}
		r := l.readers[i]
		r.woke = true
		w.after(pick(w, w.latency, w.outage)(), func() {
			r.woke = false
			l.read(r, pick(w, s.replicas...))
		})
	})
	return l
}

func (l *listeners) read(r *reader, from *replica) {
	if from.state.FeedLength(r.name) < l.latest.FeedLength(r.name) {
		l.w.counts[staleFeed]++
	}
	if len(r.got) > 0 {
		l.w.counts[resumedFeed]++
	}
	check(from.state.Feed(r.name, uint64(len(r.got)), func(position uint64, c machine.Change) bool {
		result := l.checkResult("a feed", must(decide.Result(c.Entry)))
		if position != uint64(len(r.got)+1) || slices.Contains(r.got, result) {
			oneResult.broken("after position %d, the feed of %s has %s at %d", len(r.got), r.name, result.name(), position)
		}
		r.got = append(r.got, result)
		return !l.w.fault(4) // the reader stops half-way
	}))
}

func (l *listeners) finish() {
	for _, r := range l.readers {
		l.read(r, l.replicas[0])
		for _, want := range l.expected {
			if slices.Contains(want.recipients, r.name) && !slices.Contains(r.got, l.results[want.name()]) {
				itEnds.broken("the feed of %s lacks the result of %s", r.name, want.name())
			}
		}
	}
}
