package broker

import (
	"math"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	isolationCheck = 250 * time.Millisecond
	// minConnectionAge lets a client finish connecting, and keeps one that knows no other node from reconnecting in a tight loop.
	minConnectionAge = time.Second
)

// disconnectWhileIsolated disconnects the clients of a node that reaches no other, so that they try the others.
// Such a node can store nothing but still answers pings, so its clients would otherwise wait out the whole partition.
func (b *Broker) disconnectWhileIsolated() {
	for joined := false; b.server.Running(); time.Sleep(isolationCheck) {
		if b.server.NumRemotes() > 0 {
			joined = true
			continue
		}
		conns, err := b.server.Connz(&server.ConnzOptions{Limit: math.MaxInt32})
		if err != nil || !b.server.Running() {
			continue
		}
		if joined {
			b.log.log.Warn("this node reaches no other, and sends its clients away until it does")
			joined = false
		}
		for _, c := range conns.Conns {
			// A connection inside the process has no port, and nowhere else to go.
			if c.Port != 0 && time.Since(c.Start) > minConnectionAge {
				_ = b.server.DisconnectClientByID(c.Cid) // fails only if it has left already
			}
		}
	}
}
