package pip_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

func TestACatalogueAcceptsExactlyTheLimitsThatAConversationDoes(t *testing.T) {
	const least, most = protocol.MinLimit, protocol.MaxLimit
	times := []time.Duration{least - 1, least, most / 4, most/4 + 1, most, most + 1}
	for _, retries := range []int{-1, 0, 3, protocol.MaxRetries, protocol.MaxRetries + 1} {
		for _, d := range times {
			for _, l := range []pip.Limits{
				{TimeToAck: d, TimeToPerform: least, TimeToValidate: least, Retries: retries},
				{TimeToAck: least, TimeToPerform: d, TimeToValidate: least, Retries: retries},
				{TimeToAck: least, TimeToPerform: least, TimeToValidate: d, Retries: retries},
			} {
				file := fmt.Appendf(nil, "pips: [{code: 3A4, time-to-ack: %v, time-to-perform: %v, time-to-validate: %v, retries: %d}]",
					l.TimeToAck, l.TimeToPerform, l.TimeToValidate, l.Retries)
				_, got := pip.Builtin().Extend(file, "")
				if _, want := protocol.NewTerms(protocol.Full, l).Canonical(); (got == nil) != (want == nil) {
					t.Errorf("%s: the catalogue says %v, and the terms %v", file, got, want)
				}
			}
		}
	}
}
