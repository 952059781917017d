package rpc

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/wire/payload"
)

const probeWait = 2 * time.Second

// placing outlasts the change of leaders in a cluster.
var placing = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 20 * time.Second}

// Place learns how many servers hold a party's queue. Only the first start, when there is no journal, needs the service.
func Place(ctx context.Context, js jetstream.JetStream, journal, query string, request payload.MailboxRequest) (replicas int, err error) {
	nc := js.Conn()
	err = placing.Do(ctx, func() error {
		probe, cancel := context.WithTimeout(ctx, probeWait)
		stream, err := js.Stream(probe, journal)
		cancel()
		clustered := nc.ConnectedClusterName() != ""
		if err == nil {
			replicas = stream.CachedInfo().Config.Replicas
			return nil
		}
		if enabled, _ := nc.ConnectedServerJetStream(); !enabled && !clustered && nc.IsConnected() {
			return retry.Permanent(NoService(Address(nc)))
		}
		placement, err := Mailbox.Insist(ctx, nc, query, request)
		replicas = placement.Replicas
		if IsFinal(err) || !clustered {
			return retry.Permanent(err)
		}
		return err
	})
	return replicas, err
}
