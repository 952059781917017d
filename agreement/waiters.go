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
	firstLookup       = 250 * time.Millisecond
	maxLookupInterval = 4 * time.Second
	// lookupBatch keeps one query well within the size of a message.
	lookupBatch = 256
)

var errClosed = errors.New("the client was closed")

// waiters matches the service's results and refusals to the calls that wait for them, by key.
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
	ended chan *waitResult

	pending  runner.Pending   // zero unless the outcome was still being stored when the wait began
	at       machine.Position // zero until it is known to be stored
	next     time.Time
	interval time.Duration
	status   *Status
}

type waitResult struct {
	result Result
	err    error
}

func startWaiters(c *Client) (*waiters, error) {
	ws := &waiters{client: c, wake: make(chan struct{}, 1), byKey: map[Key][]*waiter{}}
	ws.ctx, ws.cancel = context.WithCancel(context.Background())
	for subject, handler := range map[string]nats.MsgHandler{
		c.ns.Result(string(c.party)):  ws.onResult,
		c.ns.Refused(string(c.party)): ws.onRefusal,
	} {
		sub, err := c.nc.Subscribe(subject, handler)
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
	w := &waiter{Submission: s, ended: make(chan *waitResult, 1), interval: firstLookup}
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
			w.end(&waitResult{err: err})
		}
		w.pending = runner.Pending{}
	}
	return w.at.Sequence != 0
}

func (ws *waiters) schedule(w *waiter, in time.Duration) {
	w.next = time.Now().Add(in)
	if ws.nextScan.IsZero() || w.next.Before(ws.nextScan) {
		ws.nextScan = w.next
		runner.Notify(ws.wake)
	}
}

func (ws *waiters) wait(ctx context.Context, w *waiter) (Result, error) {
	var end *waitResult
	select {
	case end = <-w.ended:
	case <-ctx.Done():
		ws.mu.Lock()
		w.giveUp(ctx.Err()) // has no effect if a result has come too
		ws.mu.Unlock()
		end = <-w.ended
	}
	return end.result, end.err
}

// giveUp ends the wait without a result. The caller holds the lock.
func (w *waiter) giveUp(cause error) {
	w.end(&waitResult{err: &PendingError{Key: w.key, Status: w.status, cause: cause}})
}

func (w *waiter) end(e *waitResult) {
	select {
	case w.ended <- e:
	default:
	}
}

func (ws *waiters) onResult(msg *nats.Msg) {
	end := new(waitResult)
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
			ws.schedule(w, 0) // this call's outcome conflicts, and the look-up returns the refusal
		}
	}
}

// sameAs reports whether o repeats a stored outcome. Its timeout, reason and listeners may differ.
func (o Outcome) sameAs(s StoredOutcome) bool { return o.Outcome == s.Outcome && o.Digest == s.Digest }

// onRefusal only brings the look-up forward, since the refusal may be of another call's outcome for the same key.
func (ws *waiters) onRefusal(msg *nats.Msg) {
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

// due returns the waiters that are due for a look-up, and schedules their next one.
func (ws *waiters) due() (due []*waiter, request []payload.Submitted) {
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
				due, request = append(due, w), append(request, w.submitted(w.at))
				w.interval = min(2*w.interval, maxLookupInterval)
				w.next = now.Add(w.interval)
			}
		}
	}
	return due, request
}

func (ws *waiters) lookUp(due []*waiter, request []payload.Submitted) {
	for len(due) > 0 {
		found, err := ws.client.lookup(ws.ctx, request[:min(len(due), lookupBatch)])
		if errors.Is(err, nats.ErrConnectionClosed) {
			for _, w := range due {
				w.end(&waitResult{err: &PendingError{Key: w.key, cause: err}})
			}
		}
		if err != nil || len(found) == 0 || len(found) > len(due) {
			ws.mu.Lock()
			for _, w := range due {
				ws.schedule(w, firstLookup) // retrying is cheap, and notices early that the service is back
			}
			ws.mu.Unlock()
			return
		}
		for i := range found {
			ws.onLookup(due[i], found[i])
		}
		due, request = due[len(found):], request[len(found):]
	}
}

func (ws *waiters) onLookup(w *waiter, found payload.LookupResult) {
	if found.Lost {
		go func() {
			if at, err := ws.client.outcomes.Append(ws.ctx, w.data); err == nil {
				ws.stored(w, at, firstLookup)
			}
		}()
	}
	end, status := w.interpret(found)
	if end != nil {
		w.end(end)
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if status != nil {
		w.status = status
	} else if !found.Lost {
		// The service is behind, which suggests an outage. Live results are missed then, so keep looking often.
		w.interval = firstLookup
	}
}
