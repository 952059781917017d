package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// Each story is played up to "|", where the party is shown its deadline, and then goes the worst way for it.
// The conversation must fail at that very minute.
func TestTheDeadlineShownIsWhenTheConversationFails(t *testing.T) {
	const (
		all    = "full communication none"
		synced = "full communication"
		begin  = "buyer starts 3A4 order MODE; "
		answer = "seller accepts confirmation"
	)
	for _, c := range []struct{ name, party, modes, story string }{
		{"no response", "seller", all, begin + "wait 1h |"},
		{"no response, late in the time to perform", "buyer", all, begin + "wait 20h |"},
		{"a request that was read late", "seller", all, "stop seller; " + begin + "wait 5h; start seller |"},
		{"a request whose first attempt was lost", "seller", all,
			"lose buyer request; " + begin + "pass buyer request; wait 3h |"},
		{"an offline initiator", "buyer", all, begin + "wait 1h | stop buyer; " + answer},
		{"an initiator that leaves before the Ack", "buyer", all,
			"stop seller; " + begin + "| stop buyer; start seller; " + answer},
		{"no Ack of the request", "buyer", all, "stop seller; buyer starts 3C3 invoice MODE; wait 3h |"},
		{"no Ack of the response", "seller", all, begin + "stop buyer; " + answer + "; wait 3h |"},
		{"no Ack of a response that was delivered late", "seller", all, begin + "wait 23h; stop buyer; " + answer + " |"},
		{"a response that cannot be delivered", "seller", all, begin + "wait 23h; block mail; " + answer + " |"},
		{"an unchecked correction", "seller", all,
			"buyer starts 3C3 malformed MODE await; wait 1h; idle seller; buyer starts 3C3 invoice MODE await |"},
		{"an unchecked request", "seller", all, "idle seller; " + begin + "wait 3h |"},
		{"an unchecked response", "buyer", all, begin + "idle buyer; " + answer + "; wait 3h |"},
		{"no correction, as its sender sees it", "buyer", all, "buyer starts 3C3 malformed MODE await; wait 3h |"},
		{"no correction, as its receiver sees it", "seller", all, "buyer starts 3C3 malformed MODE await; wait 3h |"},
		{"no validation of a request", "seller", "full none", "buyer starts 3C3 invoice MODE; wait 1h |"},
		{"no validation, as the sender sees it", "buyer", "full", "buyer starts 3C3 invoice MODE; wait 1h |"},
		{"no validation of a response", "buyer", "full none", begin + answer + "; wait 1h |"},
		{"a result that came late", "seller", "full", "stop hub; buyer starts 3C3 invoice MODE; wait 1h; start hub |"},
		{"a short time to validate, which the awaited result will start", "seller", "full",
			"stop hub; buyer starts 3C3 invoice MODE validate=1h; wait 1m | start hub"},
		{"no outcome of the sender", "seller", synced, "lose buyer outcome; buyer starts 3C3 invoice MODE; wait 1h |"},
		{"no outcome of the receiver", "buyer", synced, "lose seller outcome; buyer starts 3C3 invoice MODE; wait 1h |"},
	} {
		for mode := range strings.FieldsSeq(c.modes) {
			t.Run(c.name+"/"+mode, func(t *testing.T) {
				w := newWorld()
				play := func(story string) {
					for line := range strings.SplitSeq(story, ";") {
						if strings.TrimSpace(line) != "" {
							w.run([]string{line})
						}
					}
				}
				failed := func() bool {
					return w.nodes["buyer"].ended == agreement.Failure || w.nodes["seller"].ended == agreement.Failure ||
						w.conversation(w.nodes[c.party]).Communication.Result == agreement.Failure
				}
				before, after, _ := strings.Cut(strings.ReplaceAll(c.story, "MODE", mode), "|")
				play(before)
				shown := w.conversation(w.nodes[c.party])
				deadline := shown.Deadline(w.now)
				play(after)
				for end := w.now.Add(48 * time.Hour); !failed() && w.now.Before(end); {
					w.wait(time.Minute)
				}
				if !failed() || !w.now.Equal(deadline) {
					t.Errorf("%s was shown %v; at %v, failed is %v", c.party, deadline, w.now, failed())
				}
				if _, until := shown.Awaiting(); until.IsZero() {
					t.Errorf("%s waits without a limit", c.party)
				}
			})
		}
	}
}

func TestTheTimeToPerformRunsFromTheDeliveryOfTheRequest(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.start(order, "request 1")
	buyer.now = buyer.now.Add(time.Hour)
	buyer.give(self, buyer.outputs[0].Receipt, "")
	buyer.mail(protocol.Ack, order, 1, "")
	_, until := buyer.conversation().Awaiting()
	same(t, []any{until.Sub(buyer.now), buyer.entry().Due.Sub(buyer.now)}, "[24h0m0s 24h0m0s]")
}
