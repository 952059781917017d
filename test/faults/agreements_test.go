//go:build unix

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
)

var pair = []party{"alice", "bob"}

// A script is how the second party follows the first one's success, and the reasons with which that may end.
type script struct {
	name    string
	verdict agreement.Verdict
	digest  string
	timeout time.Duration // zero is longer than the run
	delay   time.Duration // the most that the second party waits
	late    bool          // the second party submits only after the result
	reasons []agreement.Reason
}

var scripts = append(slices.Repeat([]script{{name: "agree", verdict: agreement.Success, reasons: []agreement.Reason{agreement.Agreed}}}, 6),
	script{name: "refuse", verdict: agreement.Failure, reasons: []agreement.Reason{agreement.Refused}},
	script{name: "mismatch", verdict: agreement.Success, digest: "other", reasons: []agreement.Reason{agreement.DigestMismatch}},
	script{name: "late", verdict: agreement.Success, timeout: 500 * time.Millisecond, late: true, reasons: []agreement.Reason{agreement.Timeout}},
	script{name: "race", verdict: agreement.Success, timeout: time.Second, delay: 2 * time.Second, reasons: []agreement.Reason{agreement.Agreed, agreement.Timeout}},
)

// agreements is the load of plain agreements, and the subscribers to their results.
type agreements struct {
	*cluster
	results *resultLog
	clients map[party]*agreement.Client

	mu      sync.Mutex
	ended   []agreement.Key
	reasons map[agreement.Reason]int
	watched []agreement.Key // the listener's feed, as it came
}

func newAgreements(c *cluster, b *resultLog) *agreements {
	a := &agreements{cluster: c, results: b, clients: map[party]*agreement.Client{}, reasons: map[agreement.Reason]int{}}
	for i, name := range append([]party{listener}, pair...) {
		nc := c.connect(c.nodes[i])
		client, err := agreement.NewClient(nc, name)
		c.must(err)
		c.Cleanup(client.Close)
		a.clients[name] = client
		// This one stays with its node, and so receives whatever a service that is cut off announces.
		_, err = c.nodes[i].js.Conn().Subscribe("syn.result."+string(name), a.receive)
		c.must(err)
	}
	c.helpers.Go(a.watch)
	return a
}

func (a *agreements) receive(msg *nats.Msg) {
	if result, err := agreement.ParseResult(msg.Data); err != nil {
		a.fail("on %s: %v", msg.Subject, err)
	} else {
		a.results.saw("a subscriber of "+msg.Subject, result)
	}
}

func (a *agreements) watch() {
	for item, err := range a.clients[listener].Watch(a.ctx, 0) {
		if err != nil {
			if a.ctx.Err() == nil {
				a.fail("the listener's watch ended: %v", err)
			}
			return
		}
		a.results.saw("the listener", item.Result)
		a.mu.Lock()
		a.watched = append(a.watched, item.Result.Key)
		a.mu.Unlock()
	}
}

func (a *agreements) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.ended)
}

func (a *agreements) load(ctx context.Context) {
	random, n := a.random(1), 0
	pace(ctx, 100*time.Millisecond, 15, 3000, func() func() {
		n++
		s, first := scripts[random.IntN(len(scripts))], random.IntN(2)
		s.delay = time.Duration(random.Float64() * float64(s.delay))
		o := agreement.Outcome{ID: fmt.Sprint(s.name, "-", n), Parties: pair, Outcome: agreement.Success, Digest: "same", Timeout: s.timeout}
		if random.IntN(2) == 0 {
			o.Notify = []party{listener}
		}
		return func() { a.play(s, o, pair[first], pair[1-first]) }
	})
}

func (a *agreements) play(s script, o agreement.Outcome, first, second party) {
	answer := agreement.Outcome{ID: o.ID, Parties: pair, Outcome: s.verdict, Digest: o.Digest + s.digest}
	var submission *agreement.Submission
	var result agreement.Result
	submit := func(ctx context.Context) (err error) {
		submission, err = a.clients[first].Submit(ctx, o)
		return err
	}
	wait := func(ctx context.Context) (err error) {
		result, err = submission.Wait(ctx)
		if err == nil {
			a.results.saw(string(first), result)
		}
		return err
	}
	agree := func(ctx context.Context) (err error) {
		a.sleep(s.delay)
		result, err = a.clients[second].Agree(ctx, answer)
		if err == nil {
			a.results.saw(string(second), result)
		}
		return err
	}
	// A waiting client sends a lost outcome again, which would hide the loss. So the first party waits last.
	steps := []func(context.Context) error{submit, agree, wait}
	if s.late {
		steps = []func(context.Context) error{submit, wait, agree}
	}
	for _, step := range steps {
		if !a.retry("agreement "+o.ID, step) {
			return
		}
	}

	_, counted := result.Outcomes[first]
	if !counted || !slices.Contains(s.reasons, result.Reason) || result.Succeeded() != (result.Reason == agreement.Agreed) || result.Succeeded() && !earned(result) {
		a.fail("%s spoke first, and the result is %s", first, result.Bytes())
	}
	if o.Notify != nil {
		a.results.expectAtListener(result.Key)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = append(a.ended, result.Key)
	a.reasons[result.Reason]++
}

func earned(result agreement.Result) bool {
	return !slices.ContainsFunc(result.Parties, func(p party) bool {
		return result.Outcomes[p].Outcome != agreement.Success || result.Outcomes[p].At.After(result.Deadline)
	})
}

// check reads every feed again, from a service that has just recovered its state from the disk.
func (a *agreements) check() {
	for _, n := range a.nodes {
		n.stop()
		n.start()
		a.awaitHealthy()
	}
	for _, name := range pair {
		a.reread(name, a.ended)
	}
	var owed []agreement.Key
	for key := range a.results.notified {
		owed = append(owed, key)
	}
	feed := a.reread(listener, owed)
	a.await("the listener has watched its whole feed, in order", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !slices.Equal(a.watched, feed) {
			return fmt.Errorf("its %d results differ from the feed's %d", len(a.watched), len(feed))
		}
		return nil
	})
	a.results.mu.Lock()
	defer a.results.mu.Unlock()
	a.Logf("%d agreements: %v; %d results in the listener's feed; %d copies compared",
		len(a.ended), a.reasons, len(feed), a.results.repeats)
}

// reread returns a feed, which must hold each wanted result once, and no other.
func (a *agreements) reread(name party, want []agreement.Key) (feed []agreement.Key) {
	a.await("the feed of "+string(name)+" is read", func() error {
		for item, err := range a.clients[name].Results(a.ctx, agreement.Position(len(feed))) {
			if err != nil {
				return err
			}
			a.results.saw("the feed of "+string(name), item.Result)
			feed = append(feed, item.Result.Key)
		}
		return nil
	})
	if !slices.Equal(slices.Sorted(slices.Values(feed)), slices.Sorted(slices.Values(want))) {
		a.Errorf("the feed of %s has %d results, which are not the %d that it should have", name, len(feed), len(want))
	}
	return feed
}
