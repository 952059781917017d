package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/bench"
)

// scale fills a hub through its clients, and compares it with an empty one.
func (h *hub) scale(ctx context.Context) error {
	decided, open := h.scaled(10_000_000), h.scaled(1_000_000)
	if err := h.leaveOpen(ctx, open, time.Now().Add(24*time.Hour)); err != nil {
		return err
	}
	filling, err := failIfWrong(h.Measure(ctx, bench.Config{Plan: counted(2048, decided), Prefix: "FILL-"}))
	if err != nil {
		return err
	}
	fmt.Printf("%d open, and %d decided in %.0f s, checkpoints included: %.0f a second\n", open, decided, filling.Seconds, filling.PerSecond)

	work := bench.Config{Plan: h.plan(512)}
	fresh := &contender{name: "an empty hub", measure: h.onEmptyHub(work)}
	filled := h.contender("the full hub", work)
	if err := h.measureInTurns(ctx, []*contender{fresh, filled}); err != nil {
		return err
	}
	used, err := h.usage()
	if err != nil {
		return err
	}
	fmt.Printf("full / empty: %.2f (target: at least 0.8)\n", filled.rate()/fresh.rate())
	fmt.Printf("resident: %.0f MB, at most %.0f MB since its start (target: under 1500)\n", used.resident, used.peak)

	h.kill()
	took, err := h.start(ctx)
	if err != nil {
		return err
	}
	if used, err = h.usage(); err != nil {
		return err
	}
	fmt.Printf("ready %.1f s after a kill (target: 20), with at most %.0f MB\n", took.Seconds(), used.peak)
	if err := h.awaitMetric(ctx, "synservice_open_agreements", open); err != nil {
		return err
	}
	return h.timeStatus(ctx, decided, open)
}

// A stage is what a hub does with a certain history.
type stage struct{ rate, resident, ready float64 }

// history compares one hub at a million results and at ten million.
func (h *hub) history(ctx context.Context) error {
	var stages []stage
	decided := 0
	for _, target := range []int{h.scaled(1_000_000), h.scaled(10_000_000)} {
		if decided < target {
			filling, err := h.agreements(ctx, counted(512, target-decided))
			if err != nil {
				return err
			}
			fmt.Printf("filled to %d results at %.0f a second\n", target, filling.PerSecond)
		}
		s, err := h.measureStage(ctx)
		if err != nil {
			return err
		}
		total, err := h.results()
		if err != nil {
			return err
		}
		fmt.Printf("from %d to %d results: %.0f a second, %.0f MB resident, ready %.2f s after a kill\n",
			max(decided, target), total, s.rate, s.resident, s.ready)
		stages, decided = append(stages, s), total
	}
	small, large := stages[0], stages[1]
	fmt.Printf("rate: %.2f x (target: at least 0.9)\n", large.rate/small.rate)
	fmt.Printf("resident: %.2f x (target: at most 1.5)\n", large.resident/small.resident)
	fmt.Printf("ready after a kill: %.2f x (target: at most 1.5)\n", large.ready/small.ready)
	return nil
}

// results returns how many agreements the load has decided.
func (h *hub) results() (int, error) {
	agreed, agreedErr := h.metric(`synservice_results_total{reason="agreed"}`)
	refused, refusedErr := h.metric(`synservice_results_total{reason="refused"}`)
	return int(agreed + refused), errors.Join(agreedErr, refusedErr)
}

// measureStage returns medians. Each round ends with a kill right after the load, so that the restart has a tail to read.
func (h *hub) measureStage(ctx context.Context) (stage, error) {
	var rates, resident, ready []float64
	for range h.rounds {
		report, err := h.agreements(ctx, h.plan(512))
		if err != nil {
			return stage{}, err
		}
		used, err := h.usage()
		if err != nil {
			return stage{}, err
		}
		h.kill()
		took, err := h.start(ctx)
		if err != nil {
			return stage{}, err
		}
		rates, resident, ready = append(rates, report.PerSecond), append(resident, used.resident), append(ready, took.Seconds())
	}
	return stage{median(rates), median(resident), median(ready)}, nil
}

// oneShots measures "partner serve" for a party with many objects, and a command with and without it.
func (h *hub) oneShots(ctx context.Context, count int) error {
	var serve *exec.Cmd
	defer func() {
		if serve != nil {
			kill(serve)
		}
	}()
	for _, when := range []string{"in a new folder", "after a kill"} {
		if serve != nil {
			kill(serve)
		}
		began := time.Now()
		var err error
		if serve, err = h.partner("serve", "--dir", filepath.Join(h.data, "firm")); err != nil {
			return err
		}
		used, err := usageOf(serve.Process.Pid)
		if err != nil {
			return err
		}
		fmt.Printf("with %d objects, partner serve %s: ready after %.2f s, %.0f MB, at most %.0f MB\n",
			count, when, time.Since(began).Seconds(), used.resident, used.peak)
	}
	if err := h.timeObjectGet(ctx, count, "beside partner serve"); err != nil {
		return err
	}
	kill(serve)
	serve = nil
	return errors.Join(h.timeObjectGet(ctx, count, "alone, the first time"), h.timeObjectGet(ctx, count, "alone, again"))
}

