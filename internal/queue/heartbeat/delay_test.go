package heartbeat_test

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

func TestAHeartbeatSaysHowLongItMayWaitOnItsLink(t *testing.T) {
	const roundTrip = 60 * time.Millisecond
	nc, _ := hubtest.Broker(t).ConnectSlowly(shaper.Shape{RoundTrip: roundTrip})
	beats := make(chan *nats.Msg, 1)
	if _, err := nc.ChanSubscribe("beats", beats); err != nil || link.Ping(t.Context(), nc) != nil {
		t.Fatal("cannot subscribe")
	}
	heartbeat.Send(nc, "beats", "a")
	header := hubtest.Receive(t, "the heartbeat", beats).Header.Get("Syn-Delay")
	if delay, _ := time.ParseDuration(header); delay < roundTrip {
		t.Errorf("it asks for %q", header)
	}
}

func TestAPeerBehindASlowLinkGetsMoreTimeUpToALimit(t *testing.T) {
	nc, at := hubtest.Broker(t).Connect(), map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		var peers heartbeat.Peers[string]
		for _, delay := range []string{"junk", "5s", "1h"} {
			peers.Put(delay, delay)
			peers.AllowDelay(delay, &nats.Msg{Header: nats.Header{"Syn-Delay": {delay}}})
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		second := 0
		peers.Watch(ctx, nc, time.Second, 3*time.Second, func(expired []string) {
			second++
			for _, id := range expired {
				at[id] = second
			}
		})
	})
	if want := map[string]int{"junk": 4, "5s": 9, "1h": 19}; !maps.Equal(at, want) {
		t.Errorf("got %v, want %v", at, want)
	}
}
