package protocol_test

import (
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

func TestTheExplanationOfARefusalNamesWhoCausedTheFailure(t *testing.T) {
	for want, story := range map[string][]string{
		"seller rejected the request: no stock (reported by buyer)": {"buyer starts 3A4 order", "seller rejects no stock"},
		"seller rejected the request: wrong sum":                    {"buyer starts 3C3 invoice", "seller rejects wrong sum"},
		"seller refused the conversation: not with you":             {"buyer starts 3C3 unwanted"},
		"timeout: no outcome from buyer (reported by seller)":       {"lose buyer outcome", "buyer starts 3C3 invoice", "wait 9h"},

		"seller did not acknowledge the request (4 sent, 2h each) (reported by buyer)": {"stop seller", "buyer starts 3C3 invoice", "wait 9h"},
	} {
		w := newWorld()
		w.run(story)
		result := must(agreement.ParseResult(w.conversation(w.nodes["buyer"]).Result))
		if got := protocol.ExplainRefusal(result.Status()); got != want {
			t.Errorf("%q gives %q, want %q", story, got, want)
		}
	}
}

func refusedBy(party agreement.Party, reason string) agreement.Result {
	return agreement.Result{
		Terms: termsOf(po1, protocol.Full, protocol.Application), Result: agreement.Failure, Reason: agreement.Refused,
		Outcomes: map[agreement.Party]agreement.StoredOutcome{party: {Outcome: agreement.Failure, Reason: reason}},
	}
}

func TestAQuotedReasonIsAttributedToThePartyThatGaveIt(t *testing.T) {
	for reason, want := range map[string]string{
		"": "seller said failure",
		"communication failed: seller: refused the conversation: no": "seller refused the conversation: no",
		"communication failed: buyer: rejected the response: no":     "buyer rejected the response: no (reported by seller)",
		"communication failed: buyer: no response":                   "buyer: no response (reported by seller)",
	} {
		same(t, protocol.ExplainRefusal(refusedBy("seller", reason).Status()), want)
	}
	timeout, plain := refusedBy("seller", "no"), refusedBy("seller", "no")
	timeout.Reason, plain.Scope = agreement.Timeout, ""
	same(t, protocol.ExplainRefusal(timeout.Status())+protocol.ExplainRefusal(plain.Status()), "")
}

func TestEveryFailureHasAnExplanation(t *testing.T) {
	same(t, protocol.Explain(refusedBy("seller", "")), "seller said failure")
	same(t, protocol.Explain(agreement.Result{Reason: agreement.DigestMismatch}),
		"digest-mismatch: the parties did not mean the same bytes")
	same(t, protocol.Explain(agreement.Result{Reason: "newer"}), "newer")
}

func TestDifferencesNamesEachTermThatDiffers(t *testing.T) {
	for want, change := range map[string]func(*agreement.Terms){
		"[]":         func(x *agreement.Terms) { x.Scope = po1.Scope(protocol.Full, protocol.Communication) },
		"[scope]":    func(x *agreement.Terms) { x.Scope = "eu" },
		"[parties]":  func(x *agreement.Terms) { x.Parties = []agreement.Party{"bank", "buyer"} },
		"[deadline]": func(x *agreement.Terms) { x.Fixed.Deadline = time.Unix(1, 0) },
		"[digest]":   func(x *agreement.Terms) { x.Fixed.Digest = "a" },
		"[rule]": func(x *agreement.Terms) {
			x.Rule, x.Fixed = agreement.Any, agreement.Fixed{Deadline: time.Unix(1, 0), Digest: "a"}
		},
	} {
		first := agreement.Status{Terms: termsOf(po1, protocol.Full, protocol.Application)}
		second := first
		change(&second.Terms)
		same(t, protocol.Differences([]agreement.Status{first, second}), want)
	}
}
