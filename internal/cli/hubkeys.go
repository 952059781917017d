package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/wire/keys"
)

const (
	// refreshEvery is far below a rotation's overlap.
	refreshEvery = time.Minute
	// refreshWait is how long a command that has ended waits for the answer to its first refresh.
	refreshWait = 500 * time.Millisecond
)

// FollowHub keeps the hub's keys in the credentials file up to date, until stop is called. It warns once of each trouble.
func (g *Globals) FollowHub(nc *nats.Conn) (stop func()) {
	creds, _ := g.Credentials() // Connect has reported any error
	if creds == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	tried := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		last := g.refresh(ctx, creds, nc, "")
		close(tried)
		for retry.Sleep(ctx, refreshEvery) {
			last = g.refresh(ctx, creds, nc, last)
		}
	})
	return func() {
		select {
		case <-tried:
		case <-time.After(refreshWait):
		}
		cancel()
		following.Wait()
	}
}

// refresh returns the last warning. A hub that is away, or that runs release 0.1.0, is no cause for one.
func (g *Globals) refresh(ctx context.Context, creds *agreement.Credentials, nc *nats.Conn, last string) (warning string) {
	switch err := creds.Refresh(ctx, nc); {
	case errors.Is(err, keys.ErrUnproven):
		warning = err.Error() + `: get them from its operator, for "partner keys --trust"`
	case errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)):
		warning = fmt.Sprintf("the hub has new keys, and %s cannot be rewritten (%v): "+
			`get them from its operator, for "partner keys --trust" where it can`, g.CredsFile(), err)
	default:
		return last
	}
	if warning != last {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	return warning
}
