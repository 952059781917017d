package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

// A hub is "synservice serve" as a process of its own, so that its memory can be measured, and it can be killed.
type hub struct {
	lab
	bench.Site
	data  string
	token string   // an operator's, if /metrics needs one
	env   []string // nil passes on this process's
	cmd   *exec.Cmd
}

func (l lab) newHub() (*hub, error) {
	data, dataErr := os.MkdirTemp(l.dir, "hub-")
	nats, natsErr := bench.FreeAddress()
	web, webErr := bench.FreeAddress()
	return &hub{lab: l, Site: bench.Site{NATS: "nats://" + nats, HTTP: "http://" + web}, data: data}, errors.Join(dataErr, natsErr, webErr)
}

// withHub runs work on a new hub, and then removes it.
func (l lab) withHub(ctx context.Context, work func(*hub) error) error {
	h, err := l.newHub()
	if err != nil {
		return err
	}
	if _, err := h.start(ctx); err != nil {
		return err
	}
	defer h.remove()
	return work(h)
}

// onHub gives an experiment a hub of its own.
func onHub(experiment func(*hub, context.Context) error) func(lab, context.Context) error {
	return func(l lab, ctx context.Context) error {
		return l.withHub(ctx, func(h *hub) error { return experiment(h, ctx) })
	}
}

// start returns how long it took until the hub was ready.
func (h *hub) start(ctx context.Context) (time.Duration, error) {
	h.cmd = exec.Command(h.program("synservice"), "serve", "--data", h.data,
		"--listen", strings.TrimPrefix(h.NATS, "nats://"), "--http", strings.TrimPrefix(h.HTTP, "http://"))
	h.cmd.Env = h.env
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	began := time.Now()
	if err := h.cmd.Start(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Minute, errors.New("the hub is not ready after five minutes"))
	defer cancel()
	err := h.AwaitReady(ctx)
	return time.Since(began), err
}

func (h *hub) kill() { kill(h.cmd) }

// remove frees the disk for the next experiment.
func (h *hub) remove() {
	h.kill()
	_ = os.RemoveAll(h.data) // the lab's folder goes at the end anyway
}

// A usage is the memory and the CPU time of a process.
type usage struct {
	resident, peak float64 // MB
	cpu            time.Duration
}

func usageOf(pid int) (usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, err
	}
	status, statusErr := process.NewStatus()
	stat, statErr := process.Stat()
	return usage{float64(status.VmRSS) / 1e6, float64(status.VmHWM) / 1e6, time.Duration(stat.CPUTime() * 1e9)}, errors.Join(statusErr, statErr)
}

func (h *hub) usage() (usage, error) { return usageOf(h.cmd.Process.Pid) }

// metric returns the value of a series, named as /metrics prints it.
func (h *hub) metric(series string) (float64, error) {
	request, err := http.NewRequest(http.MethodGet, h.HTTP+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+h.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("the hub has no metric %s", series)
}

// awaitMetric returns once a series has this value.
func (h *hub) awaitMetric(ctx context.Context, series string, want int) error {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		got, err := h.metric(series)
		if err != nil || got == float64(want) {
			return err
		}
		if ctx.Err() != nil || time.Since(start) > 5*time.Minute {
			return fmt.Errorf("%s stays at %.0f, and should be %d", series, got, want)
		}
	}
}

// agreements is the load of "synservice bench", from this process.
func (h *hub) agreements(ctx context.Context, plan load.Plan) (load.Report, error) {
	return failIfWrong(h.Measure(ctx, bench.Config{Plan: plan}))
}

func (h *hub) contender(name string, c bench.Config) *contender {
	return &contender{name: name, measure: func(ctx context.Context) (load.Report, error) { return h.Measure(ctx, c) }}
}

// client returns a party's client, which ends with ctx.
func (h *hub) client(ctx context.Context, party agreement.Party) (*agreement.Client, error) {
	nc, _, err := h.Connect(party)
	if err != nil {
		return nil, err
	}
	client, err := agreement.NewClient(nc, party)
	if err != nil {
		nc.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { client.Close(); nc.Close() })
	return client, nil
}

// counted is a plan for n operations, however long they take.
func counted(clients, n int) load.Plan {
	return load.Plan{Clients: clients, Duration: 24 * time.Hour, Limit: uint64(n)}
}

// leaveOpen submits the buyer's side of n agreements, for which the seller submits nothing.
func (h *hub) leaveOpen(ctx context.Context, n int, deadline time.Time) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := h.client(ctx, "buyer")
	if err != nil {
		return err
	}
	_, err = load.Run(ctx, counted(2048, n), load.Each(func(ctx context.Context, n uint64) error {
		_, err := client.Submit(ctx, agreement.Outcome{
			ID: fmt.Sprint("OPEN-", n), Parties: []agreement.Party{"buyer", "seller"},
			Outcome: agreement.Success, Deadline: deadline,
		})
		return err
	}))
	if err != nil {
		return err
	}
	return h.awaitMetric(ctx, "synservice_open_agreements", n)
}

// onEmptyHub takes each measurement on a new hub.
func (l lab) onEmptyHub(c bench.Config) func(context.Context) (load.Report, error) {
	return func(ctx context.Context) (report load.Report, err error) {
		err = l.withHub(ctx, func(h *hub) error {
			report, err = h.Measure(ctx, c)
			return err
		})
		return report, err
	}
}
