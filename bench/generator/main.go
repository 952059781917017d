// Generator puts one load on a running hub, checks every result, and prints its report as JSON.
//
// The benchmark also builds it in the tree of release 0.1.0, so it may use only what that release had. Agreements and
// conversations are the workloads of "synservice bench", which use the public libraries.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

func main() {
	var site bench.Site
	var c bench.Config
	flag.StringVar(&site.NATS, "server", "", "the hub's URL")
	flag.StringVar(&site.Credentials, "credentials", "", "the folder with buyer.creds and seller.creds, if the hub demands them")
	flag.StringVar((*string)(&c.Work), "work", "agreements", "agreements, conversations or plain")
	flag.BoolVar(&c.Sign, "sign", false, "whether the parties sign their outcomes")
	flag.IntVar(&c.Clients, "clients", 1, "how many operations are in flight")
	flag.DurationVar(&c.Warmup, "warmup", 0, "how long to run before measuring")
	flag.DurationVar(&c.Duration, "duration", 0, "how long to measure")
	flag.Uint64Var(&c.Limit, "limit", 0, "the most operations to do, unless 0")
	flag.Parse()
	cli.TuneRuntime()
	report, err := measure(context.Background(), site, c)
	pprof.StopCPUProfile()
	if err == nil {
		err = json.MarshalWrite(os.Stdout, report)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func measure(ctx context.Context, site bench.Site, c bench.Config) (load.Report, error) {
	if c.Work == "plain" {
		return plainPairs(ctx, site.NATS, c.Plan)
	}
	return site.Measure(ctx, c)
}