func (h *hub) timeObjectGet(ctx context.Context, count int, when string) error {
	ref, want := order(1 + rand.Uint64N(uint64(count)))
	cmd := exec.CommandContext(ctx, h.program("partner"), "object", "get", ref.Type, ref.ID, "--json", "--party", "firm",
		"--server", h.NATS)
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(h.data, "user-cache"))
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	// The kernel's own figure for an ended child starts from this process's peak, so the child is sampled.
	ended, peak := make(chan error, 1), 0.0
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil || !bytes.Contains(out.Bytes(), want) {
				return fmt.Errorf("partner object get %s: %s (%w)", ref, &out, err)
			}
			fmt.Printf("with %d objects, partner object get %s: %.2f s, at most %.0f MB\n",
				count, when, time.Since(began).Seconds(), peak)
			return nil
		case <-time.After(2 * time.Millisecond):
			used, _ := usageOf(cmd.Process.Pid) // it may just have ended
			peak = max(peak, used.peak)
		}
	}
}

// timeStatus runs the command, start of the process included, for old and for open agreements.
func (h *hub) timeStatus(ctx context.Context, decided, open int) error {
	client, err := h.client(ctx, "buyer")
	if err != nil {
		return err
	}
	var times, calls []float64
	for i := range 100 {
		asked := time.Now()
		if found, err := client.Status(ctx, fmt.Sprint("FILL-", 1+rand.IntN(decided))); len(found) != 1 {
			return fmt.Errorf("status finds %d agreements (%w)", len(found), err)
		}
		calls = append(calls, time.Since(asked).Seconds()*1e3)

		id, want := fmt.Sprint("FILL-", 1+rand.IntN(decided)), `"result"`
		if i%4 == 0 {
			id, want = fmt.Sprint("OPEN-", 1+rand.IntN(open)), `"open"`
		}
		began := time.Now()
		out, err := exec.CommandContext(ctx, h.program("synservice"), "status", id, "--json", "--server", h.NATS).CombinedOutput()
		if !strings.Contains(string(out), want) {
			return fmt.Errorf("status %s: %s (%w)", id, out, err)
		}
		times = append(times, time.Since(began).Seconds()*1e3)
	}
	fmt.Printf("Client.Status, %d times: median %.1f ms, slowest %.1f ms\n", len(calls), median(calls), slices.Max(calls))
	fmt.Printf("synservice status, %d times: median %.1f ms, slowest %.1f ms (target: under 50)\n", len(times), median(times), slices.Max(times))
	return nil
}

// deadlines lets many agreements run out at one instant, and reads their results from a party's feed.
func (h *hub) deadlines(ctx context.Context) error {
	n := h.scaled(100_000)
	instant := time.Now().Add(2*time.Second + time.Duration(n)*50*time.Microsecond)
	if err := h.leaveOpen(ctx, n, instant); err != nil {
		return err
	}
	time.Sleep(time.Until(instant))
	if err := h.awaitMetric(ctx, `synservice_results_total{reason="timeout"}`, n); err != nil {
		return err
	}
	took := time.Since(instant)

	client, err := h.client(ctx, "seller")
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for item, err := range client.Results(ctx, 0) {
		if err != nil {
			return err
		}
		if item.Result.Reason != agreement.Timeout || seen[item.Result.ID] {
			return fmt.Errorf("wrong result %s", item.Result.Bytes())
		}
		seen[item.Result.ID] = true
		if len(seen) == n {
			break
		}
	}
	fmt.Printf("%d deadlines at one instant: all decided after %.2f s (target: 5), and read from the feed after %.2f s\n", n, took.Seconds(), time.Since(instant).Seconds())
	return nil
}

// soak prints the hub's memory under full load, beside what the index of results accounts for.
func (h *hub) soak(ctx context.Context) error {
	plan := h.plan(512)
	plan.Warmup, plan.Duration = 0, time.Duration(float64(time.Minute)*h.size)
	fmt.Println("part  a second  p99 ms     decided  resident MB  heap goal MB  goroutines  files")
	var decided uint64
	for part := range 15 {
		report, err := h.agreements(ctx, plan)
		if err != nil {
			return err
		}
		decided += report.Count
		var gauges []float64
		for _, series := range []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"} {
			value, err := h.metric(series)
			if err != nil {
				return err
			}
			gauges = append(gauges, value)
		}
		fmt.Printf("%4d  %8.0f  %6.1f  %10d  %11.0f  %12.0f  %10.0f  %5.0f\n", part+1, report.PerSecond, report.P99, decided, gauges[0]/1e6, gauges[1]/1e6, gauges[2], gauges[3])
	}
	return nil
}

// idle starts a hub, and then leaves it alone.
func (l lab) idle(ctx context.Context) error {
	h, err := l.newHub()
	if err != nil {
		return err
	}
	first, err := h.start(ctx)
	if err != nil {
		return err
	}
	defer h.remove()
	h.kill()
	again, err := h.start(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("ready after %.2f s in a new folder, and after %.2f s in its own (target: 0.5)\n", first.Seconds(), again.Seconds())
	return l.reportIdle("idle (target: under 60 MB and 1%)", h.cmd.Process.Pid)
}

func (l lab) reportIdle(what string, pid int) error {
	span := time.Duration(20 * float64(time.Second) * l.size)
	before, err := usageOf(pid)
	if err != nil {
		return err
	}
	time.Sleep(span)
	after, err := usageOf(pid)
	fmt.Printf("%s: %.0f MB, %.2f%% of a core\n", what, after.resident, 100*float64(after.cpu-before.cpu)/float64(span))
	return err
}
