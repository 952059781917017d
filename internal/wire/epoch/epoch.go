// Package epoch lets a party learn that the hub was restored, and say that it has handed back its results.
package epoch

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Current returns the hub's epoch, as of all input that was stored before the call. An empty party asks as the operator.
// A hub of release 0.1.0 has no epochs, and counts as never restored.
func Current(ctx context.Context, nc *nats.Conn, ns subject.Namespace, party string) (payload.Epoch, error) {
	to := ns.Query(party, string(rpc.Epoch))
	if party == "" {
		to = ns.Operator(string(rpc.Epoch))
	}
	current, err := rpc.Epoch.AskWithRetry(ctx, nc, to, struct{}{})
	if rpc.IsUnknown(err) {
		return payload.Epoch{}, nil
	}
	return current, err
}

// HandBack says that a party has handed back all of its results. Call it only once those are stored, since the hub then
// decides the party's agreements again. It is safe to repeat, and fails if id is not the current epoch.
func HandBack(ctx context.Context, nc *nats.Conn, ns subject.Namespace, party string, id uint64) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	data, err := json.Marshal(payload.HandBack{Epoch: id})
	if err != nil {
		return err
	}
	if _, err := runner.NewWriter(js, ns.Reinstate(party)).Append(ctx, data); err != nil {
		return err
	}
	current, err := Current(ctx, nc, ns, party)
	if err == nil && (current.ID != id || !current.HandedBack) {
		return fmt.Errorf("the hub is in epoch %d, and has not recorded that %s has handed back in epoch %d", current.ID, party,
			id)
	}
	return err
}
