package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

var (
	firms         = []string{"buyer", "seller", "shipper", "bank", "insurer"}
	listenerNames = []string{"auditor", "customs"}
)

// submitOutcomes plans plain agreements, whose parties are late, silent, repetitive or of two minds.
func submitOutcomes(s *service) {
	w := s.w
	for range w.rng.IntN(3) {
		// Ids are few, so that some agreements share theirs with other terms.
		t := terms{ID: pick(w, "A", "B"), Scope: pick(w, "", "", "payment"), Parties: firms[:pick(w, 2, 2, 3, 4, 5)]}
		begin, spread := w.moment(), pick(w, time.Second, 4*time.Second)
		for _, party := range t.Parties {
			o := w.outcome(t, begin)
			for range pick(w, 0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3) {
				data := must(json.Marshal(&o))
				w.after(begin+w.upTo(spread), func() { s.submit(ns.Outcome(party), data) })
				if w.oneIn(2) {
					o = w.outcome(t, begin)
				}
			}
		}
	}
	if w.oneIn(100) {
		w.after(w.moment(), func() { flood(s) })
	}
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
	return o
}

// flood is one message whose outcomes, and then whose deadlines, outgrow a commit.
func flood(s *service) {
	elements := make([][]byte, 250)
	for i := range elements {
		t := terms{ID: fmt.Sprint("F", i), Parties: firms[3:]}
		elements[i] = must(json.Marshal(&outcome{terms: t, Outcome: "success", Timeout: "2s", Reason: strings.Repeat("x", 1000)}))
	}
	s.w.request(func() { s.append(ns.Outcome(firms[3]), elements...) }, func(bool) {})
}
