package admission

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// drainTimeout bounds how long a clean stop goes on storing input.
	drainTimeout = 3 * time.Second
	// flushTimeout bounds each wait for the gate's own broker during a stop.
	flushTimeout = time.Second

	stopping = "the hub is stopping"
)

var stoppingReply = throttledReply(stopping, faultWait)

// Drain refuses new input, and stores what waits, for a few seconds at most. [Gate.Close] must follow.
// It acknowledges writes, so it is not for a broker whose store is damaged.
func (g *Gate) Drain() {
	g.refuseNewInput()
	timeout := time.AfterFunc(drainTimeout, g.stop)
	defer timeout.Stop()
	g.running.Wait()
}

// Close refuses the input that still waits. None of it has been acknowledged.
func (g *Gate) Close() {
	g.refuseNewInput()
	g.stop()
	g.running.Wait()
	g.closeIntakes()
	for _, l := range g.lanes { // which no longer change
		for _, msg := range l.waiting {
			g.refuseAtStop(msg)
		}
		l.waiting = nil
		l.summarise()
	}
	g.announceUnstored()
	if g.nc != nil {
		_ = g.nc.FlushTimeout(flushTimeout) // the log has the number in any case
		g.nc.Close()
	}
}

func (g *Gate) refuseNewInput() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopAdmitting()
}

// closeIntakes first lets each intake refuse what the broker has sent to it.
func (g *Gate) closeIntakes() {
	var closing sync.WaitGroup
	for _, nc := range g.intakes {
		closing.Go(func() {
			defer nc.Close()
			ctx, handled := context.WithTimeout(context.Background(), flushTimeout)
			defer handled()
			if nc.FlushWithContext(ctx) == nil && nc.Barrier(handled) == nil {
				<-ctx.Done()
			}
		})
	}
	closing.Wait()
}

// refuseAtStop only counts a message that has no reply subject, since naming each would prolong the stop.
func (g *Gate) refuseAtStop(msg *nats.Msg) {
	g.refusedAtStop.Add(1)
	if msg.Reply != "" {
		_ = g.nc.Publish(msg.Reply, stoppingReply.data) // not on its intake, which may be closed
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unannounced[msg.Subject]++
}

func (g *Gate) announceUnstored() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for subject, n := range g.unannounced {
		message := fmt.Sprintf("%d messages on %s are not stored, since %s", n, subject, stopping)
		g.announce(parseRoute(g.ns, subject).sender, "", message, faultWait)
	}
	clear(g.unannounced)
	if n := g.refusedAtStop.Swap(0); n > 0 {
		g.log.Warn("input was refused because the hub is stopping; its senders must send it again", "messages", n)
	}
}
