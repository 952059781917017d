// Package hub puts a broker and a SynService together in one process.
package hub

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/service"
)

// A Temporary is a hub in a temporary folder, on a free loopback port. It logs nothing.
type Temporary struct {
	dir     string
	broker  *broker.Broker
	nc      *nats.Conn
	service *service.Service
	stop    context.CancelFunc
	stopped context.Context // ends when the service has, with its error as the cause
}

// StartTemporary returns once the service answers. ctx bounds only the start.
func StartTemporary(ctx context.Context) (*Temporary, error) {
	dir, err := os.MkdirTemp("", "synservice-")
	if err != nil {
		return nil, err
	}
	h := &Temporary{dir: dir}
	if err := h.start(ctx); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Temporary) start(ctx context.Context) (err error) {
	quiet := slog.New(slog.DiscardHandler)
	if h.broker, err = broker.Start(ctx, broker.Config{Dir: h.dir, Listen: "127.0.0.1:0", Logger: quiet}); err != nil {
		return err
	}
	if h.nc, err = h.broker.Connect(); err != nil {
		return err
	}
	s, err := service.Open(ctx, h.nc, service.Config{Logger: quiet})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.Background())
	stopped, ended := context.WithCancelCause(context.Background())
	h.service, h.stop, h.stopped = s, stop, stopped
	go func() { ended(s.Run(running)) }()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stopped, cancel)()
	return s.AwaitReady(ctx)
}

// URL is where clients connect.
func (h *Temporary) URL() string { return h.broker.URL() }

// Service is the one that runs there.
func (h *Temporary) Service() *service.Service { return h.service }

// Close stops the hub and removes all that it stored. It returns the fault that stopped the service, if one did.
func (h *Temporary) Close() error {
	var fault error
	if h.stop != nil {
		h.stop()
		<-h.stopped.Done()
		if cause := context.Cause(h.stopped); !errors.Is(cause, context.Canceled) {
			fault = cause
		}
	}
	if h.nc != nil {
		h.nc.Close()
	}
	if h.broker != nil {
		h.broker.Close()
	}
	return errors.Join(fault, os.RemoveAll(h.dir))
}
