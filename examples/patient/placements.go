package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

// A placement is one way to deploy the process. open returns the engine that starts instances, and the site of each task.
type placement struct {
	name string
	open func(*sandbox.Sandbox) (*process.Engine, map[string]agreement.Party)
}

var placements = []placement{
	{"highly centralised", inProcess},
	{"synchronous centralised", overHTTP},
	{"asynchronous centralised", onWorkers("queue", 0)},
	{"semi-distributed", onWorkers("references", 1<<10)},
	{"fully distributed", atSites},
}

func inProcess(s *sandbox.Sandbox) (*process.Engine, map[string]agreement.Party) {
	return s.Engine(process.Config{Party: "central", Handlers: hospital}, files, "patient.yaml"), nil
}

func overHTTP(s *sandbox.Sandbox) (*process.Engine, map[string]agreement.Party) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		input, _ := io.ReadAll(r.Body)
		output, err := hospital[r.Header.Get("Syn-Handler")](r.Context(), &process.Call{Input: input})
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = w.Write(output)
	}))
	s.Cleanup(server.Close)
	handlers := map[string]process.Handler{"*": process.HTTP(server.URL, nil)}
	return s.Engine(process.Config{Party: "web", Handlers: handlers}, files, "patient.yaml"), nil
}

// onWorkers passes outputs of more than inline bytes from worker to worker by reference.
func onWorkers(party agreement.Party, inline int) func(*sandbox.Sandbox) (*process.Engine, map[string]agreement.Party) {
	return func(s *sandbox.Sandbox) (*process.Engine, map[string]agreement.Party) {
		engine := s.Engine(process.Config{Party: party}, files, "patient.yaml")
		ctx, stop := context.WithCancel(s.Context)
		config := process.WorkerConfig{Party: party, Handlers: hospital, Slots: 32, Inline: inline, Logger: sandbox.Quiet}
		var workers sync.WaitGroup
		for range 2 {
			nc := s.Connect()
			workers.Go(func() { _ = process.Work(ctx, nc, config) })
		}
		s.Cleanup(func() {
			stop()
			workers.Wait()
		})
		return engine, nil
	}
}

// atSites gives every task to a department. The monitor has none: it only starts instances, and shows them.
func atSites(s *sandbox.Sandbox) (*process.Engine, map[string]agreement.Party) {
	gateways := map[agreement.Party]process.Gateway{"monitor": {Accept: []string{"patient"}}}
	for _, site := range []agreement.Party{"desk", "clinic", "laboratory", "ward"} {
		s.Engine(process.Config{Party: site, Handlers: hospital, Gateways: gateways}, files, "patient.yaml")
	}
	return s.Engine(process.Config{Party: "monitor"}, files, "patient.yaml"), map[string]agreement.Party{
		"register": "desk", "diagnose": "clinic", "lab": "laboratory", "decide": "clinic",
		"inpatient": "ward", "outpatient": "clinic", "review": "clinic",
	}
}
