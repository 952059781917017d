package broker

import (
	"math"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	aloneCheck = 250 * time.Millisecond
	// shortestStay lets a client finish connecting, and keeps one that knows no other node from spinning.
	shortestStay = time.Second
)

// shedClients disconnects the clients of a node that reaches no other, so that they try the rest of the cluster.
// Such a node can store nothing, and yet it answers pings: left alone, its clients would wait out the whole partition.
func (b *Broker) shedClients() {
	for joined := false; b.server.Running(); time.Sleep(aloneCheck) {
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
			if c.Port != 0 && time.Since(c.Start) > shortestStay {
				_ = b.server.DisconnectClientByID(c.Cid) // fails only if it has left already
			}
		}
	}
}
