package heartbeat_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestPeersHoldTheLastHeartbeatOfEach(t *testing.T) {
	var peers heartbeat.Peers[int]
	if _, known := peers.Put("a", 1); known {
		t.Error("a new peer was known")
	}
	if previous, known := peers.Put("a", 2); !known || previous != 1 {
		t.Errorf("the previous heartbeat is %d, %v", previous, known)
	}
	peers.Put("b", 3)
	if all := slices.Sorted(peers.All()); !slices.Equal(all, []int{2, 3}) {
		t.Errorf("got %v", all)
	}
	for range peers.All() {
		break // must release the lock
	}
	first, second := peers.Remove("a"), peers.Remove("a")
	if !first || second || peers.Has("a") || !peers.Has("b") {
		t.Errorf("removing twice gave %v and %v, and left %v", first, second, slices.Collect(peers.All()))
	}
}

// expiries watches for ten seconds with a timeout of three, and returns the second at which each peer expired.
// One peer is silent from the start, and another sends its last heartbeat after two seconds.
func expiries(t *testing.T, nc *nats.Conn) map[string]int {
	at := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		var peers heartbeat.Peers[string]
		peers.Put("early", "early")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		second := 0
		peers.Watch(ctx, nc, time.Second, 3*time.Second, func(expired []string) {
			second++
			if second <= 2 {
				peers.Put("late", "late")
			}
			for _, id := range expired {
				at[id] = second
			}
		})
	})
	return at
}

func TestAPeerExpiresOnceAfterTheTimeoutAndNotDuringOurOwnOutage(t *testing.T) {
	nc := hubtest.Broker(t).Connect()
	if got, want := expiries(t, nc), map[string]int{"early": 4, "late": 6}; !maps.Equal(got, want) {
		t.Errorf("connected: got %v, want %v", got, want)
	}
	nc.Close()
	if got := expiries(t, nc); len(got) > 0 {
		t.Errorf("disconnected: %v expired", got)
	}
}

func TestAHeartbeatIsJSONAndIsNotBufferedDuringAnOutage(t *testing.T) {
	hub := hubtest.Broker(t)
	nc := hub.Connect()
	sub, err := nc.SubscribeSync("beats")
	if err != nil {
		t.Fatal(err)
	}
	heartbeat.Send(nc, "beats", struct{ ID string }{"a"})
	if msg, err := sub.NextMsg(hubtest.Timeout); err != nil || string(msg.Data) != `{"ID":"a"}` {
		t.Fatalf("got %v, %v", msg, err)
	}
	hub.StopNode(0)
	hubtest.Eventually(t, "the connection is down", func() bool { return !nc.IsConnected() })
	heartbeat.Send(nc, "beats", struct{ ID string }{"a"})
	if sent := nc.Stats().OutMsgs; sent != 1 {
		t.Errorf("%d heartbeats were published, want only the first", sent)
	}
}
