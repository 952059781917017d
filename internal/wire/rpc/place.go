package rpc

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	probeWait = 2 * time.Second
	// placeWait outlasts the change of leaders in a cluster.
	placeWait = 20 * time.Second
)

// Place learns how many servers hold a party's queue. Only the first start, when there is no journal, needs the service.
func Place(ctx context.Context, js jetstream.JetStream, journal, query string, request MailboxRequest) (replicas int, err error) {
	nc := js.Conn()
	for start := time.Now(); ; {
		probe, cancel := context.WithTimeout(ctx, probeWait)
		stream, err := js.Stream(probe, journal)
		cancel()
		clustered := nc.ConnectedClusterName() != ""
		if err == nil {
			return stream.CachedInfo().Config.Replicas, nil
		} else if enabled, _ := nc.ConnectedServerJetStream(); !enabled && !clustered && nc.IsConnected() {
			return 0, NoService(Address(nc))
		}
		placement, err := Mailbox.Insist(ctx, nc, query, request)
		if err == nil || IsFinal(err) || !clustered || ctx.Err() != nil || time.Since(start) > placeWait {
			return placement.Replicas, err
		}
	}
}
