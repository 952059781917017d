package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/broker"
	"github.com/synservice/synservice/internal/hint"
	"github.com/synservice/synservice/internal/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/queues/machine"
)

// Config says how a hub is put together.
type Config struct {
	// Service.Replicas may be 0, for 3 in a cluster and else 1.
	Service service.Config
	// Broker is the embedded broker, unless External is a connection to another.
	Broker     broker.Config
	External   *nats.Conn
	BrokerOnly bool
	// HTTP may be nil.
	HTTP   net.Listener
	Logger *slog.Logger
}

type hub struct {
	Config
	service atomic.Pointer[service.Service]
	fault   atomic.Pointer[error] // of the disk
}

// Serve runs a hub until ctx ends, and then returns nil. An error is a fault that needs a person.
func Serve(ctx context.Context, config Config) error {
	config.Service.Logger, config.Broker.Logger = config.Logger, config.Logger
	h := &hub{Config: config}
	group, groupCtx := errgroup.WithContext(ctx)
	if config.HTTP != nil {
		mux := http.NewServeMux()
		web.Health(mux, h.ready)
		group.Go(func() error { return web.Serve(groupCtx, config.HTTP, mux, config.Logger) })
	}
	group.Go(func() error { return h.run(groupCtx) })
	err := group.Wait()
	switch {
	case ctx.Err() != nil:
		config.Logger.Info("stopped")
		return nil
	case errors.Is(err, machine.ErrDamaged) && hint.Of(err) == "":
		return hint.Wrap(err, `"synservice repair" rebuilds a damaged journal from its log; a damaged log needs "synservice restore"`)
	}
	return err
}

func (h *hub) ready() error {
	if fault := h.fault.Load(); fault != nil {
		return *fault
	}
	if s := h.service.Load(); s != nil {
		return s.Ready()
	}
	return errors.New("starting")
}

var errRestart = errors.New("the broker must start again")

func (h *hub) run(ctx context.Context) error {
	if h.External != nil {
		h.Logger.Warn("an acknowledgement means on disk only if every server has sync_interval: always, which cannot be checked from here")
		return h.decide(ctx, h.External)
	}
	for {
		if err := h.runBroker(ctx); !errors.Is(err, errRestart) {
			return err
		}
	}
}

func (h *hub) runBroker(ctx context.Context) error {
	b, err := broker.Start(ctx, h.Broker)
	if err != nil {
		return err
	}
	defer b.Close()
	h.fault.Store(nil)
	nc, err := b.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	defer h.service.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.watchDisk(ctx, b, nc) })
	group.Go(func() error { return h.decide(ctx, nc) })
	return group.Wait()
}

func (h *hub) decide(ctx context.Context, nc *nats.Conn) error {
	attrs := []any{"nats", nc.ConnectedUrlRedacted()}
	if h.HTTP != nil {
		attrs = append(attrs, "http", fmt.Sprint("http://", h.HTTP.Addr()))
	}
	if h.External == nil {
		attrs = append(attrs, "data", h.Broker.Dir)
	}
	if h.BrokerOnly {
		h.Logger.Info("ready", append(attrs, "service", "none")...)
		<-ctx.Done()
		return nil
	}
	config := h.Service
	if config.Replicas == 0 {
		config.Replicas = DefaultReplicas(nc)
	}
	s, err := service.Open(ctx, nc, config)
	if err != nil {
		return err
	}
	h.service.Store(s)
	go func() {
		if s.AwaitReady(ctx) == nil {
			h.Logger.Info("ready", attrs...)
		}
	}()
	return s.Run(ctx)
}

// DefaultReplicas outlasts the loss of one server, where there is a cluster.
func DefaultReplicas(nc *nats.Conn) int {
	if nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}
