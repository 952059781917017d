package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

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

// best returns the highest rate of several settings.
func best(of []*contender) (rate float64) {
	for _, c := range of {
		rate = max(rate, c.rate())
	}
	return rate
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
	byInitial := func(a, b *contender) int { return int(a.name[0]) - int(b.name[0]) }
	for _, c := range slices.SortedStableFunc(slices.Values(all), byInitial) {
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.2f\n",
			c.name, c.rate(), slices.Min(c.rates), slices.Max(c.rates), median(c.p50))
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
