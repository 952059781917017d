package process_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/process"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func load(source string) *process.Definition {
	return must(process.Load(fstest.MapFS{"p.yaml": {Data: []byte(source)}}, "p.yaml"))
}

type world struct {
	*hubtest.Hub
	t   *testing.T
	ctx context.Context
}

func newWorld(t *testing.T) *world {
	if testing.Short() {
		t.Skip("these scenarios each run a hub and engines, and take ten seconds together")
	}
	t.Parallel()
	return &world{hubtest.Start(t), t, hubtest.Context(t)}
}

// open runs an engine, by default of the party "firm", with definitions.
func (w *world) open(config process.Config, sources ...string) *process.Engine {
	return w.openOn(w.Connect(), config, sources...)
}

func (w *world) openOn(nc *nats.Conn, config process.Config, sources ...string) *process.Engine {
	w.t.Helper()
	if config.Party == "" {
		config.Party = "firm"
	}
	for _, source := range sources {
		config.Definitions = append(config.Definitions, load(source))
	}
	config.Logger = hubtest.Logger(w.t)
	e, err := process.Open(w.ctx, nc, config)
	w.ok(err)
	w.t.Cleanup(func() { w.ok(e.Close()) })
	return e
}

// work runs a worker of "firm" until stop is called.
func (w *world) work(nc *nats.Conn, config process.WorkerConfig) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	config.Party, config.Logger = "firm", hubtest.Logger(w.t)
	running.Go(func() { _ = process.Work(ctx, nc, config) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) start(e *process.Engine, name, id, input string) process.Ref {
	w.t.Helper()
	ref, err := e.Start(w.ctx, process.Request{Process: name, ID: id, Input: []byte(input)})
	w.ok(err)
	return ref
}

// ends waits for an instance, whose state with its output or reason must have the wanted text.
func (w *world) ends(e *process.Engine, ref process.Ref, want string) *process.Instance {
	w.t.Helper()
	i, err := e.Wait(w.ctx, ref)
	w.ok(err)
	if got := fmt.Sprintf("%s %s%s%s", i.State, i.Output, i.Reason, i.Awaiting); !strings.Contains(got, want) {
		w.t.Errorf("%s has ended as %.600s, want %s", ref.ID, got, want)
	}
	return i
}

// awaits returns once an instance says that it waits for something.
func (w *world) awaits(e *process.Engine, ref process.Ref, what string) (i *process.Instance) {
	w.t.Helper()
	hubtest.Eventually(w.t, ref.ID+" waits for "+what, func() bool {
		i, _ = e.Get(w.ctx, ref)
		return i != nil && strings.Contains(i.Awaiting, what)
	})
	return i
}

// A tally counts the calls of handlers by name, and their different keys.
type tally struct {
	mu   sync.Mutex
	keys map[string]map[string]int
}

func (t *tally) handlers(names ...string) map[string]process.Handler {
	t.keys = map[string]map[string]int{}
	handlers := map[string]process.Handler{}
	for _, name := range names {
		t.keys[name] = map[string]int{}
		handlers[name] = func(_ context.Context, call *process.Call) ([]byte, error) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.keys[name][call.Key]++
			return fmt.Appendf(nil, "%q", name), nil
		}
	}
	return handlers
}

func (t *tally) effects(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.keys[name])
}

func echo(_ context.Context, call *process.Call) ([]byte, error) { return call.Input, nil }
