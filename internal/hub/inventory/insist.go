package inventory

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
)

const (
	// callTimeout gives up on a request that a server without a leader has swallowed.
	callTimeout                     = 2 * time.Second
	errNoPeers  jetstream.ErrorCode = 10005
)

var election = retry.Policy{MaxPause: 100 * time.Millisecond, Timeout: 30 * time.Second}

// Insist repeats a call to JetStream through an election, during which a cluster stays silent or has no peers.
func Insist(ctx context.Context, nc *nats.Conn, call func(context.Context) error) error {
	if nc.ConnectedClusterName() == "" {
		return call(ctx)
	}
	return election.Do(ctx, func() error {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := call(limited)
		refusal, answered := errors.AsType[*jetstream.APIError](err)
		if answered && refusal.Code != http.StatusServiceUnavailable && refusal.ErrorCode != errNoPeers {
			return retry.Permanent(err)
		}
		return err
	})
}
