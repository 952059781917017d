package sim

import (
	"slices"
	"time"
)

// A decisionRule is a rule other than all. Its meaning is written in Go, so that the reference needs no parser.
type decisionRule struct {
	canonical, respelt string
	parties            int // it names the first so many of partyNames
	holds              func(successes counter, parties []string) bool
	agreed, refused    eventKind
}

// A counter says how many of some parties have succeeded.
type counter func(parties ...string) int

func newRule(canonical, respelt string, parties int, holds func(counter, []string) bool) *decisionRule {
	name := "rule " + canonical
	return &decisionRule{canonical, respelt, parties, holds, newKind(name + ": agreed"), newKind(name + ": refused")}
}

var (
	rules = []*decisionRule{
		newRule("any", "ANY", 2, func(n counter, all []string) bool { return n(all...) > 0 }),
		newRule("majority", " Majority", 2, func(n counter, all []string) bool { return 2*n(all...) > len(all) }),
		newRule("(buyer and seller) or shipper", "shipper or seller and buyer", 3, func(n counter, _ []string) bool {
			return n("buyer", "seller") == 2 || n("shipper") == 1
		}),
		newRule("2 of (bank, seller, shipper) and buyer", "Buyer AND 2 of(shipper,seller,bank)", 4,
			func(n counter, _ []string) bool { return n("buyer") == 1 && n("bank", "seller", "shipper") >= 2 }),
		newRule("2 of (bank or insurer, buyer, seller and shipper)", "2 of (buyer, (shipper and seller), insurer or bank)", 5,
			func(n counter, _ []string) bool {
				return min(n("bank", "insurer"), 1)+n("buyer")+n("seller", "shipper")/2 >= 2
			}),
	}

	ruleTimeout     = newKind("other rules: timeout")
	decidedEarly    = newKind("other rules: decided while outcomes are missing")
	outvoted        = newKind("other rules: agreed despite a failure")
	otherFixedTerms = newKind("other rules: another deadline or digest makes another agreement")
)

// ruleOf returns nil for the rule all.
func ruleOf(text string) *decisionRule {
	if i := slices.IndexFunc(rules, func(r *decisionRule) bool { return text == r.canonical || text == r.respelt }); i >= 0 {
		return rules[i]
	}
	return nil
}

// reason tries every way in which the missing outcomes could come, so it does not assume that the rule is monotone.
func (r *decisionRule) reason(parties []string, counted map[string]*outcome) string {
	var canHold, canFail bool
	for guess := range 1 << len(parties) {
		holds := r.holds(func(names ...string) (n int) {
			for _, name := range names {
				if o := counted[name]; o != nil && o.Outcome == "success" {
					n++
				} else if o == nil {
					n += guess >> slices.Index(parties, name) & 1
				}
			}
			return n
		}, parties)
		canHold, canFail = canHold || holds, canFail || !holds
	}
	switch {
	case !canFail:
		return "agreed"
	case !canHold:
		return "refused"
	}
	return ""
}

// withRule gives terms a rule other than all, and the parties that it names.
func (w *world) withRule(t terms, begin time.Duration) terms {
	r := pick(w, rules...)
	t.Rule, t.Parties = r.canonical, partyNames[:max(r.parties, len(t.Parties))]
	t.Fixed = fixed{epoch.Add(begin + time.Second + w.upTo(8*time.Second)).Truncate(time.Second), pick(w, "", "d1")}
	return t
}

// underRule makes an outcome name the deadline and the digest of its terms. A few get them wrong.
func (w *world) underRule(o outcome) outcome {
	o.Timeout, o.Deadline, o.Digest, o.Fixed = "", o.Fixed.Deadline, o.Fixed.Digest, fixed{}
	o.Rule = pick(w, o.Rule, ruleOf(o.Rule).respelt)
	o.Outcome = pick(w, "success", "failure")
	switch w.rng.IntN(30) {
	case 0:
		o.Deadline = o.Deadline.Add(-time.Second)
	case 1:
		o.Digest = "d2"
	case 2:
		o.Timeout, o.Deadline = "5s", time.Time{}
	}
	return o
}

// countRule counts how an agreement under another rule than all has ended.
func (s *service) countRule(e *expectation) {
	r, counts := ruleOf(e.Rule), s.w.counts
	if r == nil {
		return
	}
	counts[map[string]eventKind{"agreed": r.agreed, "refused": r.refused, "timeout": ruleTimeout}[e.reason]]++
	if e.reason != "timeout" && len(e.counted) < len(e.Parties) {
		counts[decidedEarly]++
	}
	failed := func(party string) bool { return e.counted[party] != nil && e.counted[party].Outcome == "failure" }
	if e.reason == "agreed" && slices.ContainsFunc(e.Parties, failed) {
		counts[outvoted]++
	}
	if slices.ContainsFunc(s.expected, func(o *expectation) bool { return o.ID == e.ID && o.Rule == e.Rule && o != e }) {
		counts[otherFixedTerms]++
	}
}
