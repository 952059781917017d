// Bench measures the built synservice against release 0.1.0 and PostgreSQL, and as it grows.
// It runs on Linux, from this folder. docs/performance.md has the figures and their method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/bench"
)

// A lab is one run's settings, and its temporary folder.
type lab struct {
	dir      string
	rounds   int
	duration time.Duration
	// size scales the counts and the length of the soak, so that a short run can show that everything works.
	size float64
	// rows are those that compare measures, and profiles, unless empty, is the folder for their CPU profiles.
	rows     []row
	profiles string
}

var experiments = map[string]func(lab, context.Context) error{
	"compare":   lab.compare,
	"variants":  lab.variants,
	"scale":     onHub((*hub).scale),
	"history":   onHub((*hub).history),
	"deadlines": onHub((*hub).deadlines),
	"parties":   lab.parties,
	"backlog":   onHub((*hub).backlog),
	"links":     onHub((*hub).links),
	"idle":      lab.idle,
	"overload":  lab.overload,
	"flood":     lab.flood,
	"plain":     onHub((*hub).plainClients),
	"soak":      onHub((*hub).soak),
	"processes": lab.processes,
	"waiting":   onHub((*hub).waiting),
	"objects":   lab.objects,
	"workers":   lab.workers,
	"sealing":   lab.sealing,
	"hosted":    lab.hosted,
	"as2":       onHub((*hub).as2),
}

func main() {
	l := lab{rows: rows}
	flag.IntVar(&l.rounds, "rounds", 5, "how often each rate is measured")
	flag.DurationVar(&l.duration, "duration", 3*time.Second, "how long each rate is measured")
	flag.Float64Var(&l.size, "size", 1, "the share of the full counts and times to use")
	flag.StringVar(&l.dir, "in", "", "the folder in which to keep the data meanwhile (default: the system's)")
	flag.Func("rows", "the rows of compare to measure (default "+strings.Join(rowNames(), ",")+")", l.chooseRows)
	flag.StringVar(&l.profiles, "profiles", "", "a folder for CPU profiles of compare's hubs and generators, from the last round")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run . [flags] %s ...\n", strings.Join(slices.Sorted(maps.Keys(experiments)), "|"))
		flag.PrintDefaults()
	}
	flag.Parse()
	for _, name := range []string{"NATS_URL", "NATS_CREDS", "SYN_NAMESPACE"} { // they would redirect the programs
		_ = os.Unsetenv(name)
	}
	unknown := slices.ContainsFunc(flag.Args(), func(name string) bool { return experiments[name] == nil })
	if unknown || flag.NArg() == 0 || l.rounds < 1 || l.duration <= 0 || l.size <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := l.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (l lab) run(names []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cli.TuneRuntime() // the same tuning for the baselines' clients as for ours
	if l.dir, err = os.MkdirTemp(l.dir, "synservice-lab-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	if bench.InMemory(l.dir) {
		fmt.Printf("warning: %s is in memory, where syncing is free: name a folder on a disk with -in\n", l.dir)
	}
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", l.program("")+"/", "./cmd/...")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build synservice (run this in the folder bench): %w\n%s", err, out)
	}
	for _, name := range names {
		fmt.Printf("\n== %s\n", name)
		ctx, cancel := context.WithCancel(ctx) // closes the experiment's clients
		err := experiments[name](l, ctx)
		cancel()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (l lab) program(name string) string {
	path, _ := filepath.Abs(filepath.Join(l.dir, name)) // fails only without a working folder
	return path
}

func (l lab) scaled(n int) int { return max(int(float64(n)*l.size), 2) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
