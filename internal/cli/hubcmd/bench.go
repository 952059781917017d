package hubcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

const (
	// maxClients bounds the bench's own memory. Over HTTP each client takes four sockets.
	maxClients     = 50_000
	maxHTTPClients = 2000
)

var defaultClients = map[bench.Workload]int{bench.Agreements: 512, bench.HTTP: 64, bench.Conversations: 256}

func (p program) bench() *cobra.Command {
	c := bench.Config{Plan: load.Plan{Duration: 5 * time.Second}}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this machine, on a hub of its own",
		Long: `Measure this machine. The hub is the one that "serve" runs, with every write synced, in a temporary folder.
A buyer and a seller use it through the public clients over TCP. Every result is checked, and the signatures
are verified on one result in a hundred.

One agreement is two outcomes in, one stored decision, and a result for each party. The exit code is 1 if any result is wrong.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if !cmd.Flags().Changed("clients") {
				c.Clients = defaultClients[c.Work]
			}
			if err := p.checkBench(c); err != nil {
				return err
			}
			if c.Namespace, err = p.Namespace(); err != nil {
				return err
			}
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			if dir := cmp.Or(c.Dir, os.TempDir()); bench.InMemory(dir) {
				cmd.PrintErrf("warning: %s is in memory, where syncing is free: name a folder on the hub's disk with --in\n", dir)
			}
			c.Warmup, c.Credentials = min(c.Duration/5, time.Second), c.Credentials || c.Sign || c.Seal
			report, err := bench.Run(ctx, c)
			if err != nil {
				return err
			}
			unit := string(c.Work)
			if c.Work == bench.HTTP {
				unit = "agreements over HTTP"
			}
			err = cli.Print(cmd, report, "%.0f %s a second, with %d in flight: p50 %.2f ms, p99 %.2f ms, %d wrong\n",
				report.PerSecond, unit, c.Clients, report.P50, report.P99, report.Wrong)
			if report.Wrong > 0 {
				return fmt.Errorf("%d results are wrong; the first: %s", report.Wrong, report.FirstWrong)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&c.Clients, "clients", 0,
		"how many are in flight at once (default 512 agreements, 64 over HTTP, or 256 conversations)")
	flags.Var((*duration.Duration)(&c.Duration), "duration", "how long to measure, after a warm-up of up to 1s")
	flags.StringVar((*string)(&c.Work), "work", string(bench.Agreements),
		"agreements, http, or conversations (3A4 in mode full, with documents of 5 KB)")
	flags.BoolVar(&c.Credentials, "with-credentials", false, "give the parties credentials, so that the hub signs its results")
	flags.BoolVar(&c.Sign, "sign", false, "as --with-credentials, and the parties also sign their outcomes")
	flags.BoolVar(&c.Seal, "seal", false, "as --with-credentials, and the documents of conversations are sealed")
	flags.IntVar(&c.Replicas, "replicas", 1, "1, or 3 for a cluster of three nodes on this machine")
	flags.StringVar(&c.Dir, "in", "", "a `DIR` on the disk to measure, for the temporary folder (default: the system's)")
	cli.AllowEmpty(cmd, "in")
	return cmd
}

// untilHangup lets the bench remove its folder when its terminal closes. Under nohup it goes on.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func (p program) checkBench(c bench.Config) error {
	limit := maxClients
	if c.Work == bench.HTTP {
		limit = maxHTTPClients
	}
	switch {
	case p.Server != "":
		return cli.Usagef("the bench runs a broker of its own, since a hub never forgets a result: leave out --server")
	case defaultClients[c.Work] == 0:
		return cli.Usagef("--work must be agreements, http or conversations, not %.40q", c.Work)
	case c.Clients < 1 || c.Clients > limit:
		return cli.Usagef("--clients must be 1 to %d", limit)
	case c.Duration <= 0 || c.Duration > 24*time.Hour:
		return cli.Usagef("--duration must be above zero, and at most 24h")
	case c.Replicas != 1 && c.Replicas != 3:
		return cli.Usagef("--replicas must be 1 or 3")
	case c.Seal && c.Work != bench.Conversations:
		return cli.Usagef("--seal is for documents: add --work conversations")
	case c.Sign && c.Work == bench.HTTP:
		return cli.Usagef("--sign is for the Go clients: use --with-credentials with --work http")
	}
	return nil
}
