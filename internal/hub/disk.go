package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/queue/machine"
)

// diskCheck is how often a hub whose disk has failed checks whether it can write again.
const diskCheck = time.Second

// storeFailed is the reply by which JetStream refuses a write.
const storeFailed = `{"error":{"code":503,"err_code":10077,"description":%q}}`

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
	if err := h.refuseInput(b, "the hub's disk is full or broken"); err != nil {
		return err
	}
	for retry.Sleep(ctx, diskCheck) {
		if broker.CheckWritable(h.Broker.Dir) == nil {
			h.Logger.Info("the disk takes writes again; restarting the broker")
			return errRestart
		}
	}
	return nil
}

// watchFiles stops all storing once the outcome log or the hub's journal is damaged. The hub stays up, to report that.
func (h *hub) watchFiles(ctx context.Context, b *broker.Broker) error {
	damage := h.Broker.Folder().Watch(ctx, h.Logger, func(streams int) { h.damaged.Store(int64(streams)) })
	if damage == nil {
		return nil
	}
	if err := b.StopStoring(); err != nil {
		return errors.Join(damage, err)
	}
	if err := h.refuseInput(b, "the hub's store is damaged"); err != nil {
		return errors.Join(damage, err)
	}
	// /readyz needs no credentials, so it leaves out the paths.
	h.diskErr.Store(new(fmt.Errorf("%w, so nothing is acknowledged; the hub's log names the way out", machine.ErrDamaged)))
	h.Logger.Error("nothing more is acknowledged", "error", damage, "hint", hint.Of(damage))
	return nil
}

// refuseInput answers in the broker's place, which is silent when it cannot store. In a cluster, the other nodes take the write.
func (h *hub) refuseInput(b *broker.Broker, reason string) error {
	if h.Broker.ClusterListen != "" {
		return nil
	}
	ns, reply := h.Service.Namespace, fmt.Appendf(nil, storeFailed, reason)
	inputs := slices.Concat(ns.HubQueue(0).Subjects, ns.PartyQueue("*", 0).Subjects, ns.EngineQueue("*", 0).Subjects)
	for _, subject := range append(inputs, machine.Queue{Name: "*"}.Self()) {
		if _, err := b.Conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(reply) }); err != nil {
			return err
		}
	}
	return nil
}
