package main

import (
	"context"

	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

// A contender is one row of the comparison.
type contender struct {
	name       string
	measure    func(context.Context) (load.Report, error)
	rates, p50 []float64
}

func (c *contender) rate() float64 { return median(c.rates) }

func (l lab) plan(clients int) load.Plan {
	return load.Plan{Clients: clients, Warmup: min(l.duration/5, time.Second), Duration: l.duration}
}

func (l lab) ours(flags string) *contender {
	return &contender{name: "synservice bench " + flags, measure: func(ctx context.Context) (report load.Report, err error) {
		cmd := exec.CommandContext(ctx, l.program("synservice"), append(strings.Fields("bench --json "+flags), "--duration", l.duration.String(), "--in", l.dir)...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return report, err
		}
		return report, json.Unmarshal(out, &report)
	}}
}

func (l lab) theirs(url string, b baseline, clients int) *contender {
	kind := map[bool]string{false: "plain", true: "batched"}[b.batched]
	return &contender{
		name:    fmt.Sprintf("PostgreSQL %s, %s, %d in flight, 2 x %d connections", kind, b.name, clients, b.connections),
		measure: func(ctx context.Context) (load.Report, error) { return b.measure(ctx, url, l.plan(clients)) },
	}
}

// compare gives PostgreSQL several settings, and compares the hub with its best.
func (l lab) compare(ctx context.Context) error {
	return l.withPostgres(ctx, func(url string) error {
		plain := []*contender{l.theirs(url, baseline{bare, 1, false}, 1), l.theirs(url, baseline{bare, 2, false}, 64), l.theirs(url, baseline{bare, 8, false}, 64)}
		batched := []*contender{l.theirs(url, baseline{recorded, 1, true}, 512), l.theirs(url, baseline{recorded, 2, true}, 512)}
		leanest := []*contender{l.theirs(url, baseline{bare, 1, true}, 512), l.theirs(url, baseline{bare, 2, true}, 512)}
		alone, open := l.ours("--clients 1"), l.ours("--clients 512")
		secured, signed := l.ours("--clients 512 --with-credentials"), l.ours("--clients 512 --sign")
		http, cluster := l.ours("--clients 64 --work http"), l.ours("--clients 512 --replicas 3")
		apart := &contender{name: "synservice serve as a process of its own, 512 in flight", measure: l.onEmptyHub(bench.Config{Plan: l.plan(512)})}
		conversations := l.ours("--clients 256 --work conversations")
		all := []*contender{plain[0], alone, batched[0], open, batched[1], apart, cluster,
			leanest[0], conversations, leanest[1], secured, plain[1], http, plain[2], signed}
		if err := l.measureInTurns(ctx, all); err != nil {
			return err
		}
		best := func(of []*contender) float64 {
			return slices.MaxFunc(of, func(a, b *contender) int { return int(a.rate() - b.rate()) }).rate()
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "\nwork\tratio\ttarget")
		for _, row := range []struct {
			what   string
			ratio  float64
			target string
		}{
			{"512 in flight / batched PostgreSQL, recorded", open.rate() / best(batched), "at least 1.25"},
			{"the same with the hub apart", apart.rate() / best(batched), "at least 1.25"},
			{"512 in flight / batched PostgreSQL, bare", open.rate() / best(leanest), "at least 1.25"},
			{"signed results / plain PostgreSQL's best", secured.rate() / best(plain), "at least 4"},
			{"signed outcomes too / plain PostgreSQL's best", signed.rate() / best(plain), "none"},
			{"HTTP / plain PostgreSQL's best", http.rate() / best(plain), "at least 1"},
			{"p50 alone / plain PostgreSQL's", median(alone.p50) / median(plain[0].p50), "at most 2.5"},
			{"three replicas / one server", cluster.rate() / open.rate(), "at least 0.333"},
			{"conversations / agreements", conversations.rate() / open.rate(), "at least 0.05, and 1,500 a second"},
		} {
			_, _ = fmt.Fprintf(table, "%s\t%.3f\t%s\n", row.what, row.ratio, row.target)
		}
		return table.Flush()
	})
}

// measureInTurns measures each contender once a round, so that a noisy minute hits all of them, and prints the medians.
func (l lab) measureInTurns(ctx context.Context, all []*contender) error {
	for round := range l.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, l.rounds)
		for _, c := range all {
			report, err := failIfWrong(c.measure(ctx))
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.rates, c.p50 = append(c.rates, report.PerSecond), append(c.p50, report.P50)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "medians\ta second\tlowest\thighest\tp50 ms")
	for _, c := range slices.SortedStableFunc(slices.Values(all), func(a, b *contender) int { return int(a.name[0]) - int(b.name[0]) }) {
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.2f\n", c.name, c.rate(), slices.Min(c.rates), slices.Max(c.rates), median(c.p50))
	}
	return table.Flush()
}

// failIfWrong turns wrong results into an error.
func failIfWrong(report load.Report, err error) (load.Report, error) {
	if err == nil && report.Wrong > 0 {
		err = fmt.Errorf("%d results are wrong; the first: %s", report.Wrong, report.FirstWrong)
	}
	return report, err
}
