package sim

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	reasons = map[string]eventKind{
		"agreed": newKind("result: agreed"), "refused": newKind("result: refused"),
		"timeout": newKind("result: timeout"), "digest-mismatch": newKind("result: digest-mismatch"),
	}
	conflicting      = newKind("conflicting outcome")
	announcementLost = newKind("announcement lost")
	staleFeed        = newKind("feed read from a stale replica")
	resumedFeed      = newKind("feed resumed from a position")
)

// service is the scenario of the hub. It compares every result with the one that the reference model gives.
type service struct {
	*queue
	results map[string]*result // by terms
	byKey   map[machine.Key]*result
	byBytes map[string]*result
	// expected is what the reference model makes of the whole log, once the schedule is over.
	expected    []*expectation
	credentials *credentials // nil in most schedules
}

// A result is what the journal holds, read without package agreement.
type result struct {
	terms
	Result   string              `json:"result"`
	Reason   string              `json:"reason"`
	Outcomes map[string]struct{} `json:"outcomes"`

	bytes     []byte
	announced map[string]int
}

func newService(w *world) *service {
	s := &service{results: map[string]*result{}, byKey: map[machine.Key]*result{}, byBytes: map[string]*result{}}
	s.queue = w.addQueue(queueConfig{
		name: "hub", layout: ns.HubQueue(1), machine: decide.Machine{Sign: signAsHub}, checkCommit: s.checkCommit,
	}, pick(w, 1, 2, 2, 3))
	w.subscribers = append(w.subscribers, func(a machine.Announcement) {
		if _, ok := recipient(a); ok {
			s.checkResult("an announcement", a.Data)
		}
	})
	return s
}

func recipient(a machine.Announcement) (string, bool) {
	return strings.CutPrefix(a.Subject, ns.Result(""))
}

func parseResult(data []byte) *result {
	r := &result{bytes: data, announced: map[string]int{}}
	check(json.Unmarshal(data, r))
	return r
}

// checkResult checks a result that has reached somebody, by any way, against the journal.
func (s *service) checkResult(where string, data []byte) *result {
	if r := s.byBytes[string(data)]; r != nil {
		return r
	}
	if r := s.results[parseResult(data).name()]; r != nil {
		oneResult.broken("%s has %s, and the journal %s", where, data, r.bytes)
	}
	storedFirst.broken("%s has a result that is not in the journal: %s", where, data)
	return nil
}

func (s *service) checkCommit(c commit) {
	for _, change := range c.Changes {
		if !decide.IsAgreement(change.Key) {
			continue
		}
		data := must(decide.Result(change.Entry))
		if old := s.byKey[change.Key]; old != nil && !bytes.Equal(old.bytes, data) {
			oneResult.broken("the result %s has become %q", old.bytes, data)
		} else if old == nil && data != nil {
			r := parseResult(data)
			s.results[r.name()], s.byKey[change.Key], s.byBytes[string(data)] = r, r, r
			s.w.record(reasons[r.Reason], r.name())
		}
	}
	if decided := s.latest.FeedLength(decide.FeedDecided); decided != uint64(len(s.results)) {
		oneResult.broken("%d agreements have been decided %d times", len(s.results), decided)
	}
	for _, a := range c.announcements {
		if name, ok := recipient(a); ok {
			s.checkResult("a commit", a.Data).announced[name]++
		}
	}
}

