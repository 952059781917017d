package agreement

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A live result can be missed, so a waiter also looks its result up: soon at first, and then less often.
const (
	firstLookup = 250 * time.Millisecond
	lastLookup  = 4 * time.Second
	// lookupBatch keeps one question well inside a message.
	lookupBatch = 256
)

var errClosed = errors.New("the client was closed")

// waiters matches what the service says to the calls that wait, by key.
type waiters struct {
	client *Client
	subs   []*nats.Subscription
	wake   chan struct{}
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	byKey    map[Key][]*waiter
	nextScan time.Time // zero while nothing is scheduled
}

type waiter struct {
	*Submission
	ended chan *ending

	pending  runner.Pending   // zero unless the outcome was on its way when the wait began
	at       machine.Position // zero until it is known to be stored
	next     time.Time
	interval time.Duration
	status   *Status
}

type ending struct {
	result Result
	err    error
}

func startWaiters(c *Client) (*waiters, error) {
	ws := &waiters{client: c, wake: make(chan struct{}, 1), byKey: map[Key][]*waiter{}}
	ws.ctx, ws.cancel = context.WithCancel(context.Background())
	for subject, hear := range map[string]nats.MsgHandler{
		c.ns.Result(string(c.party)):  ws.hearResult,
		c.ns.Refused(string(c.party)): ws.hearRefusal,
	} {
		sub, err := c.nc.Subscribe(subject, hear)
		if err != nil {
			ws.stop()
			return nil, err
		}
		ws.subs = append(ws.subs, sub)
	}
	go ws.poll()
	return ws, nil
}

func (ws *waiters) stop() {
	ws.cancel()
	for _, sub := range ws.subs {
		_ = sub.Unsubscribe() // fails only if it has ended already
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, same := range ws.byKey {
		for _, w := range same {
			w.giveUp(errClosed)
		}
	}
}

func (ws *waiters) add(s *Submission) *waiter {
	w := &waiter{Submission: s, ended: make(chan *ending, 1), interval: firstLookup}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byKey[s.key] = append(ws.byKey[s.key], w)
	if ws.ctx.Err() != nil {
		w.giveUp(errClosed)
	}
	return w
}

func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if rest := slices.DeleteFunc(ws.byKey[w.key], func(o *waiter) bool { return o == w }); len(rest) > 0 {
		ws.byKey[w.key] = rest
	} else {
		delete(ws.byKey, w.key)
	}
}

func (ws *waiters) stored(w *waiter, at machine.Position, lookIn time.Duration) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.at = at
	ws.schedule(w, lookIn)
}

func (ws *waiters) storing(w *waiter, pending runner.Pending) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.pending = pending
	ws.schedule(w, firstLookup)
}

// isStored reports whether the outcome is stored. If storing has failed, it ends the wait. The caller holds the lock.
func (w *waiter) isStored() bool {
	if w.pending != (runner.Pending{}) && w.pending.Done() {
		var err error
		if w.at, err = w.pending.Wait(context.Background()); err != nil {
			w.end(&ending{err: err})
		}
		w.pending = runner.Pending{}
	}
	return w.at.Sequence != 0
}

func (ws *waiters) schedule(w *waiter, in time.Duration) {
	w.next = time.Now().Add(in)
	if ws.nextScan.IsZero() || w.next.Before(ws.nextScan) {
		ws.nextScan = w.next
		select {
		case ws.wake <- struct{}{}:
		default:
		}
	}
}

func (ws *waiters) wait(ctx context.Context, w *waiter) (Result, error) {
	var end *ending
	select {
	case end = <-w.ended:
	case <-ctx.Done():
		ws.mu.Lock()
		w.giveUp(ctx.Err()) // a result that has come too is first
		ws.mu.Unlock()
		end = <-w.ended
	}
	return end.result, end.err
}

// giveUp ends the wait without a result. The caller holds the lock.
func (w *waiter) giveUp(cause error) {
	w.end(&ending{err: &PendingError{Key: w.key, Status: w.status, cause: cause}})
}

func (w *waiter) end(e *ending) {
	select {
	case w.ended <- e:
	default:
	}
}

