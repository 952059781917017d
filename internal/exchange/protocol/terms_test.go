package protocol_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

func orderTerms() protocol.Terms {
	return protocol.NewTerms(protocol.Full, must(pip.Builtin().Lookup("3A4")).Limits)
}

// The digest was computed apart from this code, from the description in docs/protocol.md.
func TestOutcomeDigestVector(t *testing.T) {
	const want = "7dbbde38f86d8c6368922ddab0a921b8aff59e675bea491f26e276df2ff6aa28"
	if got := orderTerms().OutcomeDigest(protocol.Sum([]byte("order")), protocol.Sum([]byte("confirmation"))); got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

func TestTermsAtAndPastTheirLimits(t *testing.T) {
	listeners := func(n int) (names []agreement.Party) {
		for i := range n {
			names = append(names, agreement.Party(fmt.Sprint("l", i)))
		}
		return names
	}
	for want, set := range map[string]func(terms *protocol.Terms, past int){
		"retries": func(x *protocol.Terms, past int) { x.Retries = protocol.MaxRetries + past },
		"time to acknowledge": func(x *protocol.Terms, past int) {
			x.TimeToAck = duration.Duration(protocol.MaxLimit/4 + time.Duration(past))
		},
		"time to perform": func(x *protocol.Terms, past int) {
			x.TimeToPerform = duration.Duration(protocol.MinLimit - time.Duration(past))
		},
		"time to validate": func(x *protocol.Terms, past int) {
			x.TimeToValidate = duration.Duration(protocol.MaxLimit + time.Duration(past))
		},
		"listeners": func(x *protocol.Terms, past int) { x.Notify = listeners(agreement.MaxNotify + past) },
	} {
		at, past := orderTerms(), orderTerms()
		set(&at, 0)
		set(&past, 1)
		if _, err := at.Canonical(); err != nil {
			t.Errorf("%s at the limit: %v", want, err)
		}
		if longest := max(at.Timeout(protocol.Communication), at.Timeout(protocol.Application)); longest > agreement.MaxTimeout {
			t.Errorf("%s at the limit gives a timeout of %v, which the service refuses", want, longest)
		}
		if _, err := past.Canonical(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s past the limit: %v", want, err)
		}
	}
}

func TestAPartyThatRepeatsItselfDoesNotGrowAConversation(t *testing.T) {
	w := newWorld()
	w.run([]string{"buyer starts 3A4 order"})
	size := func() int {
		for range 200 {
			w.run([]string{"repeat buyer request"})
		}
		entry, _, err := w.nodes["seller"].State.Get(w.ref.Key())
		return len(must(entry, err).Value)
	}
	if before, after := size(), size(); after != before {
		t.Errorf("the conversation grew from %d to %d bytes", before, after)
	}
}

func TestTheMarginIsHalfTheTimeToAcknowledgeWithinItsBounds(t *testing.T) {
	for ack, margin := range map[time.Duration]time.Duration{
		time.Second: 2 * time.Second, time.Minute: 30 * time.Second, time.Hour: 5 * time.Minute,
	} {
		terms := protocol.NewTerms(protocol.Full, pip.Limits{TimeToAck: ack, TimeToValidate: time.Hour, Retries: 2})
		same(t, terms.Timeout(protocol.Communication), (3*ack + margin).String())
		same(t, terms.Timeout(protocol.Application), (time.Hour + margin).String())
	}
}

func TestTermsAreCheckedInEveryField(t *testing.T) {
	for want, spoil := range map[string]func(*protocol.Terms){
		"retries":  func(x *protocol.Terms) { x.Retries = -1 },
		"retry of": func(x *protocol.Terms) { x.RetryOf = " " },
		"about":    func(x *protocol.Terms) { x.About = &protocol.Report{} },
		"notify":   func(x *protocol.Terms) { x.Notify = []agreement.Party{"a.b"} },
	} {
		terms := orderTerms()
		terms.Retries = 0
		must(terms.Canonical())
		spoil(&terms)
		if _, err := terms.Canonical(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