func (s *service) finish() {
	var signed map[string]signing
	if s.credentials != nil {
		signed = s.credentials.signed
	}
	m := reference(s.queue, signed)
	for _, want := range m.refused {
		s.w.counts[want.kind]++
		if got := s.refusal(want.at); got != want.code {
			nothingVanishes.broken("outcome %v has the code %q, and must be %s", want.at, got, kindNames[want.kind])
		}
	}
	s.expected = m.all
	for _, want := range s.expected {
		got := s.results[want.name()]
		switch {
		case got == nil:
			itEnds.broken("%s has an outcome, and no result", want.name())
		case got.Result == "success" && want.reason != "agreed":
			earned.broken("the log says %s, and the result is %s", want.reason, got.bytes)
		case got.Reason != want.reason || got.Result == "failure" && want.reason == "agreed" ||
			!maps.EqualFunc(got.Outcomes, want.counted, func(struct{}, *outcome) bool { return true }):
			readingLate.broken("the log says %s with outcomes of %v, and the result is %s",
				want.reason, slices.Sorted(maps.Keys(want.counted)), got.bytes)
		}
		s.countRule(want)
		if s.credentials != nil {
			s.credentials.verify(want, got)
		}
		for _, name := range want.recipients {
			if got.announced[name] < 1+want.lateOutcomes[name] {
				repeatsAreSafe.broken("%s sent %d outcomes after the result of %s, and was sent that %d times in all",
					name, want.lateOutcomes[name], want.name(), got.announced[name])
			}
		}
		for _, at := range want.conflicts {
			s.w.counts[conflicting]++
			if s.refusal(at) != "conflict" {
				nothingVanishes.broken("the conflicting outcome at %v is not kept", at)
			}
		}
	}
	if len(s.results) > len(s.expected) {
		earned.broken("the log has %d agreements, and the journal %d results", len(s.expected), len(s.results))
	}
}

var (
	partyNames    = []string{"buyer", "seller", "shipper", "bank", "insurer"}
	listenerNames = []string{"auditor", "customs"}
)

// submitOutcomes schedules plain agreements, whose parties may be late or silent, repeat themselves, or contradict themselves.
func submitOutcomes(s *service) {
	w := s.w
	n := w.rng.IntN(3)
	if s.credentials != nil {
		n += 3 // enough to reach a party's limit
	}
	for range n {
		// Ids are few, so that some agreements share theirs with other terms.
		t := terms{ID: pick(w, "A", "B"), Scope: pick(w, "", "", "payment"), Parties: partyNames[:pick(w, 2, 2, 3, 4, 5)]}
		begin, spread := w.faultTime(), pick(w, time.Second, 4*time.Second)
		if w.oneIn(3) {
			t = w.withRule(t, begin)
		}
		for _, party := range t.Parties {
			o := w.outcome(t, begin)
			for range pick(w, 0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3) {
				said := o
				w.after(begin+w.upTo(spread), func() { s.say(party, said) })
				if w.oneIn(2) {
					o = w.outcome(t, begin)
				}
			}
		}
	}
	if w.oneIn(100) {
		w.after(w.faultTime(), func() { flood(s) })
	}
}

func (s *service) say(party string, o outcome) {
	if s.credentials != nil {
		o = s.credentials.signSomehow(party, o)
	}
	s.submit(ns.Outcome(party), must(json.Marshal(&o)))
}

func (w *world) outcome(t terms, begin time.Duration) outcome {
	o := outcome{terms: t, Outcome: "success", Digest: "d1"}
	o.Parties = slices.Clone(t.Parties)
	w.rng.Shuffle(len(o.Parties), func(i, j int) { o.Parties[i], o.Parties[j] = o.Parties[j], o.Parties[i] })
	switch w.rng.IntN(20) {
	case 0, 1:
		o.Outcome = "failure"
	case 2:
		o.Digest = pick(w, "", "d2")
	}
	switch w.rng.IntN(6) {
	case 0, 1, 2:
		o.Timeout = pick(w, "1s", "2s", "5s", "20s")
	case 3:
		o.Deadline = epoch.Add(begin + w.upTo(8*time.Second)).Truncate(time.Second)
	}
	if w.oneIn(4) {
		o.Notify = []string{pick(w, listenerNames...)}
	}
	if t.Rule != "" {
		return w.underRule(o)
	}
	return o
}

// flood sends one message with more outcomes than fit a commit. Their deadlines then do not fit one either.
func flood(s *service) {
	elements := make([][]byte, 250)
	for i := range elements {
		t := terms{ID: fmt.Sprint("F", i), Parties: partyNames[3:]}
		elements[i] = must(json.Marshal(&outcome{terms: t, Outcome: "success", Timeout: "2s", Reason: strings.Repeat("x", 1000)}))
	}
	s.w.request(func() { s.append(ns.Outcome(partyNames[3]), elements...) }, func(bool) {})
}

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
