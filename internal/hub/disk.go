package hub

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/queue/machine"
)

// diskCheck is how often a hub whose disk has failed checks whether it can write again.
const diskCheck = time.Second

// storeFailed is the reply by which JetStream refuses a write.
const storeFailed = `{"error":{"code":503,"err_code":10077,"description":"the hub's disk is full or broken"}}`

// watchDisk restarts a broker whose write has failed, once there is room again. Until then it can still be read.
func (h *hub) watchDisk(ctx context.Context, b *broker.Broker) error {
	select {
	case err := <-b.Unwritable():
		err = fmt.Errorf("the disk is full or broken, so nothing is acknowledged: %w", err)
		h.diskErr.Store(&err)
		h.Logger.Error("free some space, and work goes on by itself", "data", h.Broker.Dir, "error", err)
	case <-ctx.Done():
		return nil
	}
	// The broker does not answer a failed write, so answer in its place. In a cluster, the other nodes take the write.
	if ns := h.Service.Namespace; h.Broker.ClusterListen == "" {
		inputs := slices.Concat(ns.HubQueue(0).Subjects, ns.PartyQueue("*", 0).Subjects, ns.EngineQueue("*", 0).Subjects)
		for _, subject := range append(inputs, machine.Queue{Name: "*"}.Self()) {
			if _, err := b.Conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond([]byte(storeFailed)) }); err != nil {
				return err
			}
		}
	}
	for retry.Sleep(ctx, diskCheck) {
		if broker.CheckWritable(h.Broker.Dir) == nil {
			h.Logger.Info("the disk takes writes again; restarting the broker")
			return errRestart
		}
	}
	return nil
}
