package hosting

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/epoch"
)

const (
	// sweepTime is how long one look at all mailboxes takes. It finds the input that no subscription has announced.
	sweepTime = time.Minute
	// maxStarting bounds the managers that a new leader starts at once.
	maxStarting = 8
)

// A watch wakes one party's manager.
type watch struct {
	subs  []*nats.Subscription
	timer *time.Timer
	read  uint64 // where the mailbox ended when the manager was last idle
}

func (w *watch) stop() {
	for _, sub := range w.subs {
		_ = sub.Unsubscribe() // fails only if the connection is closed
	}
	w.timer.Stop()
}

// schedule wakes a party's manager at a time, or never if that is zero. The caller has the lock.
func (p *Pool) schedule(name agreement.Party, at time.Time) {
	if w := p.watches[name]; w != nil && at.IsZero() {
		w.timer.Stop()
	} else if w != nil {
		w.timer.Reset(time.Until(at))
	}
}

func (p *Pool) wake(name agreement.Party) {
	if p.Check(name) == nil {
		p.use(name, 0, linger)
	}
}

// Lead runs the managers that have input or a deadline, until ctx ends.
func (p *Pool) Lead(ctx context.Context) {
	var tasks sync.WaitGroup
	var nc *nats.Conn // for the subscriptions, which get a copy of every document
	defer func() {
		tasks.Wait()
		p.setWatches(nil, nil)
		nc.Close() // which may be nil
	}()
	tasks.Go(func() { p.sweep(ctx) })
	for known := (*trust.Registry)(nil); retry.Sleep(ctx, checkEvery); {
		registry, err := p.Registry()
		if err != nil || registry == known {
			continue
		}
		hosted := slices.DeleteFunc(slices.Clone(registry.Members), func(m *trust.Member) bool { return !hosts(m) })
		if nc == nil && len(hosted) > 0 {
			if nc, err = p.connect(); err != nil {
				continue
			}
		}
		added := p.setWatches(nc, hosted)
		known = registry
		tasks.Go(func() { p.adopt(ctx, added) })
	}
}

// setWatches returns the parties that were not watched before.
func (p *Pool) setWatches(nc *nats.Conn, hosted []*trust.Member) (added []agreement.Party) {
	p.mu.Lock()
	defer p.mu.Unlock()
	watches := map[agreement.Party]*watch{}
	for _, m := range hosted {
		watches[m.Name] = p.watches[m.Name]
		if watches[m.Name] == nil {
			watches[m.Name], added = p.newWatch(nc, m.Name), append(added, m.Name)
		}
		delete(p.watches, m.Name)
	}
	for _, w := range p.watches {
		w.stop()
	}
	p.watches = watches
	return added
}

func (p *Pool) newWatch(nc *nats.Conn, name agreement.Party) *watch {
	w, queue := &watch{timer: time.AfterFunc(math.MaxInt64, func() { p.wake(name) })}, p.Streams.Party(name).Queue
	for _, input := range []string{queue.Subjects[0], queue.Self()} {
		if sub, err := nc.Subscribe(input, func(*nats.Msg) { p.wake(name) }); err == nil { // or else the sweep finds it
			w.subs = append(w.subs, sub)
		}
	}
	return w
}

// adopt looks once at parties whose managers may have been left with work or deadlines.
func (p *Pool) adopt(ctx context.Context, names []agreement.Party) {
	var group errgroup.Group
	group.SetLimit(maxStarting)
	for _, name := range names {
		group.Go(func() error {
			return retry.Policy{MaxPause: retryAfter, Timeout: openWait}.Do(ctx, func() error { return p.look(ctx, name) })
		})
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		p.Logger.Warn("some hosted parties' managers start late", "error", err)
	}
}

func (p *Pool) sweep(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) {
		p.mu.Lock()
		names := slices.Collect(maps.Keys(p.watches))
		p.mu.Unlock()
		for i := 0; i < len(names) && retry.Sleep(ctx, sweepTime/time.Duration(len(names))); i++ {
			_ = p.look(ctx, names[i]) // the next round tries again
		}
	}
}

// look starts a party's manager if its mailbox has grown, and returns once that runs.
func (p *Pool) look(ctx context.Context, name agreement.Party) error {
	ctx, cancel := context.WithTimeout(ctx, openWait)
	defer cancel()
	last, err := p.lastInput(ctx, name)
	p.mu.Lock()
	w := p.watches[name]
	first, unread := w != nil && w.read == 0, w != nil && w.read != last
	p.mu.Unlock()
	if err == nil && first {
		err = p.handBack(ctx, name, last > 0)
	}
	if err != nil || !unread {
		return err
	}
	return p.use(name, 0, 0).await(ctx)
}

// handBack ends a restored hub's wait for a hosted party, which has nothing outside the hub. Its agreements are still held
// for their other parties.
func (p *Pool) handBack(ctx context.Context, name agreement.Party, hasMailbox bool) error {
	e, err := p.Epoch(ctx, name)
	if err != nil || !e.Reinstates || e.HandedBack {
		return err
	}
	if hasMailbox {
		if err := p.Streams.Party(name).Resume(ctx); err != nil {
			return err
		}
	}
	return epoch.HandBack(ctx, p.Conn, p.Streams.Namespace, string(name), e.ID)
}
