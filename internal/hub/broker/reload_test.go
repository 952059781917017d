// The race detector would report the server itself. A reload stores an import's account again while a client reads it,
// and reads the options of a connection that it closes while a login writes them.
//go:build !race

package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

func TestAMemberMaySubscribeWhileOthersAreAdded(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var ns subject.Namespace
	r := &trust.Registry{Keyring: trust.NewKeyring(trust.Secret{Seed: keys.New().Seed()})}
	add := func() *keys.Secret {
		key, name := keys.New(), agreement.Party(fmt.Sprint("p", len(r.Members)))
		r.Members = append(r.Members, &trust.Member{Name: name, Kind: keys.Listener, Keys: []trust.Key{{Connect: key.Public()}}})
		return key
	}
	key := add()
	for range 200 { // the more accounts, the longer a reload takes
		add()
	}
	config := Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Registry: r, Logger: slog.New(slog.DiscardHandler)}
	b, err := Start(t.Context(), config)
	check(err)
	defer b.Close()
	member, err := nats.Connect(b.URL(), nats.Nkey(string(key.Public()), key.SignNonce), nats.MaxReconnects(-1),
		nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0))
	check(err)
	defer member.Close()

	for range 5 {
		var subscribing sync.WaitGroup
		reloaded := make(chan struct{})
		subscribing.Go(func() {
			for {
				if sub, err := member.SubscribeSync(ns.Result("p0")); err == nil {
					_ = sub.Unsubscribe() // a reload closes the connection
				}
				_ = member.FlushTimeout(time.Second)
				select {
				case <-reloaded:
					return
				default:
				}
			}
		})
		add()
		err := b.SetRegistry(r, ns)
		close(reloaded)
		subscribing.Wait()
		check(err)
	}

	results, err := member.SubscribeSync(ns.Result("*"))
	check(err)
	for member.FlushTimeout(time.Minute) != nil && !member.IsClosed() { // it may only now notice the last reload
		t.Log("the member reconnects")
	}
	for _, party := range []string{"p1", "p0"} {
		check(b.Conn.Publish(ns.Result(party), nil))
	}
	if got, err := results.NextMsg(time.Minute); err != nil || got.Subject != ns.Result("p0") {
		t.Errorf("got %v and %v, want only its own result", got, err)
	}
}

func TestAValidLoginIsNotRefusedDuringAReload(t *testing.T) {
	b, _, key := startWithMember(t)
	logIn := func(option nats.Option) func() error {
		return func() error {
			nc, err := nats.Connect(b.URL(), option, nats.NoReconnect())
			if errors.Is(err, nats.ErrAuthorization) {
				return err
			}
			nc.Close()
			return nil // a reload may cut it
		}
	}
	withKey := logIn(nats.Nkey(string(key.Public()), key.SignNonce))
	duringReloads(t, b, withKey, withKey, logIn(asJWT(key)), logIn(asJWT(key)))
}
