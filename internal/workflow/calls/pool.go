package calls

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A Pool is an engine's view of its party's live workers.
type Pool struct {
	nc   *nats.Conn
	sub  *nats.Subscription
	grew func()

	mu      sync.Mutex
	workers map[string]*member
	changed chan struct{} // closed when a slot may have come free
}

type member struct {
	beat
	heard time.Time
	busy  int
}

func (m *member) alive() bool { return m.Slots > 0 && time.Since(m.heard) < deadAfter }

func (m *member) has(handlers []string) bool {
	return m.alive() && (slices.Contains(m.Handlers, Any) || !slices.ContainsFunc(handlers, func(name string) bool { return !slices.Contains(m.Handlers, name) }))
}

// NewPool listens for workers. grew is called when one has come.
func NewPool(nc *nats.Conn, q runner.Queue, grew func()) (p *Pool, err error) {
	p = &Pool{nc: nc, grew: grew, workers: map[string]*member{}, changed: make(chan struct{})}
	if p.sub, err = nc.Subscribe(beats(q), p.hear); err != nil {
		return nil, err
	}
	return p, nc.Publish(beats(q)+".ask", nil)
}

// Close stops listening.
func (p *Pool) Close() { _ = p.sub.Unsubscribe() } // fails only if the connection is closed already

func (p *Pool) hear(msg *nats.Msg) {
	var b beat
	if json.Unmarshal(msg.Data, &b) != nil {
		return
	}
	p.mu.Lock()
	maps.DeleteFunc(p.workers, func(_ string, m *member) bool { return !m.alive() && m.busy == 0 })
	m := p.workers[b.Inbox]
	if m == nil {
		m = &member{}
		p.workers[b.Inbox] = m
	}
	was := m.alive()
	m.beat, m.heard = b, time.Now()
	changed := was != m.alive()
	if changed {
		p.signal()
	}
	p.mu.Unlock()
	if changed {
		p.grew()
	}
}

func (p *Pool) signal() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// A Capacity is what some workers can do now.
type Capacity struct{ Workers, Slots, Busy int }

// Capacity counts the live workers that have all of these handlers.
func (p *Pool) Capacity(handlers ...string) (c Capacity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.workers {
		if m.has(handlers) {
			c = Capacity{c.Workers + 1, c.Slots + m.Slots, c.Busy + m.busy}
		}
	}
	return c
}

// Handlers lists those that live workers have.
func (p *Pool) Handlers() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.workers {
		if m.alive() {
			names = append(names, m.Handlers...)
		}
	}
	return names
}

// ErrGone means that a job has no worker any more.
var ErrGone = errors.New("its worker has gone")

// acquire waits for the least busy worker that can take an order.
func (p *Pool) acquire(ctx context.Context, handlers []string) (*member, error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		var best *member
		some := false
		for _, m := range p.workers {
			some = some || m.has(handlers)
			if m.has(handlers) && m.busy < m.Slots && (best == nil || m.busy*best.Slots < best.busy*m.Slots) {
				best = m
			}
		}
		if best != nil {
			best.busy++
		}
		changed := p.changed
		p.mu.Unlock()
		if best != nil {
			return best, nil
		} else if !some {
			return nil, ErrGone
		}
		select {
		case <-changed:
		case <-time.After(deadAfter):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// Run gives an order to a worker. It returns when ctx ends, which the worker's stored answer brings about,
// or with ErrGone. The worker is told to stop unless wanted holds then. It reports how long the worker had the order.
func (p *Pool) Run(ctx context.Context, key machine.Key, work machine.Work, o Order, wanted func() bool) (time.Duration, error) {
	m, err := p.acquire(ctx, o.Handlers)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	send := func(o *Order) (alive bool) {
		p.mu.Lock()
		inbox, alive := m.Inbox, m.alive()
		p.mu.Unlock()
		if data, err := json.Marshal(job{[]byte(key.Group), []byte(key.Name), work.ID, o}); err == nil && alive && p.nc.IsConnected() {
			_ = p.nc.Publish(inbox, data) // it is sent again
		}
		return alive
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		m.busy--
		p.signal()
	}()
	for send(&o) {
		select {
		case <-time.After(deadAfter / 2):
		case <-ctx.Done():
			if !wanted() {
				send(nil)
			}
			return time.Since(start), ctx.Err()
		}
	}
	return 0, ErrGone
}
