// Package hosting runs the conversation managers of hosted parties. A manager's state is in the broker, so it runs only while
// somebody uses it, or while it has something to do. Any node runs one for a request. The service's leader also runs one
// for mail and for deadlines.
package hosting

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/pip"
)

const (
	// linger keeps a manager for the next step of a conversation, or the next request.
	linger = 10 * time.Second
	// checkEvery is how soon a manager stops when it is idle, or when its party has moved out.
	checkEvery = 200 * time.Millisecond
	// retryAfter is the pause after a manager has failed.
	retryAfter = 5 * time.Second
	// openWait outlasts an election in a cluster.
	openWait = 30 * time.Second
)

// ErrNotHosted means that the hub does not run a party's manager.
var ErrNotHosted = errors.New("the hub does not host this party")

// Config is what a pool needs of its service.
type Config struct {
	Sign     trust.SignFunc
	Conn     *nats.Conn
	Streams  *inventory.Inventory
	Registry func() (*trust.Registry, error)
	// Epoch returns the hub's epoch as a party sees it.
	Epoch  func(context.Context, agreement.Party) (payload.Epoch, error)
	Logger *slog.Logger
}

// A Pool has the managers that run on one node.
type Pool struct {
	Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	runs map[agreement.Party]*run
	// watches is empty unless this node leads.
	watches map[agreement.Party]*watch
}

// A run is a manager from its start to its end.
type run struct {
	ready   chan struct{} // closed once manager or err is set
	manager *conversation.Manager
	err     error
	// These need the pool's lock. uses counts all that it has had.
	users, uses int
	keepUntil   time.Time
}

// New returns a pool in which nothing runs yet.
func New(config Config) *Pool {
	p := &Pool{Config: config, runs: map[agreement.Party]*run{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// Close stops all managers.
func (p *Pool) Close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.running.Wait()
}

// Running counts the managers.
func (p *Pool) Running() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.runs)
}

func hosts(m *trust.Member) bool { return m != nil && m.Hosted && !m.Revoked }

// Check returns nil if a party is hosted.
func (p *Pool) Check(name agreement.Party) error {
	registry, err := p.Registry()
	if err == nil && (registry == nil || !hosts(registry.Find(name))) {
		return ErrNotHosted
	}
	return err
}

// Clerk returns a hosted party's manager, which has read all that was stored before the call. It runs until ctx ends.
func (p *Pool) Clerk(ctx context.Context, name agreement.Party) (*web.Clerk, error) {
	if err := p.Check(name); err != nil {
		return nil, err
	}
	r := p.use(name, 1, linger)
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		r.users, r.keepUntil = r.users-1, time.Now().Add(linger)
	})
	limited, cancel := context.WithTimeout(ctx, openWait)
	defer cancel()
	if err := r.await(limited); err != nil {
		return nil, err
	}
	e, err := p.Epoch(limited, name)
	if err != nil {
		return nil, err
	}
	return &web.Clerk{Party: name, Manager: r.manager, Catalogue: pip.Builtin(), Epoch: e.ID}, r.manager.CatchUp(limited)
}

func (r *run) await(ctx context.Context) error {
	select {
	case <-r.ready:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use starts a party's manager unless it runs, and keeps it for some users and some time.
func (p *Pool) use(name agreement.Party, users int, keep time.Duration) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.runs[name]
	if r == nil {
		r = &run{ready: make(chan struct{}), err: p.ctx.Err()}
		if r.err != nil {
			close(r.ready)
			return r
		}
		p.runs[name] = r
		p.running.Go(func() { p.work(name, r) })
	}
	r.users, r.uses = r.users+users, r.uses+1
	if until := time.Now().Add(keep); until.After(r.keepUntil) {
		r.keepUntil = until
	}
	return r
}

func (p *Pool) work(name agreement.Party, r *run) {
	nc, err := p.connect()
	if err == nil {
		defer nc.Close()
		r.manager, err = p.open(nc, name)
	}
	r.err = err
	close(r.ready)
	retired := err == nil && p.keepWhileNeeded(name, r)
	if !retired {
		p.mu.Lock()
		delete(p.runs, name)
		p.schedule(name, time.Now().Add(retryAfter))
		p.mu.Unlock()
	}
	if err == nil {
		err = r.manager.Close()
	}
	if err != nil && p.ctx.Err() == nil {
		p.Logger.Warn("a hosted party's manager has failed, and is started again", "party", name, "error", err)
	}
}

// connect gives each manager a connection of its own, so that one party's large documents hold up no other.
func (p *Pool) connect() (*nats.Conn, error) {
	options := p.Conn.Opts
	options.ClosedCB, options.ConnectedCB, options.ReconnectedCB, options.DisconnectedErrCB = nil, nil, nil, nil
	return options.Connect()
}

func (p *Pool) open(nc *nats.Conn, name agreement.Party) (*conversation.Manager, error) {
	ctx, cancel := context.WithTimeout(p.ctx, openWait)
	defer cancel()
	// Once the party has moved out, its documents are for its own program.
	return conversation.Open(ctx, nc, conversation.Config{
		Party: name, Namespace: string(p.Streams.Namespace), Logger: p.Logger.With("hosted", name),
		Sign: func(o agreement.Outcome) (agreement.Outcome, error) { return p.sign(name, o) },
		Handle: func(context.Context, *conversation.Received) ([]byte, error) {
			return nil, cmp.Or(p.Check(name), conversation.ErrLater)
		},
		Ended: func(context.Context, *conversation.Conversation) error { return p.Check(name) },
	})
}

func (p *Pool) sign(name agreement.Party, o agreement.Outcome) (agreement.Outcome, error) {
	registry, err := p.Registry()
	if err != nil {
		return o, err
	}
	if o, err = o.Canonical(name); err == nil {
		o.Signature, err = p.Sign(registry.Current().Signing, agreement.Statement(o.Terms().Key(), name, o.Outcome, o.Digest))
	}
	return o, err
}

// keepWhileNeeded reports true if it has taken an idle manager out of the pool, and false if the manager must stop anyway.
func (p *Pool) keepWhileNeeded(name agreement.Party, r *run) (retired bool) {
	for retry.Sleep(p.ctx, checkEvery) && !errors.Is(p.Check(name), ErrNotHosted) {
		select {
		case <-r.manager.Done():
			return false
		default:
		}
		p.mu.Lock()
		uses, unused := r.uses, r.users == 0 && time.Now().After(r.keepUntil)
		p.mu.Unlock()
		if unused && p.retire(name, r, uses) {
			return true
		}
	}
	return false
}

// retire takes a manager out of the pool if it is idle, and has had no further use.
func (p *Pool) retire(name agreement.Party, r *run, uses int) bool {
	ctx, cancel := context.WithTimeout(p.ctx, retryAfter)
	defer cancel()
	read, err := p.lastInput(ctx, name)
	idle, until := r.manager.Idle(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || !idle || r.uses != uses {
		return false
	}
	delete(p.runs, name)
	if w := p.watches[name]; w != nil {
		w.read = read
	}
	p.schedule(name, until)
	return true
}

// lastInput returns where a party's mailbox ends, which is 0 if it has none.
func (p *Pool) lastInput(ctx context.Context, name agreement.Party) (uint64, error) {
	input, err := p.Streams.Party(name).Input(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return input.CachedInfo().State.LastSeq, nil
}
