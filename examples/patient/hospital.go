package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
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

// scanBytes is the size of one picture.
const scanBytes = 32 << 10

type (
	visit struct {
		Complaint string `json:"complaint"`
		Visit     int    `json:"visit"`
		Ward      bool   `json:"ward"`
	}
	diagnosis struct {
		Tests  []string `json:"tests"`
		Severe bool     `json:"severe"`
	}
	scan struct {
		Test    string `json:"test"`
		Picture string `json:"picture"`
	}
)

func handler[In, Out any](f func(In) Out) process.Handler {
	return process.Func(func(_ context.Context, _ *process.Call, input In) (Out, error) { return f(input), nil })
}

// hospital has made-up rules: a cough needs a second visit, whose tests lead to the ward.
var hospital = map[string]process.Handler{
	"register": handler(func(v visit) visit { return v }),
	"diagnose": handler(func(v visit) diagnosis {
		if v.Complaint == "cough" && v.Visit > 1 {
			return diagnosis{Tests: []string{"blood", "x-ray"}}
		}
		return diagnosis{Tests: []string{}, Severe: v.Complaint == "fracture"}
	}),
	"scan": handler(func(test string) scan { return scan{test, strings.Repeat("x", scanBytes)} }),
	"assess": handler(func(s scan) map[string]bool {
		return map[string]bool{"abnormal": s.Test == "x-ray" && len(s.Picture) == scanBytes}
	}),
	"treat":  handler(func(v visit) visit { return v }),
	"review": handler(func(v visit) map[string]bool { return map[string]bool{"cured": v.Ward || v.Complaint != "cough"} }),
}
