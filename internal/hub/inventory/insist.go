package inventory

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	electionWait = 30 * time.Second
	// callTimeout gives up on a request that a server without a leader has swallowed.
	callTimeout                     = 2 * time.Second
	errNoPeers  jetstream.ErrorCode = 10005
)

// Insist repeats a call to JetStream through an election, during which a cluster stays silent or has no peers.
func Insist(ctx context.Context, nc *nats.Conn, call func(context.Context) error) error {
	if nc.ConnectedClusterName() == "" {
		return call(ctx)
	}
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(limited)
		cancel()
		refusal, answered := errors.AsType[*jetstream.APIError](err)
		passing := !answered || refusal.Code == http.StatusServiceUnavailable || refusal.ErrorCode == errNoPeers
		if err == nil || !passing || ctx.Err() != nil || time.Since(start) > electionWait {
			return err
		}
	}
}
