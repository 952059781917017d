// Package bench measures a hub through the public clients, over TCP, and checks every result.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	buyer  agreement.Party = "buyer"
	seller agreement.Party = "seller"
)

// A Workload is the kind of operation that is measured.
type Workload string

// The workloads, by the names that --work takes.
const (
	Agreements    Workload = "agreements"    // two outcomes over NATS, and a result for each party
	HTTP          Workload = "http"          // the same, as two HTTP requests
	Conversations Workload = "conversations" // a 3A4 in mode full, with documents of 5 KB
)

// Config says what to measure.
type Config struct {
	load.Plan
	Work Workload
	// Sign makes the parties sign their outcomes. Managers with credentials always do.
	Sign bool
	// Prefix starts every id. Empty means a random one.
	Prefix string

	// The other fields configure the hub that Run starts. Its temporary folder is in Dir, or else in the system's.
	Dir         string
	Replicas    int
	Credentials bool
	Namespace   subject.Namespace
}

// Measure puts the load on a running hub.
func (s Site) Measure(ctx context.Context, c Config) (load.Report, error) {
	ids := series(cmp.Or(c.Prefix, "PO-"+rand.Text()[:4]+"-"))
	switch c.Work {
	case HTTP:
		return s.overHTTP(ctx, c, ids)
	case Conversations:
		return s.conversations(ctx, c, ids)
	default:
		return s.overNATS(ctx, c, ids)
	}
}

// A series is the prefix of one run's ids.
type series string

func (s series) id(n uint64) string { return string(s) + strconv.FormatUint(n, 10) }
