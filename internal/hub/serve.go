package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/api"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/console"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/metrics"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/tracing"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/diskcache"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
)

// Config says what a hub runs.
type Config struct {
	// Service.Replicas may be 0, for 3 in a cluster and else 1.
	Service service.Config
	// Broker is the embedded broker, unless External is a connection to another.
	Broker     broker.Config
	External   *nats.Conn
	BrokerOnly bool
	TLS        TLS
	HTTP       net.Listener // may be nil
	Logger     *slog.Logger
}

type hub struct {
	Config
	service      atomic.Pointer[service.Service]
	embedded     atomic.Pointer[broker.Broker]
	certificates atomic.Pointer[certificates] // nil without TLS
	diskErr      atomic.Pointer[error]
	damaged      atomic.Int64 // how many streams are

	// Members that were added while the hub was stopped must be in the log before their outcomes are.
	opened    chan struct{}   // wakes syncRegistry when the service is ready
	admitting context.Context // ended by admit once they are in the log
	admit     func()
}

// Serve runs a hub until ctx ends, and then returns nil. It returns an error only if an operator must step in.
func Serve(ctx context.Context, config Config) error {
	config.Service.Logger, config.Broker.Logger = config.Logger, config.Logger
	config.Broker.Namespace = config.Service.Namespace
	config.Service.Signers = new(trust.Signers)
	if r := config.Broker.Registry; r != nil {
		config.Service.Signers.Add(r.Keyring)
	}
	h := &hub{Config: config, opened: make(chan struct{}, 1)}
	if err := h.setUpTLS(); err != nil {
		return err
	}
	h.admitting, h.admit = context.WithCancel(context.Background())
	status := datadir.Folder(config.Broker.Dir).Status()
	if r := config.Broker.Registry; r != nil && (status.Applied < r.Revision() || status.HubKey != r.Current().Signing) {
		h.Broker.Admitting = h.admitting.Done()
	}
	decided, flush, err := tracing.Start(ctx, config.Logger)
	if err != nil {
		return err
	}
	defer flush()
	h.Service.Decided = decided
	group, groupCtx := errgroup.WithContext(ctx)
	if config.HTTP != nil {
		mux := http.NewServeMux()
		web.Health(mux, h.ready)
		console.Register(mux, h.running)
		api.Register(mux, h.running)
		gauges := &metrics.Metrics{
			Service: h.admitted, Ready: h.ready, Damaged: h.damaged.Load, Broker: h.embedded.Load, Dir: h.Broker.Dir,
		}
		h.Service.Committed = gauges.Register(mux)
		group.Go(func() error { return web.Serve(groupCtx, h.HTTP, mux, config.Logger) })
	}
	group.Go(func() error { return h.run(groupCtx) })
	err = group.Wait()
	switch {
	case ctx.Err() != nil:
		config.Logger.Info("stopped")
		return nil
	case errors.Is(err, machine.ErrDamaged) && hint.Of(err) == "":
		return hint.Wrap(err,
			`"synservice repair" rebuilds a damaged journal from its log; a damaged log needs "synservice restore"`)
	}
	return err
}

// admitted returns the service once it knows the members, so that nobody is let in before that.
func (h *hub) admitted() *service.Service {
	if h.admitting.Err() == nil {
		return nil
	}
	return h.service.Load()
}

func (h *hub) running() (*service.Service, error) {
	if err := h.diskErr.Load(); err != nil {
		return nil, *err
	}
	if s := h.admitted(); s != nil {
		return s, nil
	}
	if h.BrokerOnly {
		return nil, errors.New("this node runs no service, since it has --broker-only")
	}
	return nil, errors.New("starting")
}

func (h *hub) ready() error {
	s, err := h.running()
	if err != nil {
		return err
	}
	return s.Ready()
}

var errRestart = errors.New("the broker must start again")

