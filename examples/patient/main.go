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

	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

//go:embed *.yaml
var files embed.FS

var complaints = []string{"cold", "fracture", "cough"}

func main() {
	patients := flag.Int("measure", 0, "measure each placement with this many `patients`")
	flag.Parse()
	sandbox.Main(func(s *sandbox.Sandbox) { run(s, *patients) })
}

// admit runs patient n, and returns the instance's output.
type admit func(n int) (string, error)

func run(s *sandbox.Sandbox, patients int) {
	for _, p := range placements {
		engine, sites := p.open(s)
		var treat admit = func(n int) (string, error) {
			id, input := fmt.Sprint("P-", n), fmt.Appendf(nil, `{"complaint": %q}`, complaints[n%len(complaints)])
			i, err := engine.Run(s.Context, process.Request{Process: "patient", ID: id, Sites: sites, Input: input})
			if err != nil {
				return "", err
			}
			return fmt.Sprintf("%s %s%s", i.State, i.Output, i.Reason), nil
		}
		s.Printf("%s\n", p.name)
		var results []string
		for n, complaint := range complaints {
			results = append(results, sandbox.Must(treat(n)))
			s.Printf("  %-9s %s\n", complaint+":", results[n])
		}
		if patients > 0 {
			measure(s, treat, results, patients)
		}
	}
}

// measure fails unless every patient's result is that of the first with the same complaint.
func measure(s *sandbox.Sandbox, treat admit, results []string, patients int) {
	const alone, atOnce = 60, 256
	checked := func(n int) error {
		result, err := treat(n)
		if want := results[n%len(results)]; err == nil && result != want {
			err = fmt.Errorf("patient %d: %s, not %s", n, result, want)
		}
		return err
	}
	var times []time.Duration
	for n := range alone {
		start := time.Now()
		sandbox.Check(checked(len(results) + n))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)

	var group errgroup.Group
	group.SetLimit(atOnce)
	start := time.Now()
	for n := range patients {
		group.Go(func() error { return checked(len(results) + alone + n) })
	}
	sandbox.Check(group.Wait())
	s.Printf("  alone: median %.1f ms; %d at once: %.0f patients a second\n",
		times[alone/2].Seconds()*1000, atOnce, float64(patients)/time.Since(start).Seconds())
}
