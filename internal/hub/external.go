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

	// defaultStreamBytes is for an account that demands a size for each stream, and does not limit its storage.
	defaultStreamBytes = 1 << 30
	// plannedStreams share an account's storage equally: enough for the hub and 15 parties, or 8 that also run processes.
	plannedStreams = 64
	// MinStreamBytes holds a few of the largest messages. With less, a machine could not even commit.
	MinStreamBytes = 4 << 20
)

// DefaultReplicas returns 3 if JetStream runs in a cluster, which survives the loss of one server, and otherwise 1.
func DefaultReplicas(nc *nats.Conn) int {
	if nc.ConnectedClusterName() == "" {
		return 1
	}
	// A cluster name is no proof, since a standalone leaf node reports its own name as one, and the API has no request for
	// this question. So ask a stream that does not exist to step down: only a standalone server answers errNotClustered.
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
	js, _ := jetstream.New(nc) // fails only for a bad option
	var account *jetstream.AccountInfo
	err := inventory.Retry(ctx, nc, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, probeWait)
		defer cancel()
		account, err = js.AccountInfo(ctx)
		return err
	})
	if err != nil {
		return 0
	}
	limits, copies := account.Limits, int64(replicas)
	if tier, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok { // a tier counts a stream once
		limits, copies = tier.Limits, 1
	}
	if !limits.MaxBytesRequired {
		return 0
	}
	size := int64(defaultStreamBytes)
	if limits.MaxStore > 0 {
		size = max(limits.MaxStore/copies/plannedStreams, MinStreamBytes)
	}
	if limits.StoreMaxStreamBytes > 0 {
		size = min(size, limits.StoreMaxStreamBytes)
	}
	return size
}