func (h *hub) run(ctx context.Context) error {
	if h.External != nil {
		h.Logger.Warn("an acknowledgement means on disk only if every server has sync_interval: always, " +
			"which cannot be checked from here")
		return h.runExternal(ctx)
	}
	for {
		if err := h.runBroker(ctx); !errors.Is(err, errRestart) {
			return err
		}
		var err error
		if h.Broker.Registry, err = datadir.Folder(h.Broker.Dir).Load(); err != nil {
			return err
		}
	}
}

func (h *hub) runExternal(ctx context.Context) error {
	if h.Broker.Dir != "" {
		lock, err := broker.Lock(h.Broker.Dir)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.syncRegistry(ctx, h.External, nil, h.External.ConnectedUrlRedacted()) })
	group.Go(func() error { return h.runService(ctx, h.External, h.External.ConnectedUrlRedacted()) })
	return group.Wait()
}

func (h *hub) runBroker(ctx context.Context) error {
	config := h.Broker
	config.Joining = func(key keys.Public) bool {
		s := h.service.Load()
		return s != nil && s.Joining(key)
	}
	if c := h.certificates.Load(); c != nil {
		config.TLS, config.ClusterTLS = c.nats, c.cluster
	}
	b, err := broker.Start(ctx, config)
	if err != nil {
		return err
	}
	defer b.Close()
	h.embedded.Store(b)
	if err := h.offerToAdopt(b.Conn); err != nil {
		return err
	}
	h.diskErr.Store(nil)
	defer h.service.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.watchDisk(ctx, b) })
	group.Go(func() error { return h.watchFiles(ctx, b) })
	group.Go(func() error { return h.syncRegistry(ctx, b.Conn, b, reachable(b.URL())) })
	group.Go(func() error { return h.runService(ctx, b.Conn, b.URL()) })
	err = group.Wait()
	if gate := b.Gate(); gate != nil && (err == nil || errors.Is(err, context.Canceled)) {
		gate.Drain()
	}
	return err
}

func (h *hub) runService(ctx context.Context, nc *nats.Conn, url string) error {
	attrs := []any{"nats", url}
	if h.HTTP != nil && h.TLS.HTTP {
		attrs = append(attrs, "http", fmt.Sprint("https://", h.HTTP.Addr()))
	} else if h.HTTP != nil {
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
	s, err := service.Open(h.withCache(ctx), nc, h.serviceConfig(ctx, nc))
	if err != nil {
		return err
	}
	h.service.Store(s)
	go func() {
		if s.AwaitReady(ctx) != nil {
			return
		}
		runner.Notify(h.opened)
		select {
		case <-h.admitting.Done():
			h.Logger.Info("ready", attrs...)
		case <-ctx.Done():
		}
	}()
	return s.Run(ctx)
}

// withCache lets the service keep its history in the data folder, if the hub has one.
func (h *hub) withCache(ctx context.Context) context.Context {
	if h.Broker.Dir == "" {
		return ctx
	}
	return runner.WithCaching(ctx, runner.Caching{File: diskcache.In(filepath.Join(h.Broker.Dir, "cache"))})
}

// serviceConfig fills in what depends on the broker.
func (h *hub) serviceConfig(ctx context.Context, nc *nats.Conn) service.Config {
	config := h.Service
	switch {
	case config.Replicas != 0:
	case h.External != nil:
		config.Replicas = DefaultReplicas(nc)
	case h.Broker.ClusterListen != "":
		config.Replicas = clusterReplicas
	default:
		config.Replicas = 1
	}
	if config.MaxBytes == 0 && h.External != nil {
		config.MaxBytes = DefaultMaxBytes(ctx, nc, config.Replicas)
		if config.MaxBytes > 0 {
			h.Logger.Warn("this account demands a size for each stream, and a full one refuses input; choose it with --max-bytes",
				"size", humanize.IBytes(uint64(config.MaxBytes)))
		}
	}
	return config
}

// reachable replaces a wildcard address in a URL by this machine's host name.
func reachable(url string) string {
	if machine, err := os.Hostname(); err == nil {
		return strings.NewReplacer("//0.0.0.0:", "//"+machine+":", "//[::]:", "//"+machine+":").Replace(url)
	}
	return url
}
