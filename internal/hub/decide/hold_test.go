package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// restoredFrom returns a hub with the same keys and members as g, and nothing else. It has a third party, the bank.
func restoredFrom(g guarded) guarded {
	r := guarded{newService(g.t), g.registry, g.creds}
	r.record(trust.Record{Secret: &g.registry.Secrets[0]})
	for _, m := range append([]*trust.Member{{Name: "bank", Kind: keys.Party}}, g.registry.Members...) {
		r.record(trust.Record{Member: m})
	}
	return r
}

// story plays a transcript. Its command "outage DURATION" lets time pass without a tick.
func (g guarded) story(transcript string) {
	g.t.Helper()
	var got, want []string
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		line = strings.TrimSpace(line)
		want = append(want, line)
		if d, ok := strings.CutPrefix(line, "outage "); ok {
			got, g.now = append(got, line), g.now.Add(must(time.ParseDuration(d)))
		} else if !strings.HasPrefix(line, "=>") {
			got = append(got, line)
			for _, effect := range g.play(line) {
				got = append(got, "=> "+effect)
			}
		}
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		g.t.Errorf("this happened\n%s", strings.Join(got, "\n"))
	}
}

func TestTheHoldAfterARestore(t *testing.T) {
	for name, transcript := range map[string]string{
		"an agreement waits for its own parties, and for no other": `
			restore 1h
			buyer success A with seller
			seller success A with buyer
			buyer failure B with bank
			buyer hands back
			seller hands back
			=> buyer, seller: success (agreed)
			buyer failure C with seller
			=> buyer, seller: failure (refused; missing seller)
			wait 48h
			bank hands back
			=> bank, buyer: failure (refused; missing bank)`,
		"a resume decides all that was stored, whoever it waited for": `
			restore 1h
			buyer hands back
			buyer failure A with seller
			seller success A with buyer
			buyer success B with bank digest=aa
			bank success B with buyer digest=bb
			resume
			=> bank, buyer: failure (digest-mismatch)
			=> buyer, seller: failure (refused)
			resume
			seller hands back`,
		"an overdue agreement gets back the time that it had left at the backup": `
			buyer success A with seller timeout=10m
			outage 5h
			restore 4h56m
			wait 1h
			buyer hands back
			seller hands back
			status A
			=> [buyer seller] open until Mar 2 15:06, awaiting [seller]
			wait 5m59s
			wait 1s
			=> buyer, seller: failure (timeout; missing seller)`,
		"so does one that falls due just after the hold, but only an hour and only once": `
			buyer success A with seller timeout=5h
			outage 4h59m
			restore 4h59m
			resume
			wait 59m
			wait 1m
			=> buyer, seller: failure (timeout; missing seller)`,
		"a distant deadline stays": `
			restore 1h
			buyer success A with seller timeout=5h
			wait 1h
			resume
			status A
			=> [buyer seller] open until Mar 2 14:00, awaiting [seller]`,
		"an outcome that was stored during the hold has its whole timeout": `
			restore 1h
			buyer success A with seller timeout=1m
			wait 10m
			resume
			wait 59s
			wait 1s
			=> buyer, seller: failure (timeout; missing seller)`,
		"an absolute deadline that has passed in the outage does not undo the extension": `
			outage 1h
			restore 1h
			buyer success A with seller deadline=2026-03-02T09:30:00Z
			resume
			wait 29m
			seller success A with buyer deadline=2026-03-02T09:30:00Z
			=> buyer, seller: success (agreed)`,
		"after a second restore all must hand back again": `
			restore 1h
			buyer hands back
			buyer failure A with seller
			restore 1m
			seller hands back
			buyer hands back
			=> buyer, seller: failure (refused; missing seller)`,
	} {
		t.Run(name, func(t *testing.T) { restoredFrom(newGuarded(t)).story(transcript) })
	}
}

func TestWithoutCredentialsARestoreHoldsOnlyDeadlines(t *testing.T) {
	guarded{service: newService(t)}.story(`
		restore 1h
		buyer failure A with seller
		=> buyer, seller: failure (refused; missing seller)
		buyer success B with seller timeout=1m
		buyer hands back
		seller hands back
		wait 1h
		resume
		=> buyer, seller: failure (timeout; missing seller)`)
}

func TestAReinstatedResultWinsOverStoredOutcomes(t *testing.T) {
	lost := newGuarded(t)
	lost.play("buyer success A with seller")
	result := lost.send("seller",
		[]byte(`{"id": "A", "parties": ["buyer", "seller"], "outcome": "success"}`)).Announcements[0].Data
	g := restoredFrom(lost)
	g.results = lost.results // so that any other result fails the test
	g.story("restore 1h\nbuyer hands back\nbuyer failure A with seller notify=bank")
	g.want(g.describe(must(g.Append(g.now, "syn.reinstate.seller", result))), "buyer, seller, bank: success (agreed)")
	g.story("seller hands back\nresume\nfeed buyer\n=> 1. A success (agreed)")
}

func TestAHandBackOfAnotherEpochIsRefused(t *testing.T) {
	g := newGuarded(t)
	g.story("restore 1h\nbuyer hands back\nbuyer failure A with seller")
	stale := fmt.Appendf(nil, `{"handed_back": %d}`, must(decide.Epoch(g.State)).ID-1)
	g.want(g.describe(must(g.Append(g.now, "syn.reinstate.seller", stale))), "seller is refused: conflict")
}

func TestMoreAgreementsThanFitACommitAreReleased(t *testing.T) {
	const n = 600
	g := newGuarded(t)
	g.play("restore 1h")
	for _, party := range []string{"buyer", "seller"} {
		var outcomes [][]byte
		for i := range n {
			const format = `{"id": "%d", "parties": ["buyer", "seller"], "outcome": "success",` +
				` "deadline": "2026-03-01T00:00:00Z"}`
			outcomes = append(outcomes, fmt.Appendf(nil, format, i))
		}
		g.send(party, machine.Pack(outcomes))
	}
	g.play("buyer hands back")
	commits := g.State.Head().Sequence
	effects := must(g.Control(g.now, machine.Resume))
	if got := g.State.FeedLength(decide.FeedSuccess); got != n || g.State.Head().Sequence < commits+2 {
		t.Fatalf("%d successes in %d commits", got, g.State.Head().Sequence-commits)
	}
	hub := agreement.PublicKey(must(g.registry.Key()).Signing().Public())
	r := must(agreement.ParseResult(effects.Announcements[0].Data))
	_, err := r.Verify(agreement.Keys{Hub: []agreement.PublicKey{hub}})
	if err != nil || r.Epoch != must(decide.Epoch(g.State)).ID {
		t.Errorf("got %v for %s", err, r.Bytes())
	}
	if open := g.State.OpenCount(); open > 20 {
		t.Errorf("%d entries stay in memory", open)
	}
}
