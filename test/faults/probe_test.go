//go:build unix

package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
)

const probePause = 100 * time.Millisecond

// probes are clients that do one thing after another, and note how long each took. One that agrees begins at
// each node, so the victim always has a client, which must find its way to another.
type probes struct {
	*run
	agreeing   []*probe
	conversing *probe
	conns      []*nats.Conn
	stopping   context.CancelFunc
	running    sync.WaitGroup
}

type probe struct {
	name string

	mu    sync.Mutex
	calls []span
}

type span struct{ began, ended time.Time }

func startProbes(c *cluster, trade *conversations) *probes {
	ctx, cancel := context.WithCancel(c.ctx)
	ps := &probes{run: c.run, stopping: cancel}
	for _, n := range c.nodes {
		nc := c.connect(n)
		client, err := agreement.NewClient(nc, party("probe-"+n.name))
		c.must(err)
		context.AfterFunc(ctx, client.Close)
		ps.conns = append(ps.conns, nc)
		ps.agreeing = append(ps.agreeing, ps.start(ctx, "the client of "+n.name, probePause, func() {
			// A failure is decided at once, so one client can time the whole way.
			o := agreement.Outcome{ID: rand.Text(), Parties: []party{party("probe-" + n.name), "nobody"}, Outcome: agreement.Failure}
			for _, err := client.Agree(ctx, o); err != nil && ctx.Err() == nil; _, err = client.Agree(ctx, o) {
				time.Sleep(probePause)
			}
		}))
	}
	ps.conversing = ps.start(ctx, "the buyer", 3*probePause, trade.probe)
	return ps
}

func (ps *probes) start(ctx context.Context, name string, pause time.Duration, call func()) *probe {
	p := &probe{name: name}
	ps.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			began := time.Now()
			call()
			p.mu.Lock()
			p.calls = append(p.calls, span{began, time.Now()})
			p.mu.Unlock()
		}
	})
	return p
}

func (ps *probes) stop() {
	if ps.Failed() {
		ps.abort()
	}
	ps.stopping()
	ps.running.Wait()
	for _, nc := range ps.conns {
		nc.Close()
	}
}

// awaitService returns once every probe has finished a call that it began after now.
func (ps *probes) awaitService() {
	now := time.Now()
	for _, p := range append([]*probe{ps.conversing}, ps.agreeing...) {
		ps.await(p.name+" has service", func() error {
			p.mu.Lock()
			defer p.mu.Unlock()
			if len(p.calls) == 0 || p.calls[len(p.calls)-1].began.Before(now) {
				return fmt.Errorf("none since %s", now.Format(time.TimeOnly))
			}
			return nil
		})
	}
}

// longestWaits returns the longest time that any client was without service after since.
func (ps *probes) longestWaits(since time.Time) (agreements, conversations time.Duration) {
	for _, p := range ps.agreeing {
		agreements = max(agreements, p.longestWait(since))
	}
	return agreements, ps.conversing.longestWait(since)
}

// longestWait counts the pause before a call too, so that the figure errs on the high side.
func (p *probe) longestWait(since time.Time) (longest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.calls {
		if call.ended.After(since) {
			longest, since = max(longest, call.ended.Sub(since)), call.ended
		}
	}
	return longest
}
