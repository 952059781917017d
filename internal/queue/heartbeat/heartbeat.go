// Package heartbeat tracks which peers are alive, from the heartbeats that they publish. Nothing is stored,
// so a view can be wrong. That may waste work, and must never decide anything.
package heartbeat

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
)

const (
	// delayHeader says how long a heartbeat may wait on its sender's link.
	delayHeader = "Syn-Delay"
	// maxDelay bounds what is allowed for one link, and so how much later a dead peer behind it is replaced.
	maxDelay = 15 * time.Second
)

// delay allows for a somewhat longer wait than the link has lately had.
func delay(nc *nats.Conn) time.Duration { return min(link.Delay(nc)*3/2, maxDelay) }

// Send publishes a heartbeat, and returns its size. None is buffered during an outage, since the next one makes up for
// a lost one.
func Send[Beat any](nc *nats.Conn, subject string, beat Beat) int {
	data, err := json.Marshal(beat)
	if err != nil || !nc.IsConnected() {
		return 0
	}
	msg := &nats.Msg{Subject: subject, Data: data}
	if d := delay(nc); d > 0 {
		msg.Header = nats.Header{delayHeader: {d.Round(time.Millisecond).String()}}
	}
	_ = nc.PublishMsg(msg)
	return len(data)
}

// Peers holds the last heartbeat of each live peer. The zero value is empty.
type Peers[Beat any] struct {
	mu   sync.Mutex
	byID map[string]peer[Beat]
}

type peer[Beat any] struct {
	beat     Beat
	lastSeen time.Time
	delay    time.Duration
}

// Put records a heartbeat, and returns the peer's previous one.
func (p *Peers[Beat]) Put(id string, beat Beat) (previous Beat, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		p.byID = map[string]peer[Beat]{}
	}
	old, known := p.byID[id]
	p.byID[id] = peer[Beat]{beat, time.Now(), old.delay}
	return old.beat, known
}

// AllowDelay gives a peer as much more time as its heartbeat msg asks for, because it is behind a slow link.
func (p *Peers[Beat]) AllowDelay(id string, msg *nats.Msg) {
	asked, _ := time.ParseDuration(msg.Header.Get(delayHeader)) // zero without the header
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.byID[id]; ok {
		known.delay = min(asked, maxDelay)
		p.byID[id] = known
	}
}

// Remove forgets a peer that has left, and reports whether it was known.
func (p *Peers[Beat]) Remove(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.byID[id]
	delete(p.byID, id)
	return known
}

// Has reports whether a peer is alive.
func (p *Peers[Beat]) Has(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.byID[id]
	return known
}

// All yields the live peers' heartbeats. It holds the lock, so the loop must not call p.
func (p *Peers[Beat]) All() iter.Seq[Beat] {
	return func(yield func(Beat) bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, peer := range p.byID {
			if !yield(peer.beat) {
				return
			}
		}
	}
}

// Watch removes the peers that have been silent for timeout, plus the delays of their link and of this one, until ctx ends.
// After each interval it calls tick with those that it has just removed.
func (p *Peers[Beat]) Watch(ctx context.Context, nc *nats.Conn, interval, timeout time.Duration, tick func(expired []Beat)) {
	for last := time.Now(); retry.Sleep(ctx, interval); last = time.Now() {
		// If this process was frozen or disconnected, it has missed heartbeats through no fault of its peers.
		listening := time.Since(last) <= 2*interval && nc.IsConnected()
		tick(p.expire(listening, timeout+delay(nc)))
	}
}

func (p *Peers[Beat]) expire(listening bool, timeout time.Duration) (expired []Beat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, known := range p.byID {
		if !listening {
			p.byID[id] = peer[Beat]{known.beat, time.Now(), known.delay}
		} else if time.Since(known.lastSeen) > timeout+known.delay {
			expired = append(expired, known.beat)
			delete(p.byID, id)
		}
	}
	return expired
}
