// Package processtest runs a process in a test, against fake handlers and counterparts, on a hub that can skip time.
//
//	hub := syntest.NewHub(t)
//	hub.Counterpart("seller").Answer("3A4", `{"confirmed": true}`)
//	order := processtest.Open(t, hub, "order.yaml", process.Config{
//		Party: "buyer", Handlers: map[string]process.Handler{"book": processtest.Returns(`{"entry": 7}`)},
//	})
//	order.Start("PO-1", `{"item": "pump"}`)
//	instance := order.Wait("PO-1")
//
// It is apart from package syntest so that tests without processes do not link CEL.
package processtest

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/process"
	"github.com/synservice/synservice/syntest"
)

// Returns is a handler with a fixed output, which is JSON.
func Returns(output string) process.Handler {
	return func(context.Context, *process.Call) ([]byte, error) { return []byte(output), nil }
}

// Fails is a handler that always fails its task.
func Fails(reason string) process.Handler {
	return func(context.Context, *process.Call) ([]byte, error) { return nil, process.Fail(reason) }
}

// A Process is one definition on a party's real engine, which is closed when the test ends. Its methods return once all
// parties are idle, and only Wait skips time. They fail the test on any error, so call them from the test's own goroutine.
type Process struct {
	t      testing.TB
	hub    *syntest.Hub
	engine *process.Engine
	name   string

	mu    sync.Mutex
	calls []process.Call
}

// Open loads the definition in a file, and adds it to those of config. A call that has no handler waits, which is the way to
// test its timeout. Unless config has a logger, the engine's warnings go to the test's output.
func Open(t testing.TB, hub *syntest.Hub, file string, config process.Config) *Process {
	t.Helper()
	p := &Process{t: t, hub: hub}
	definition, err := process.Load(os.DirFS(filepath.Dir(file)), filepath.Base(file))
	p.check(err)
	p.name = definition.Name()
	config.Definitions = append(slices.Clip(config.Definitions), definition)
	config.Handlers = p.recorded(config.Handlers)
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	p.engine, err = process.Open(t.Context(), hub.Connect(), config)
	p.check(err)
	t.Cleanup(func() { p.check(p.engine.Close()) })
	hub.Skip(0)
	return p
}

func (p *Process) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal("processtest:", err)
	}
}

func (p *Process) recorded(handlers map[string]process.Handler) map[string]process.Handler {
	all := map[string]process.Handler{}
	for name, handler := range handlers {
		all[name] = func(ctx context.Context, call *process.Call) ([]byte, error) {
			p.mu.Lock()
			p.calls = append(p.calls, *call)
			p.mu.Unlock()
			return handler(ctx, call)
		}
	}
	return all
}

// Engine is the party's engine, for all that the other methods do not cover.
func (p *Process) Engine() *process.Engine { return p.engine }

// Start starts an instance. Its input is JSON, or empty.
func (p *Process) Start(id, input string) {
	p.t.Helper()
	_, err := p.engine.Start(p.t.Context(), process.Request{Process: p.name, ID: id, Input: []byte(input)})
	p.check(err)
	p.hub.Skip(0)
}

// Post posts an event. Its key is usually an instance's id, and its data is JSON, or empty.
func (p *Process) Post(key, eventType, data string) {
	p.t.Helper()
	p.check(p.engine.Post(p.t.Context(), process.Event{Type: eventType, Key: key, Data: []byte(data)}))
	p.hub.Skip(0)
}

// Complete answers a task that asks a person, or a call that has no handler. It takes the task's [process.Task.Path], and JSON.
func (p *Process) Complete(id, task, output string) {
	p.t.Helper()
	reply := process.Reply{Ref: p.Get(id).Ref, Task: task, Person: "tester", Act: process.ActComplete, Data: []byte(output)}
	p.check(p.engine.Reply(p.t.Context(), reply))
	p.hub.Skip(0)
}

// Get returns the instance with an id, whichever party has started it. There must be exactly one.
func (p *Process) Get(id string) *process.Instance {
	p.t.Helper()
	p.hub.Skip(0)
	instance := p.find(id)
	if instance == nil {
		p.t.Fatalf("processtest: process %s has no instance %s", p.name, id)
	}
	return instance
}

// Wait skips time until an instance is done, has failed, is stuck or has an incident. It need not have begun.
// The test fails if the instance still waits when no deadline is left.
func (p *Process) Wait(id string) *process.Instance {
	p.t.Helper()
	var instance *process.Instance
	atRest := func() bool {
		instance = p.find(id)
		return instance != nil && instance.State != process.Executing
	}
	if !p.hub.SkipUntil(atRest) {
		p.t.Fatalf("processtest: %s would wait for ever for %s", id, p.Get(id).Awaiting)
	}
	return instance
}

func (p *Process) find(id string) *process.Instance {
	p.t.Helper()
	found, err := p.engine.Find(p.t.Context(), id)
	p.check(err)
	found = slices.DeleteFunc(found, func(i *process.Instance) bool { return i.Process != p.name })
	if len(found) == 0 {
		return nil
	} else if len(found) > 1 {
		p.t.Fatalf("processtest: several parties have started %s: choose one with Engine().Get", id)
	}
	return found[0]
}

// Calls returns the calls that a handler has had so far, oldest first. A call that was repeated is there each time.
func (p *Process) Calls(handler string) []process.Call {
	p.t.Helper()
	p.hub.Skip(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.calls), func(c process.Call) bool { return !strings.EqualFold(c.Handler, handler) })
}
