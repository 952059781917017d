// Package admission is the gate between parties and the streams that they write to. The embedded broker diverts their
// input to it, and it stores that input under its own subject and passes JetStream's reply on.
//
// Each subject names one sender and one stream, and has a lane: a bounded queue with one write in flight. So a stream
// takes its senders' writes in turn, however much one of them offers. What the gate stores is plain input, which a
// reader of any release understands, unless many senders share a write.
package admission

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// laneBytes bounds one lane's queue. It holds a burst of 100,000 single outcomes.
	laneBytes = 32 << 20
	// gateBytes bounds all queues together. Once half of it is taken, a lane gets only shortLaneBytes, so that the rest
	// stays free for senders that wait for their replies.
	gateBytes      = 192 << 20
	shortLaneBytes = 2 << 20
	// messageOverhead and laneOverhead are about the memory that each takes, besides the bytes that were sent.
	messageOverhead = 192
	laneOverhead    = 16 << 10
	// intakes is the number of connections on which input arrives, chosen by a hash of its subject. A flood can back up
	// in one of them before it reaches its lane, and then delays only the few subjects that share it.
	intakes = 32
	// pendingBytes bounds what an intake has received and not yet put into a lane.
	pendingBytes = 64 << 20
	// maxSubject is longer than any valid subject, and keeps the gate's own publishes within the server's control line.
	maxSubject = 1024

	// storePrefix is mapped away by the broker, so that a write of the gate is not diverted again.
	storePrefix = "_gate.store."
)

// A Gate admits the input of one broker's clients.
type Gate struct {
	ns      subject.Namespace
	prefix  string // of diverted subjects. It is this gate's own, so input stays on the node that has received it
	log     *slog.Logger
	nc      *nats.Conn // for the gate's own writes and queries
	intakes []*nats.Conn
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	rates   rates
	cursors cursors
	sharing sharing
	refused atomic.Uint64

	// admitting ends when a stop begins, and ctx when the stop gives up on what waits.
	admitting     context.Context
	stopAdmitting context.CancelFunc
	refusedAtStop atomic.Uint64

	mu          sync.Mutex
	unannounced map[string]int   // messages without a reply subject that a stop has refused, by subject
	lanes       map[string]*lane // by subject
	bytes       int
}

// New returns a gate that takes no input before [Gate.Start].
func New(ns subject.Namespace, log *slog.Logger) *Gate {
	g := &Gate{ns: ns, prefix: "_gate." + rand.Text()[:12] + ".", log: log, lanes: map[string]*lane{}}
	g.cursors.byName = map[string]*cursor{}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.admitting, g.stopAdmitting = context.WithCancel(g.ctx)
	g.unannounced = map[string]int{}
	return g
}

// Mappings returns the subject mappings that the hub's account needs, by source.
// The server applies them to the service imports of parties' accounts too.
func (g *Gate) Mappings() map[string]string {
	mappings := map[string]string{}
	for _, k := range kinds {
		subjects := g.ns.String() + "." + string(k) + ".>"
		mappings[subjects] = fmt.Sprintf("%s{{partition(%d)}}.%s", g.prefix, intakes, subjects)
		mappings[storePrefix+subjects] = subjects
	}
	return mappings
}

// Start returns once the gate takes input. connect returns a new connection to its own broker, with the hub's rights.
func (g *Gate) Start(connect func() (*nats.Conn, error)) (err error) {
	if g.nc, err = connect(); err != nil {
		return err
	}
	g.cursors.nc = g.nc
	for n := range intakes {
		nc, err := connect()
		if err != nil {
			return err
		}
		g.intakes = append(g.intakes, nc)
		if err := g.receive(nc, fmt.Sprintf("%s%d.", g.prefix, n)); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gate) receive(nc *nats.Conn, prefix string) error {
	nc.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrSlowConsumer) {
			g.log.Warn("input arrives faster than it can be refused, and some is dropped without a reply")
		}
	})
	sub, err := nc.Subscribe(prefix+">", func(msg *nats.Msg) {
		msg.Subject = strings.TrimPrefix(msg.Subject, prefix)
		g.enqueue(msg)
	})
	if err != nil {
		return err
	}
	if err := sub.SetPendingLimits(-1, pendingBytes); err != nil {
		return err
	}
	return nc.Flush()
}

// Stats are what an operator watches of a gate.
type Stats struct {
	WaitingBytes int
	// Refused counts the messages that a full queue or a party's rate has kept out.
	Refused uint64
}

// Stats returns the current values.
func (g *Gate) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return Stats{WaitingBytes: g.bytes - len(g.lanes)*laneOverhead, Refused: g.refused.Load()}
}

// enqueue runs for the messages of several senders in turn, so it never waits.
func (g *Gate) enqueue(msg *nats.Msg) {
	if len(msg.Subject) > maxSubject {
		respond(msg, noResponders)
		return
	}
	l, queued := g.tryEnqueue(msg)
	switch {
	case queued:
	case g.admitting.Err() != nil:
		g.refuseAtStop(msg)
	default:
		g.refuseOverflow(l, msg)
	}
}

// tryEnqueue returns a nil lane if there is no room for another.
func (g *Gate) tryEnqueue(msg *nats.Msg) (l *lane, queued bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size := memoryOf(msg)
	l = g.lanes[msg.Subject]
	if g.bytes+size > gateBytes || g.admitting.Err() != nil {
		return l, false
	}
	if l == nil {
		l = newLane(g, msg.Subject)
		g.lanes[msg.Subject] = l
		g.bytes += laneOverhead
		g.running.Go(l.run)
	}
	limit := laneBytes
	if g.bytes > gateBytes/2 {
		limit = shortLaneBytes
	}
	if l.bytes+size > limit {
		return l, false
	}
	g.bytes += size
	l.push(msg, size)
	return l, true
}

func memoryOf(msg *nats.Msg) int { return msg.Size() + messageOverhead }
