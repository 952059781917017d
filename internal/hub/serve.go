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
	"github.com/synservice/synservice/internal/service"
	"github.com/synservice/synservice/internal/web"
)

// Config says how a hub is put together.
type Config struct {
	Service service.Config
	// Broker is the embedded broker, unless External is a connection to another.
	Broker   broker.Config
	External *nats.Conn
	// HTTP may be nil.
	HTTP   net.Listener
	Logger *slog.Logger
}

// Serve runs a hub until ctx ends, and then returns nil. An error is a fault that needs a person.
func Serve(ctx context.Context, config Config) error {
	config.Service.Logger, config.Broker.Logger = config.Logger, config.Logger
	var running atomic.Pointer[service.Service]
	group, groupCtx := errgroup.WithContext(ctx)
	if config.HTTP != nil {
		mux := http.NewServeMux()
		web.Health(mux, func() error {
			if s := running.Load(); s != nil {
				return s.Ready()
			}
			return errors.New("starting")
		})
		group.Go(func() error { return web.Serve(groupCtx, config.HTTP, mux, config.Logger) })
	}
	group.Go(func() error { return config.run(groupCtx, &running) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	config.Logger.Info("stopped")
	return nil
}

func (c Config) run(ctx context.Context, running *atomic.Pointer[service.Service]) error {
	nc := c.External
	if nc != nil {
		c.Logger.Warn("an acknowledgement means on disk only if every server has sync_interval: always, which cannot be checked from here")
	} else {
		b, err := broker.Start(ctx, c.Broker)
		if err != nil {
			return err
		}
		defer b.Close()
		if nc, err = b.Connect(); err != nil {
			return err
		}
		defer nc.Close()
	}
	s, err := service.Open(ctx, nc, c.Service)
	if err != nil {
		return err
	}
	running.Store(s)
	go func() {
		if s.AwaitReady(ctx) != nil {
			return
		}
		attrs := []any{"nats", nc.ConnectedUrlRedacted()}
		if c.HTTP != nil {
			attrs = append(attrs, "http", fmt.Sprint("http://", c.HTTP.Addr()))
		}
		if c.External == nil {
			attrs = append(attrs, "data", c.Broker.Dir)
		}
		c.Logger.Info("ready", attrs...)
	}()
	return s.Run(ctx)
}
