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

// Work is what one operation is.
type Work string

// The kinds of work.
const (
	Agreements    Work = "agreements"    // two outcomes over NATS, and both parties told
	HTTP          Work = "http"          // the same with two requests
	Conversations Work = "conversations" // a 3A4 in mode full, with documents of 5 KB
)

// Config says what to measure.
type Config struct {
	load.Plan
	Work Work
	// Sign makes the parties sign their outcomes. Managers with credentials always do.
	Sign bool
	// Prefix starts every id. Empty means a random one.
	Prefix string

	// The rest is about the hub that Run starts. Dir holds its temporary folder; empty means the system's.
	Dir         string
	Replicas    int
	Credentials bool
	Namespace   subject.Namespace
}

// Run measures a hub of its own.
func Run(ctx context.Context, c Config) (report load.Report, err error) {
	err = withHub(ctx, c, func(ctx context.Context, site Site) error {
		report, err = site.Measure(ctx, c)
		return err
	})
	return report, err
}

// Measure puts the load on a hub that runs.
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

// A series keeps one run's ids apart from another's.
type series string

func (s series) id(n uint64) string { return string(s) + strconv.FormatUint(n, 10) }
