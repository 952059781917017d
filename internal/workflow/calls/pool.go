package calls

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A Pool is an engine's view of its party's live workers.
type Pool struct {
	nc       *nats.Conn
	sub      *nats.Subscription
	stop     context.CancelFunc
	onChange func()
	workers  heartbeat.Peers[beat]

	mu      sync.Mutex
	busy    map[string]int // calls in progress, by the worker's inbox
	shares  map[share]int  // the same for each counterpart
	changed chan struct{}  // closed when a slot may have come free
}

// A share is the part of a worker that the instances of one counterpart use.
type share struct {
	inbox string
	from  agreement.Party
}

func (b beat) has(handlers []string) bool {
	lacks := func(name string) bool { return !slices.Contains(b.Handlers, name) }
	return !lacks(Any) || !slices.ContainsFunc(handlers, lacks)
}

// NewPool listens for workers. onChange is called when one has come or gone.
func NewPool(nc *nats.Conn, q machine.Queue, onChange func()) (p *Pool, err error) {
	p = &Pool{nc: nc, onChange: onChange, busy: map[string]int{}, shares: map[share]int{}, changed: make(chan struct{})}
	if p.sub, err = nc.Subscribe(beats(q), p.receive); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	go p.workers.Watch(ctx, nc, beatEvery, deadAfter, func(expired []beat) { p.notify(len(expired) > 0) })
	return p, nc.Publish(beats(q)+askSuffix, nil)
}

// Close stops listening.
func (p *Pool) Close() {
	p.stop()
	_ = p.sub.Unsubscribe() // fails only if the connection is closed already
}

func (p *Pool) receive(msg *nats.Msg) {
	var b beat
	switch {
	case json.Unmarshal(msg.Data, &b) != nil:
	case b.Slots <= 0:
		p.notify(p.workers.Remove(b.Inbox))
	default:
		_, known := p.workers.Put(b.Inbox, b)
		p.workers.AllowDelay(b.Inbox, msg)
		p.notify(!known)
	}
}

func (p *Pool) notify(changed bool) {
	if changed {
		p.mu.Lock()
		p.signal()
		p.mu.Unlock()
		p.onChange()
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
	for worker := range p.workers.All() {
		if worker.has(handlers) {
			c = Capacity{c.Workers + 1, c.Slots + worker.Slots, c.Busy + p.busy[worker.Inbox]}
		}
	}
	return c
}

// Handlers lists the live workers' handlers, with repeats.
func (p *Pool) Handlers() (names []string) {
	for worker := range p.workers.All() {
		names = append(names, worker.Handlers...)
	}
	return names
}

var errGone = errors.New("its worker has gone")

// acquire waits for the least busy worker that has these handlers, takes one of its slots, and returns its inbox.
// A worker's slots serve all of its handlers, so the runner's shares for each handler do not suffice here.
func (p *Pool) acquire(ctx context.Context, handlers []string, from agreement.Party) (string, error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		var best beat
		var own, busy, slots int
		for worker := range p.workers.All() {
			if !worker.has(handlers) {
				continue
			}
			own, busy, slots = own+p.shares[share{worker.Inbox, from}], busy+p.busy[worker.Inbox], slots+worker.Slots
			if best.Slots == 0 || p.busy[worker.Inbox]*best.Slots < p.busy[best.Inbox]*worker.Slots {
				best = worker
			}
		}
		free, changed := p.busy[best.Inbox] < best.Slots && (from == "" || runner.MayStart(own, busy, slots)), p.changed
		if free {
			p.busy[best.Inbox]++
			p.shares[share{best.Inbox, from}]++
		}
		p.mu.Unlock()
		if free {
			return best.Inbox, nil
		} else if best.Slots == 0 {
			return "", errGone
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return "", ctx.Err()
}

func (p *Pool) release(inbox string, from agreement.Party) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy[inbox]--
	if p.busy[inbox] == 0 {
		delete(p.busy, inbox)
	}
	s := share{inbox, from}
	p.shares[s]--
	if p.shares[s] == 0 {
		delete(p.shares, s)
	}
	p.signal()
}

// Run assigns a chain to a worker, and reports how long the worker had it. The worker stores its answer in the engine's input,
// and the caller then ends ctx. So Run always ends with an error: that of ctx, or that the worker has gone.
// When ctx ends, the worker is told to stop, unless keep returns true.
func (p *Pool) Run(ctx context.Context, key machine.Key, work machine.Work, c Chain, keep func() bool) (time.Duration, error) {
	inbox, err := p.acquire(ctx, c.Handlers, c.Call.From)
	if err != nil {
		return 0, err
	}
	defer p.release(inbox, c.Call.From)
	start, size := time.Now(), 0
	send := func(c *Chain) bool {
		alive := p.workers.Has(inbox)
		if alive { // the assignment is repeated like a heartbeat, so a lost one does no harm
			size = heartbeat.Send(p.nc, inbox, assignment{[]byte(key.Group), []byte(key.Name), work.ID, c})
		}
		return alive
	}
	for send(&c) {
		select {
		case <-time.After(deadAfter/2 + link.Allowance(size)): // repeats must not fill a slow link
		case <-ctx.Done():
			if !keep() {
				send(nil)
			}
			return time.Since(start), ctx.Err()
		}
	}
	return 0, errGone
}
