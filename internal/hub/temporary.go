package hub

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A Temporary is a hub in a temporary folder, on a free loopback port. It logs nothing.
type Temporary struct {
	dir     string
	broker  *broker.Broker
	service *service.Service
	clock   *runner.Clock // nil unless it is for a test
	stop    context.CancelFunc
	running errgroup.Group
}

// StartTemporary returns once the service answers. ctx bounds only the start.
func StartTemporary(ctx context.Context) (*Temporary, error) { return startTemporary(ctx, false) }

// StartForTest is StartTemporary for a hub whose clock can skip. It syncs no write, since a skip waits for many commits.
func StartForTest(ctx context.Context) (*Temporary, *runner.Clock, error) {
	h, err := startTemporary(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	return h, h.clock, nil
}

func startTemporary(ctx context.Context, forTest bool) (*Temporary, error) {
	dir, err := os.MkdirTemp("", "synservice-")
	if err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Start(ctx, broker.Config{Dir: dir, Listen: "127.0.0.1:0", Unsynced: forTest, Logger: quiet})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	lifetime, stop := context.WithCancel(context.Background())
	h := &Temporary{dir: dir, broker: b, stop: stop}
	if forTest {
		h.clock = runner.NewClock(b.Conn)
	}
	if h.service, err = service.Open(ctx, b.Conn, service.Config{Logger: quiet}); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	ctx, giveUp := context.WithCancel(ctx)
	h.running.Go(func() error {
		defer giveUp() // a service that has stopped never gets ready
		return h.service.Run(lifetime)
	})
	if err := h.service.AwaitReady(ctx); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// URL is where clients connect.
func (h *Temporary) URL() string { return h.broker.URL() }

// Service returns the hub's service.
func (h *Temporary) Service() *service.Service { return h.service }

// Close stops the hub and removes all that it stored. It returns the error that stopped the service, if one did.
func (h *Temporary) Close() error {
	h.stop()
	err := h.running.Wait()
	h.broker.Close()
	if h.clock != nil {
		h.clock.Close()
	}
	return errors.Join(err, os.RemoveAll(h.dir))
}
