package calls

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/internal/queue/heartbeat"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/engine"
)

// Workers hold no state. The engine assigns each as many calls as it has slots, and a worker stores its answer in the
// engine's input. If a worker's heartbeats stop, its calls are assigned again.
const (
	beatEvery = 500 * time.Millisecond
	deadAfter = 2 * time.Second
	// maxFinished is how many finished calls a worker remembers, so that a repeated assignment does not run them again.
	maxFinished = 4096
	// askSuffix follows the heartbeats' subject. A message there makes every worker send a heartbeat at once.
	askSuffix = ".ask"
)

// beats is the subject of the workers' heartbeats.
func beats(q machine.Queue) string { return "_workers." + q.Name }

type beat struct {
	// Inbox is where the worker takes assignments.
	Inbox    string   `json:"inbox"`
	Handlers []string `json:"handlers"`
	// Slots is zero in the last heartbeat of a worker that shuts down.
	Slots int `json:"slots"`
}

// An assignment gives a worker one of the engine's work items.
type assignment struct {
	Group []byte `json:"group"`
	Name  []byte `json:"name"`
	Work  string `json:"work"`
	// Chain is absent in a message that cancels the assignment.
	Chain *Chain `json:"order,omitzero"`
}

// A Worker takes calls from a party's engine.
type Worker struct {
	Values   Values
	Handlers Handlers
	Slots    int
	// Inline, if above zero, lowers the size from which an output goes by reference.
	Inline int
	Log    *slog.Logger
	// Ready is called once it takes calls.
	Ready func()

	answers  *runner.Writer
	slots    *semaphore.Weighted
	finished *lru.Cache[string, struct{}]
	mu       sync.Mutex
	running  map[string]context.CancelFunc
	calls    sync.WaitGroup
}

// Run works until ctx ends or the connection is closed. It returns once its calls have ended.
func (w *Worker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	nc, q := w.Values.Store.JS.Conn(), w.Values.Namespace.EngineQueue(string(w.Values.Party), 0)
	w.answers, w.slots = runner.NewWriter(w.Values.Store.JS, q.Self()), semaphore.NewWeighted(int64(w.Slots))
	w.running = map[string]context.CancelFunc{}
	w.finished, _ = lru.New[string, struct{}](maxFinished) // fails only for a size below 1
	self := beat{beats(q) + "." + rand.Text(), slices.Sorted(maps.Keys(w.Handlers)), w.Slots}
	announce := func(b beat) { heartbeat.Send(nc, beats(q), b) }
	inbox := make(chan *nats.Msg, 4096)
	for _, subject := range []string{self.Inbox, beats(q) + askSuffix} {
		sub, err := nc.ChanSubscribe(subject, inbox)
		if err != nil {
			return err
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	announce(self)
	if err := link.Ping(ctx, nc); err == nil && w.Ready != nil {
		w.Ready()
	}
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		select {
		case msg := <-inbox:
			var a assignment
			if json.Unmarshal(msg.Data, &a) != nil { // the empty message on askSuffix
				announce(self)
			} else {
				w.take(ctx, a)
			}
		case <-ticker.C:
			announce(self)
			if nc.IsClosed() {
				cancel()
				w.calls.Wait()
				return nats.ErrConnectionClosed
			}
		case <-ctx.Done():
			w.calls.Wait()
			announce(beat{Inbox: self.Inbox})
			// If this fails, the engine notices that the heartbeats have stopped.
			_ = nc.FlushTimeout(beatEvery + min(link.Delay(nc), deadAfter))
			return nil
		}
	}
}

// take starts or cancels a call. It ignores a repeat of one that is running or finished.
func (w *Worker) take(ctx context.Context, a assignment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := string(a.Group) + "\x00" + string(a.Name) + "\x00" + a.Work
	if cancel := w.running[id]; cancel != nil && a.Chain == nil {
		cancel()
	} else if cancel == nil && a.Chain != nil && !w.finished.Contains(id+a.Chain.Call.Key) {
		ctx, w.running[id] = context.WithCancel(ctx)
		w.calls.Go(func() {
			if w.do(ctx, a) {
				w.finished.Add(id+a.Chain.Call.Key, struct{}{})
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			w.running[id]()
			delete(w.running, id)
		})
	}
}

func (w *Worker) do(ctx context.Context, a assignment) (stored bool) {
	if w.slots.Acquire(ctx, 1) != nil {
		return false
	}
	answer := w.Handlers.Run(ctx, w.Values, *a.Chain, w.Inline)
	w.slots.Release(1)
	if answer.Fault != "" && ctx.Err() != nil {
		return false
	}
	LogFault(w.Log, *a.Chain, answer)
	key := machine.Key{Group: string(a.Group), Name: string(a.Name)}
	element := answer.For(key, machine.Work{ID: a.Work}).Encode()
	// Work that is done is worth storing even during a shutdown.
	limit := 2*deadAfter + link.Delay(w.Values.Store.JS.Conn()) + link.Allowance(len(element))
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	_, err := w.answers.Append(storing, element)
	return err == nil
}

// LogFault logs an answer if it is a fault.
func LogFault(log *slog.Logger, c Chain, answer engine.Answer) {
	if answer.Fault != "" {
		log.Warn("a handler has a fault; trying again",
			"handler", c.Handlers[0], "id", c.Call.ID, "task", c.Call.Task, "error", answer.Fault)
	}
}
