package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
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