func (ws *waiters) hearResult(msg *nats.Msg) {
	end := new(ending)
	result := &end.result
	if result.parse(msg.Data) != nil {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byKey[result.Key] {
		if own, counted := result.Outcomes[ws.client.party]; !counted || w.outcome.sameAs(own) {
			w.end(end)
		} else {
			ws.schedule(w, 0) // a conflict, whose refusal the look-up brings
		}
	}
}

// sameAs reports whether o repeats a stored outcome. Its timeout, reason and listeners may differ.
func (o Outcome) sameAs(s StoredOutcome) bool { return o.Outcome == s.Outcome && o.Digest == s.Digest }

// hearRefusal only hastens the look-up: the refusal may be of another call's outcome for the same key.
func (ws *waiters) hearRefusal(msg *nats.Msg) {
	var refusal Refusal
	if json.Unmarshal(msg.Data, &refusal) != nil {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byKey[refusal.Key] {
		ws.schedule(w, 0)
	}
}

func (ws *waiters) poll() {
	for {
		var timer <-chan time.Time
		ws.mu.Lock()
		if !ws.nextScan.IsZero() {
			timer = time.After(time.Until(ws.nextScan))
		}
		ws.mu.Unlock()
		select {
		case <-timer:
			ws.lookUp(ws.due())
		case <-ws.wake:
		case <-ws.ctx.Done():
			return
		}
	}
}

// due returns the waiters whose turn it is, and schedules their next.
func (ws *waiters) due() (due []*waiter, questions []payload.Submitted) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	now := time.Now()
	ws.nextScan = time.Time{}
	if len(ws.byKey) > 0 {
		ws.nextScan = now.Add(firstLookup)
	}
	for _, same := range ws.byKey {
		for _, w := range same {
			if w.isStored() && !w.next.After(now) {
				due, questions = append(due, w), append(questions, w.submitted(w.at))
				w.interval = min(2*w.interval, lastLookup)
				w.next = now.Add(w.interval)
			}
		}
	}
	return due, questions
}

func (ws *waiters) lookUp(due []*waiter, questions []payload.Submitted) {
	for len(due) > 0 {
		fates, err := ws.client.lookup(ws.ctx, questions[:min(len(due), lookupBatch)])
		if errors.Is(err, nats.ErrConnectionClosed) {
			for _, w := range due {
				w.end(&ending{err: &PendingError{Key: w.key, cause: err}})
			}
		}
		if err != nil || len(fates) == 0 || len(fates) > len(due) {
			ws.mu.Lock()
			for _, w := range due {
				ws.schedule(w, firstLookup) // one failed question a round costs little, and finds the service's return early
			}
			ws.mu.Unlock()
			return
		}
		for i, fate := range fates {
			ws.settle(due[i], fate)
		}
		due, questions = due[len(fates):], questions[len(fates):]
	}
}

func (ws *waiters) settle(w *waiter, fate payload.Fate) {
	if fate.Lost {
		go func() {
			if at, err := ws.client.outcomes.Append(ws.ctx, w.data); err == nil {
				ws.stored(w, at, firstLookup)
			}
		}()
	}
	end, status := w.read(fate)
	if end != nil {
		w.end(end)
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if status != nil {
		w.status = status
	} else if !fate.Lost {
		// The service is behind, so there is an outage, and that is when live results are missed.
		w.interval = firstLookup
	}
}

func (s *Submission) submitted(at machine.Position) payload.Submitted {
	return payload.Submitted{ID: s.outcome.ID, Key: string(s.key), At: at}
}

// read returns how the wait ends, or else what is known of the open agreement.
func (s *Submission) read(fate payload.Fate) (*ending, *Status) {
	var refusal Refusal
	if fate.Refusal != nil && json.Unmarshal(fate.Refusal, &refusal) == nil {
		return &ending{err: &refusal}, nil
	}
	if fate.Result != nil {
		if result, err := ParseResult(fate.Result); err == nil && result.Key == s.key {
			return &ending{result: result}, nil
		}
	}
	var status Status
	if fate.Open != nil && json.Unmarshal(fate.Open, &status) == nil {
		return nil, &status
	}
	return nil, nil
}
