package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

func (l lab) ours(flags string) *contender {
	return &contender{name: "synservice bench " + flags, measure: func(ctx context.Context) (report load.Report, err error) {
		args := append(strings.Fields("bench --json "+flags), "--duration", l.duration.String(), "--in", l.dir)
		cmd := exec.CommandContext(ctx, l.program("synservice"), args...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return report, err
		}
		return report, json.Unmarshal(out, &report)
	}}
}

// variants compares the settings of "synservice bench", which has the hub and its clients in one process, with PostgreSQL's best.
func (l lab) variants(ctx context.Context) error {
	return l.withPostgres(ctx, func(url string) error {
		plain := append([]*contender{l.theirs(url, baseline{bare, 1, false}, 1)}, l.plainPostgres(url)...)
		batched, leanest := l.batchedPostgres(url, recorded), l.batchedPostgres(url, bare)
		alone, open := l.ours("--clients 1"), l.ours("--clients 512")
		secured, signed := l.ours("--clients 512 --with-credentials"), l.ours("--clients 512 --sign")
		http, cluster := l.ours("--clients 64 --work http"), l.ours("--clients 512 --replicas 3")
		apart := &contender{name: "synservice serve as a process of its own, 512 in flight"}
		apart.measure = l.onEmptyHub(bench.Config{Plan: l.plan(512)})
		conversations := l.ours("--clients 256 --work conversations")
		all := []*contender{plain[0], alone, batched[0], open, batched[1], apart, cluster,
			leanest[0], conversations, leanest[1], secured, plain[1], http, plain[2], signed}
		if err := l.measureInTurns(ctx, all); err != nil {
			return err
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
