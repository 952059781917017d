package decide_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

var parties = []agreement.Party{"a", "b", "c", "d", "e"}

// A truth says whether a rule holds for a set of successes, one bit a party.
type truth func(successes uint) bool

// randomRule returns a rule's text, and its meaning, which owes nothing to the parser.
func randomRule(random *rand.Rand, depth int) (string, truth) {
	if depth == 0 {
		i := random.IntN(len(parties))
		return string(parties[i]), func(s uint) bool { return s>>i&1 == 1 }
	}
	var texts []string
	var parts []truth
	for range 2 + random.IntN(3) {
		text, part := randomRule(random, random.IntN(depth))
		texts, parts = append(texts, text), append(parts, part)
	}
	need := 1 + random.IntN(len(parts))
	text := fmt.Sprintf("%d of (%s)", need, strings.Join(texts, ", "))
	if need == 1 {
		text = "(" + strings.Join(texts, " or ") + ")"
	} else if need == len(parts) {
		text = strings.Join(texts, " and ")
	}
	return text, func(s uint) bool {
		n := 0
		for _, part := range parts {
			if part(s) {
				n++
			}
		}
		return n >= need
	}
}

// certain tries every way in which the missing outcomes could come in.
func certain(holds truth, successes, submitted uint) agreement.Verdict {
	seen := map[bool]bool{}
	for rest := range uint(1 << len(parties)) {
		seen[holds(successes|rest&^submitted)] = true
	}
	switch {
	case len(seen) == 2:
		return ""
	case seen[true]:
		return agreement.Success
	}
	return agreement.Failure
}

func verdictIn(effects machine.Effects) agreement.Verdict {
	if len(effects.Announcements) == 0 {
		return ""
	}
	return must(agreement.ParseResult(effects.Announcements[0].Data)).Result
}

func TestRulesDecideAsEarlyAsBruteForce(t *testing.T) {
	t.Parallel()
	random, checked, rules := rand.New(rand.NewPCG(1, 2)), 0, 1500
	if testing.Short() {
		rules = 150
	}
	for n := range rules {
		text, holds := randomRule(random, 1+n%3)
		switch n % 10 {
		case 0:
			text, holds = "majority", func(s uint) bool { return bits.OnesCount(s) >= 3 }
		case 1:
			text, holds = "any", func(s uint) bool { return s != 0 }
		}
		s := newService(t)
		o := agreement.Outcome{
			ID: "X", Parties: parties, Rule: agreement.Rule(text), Deadline: s.now.Add(time.Hour), Outcome: agreement.Success,
		}
		if _, err := o.Canonical("a"); err != nil && strings.Contains(err.Error(), "twice") {
			continue
		}
		checked++
		var successes, submitted uint
		var got agreement.Verdict
		for _, i := range random.Perm(len(parties))[:1+random.IntN(len(parties))] {
			submitted, o.Outcome = submitted|1<<i, agreement.Failure
			if random.IntN(2) == 0 {
				successes, o.Outcome = successes|1<<i, agreement.Success
			}
			got = verdictIn(s.send(string(parties[i]), must(o.MarshalJSON())))
			if want := certain(holds, successes, submitted); got != want {
				t.Fatalf("%s: after the outcomes %05b with the successes %05b the result is %q, want %q",
					text, submitted, successes, got, want)
			} else if got != "" {
				break
			}
		}
		if got == "" && verdictIn(must(s.Control(o.Deadline, machine.Tick))) != agreement.Failure {
			t.Fatalf("%s does not time out", text)
		}
	}
	if checked < rules*2/3 {
		t.Errorf("only %d rules were checked", checked)
	}
}

func TestAMinorityCanNeitherCutShortNorSpoil(t *testing.T) {
	s := newService(t)
	o := agreement.Outcome{
		ID: "X", Parties: parties[:3], Rule: agreement.Majority, Deadline: s.now.Add(time.Hour), Digest: "aa",
		Outcome: agreement.Success,
	}
	s.send("a", must(o.MarshalJSON()))
	early, other := o, o
	early.Deadline, other.Digest = s.now.Add(time.Second), "bb"
	s.send("c", must(early.MarshalJSON()))
	s.send("c", must(other.MarshalJSON()))
	s.play("wait 1m")
	effects := s.send("b", must(o.MarshalJSON()))
	if verdictIn(effects) != agreement.Success || s.result(effects.Announcements[0].Data) != "success (agreed; missing c)" {
		t.Errorf("got %v", s.describe(effects))
	}
}
