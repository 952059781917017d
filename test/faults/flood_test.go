//go:build unix

package faults

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
)

// A flood is some 16,000 messages of a kilobyte.
const (
	floodTime  = 2 * time.Second
	floodBytes = 8 << 20 // a second
)

// flood has a careless party repeat a thousand outcomes, with junk between them, without waiting for any reply.
func (in *injector) flood() {
	nc := in.connect(in.anyNode())
	defer nc.Close()
	name, reason := fmt.Sprint("flood-", in.random.Uint32()), strings.Repeat("no ", 300)
	for n, sent, start := 0, 0, time.Now(); time.Since(start) < floodTime; n++ {
		message := fmt.Appendf(nil, `{"id":"%s-%d","parties":["careless","other"],"outcome":"failure","reason":%q}`,
			name, n%1000, reason)
		if n%100 == 99 {
			message = message[1:]
		}
		in.must(nc.Publish("syn.outcome.careless", message))
		sent += len(message)
		time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / floodBytes)))
	}

	other, err := agreement.NewClient(nc, "other")
	in.must(err)
	defer other.Close()
	first := agreement.Outcome{ID: name + "-0", Parties: []party{"careless", "other"}, Outcome: agreement.Success}
	in.retry("the flood's first agreement", func(ctx context.Context) error {
		result, err := other.Agree(ctx, first)
		if err == nil && result.Reason != agreement.Refused {
			in.fail("the flood has not arrived: %s", result.Bytes())
		}
		return err
	})
}
