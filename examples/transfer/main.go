// Transfer moves money between two banks, by saga and by two-phase commit. Both processes are written in WIDL.
// Each bank's engine runs its own task, and whatever fails, no money is made or lost.
package main

import (
	"embed"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

//go:embed *.widl
var files embed.FS

func main() { sandbox.Main(transfer) }

func transfer(s *sandbox.Sandbox) {
	north, south := newBank("N-1", 100), newBank("S-1", 0)
	engine := s.Engine(process.Config{Party: "north", Handlers: north.handlers()}, files, "saga.widl", "twophase.widl")
	s.Engine(process.Config{
		Party: "south", Handlers: south.handlers(),
		Gateways: map[agreement.Party]process.Gateway{"north": {Accept: []string{"saga", "twophase"}}},
	}, files, "saga.widl", "twophase.widl")

	for _, way := range []struct{ process, southsTask string }{{"saga", "Deposit"}, {"twophase", "Credit"}} {
		for n, t := range []struct{ to, amount string }{{"S-1", "30.10"}, {"S-9", "20.00"}, {"S-1", "500.00"}} {
			i := sandbox.Must(engine.Run(s.Context, process.Request{
				Process: way.process, ID: fmt.Sprint("T-", n+1), Sites: map[string]agreement.Party{way.southsTask: "south"},
				Input: fmt.Appendf(nil, `{"order": {"from": "N-1", "to": %q, "amount": %s}}`, t.to, t.amount),
			}))
			s.Printf("%-8s %6s to %s: %-6s  N-1 has %s, S-1 has %s\n",
				way.process, t.amount, t.to, i.State, north.balance("N-1"), south.balance("S-1"))
			if i.Reason != "" {
				s.Printf("  since %s\n", i.Reason)
			}
		}
	}
}
