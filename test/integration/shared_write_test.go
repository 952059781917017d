package integration

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
)

func TestManySendersShareWritesAndEachGetsItsOwnResultAndRefusal(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		s, names := newSite(t), make([]string, 24)
		for i := range names {
			if names[i] = fmt.Sprint("firm", i); secured {
				s.add("hub", "party "+names[i])
			}
		}
		s.startHub()
		operator := ""
		connect := func(string) *nats.Conn { return must(nats.Connect(s.listen)) }
		if secured {
			operator, connect = asOperator, func(name string) *nats.Conn { return s.as(name + ".creds") }
		}
		var firms sync.WaitGroup
		for i, name := range names {
			nc := connect(name)
			t.Cleanup(nc.Close)
			client := must(agreement.NewClient(nc, agreement.Party(name)))
			t.Cleanup(client.Close)
			firms.Go(func() {
				// All pairs use the same ids. The first of each pair then contradicts itself, while the second repeats.
				o := agreement.Outcome{Parties: []agreement.Party{agreement.Party(name), agreement.Party(names[i^1])}}
				for n := range 20 {
					o.ID, o.Outcome = fmt.Sprint("PO-", n), agreement.Success
					if result, err := client.Agree(t.Context(), o); err != nil || !result.Succeeded() {
						t.Errorf("%s, %s: got %s, %v", name, o.ID, result.Bytes(), err)
					}
					o.Outcome = []agreement.Verdict{agreement.Failure, agreement.Success}[i%2]
					_, err := must(client.Submit(t.Context(), o)).Wait(t.Context())
					if refusal, refused := errors.AsType[*agreement.Refusal](err); refused != (i%2 == 0) ||
						refused && string(refusal.Party) != name {
						t.Errorf("%s, %s again: got %v", name, o.ID, err)
					}
				}
			})
		}
		firms.Wait()
		if !s.contains("hub/jetstream", `{"version":2,"from":"firm`) {
			t.Error("no write was shared")
		}
		s.run(0, "synservice audit"+operator).prints("results recomputed: 240; mismatches: 0")
	})
}
