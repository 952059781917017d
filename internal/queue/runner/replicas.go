package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	beatEvery = 250 * time.Millisecond
	// deadAfter is the silence after which a replica is replaced.
	deadAfter = 1500 * time.Millisecond
	// joinWait is how long a new replica waits for the others to answer.
	joinWait = 250 * time.Millisecond
)

// replicas elects a leader from heartbeats: the oldest replica leads, and each kind of work goes to the oldest one
// that takes it. A wrong view only wastes work, since a stale leader's commit is refused.
type replicas struct {
	nc      *nats.Conn
	subject string
	sub     *nats.Subscription
	others  heartbeat.Peers[replica]
	changed signal

	mu   sync.Mutex
	self replica // only Since changes
	// oldestExpired is the earliest Since of the replicas that have timed out.
	oldestExpired int64
	left          bool
	changedAt     time.Time
}

// A replica is the body of a heartbeat.
type replica struct {
	ID      string   `json:"id"`
	Since   int64    `json:"since"`
	Kinds   []string `json:"kinds,omitempty"`
	Leaving bool     `json:"leaving,omitzero"`
}

func (r *replica) olderThan(o replica) bool {
	return r.Since < o.Since || r.Since == o.Since && r.ID < o.ID
}

// fit is above zero if r takes a kind of work. A longer prefix fits better.
func (r *replica) fit(kind string) (best int) {
	for _, prefix := range r.Kinds {
		if strings.HasPrefix(kind, prefix) {
			best = max(best, len(prefix)+1)
		}
	}
	return best
}

func heartbeatSubject(q machine.Queue) string { return q.Subject("members") }

func join(nc *nats.Conn, q machine.Queue, kinds []string) (*replicas, error) {
	g := &replicas{nc: nc, subject: heartbeatSubject(q), oldestExpired: math.MaxInt64, changedAt: time.Now()}
	g.self = replica{ID: rand.Text(), Since: time.Now().UnixNano(), Kinds: kinds}

	// Asking before subscribing lets the server say at once that nobody is there.
	reply, err := link.Ask(context.Background(), nc, joinWait, g.subject, nil)
	if errors.Is(err, nats.ErrConnectionClosed) {
		return nil, err
	}
	var known []replica
	if err == nil && json.Unmarshal(reply.Data, &known) == nil {
		for _, other := range known {
			g.others.Put(other.ID, other)
			g.self.Since = max(g.self.Since, other.Since+1) // a slow clock must not make a new replica the oldest
		}
	}
	if g.sub, err = nc.Subscribe(g.subject, g.receive); err != nil {
		return nil, err
	}
	heartbeat.Send(nc, g.subject, g.self)
	return g, nil
}

func (g *replicas) receive(msg *nats.Msg) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var other replica
	switch {
	case g.left: // an answer now would look like a return
	case msg.Reply != "":
		heartbeat.Send(g.nc, msg.Reply, slices.AppendSeq([]replica{g.self}, g.others.All()))
	case json.Unmarshal(msg.Data, &other) != nil || other.ID == g.self.ID:
	case other.Leaving:
		if g.others.Remove(other.ID) {
			g.noteChange()
		}
	default:
		previous, known := g.others.Put(other.ID, other)
		g.others.AllowDelay(other.ID, msg)
		if !known {
			heartbeat.Send(g.nc, g.subject, g.self)
		}
		if !known || previous.Since != other.Since {
			g.noteChange()
		}
	}
}

// noteChange needs the lock.
func (g *replicas) noteChange() {
	g.changedAt = time.Now()
	g.changed.raise()
}

// steadyFor reports whether no replica has come or gone for so long.
func (g *replicas) steadyFor(d time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.changedAt) > d
}

func (g *replicas) run(ctx context.Context) {
	g.others.Watch(ctx, g.nc, beatEvery, deadAfter, func(expired []replica) {
		g.mu.Lock()
		defer g.mu.Unlock()
		heartbeat.Send(g.nc, g.subject, g.self)
		for _, other := range expired {
			g.oldestExpired = min(g.oldestExpired, other.Since)
			g.noteChange()
		}
	})
}

// outrankExpired makes this replica older than those that have timed out, so that they return as standbys.
// It is called after a commit, because a replica that is cut off also sees the others time out, but cannot commit.
func (g *replicas) outrankExpired() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.oldestExpired <= g.self.Since && g.oldest() {
		g.self.Since = g.oldestExpired - 1
		heartbeat.Send(g.nc, g.subject, g.self)
	}
}

func (g *replicas) leave() {
	g.mu.Lock()
	g.left = true
	g.mu.Unlock()
	_ = g.sub.Unsubscribe() // fails only if the connection is closed already
	heartbeat.Send(g.nc, g.subject, replica{ID: g.self.ID, Leaving: true})
	if g.nc.IsConnected() {
		_ = g.nc.FlushTimeout(joinWait + min(link.Delay(g.nc), requestTimeout)) // otherwise the others notice the silence
	}
}

func (g *replicas) isLeader() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.oldest()
}

func (g *replicas) oldest() bool {
	for other := range g.others.All() {
		if other.olderThan(g.self) {
			return false
		}
	}
	return true
}

// awaitRole returns once this replica is the leader or, if leader is false, a standby. It also returns when ctx ends.
func (g *replicas) awaitRole(ctx context.Context, leader bool) {
	for changed := g.changed.next(); g.isLeader() != leader; changed = g.changed.next() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// assigned reports whether this replica is the one that does a kind of work.
func (g *replicas) assigned(kind string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	own := g.self.fit(kind)
	for other := range g.others.All() {
		if fit := other.fit(kind); fit > own || fit == own && other.olderThan(g.self) {
			return false
		}
	}
	return own > 0
}

// anyTakes reports whether one live replica takes all of these kinds of work.
func (g *replicas) anyTakes(kinds []string) bool {
	takesAll := func(r *replica) bool {
		return !slices.ContainsFunc(kinds, func(kind string) bool { return r.fit(kind) == 0 })
	}
	for other := range g.others.All() {
		if takesAll(&other) {
			return true
		}
	}
	return takesAll(&g.self)
}

// Running reports whether some replica of q answers now.
func Running(nc *nats.Conn, q machine.Queue) bool {
	_, err := link.Ask(context.Background(), nc, requestTimeout, heartbeatSubject(q), nil)
	return err == nil
}
