// Patient runs one hospital process in five placements: registration, diagnosis with optional lab tests,
// treatment on the ward or at home, and back to diagnosis if that has not helped.
// With -measure it also gives each placement's latency and throughput.
package main

import (
	"embed"
	"flag"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/examples/internal/stage"
	"github.com/synservice/synservice/process"
)

//go:embed *.yaml
var files embed.FS

var complaints = []string{"cold", "fracture", "cough"}

func main() {
	patients := flag.Int("measure", 0, "measure each placement with this many `patients`")
	flag.Parse()
	stage.Main(func(s *stage.Stage) { run(s, *patients) })
}

// admit runs patient n, and returns the instance's output.
type admit func(n int) (string, error)

func run(s *stage.Stage, patients int) {
	for _, p := range placements {
		engine, sites := p.open(s)
		var one admit = func(n int) (string, error) {
			i, err := engine.Run(s.Context, process.Request{
				Process: "patient", ID: fmt.Sprint("P-", n), Sites: sites, Input: fmt.Appendf(nil, `{"complaint": %q}`, complaints[n%len(complaints)]),
			})
			if err != nil {
				return "", err
			}
			return fmt.Sprintf("%s %s%s", i.State, i.Output, i.Reason), nil
		}
		_, _ = fmt.Fprintln(s.Out, p.name)
		var results []string
		for n, complaint := range complaints {
			results = append(results, stage.Must(one(n)))
			_, _ = fmt.Fprintf(s.Out, "  %-9s %s\n", complaint+":", results[n])
		}
		if patients > 0 {
			measure(s, one, results, patients)
		}
	}
}

// measure fails unless every patient's result is that of the first with the same complaint.
func measure(s *stage.Stage, one admit, results []string, patients int) {
	const alone, atOnce = 60, 256
	checked := func(n int) error {
		result, err := one(n)
		if want := results[n%len(results)]; err == nil && result != want {
			err = fmt.Errorf("patient %d: %s, not %s", n, result, want)
		}
		return err
	}
	var times []time.Duration
	for n := range alone {
		start := time.Now()
		stage.Check(checked(len(results) + n))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)

	var group errgroup.Group
	group.SetLimit(atOnce)
	start := time.Now()
	for n := range patients {
		group.Go(func() error { return checked(len(results) + alone + n) })
	}
	stage.Check(group.Wait())
	_, _ = fmt.Fprintf(s.Out, "  alone: median %.1f ms; %d at once: %.0f patients a second\n",
		times[alone/2].Seconds()*1000, atOnce, float64(patients)/time.Since(start).Seconds())
}
