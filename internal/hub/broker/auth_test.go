package broker

import (
	"log/slog"
	"sync"
	"sync/atomic"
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
	config := Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Registry: r, Logger: slog.New(slog.DiscardHandler)}
	b, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b, r, key
}

// asJWT logs in as a client does that takes the file for a .creds file.
func asJWT(key *keys.Secret) nats.Option {
	return nats.UserJWT(func() (string, error) { return "unused", nil }, key.SignNonce)
}

// duringReloads repeats each piece of work, all at once, while the broker is reloaded many times.
func duringReloads(t *testing.T, b *Broker, work ...func() error) {
	var clients sync.WaitGroup
	var reloaded atomic.Bool
	defer clients.Wait()
	defer reloaded.Store(true)
	for _, do := range work {
		clients.Go(func() {
			for !reloaded.Load() {
				if err := do(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 300 {
		if err := b.reload(b.registry); err != nil {
			t.Fatal(err)
		}
	}
}

// The race detector has the most to check here.
func TestTheHubMayPublishDuringAReload(t *testing.T) {
	b, _, _ := startWithMember(t)
	duringReloads(t, b, func() error {
		for range 1000 {
			_ = b.Conn.Publish("unheard", nil) // the flush reports a lost connection
		}
		return b.Conn.FlushTimeout(time.Minute)
	})
}

// NATS itself closes only the connections that have named their key, which a client that sends a JWT does not.
func TestALowerLimitClosesOnlyTheSurplusOfAMembersConnections(t *testing.T) {
	b, r, key := startWithMember(t)
	var all []*nats.Conn
	for range 4 {
		nc, err := nats.Connect(b.URL(), asJWT(key), nats.NoReconnect())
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
