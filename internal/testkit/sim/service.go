package sim

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
)

var (
	reasons = map[string]kind{
		"agreed": newKind("result: agreed"), "refused": newKind("result: refused"),
		"timeout": newKind("result: timeout"), "digest-mismatch": newKind("result: digest-mismatch"),
	}
	conflicting = newKind("conflicting outcome")
)

// The service is the scene of the SynService. It holds every result to the reference.
type service struct {
	*queue
	results map[string]*result // by terms
	byKey   map[machine.Key]*result
	byBytes map[string]*result
	// expected is what the reference makes of the whole log, once the schedule is over.
	expected []*expectation
}

// A result is what the journal holds, read without package agreement.
type result struct {
	terms
	Result   string              `json:"result"`
	Reason   string              `json:"reason"`
	Outcomes map[string]struct{} `json:"outcomes"`

	bytes []byte
	told  map[string]int
}

func newService(w *world) *service {
	s := &service{results: map[string]*result{}, byKey: map[machine.Key]*result{}, byBytes: map[string]*result{}}
	s.queue = w.addQueue(program{name: "hub", layout: ns.HubQueue(1), machine: decide.Machine{}, judge: s.judge}, pick(w, 1, 2, 2, 3))
	w.hear = append(w.hear, func(a machine.Announcement) {
		if _, ok := recipient(a); ok {
			s.seen("an announcement", a.Data)
		}
	})
	return s
}

var resultPrefix = ns.Result("")

func recipient(a machine.Announcement) (string, bool) {
	return strings.CutPrefix(a.Subject, resultPrefix)
}

func parseResult(data []byte) *result {
	r := &result{bytes: data, told: map[string]int{}}
	check(json.Unmarshal(data, r))
	return r
}

// seen checks a result that anybody gets, by any way.
func (s *service) seen(where string, data []byte) *result {
	if r := s.byBytes[string(data)]; r != nil {
		return r
	}
	if r := s.results[parseResult(data).name()]; r != nil {
		oneResult.broken("%s has %s, and the journal %s", where, data, r.bytes)
	}
	storedFirst.broken("%s has a result that is not in the journal: %s", where, data)
	return nil
}

func (s *service) judge(c commit) {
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
			s.w.note(reasons[r.Reason], r.name())
		}
	}
	if decided := s.truth.FeedLength(decide.FeedDecided); decided != uint64(len(s.results)) {
		oneResult.broken("%d agreements have been decided %d times", len(s.results), decided)
	}
	for _, a := range c.announcements {
		if name, ok := recipient(a); ok {
			s.seen("a commit", a.Data).told[name]++
		}
	}
}

func (s *service) finish() {
	s.expected = reference(s.queue)
	for _, want := range s.expected {
		got := s.results[want.name()]
		switch {
		case got == nil:
			itEnds.broken("%s has an outcome, and no result", want.name())
		case got.Result == "success" && want.reason != "agreed":
			earned.broken("the log says %s, and the result is %s", want.reason, got.bytes)
		case got.Reason != want.reason || got.Result == "failure" && want.reason == "agreed" ||
			!maps.EqualFunc(got.Outcomes, want.counted, func(struct{}, *outcome) bool { return true }):
			readingLate.broken("the log says %s with outcomes of %v, and the result is %s", want.reason, slices.Sorted(maps.Keys(want.counted)), got.bytes)
		}
		for _, name := range want.recipients {
			if got.told[name] < 1+want.askedAgain[name] {
				repeatsAreSafe.broken("%s spoke %d times after the result of %s, and was told %d times in all", name, want.askedAgain[name], want.name(), got.told[name])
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
