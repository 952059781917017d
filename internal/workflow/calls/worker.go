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
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/engine"
)

// Workers hold no state. The engine's journal is their queue: the engine gives each as many tasks as it has slots,
// and a worker stores its answer in the engine's input. A task is given out again if its worker falls silent.
const (
	beatEvery = 500 * time.Millisecond
	deadAfter = 2 * time.Second
	// finishedJobs is how many a worker remembers, so that one which is sent again is not run again.
	finishedJobs = 4096
)

// beats is where workers say that they are there. A message on it with ".ask" makes them say so at once.
func beats(q machine.Queue) string { return "_workers." + q.Name }

type beat struct {
	// Inbox is where the worker takes jobs.
	Inbox    string   `json:"inbox"`
	Handlers []string `json:"handlers"`
	// Slots is zero when it leaves.
	Slots int `json:"slots"`
}

type job struct {
	Group []byte `json:"group"`
	Name  []byte `json:"name"`
	Work  string `json:"work"`
	// Order is absent when the job is no longer wanted.
	Order *Order `json:"order,omitzero"`
}

func (j job) id() string { return string(j.Group) + "\x00" + string(j.Name) + "\x00" + j.Work }

// A Worker takes calls from a party's engine.
type Worker struct {
	Values   Values
	Handlers Handlers
	Slots    int
	// Inline, if above zero, lowers the size from which an output goes by reference.
	Inline int
	Log    *slog.Logger
	// Ready is called once it takes jobs.
	Ready func()

	answers  *runner.Writer
	slots    *semaphore.Weighted
	finished *lru.Cache[string, struct{}]
	mu       sync.Mutex
	running  map[string]context.CancelFunc
	jobs     sync.WaitGroup
}

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context) error {
	nc, q := w.Values.Store.JS.Conn(), w.Values.Namespace.EngineQueue(string(w.Values.Party), 0)
	w.answers, w.slots, w.running = runner.NewWriter(w.Values.Store.JS, q.Self()), semaphore.NewWeighted(int64(w.Slots)), map[string]context.CancelFunc{}
	w.finished, _ = lru.New[string, struct{}](finishedJobs) // fails only for a size below 1
	self := beat{beats(q) + "." + rand.Text(), slices.Sorted(maps.Keys(w.Handlers)), w.Slots}
	say := func(b beat) { heartbeat.Send(nc, beats(q), b) }
	inbox := make(chan *nats.Msg, 4096)
	for _, subject := range []string{self.Inbox, beats(q) + ".ask"} {
		sub, err := nc.ChanSubscribe(subject, inbox)
		if err != nil {
			return err
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	say(self)
	if err := nc.FlushTimeout(deadAfter); err == nil && w.Ready != nil {
		w.Ready()
	}
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		select {
		case msg := <-inbox:
			var j job
			if json.Unmarshal(msg.Data, &j) != nil {
				say(self)
			} else {
				w.take(ctx, j)
			}
		case <-ticker.C:
			say(self)
			if nc.IsClosed() {
				return nats.ErrConnectionClosed
			}
		case <-ctx.Done():
			w.jobs.Wait()
			say(beat{Inbox: self.Inbox})
			_ = nc.FlushTimeout(beatEvery) // otherwise the engine notices the silence
			return nil
		}
	}
}

func (w *Worker) take(ctx context.Context, j job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := j.id()
	if cancel := w.running[id]; cancel != nil && j.Order == nil {
		cancel()
	} else if cancel == nil && j.Order != nil && !w.finished.Contains(id+j.Order.Call.Key) {
		ctx, w.running[id] = context.WithCancel(ctx)
		w.jobs.Go(func() {
			stored := w.do(ctx, j)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.running[id]()
			if stored {
				w.finished.Add(id+j.Order.Call.Key, struct{}{})
			}
			delete(w.running, id)
		})
	}
}

func (w *Worker) do(ctx context.Context, j job) (stored bool) {
	if w.slots.Acquire(ctx, 1) != nil {
		return false
	}
	answer := w.Handlers.Run(ctx, w.Values, *j.Order, w.Inline)
	w.slots.Release(1)
	if answer.Fault != "" && ctx.Err() != nil {
		return false
	}
	LogFault(w.Log, *j.Order, answer)
	// Work that is done is worth storing even during a shutdown.
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*deadAfter)
	defer cancel()
	_, err := w.answers.Append(storing, answer.For(machine.Key{Group: string(j.Group), Name: string(j.Name)}, machine.Work{ID: j.Work}).Encode())
	return err == nil
}

// LogFault tells of an answer that is a passing fault.
func LogFault(log *slog.Logger, o Order, answer engine.Answer) {
	if answer.Fault != "" {
		log.Warn("a handler has a fault; trying again", "handler", o.Handlers[0], "id", o.Call.ID, "task", o.Call.Task, "error", answer.Fault)
	}
}
