package bench

import (
	"testing"
	"time"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/load"
)

// Benchmark is "synservice bench" for the profiler: go test ./internal/cli/bench -bench /agreements -cpuprofile cpu.out
func Benchmark(b *testing.B) {
	cli.TuneRuntime()
	for name, c := range map[string]Config{
		"agreements":    {Plan: load.Plan{Clients: 512}},
		"alone":         {Plan: load.Plan{Clients: 1}},
		"credentials":   {Plan: load.Plan{Clients: 512}, Credentials: true},
		"sign":          {Plan: load.Plan{Clients: 512}, Credentials: true, Sign: true},
		"replicas":      {Plan: load.Plan{Clients: 512}, Replicas: 3},
		"http":          {Plan: load.Plan{Clients: 64}, Work: HTTP},
		"conversations": {Plan: load.Plan{Clients: 256}, Work: Conversations},
	} {
		b.Run(name, func(b *testing.B) {
			c.Warmup, c.Duration, c.Replicas = time.Second/2, 4*time.Second, max(c.Replicas, 1)
			for b.Loop() {
				report, err := Run(b.Context(), c)
				if err != nil || report.Wrong > 0 {
					b.Fatal(err, report.FirstWrong)
				}
				b.ReportMetric(report.PerSecond, "a-second")
				b.ReportMetric(report.P50, "p50-ms")
			}
		})
	}
}
