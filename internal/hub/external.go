package hub

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/inventory"
)

const (
	clusterReplicas                     = 3
	probeWait                           = 2 * time.Second
	errNotClustered jetstream.ErrorCode = 10010

	// usualStreamBytes is for an account that demands a size for each stream, and sets no bound.
	usualStreamBytes = 1 << 30
	// shares of an account's storage are enough for the hub and 15 parties, or 8 that also run processes.
	shares = 64
	// MinStreamBytes holds a few of the largest messages. With less, a machine could not even commit.
	MinStreamBytes = 4 << 20
)

// DefaultReplicas outlasts the loss of one server, where JetStream runs in a cluster.
// A cluster's name does not show that: a standalone leaf node reports its own name as one.
func DefaultReplicas(nc *nats.Conn) int {
	if nc.ConnectedClusterName() == "" {
		return 1
	}
	// No call asks whether JetStream is clustered. This one names no real stream, and only a standalone server refuses it so.
	msg, err := nc.Request(jetstream.DefaultAPIPrefix+"STREAM.LEADER.STEPDOWN._synservice_probe", nil, probeWait)
	var reply struct {
		Error jetstream.APIError `json:"error"`
	}
	if err == nil && json.Unmarshal(msg.Data, &reply) == nil && reply.Error.ErrorCode == errNotClustered {
		return 1
	}
	return clusterReplicas
}

// DefaultMaxBytes returns a size for each stream that the account's limits allow, or 0 if it needs none.
// The server reserves that size at once, so one stream must not take all that there is.
// It is 0 too if JetStream does not answer, which the first use of a stream then reports.
func DefaultMaxBytes(ctx context.Context, nc *nats.Conn, replicas int) int64 {
	js, err := jetstream.New(nc)
	if err != nil {
		return 0
	}
	var account *jetstream.AccountInfo
	if err := inventory.Insist(ctx, nc, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, probeWait)
		defer cancel()
		account, err = js.AccountInfo(ctx)
		return err
	}); err != nil {
		return 0
	}
	limits, copies := account.Limits, int64(replicas)
	if tier, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok { // a tier counts a stream once
		limits, copies = tier.Limits, 1
	}
	if !limits.MaxBytesRequired {
		return 0
	}
	size := int64(usualStreamBytes)
	if limits.MaxStore > 0 {
		size = max(limits.MaxStore/copies/shares, MinStreamBytes)
	}
	if limits.StoreMaxStreamBytes > 0 {
		size = min(size, limits.StoreMaxStreamBytes)
	}
	return size
}
