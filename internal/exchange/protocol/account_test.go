package protocol_test

import (
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

func TestAnAccountNamesWhoCausedTheFailure(t *testing.T) {
	for want, story := range map[string][]string{
		"seller rejected the request: no stock (reported by buyer)": {"buyer starts 3A4 order", "seller rejects no stock"},
		"seller rejected the request: wrong sum":                    {"buyer starts 3C3 invoice", "seller rejects wrong sum"},
		"seller refused the conversation: not with you":             {"buyer starts 3C3 unwanted"},
		"timeout: no outcome from buyer (reported by seller)":       {"lose buyer outcome", "buyer starts 3C3 invoice", "wait 9h"},

		"seller did not acknowledge the request (4 sent, 2h each) (reported by buyer)": {"stop seller", "buyer starts 3C3 invoice", "wait 9h"},
	} {
		w := newWorld()
		w.tell(story)
		result := must(agreement.ParseResult(w.conversation(w.nodes["buyer"]).Result))
		if got := protocol.Account(result.Status()); got != want {
			t.Errorf("%q gives %q, want %q", story, got, want)
		}
	}
}
