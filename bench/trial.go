package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/cli/load"
)

// A trial measures one row with one version: its hub as one process, and its generator as another.
type trial struct {
	contender
	version       version
	row           row
	writes, bytes []float64 // stored for each operation, by round, if the row has one alone
}

func (v version) trial(r row) *trial {
	t := &trial{version: v, row: r}
	t.contender = contender{name: r.name + ", " + v.name, measure: t.onNewHub}
	return t
}

func (t *trial) onNewHub(ctx context.Context) (report load.Report, err error) {
	h, err := t.version.newHub()
	if err != nil {
		return report, err
	}
	if t.row.credentials {
		if err := h.addParties(ctx, "buyer", "seller"); err != nil {
			return report, err
		}
	}
	h.env = t.environment("hub")
	if _, err := h.start(ctx); err != nil {
		return report, err
	}
	defer h.remove()
	report, err = t.generate(ctx, h)
	if err == nil && t.row.alone() {
		err = t.countStored(ctx, h, float64(report.Count))
	}
	if err == nil && t.version.profiles != "" {
		err = errors.Join(h.cmd.Process.Signal(syscall.SIGUSR1), h.cmd.Wait())
	}
	return report, err
}

// addParties uses the hub's own program, since the versions' files differ.
func (h *hub) addParties(ctx context.Context, names ...string) error {
	h.Credentials = h.data
	for _, name := range names {
		file := filepath.Join(h.Credentials, name+".creds")
		add := exec.CommandContext(ctx, h.program("synservice"), "party", "add", name, "--data", h.data, "--out", file)
		if err := runQuietly(add); err != nil {
			return err
		}
	}
	return nil
}

// environment asks a process for a CPU profile, if those are wanted. It is nil otherwise, which passes on this process's.
func (t *trial) environment(process string) []string {
	if t.version.profiles == "" {
		return nil
	}
	file := fmt.Sprintf("%s-%s-%s.prof", t.row.name, t.version.name, process)
	return append(os.Environ(), "BENCH_PROFILE="+filepath.Join(t.version.profiles, file))
}

func (t *trial) generate(ctx context.Context, h *hub) (report load.Report, err error) {
	plan := h.plan(t.row.clients)
	if t.row.alone() { // the report must count every operation that the streams have stored
		plan = counted(1, h.scaled(200))
	}
	flags := fmt.Sprintf("%s -clients %d -warmup %s -duration %s -limit %d",
		t.row.flags, plan.Clients, plan.Warmup, plan.Duration, plan.Limit)
	args := append(strings.Fields(flags), "-server", h.NATS, "-credentials", h.Credentials)
	cmd := exec.CommandContext(ctx, h.program("generator"), args...)
	cmd.Env, cmd.Stderr = t.environment("generator"), os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	return report, err
}

// countStored divides all that the hub's streams have taken by the number of operations.
func (t *trial) countStored(ctx context.Context, h *hub, operations float64) error {
	nc, err := nats.Connect(h.NATS)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	var writes, bytes uint64
	streams := js.ListStreams(ctx)
	for info := range streams.Info() {
		writes += info.State.LastSeq
		bytes += info.State.Bytes
	}
	t.writes, t.bytes = append(t.writes, float64(writes)/operations), append(t.bytes, float64(bytes)/operations)
	return streams.Err()
}
