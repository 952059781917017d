package broker

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// startWithMember starts a broker with one member, and returns that member's key.
func startWithMember(t *testing.T) (*Broker, *trust.Registry, *keys.Secret) {
	t.Helper()
	key := keys.New()
	r := &trust.Registry{Keyring: trust.NewKeyring(trust.Secret{Seed: keys.New().Seed()})}
	r.Members = []*trust.Member{{Name: "erp", Kind: keys.Listener, Keys: []trust.Key{{Connect: key.Public()}}}}
	b, err := Start(t.Context(), Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Registry: r, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b, r, key
}

// The race detector is this test's main check.
func TestTheHubMayPublishDuringAReload(t *testing.T) {
	b, r, _ := startWithMember(t)
	var publishing sync.WaitGroup
	reloaded := make(chan struct{})
	publishing.Go(func() {
		for {
			for range 1000 {
				_ = b.Conn.Publish("unheard", nil) // the flush reports a lost connection
			}
			if err := b.Conn.FlushTimeout(time.Minute); err != nil {
				t.Error(err)
				return
			}
			select {
			case <-reloaded:
				return
			default:
			}
		}
	})
	for range 200 {
		if err := b.reload(r); err != nil {
			t.Error(err)
			break
		}
	}
	close(reloaded)
	publishing.Wait()
	if n := b.Conn.Stats().Reconnects; n > 0 {
		t.Errorf("the hub's own connection was lost %d times", n)
	}
}

// NATS itself closes only the connections that have named their key, which a client that sends a JWT does not.
func TestALowerLimitClosesOnlyTheSurplusOfAMembersConnections(t *testing.T) {
	b, r, key := startWithMember(t)
	var all []*nats.Conn
	for range 4 {
		nc, err := nats.Connect(b.URL(), nats.UserJWT(func() (string, error) { return "unused", nil }, key.SignNonce), nats.NoReconnect())
		if err != nil {
			t.Fatal(err)
		}
		defer nc.Close()
		all = append(all, nc)
	}
	for _, limit := range []int{4, 2} {
		r.Members[0].Limits.Connections = limit
		if err := b.SetRegistry(r, b.ns); err != nil {
			t.Fatal(err)
		}
		open := 0
		for _, nc := range all {
			if nc.FlushTimeout(time.Minute) == nil {
				open++
			}
		}
		if open != limit {
			t.Errorf("%d connections are open under a limit of %d", open, limit)
		}
	}
}
