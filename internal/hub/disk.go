package hub

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/queue/machine"
)

// roomCheck is how often a hub whose disk has failed looks whether it can write again.
const roomCheck = time.Second

// storeFailed is JetStream's form of a refused write.
const storeFailed = `{"error":{"code":503,"err_code":10077,"description":"the hub's disk is full or broken"}}`

// watchDisk restarts a broker whose write has failed, once there is room again. Until then it can still be read.
func (h *hub) watchDisk(ctx context.Context, b *broker.Broker, nc *nats.Conn) error {
	select {
	case err := <-b.Unwritable():
		err = fmt.Errorf("the disk is full or broken, so nothing is acknowledged: %w", err)
		h.fault.Store(&err)
		h.Logger.Error("free some space, and work goes on by itself", "data", h.Broker.Dir, "error", err)
	case <-ctx.Done():
		return nil
	}
	// The broker answers a write that has failed with silence. In a cluster, the other nodes take it.
	if ns := h.Service.Namespace; h.Broker.ClusterListen == "" {
		inputs := slices.Concat(ns.HubQueue(0).Subjects, ns.PartyQueue("*", 0).Subjects, ns.EngineQueue("*", 0).Subjects)
		for _, subject := range append(inputs, machine.Queue{Name: "*"}.Self()) {
			if _, err := nc.Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond([]byte(storeFailed)) }); err != nil {
				return err
			}
		}
	}
	for {
		select {
		case <-time.After(roomCheck):
		case <-ctx.Done():
			return nil
		}
		if broker.CheckRoom(h.Broker.Dir) == nil {
			h.Logger.Info("the disk takes writes again; restarting the broker")
			return errRestart
		}
	}
}
