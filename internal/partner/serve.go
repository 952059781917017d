package partner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/partner/api"
	"github.com/synservice/synservice/internal/partner/attention"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/console"
	"github.com/synservice/synservice/internal/partner/folders"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/partner/wfxml"
	"github.com/synservice/synservice/internal/queue/diskcache"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/pip"
	"github.com/synservice/synservice/process"
)

// maxHandlers bounds the handlers that run at once for one counterpart and PIP. So a slow handler holds up no others.
const maxHandlers = 32

// Config says what [Serve] does.
type Config struct {
	Manager conversation.Config
	Policy  *policy.Policy
	Dir     string
	HTTP    net.Listener // may be nil
	Bridge  net.Listener // for other firms; may be nil
	// Key, unless nil, is the party's connection key. The console and the APIs then demand a token that it has made.
	Key *keys.Secret
	// Exec is the handler command where the policy names none. Rules apply in addition to the policy's.
	Exec  string
	Rules []pip.RuleSet
	// Notify names listeners for every conversation that the party receives, in addition to the policy's.
	Notify []agreement.Party
	// These get a received document that is agreed, an own one that is agreed, and the request of a failure. Each may be empty.
	OnAgreed, OnSent, OnFailed handler.Hook
}

type server struct {
	Config
	log     *slog.Logger
	folders *folders.Folders
	nc      *nats.Conn
	own     endpoint.Endpoint
	http    switchedHandler
	access  web.Access
	bridge  *bridge.Bridge // nil if no counterpart has one

	mu    sync.Mutex
	slots map[slotKey]*semaphore.Weighted
}

// A slotKey is a counterpart and a PIP, which have their own limit of concurrent handlers.
type slotKey struct {
	party agreement.Party
	pip   pip.Code
	hook  bool
}

// Serve works until ctx ends, and then returns nil. It returns an error only if a person must step in.
func Serve(ctx context.Context, nc *nats.Conn, config Config) (err error) {
	s := &server{Config: config, log: config.Manager.Logger, nc: nc, slots: map[slotKey]*semaphore.Weighted{}}
	if s.own, err = endpoint.New(nc, config.Manager.Party, config.Manager.Namespace, config.Manager.Credentials); err != nil {
		return err
	}
	s.access = s.newAccess()
	if s.folders, err = folders.Open(config.Dir, config.Manager.Party, s.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.folders.Close()) }()

	if err := s.folders.PrepareOutbox(config.Policy.OutboxFolders()); err != nil {
		return err
	}
	if err := s.openBridge(); err != nil {
		return err
	}
	s.http.suspend(errors.New("it is starting"))
	ctx = runner.WithCaching(ctx, runner.Caching{File: diskcache.In(filepath.Join(s.Dir, ".state", "cache"))})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.run(ctx) })
	if config.HTTP != nil {
		group.Go(func() error { return web.Serve(ctx, config.HTTP, &s.http, s.log) })
	}
	if config.Bridge != nil {
		group.Go(func() error { return s.bridge.Serve(ctx, config.Bridge) })
	}
	return group.Wait()
}

func (s *server) openBridge() (err error) {
	if s.Policy.Bridge == nil {
		return nil
	}
	manager := s.Manager
	manager.Catalogue = s.Policy.Catalogue
	s.bridge, err = bridge.New(s.nc, bridge.Setup{
		Config: s.Policy.Bridge, Manager: manager, Receiving: s.Policy.Receiving, Keep: s.folders.KeepBridged,
		Dir: filepath.Join(s.Dir, ".state", "bridge"), Attachments: s.folders.Attachments,
	})
	return err
}

// work runs the party's manager and engine until ctx ends, they fail, or the hub is restored.
func (s *server) work(ctx context.Context, reconnects uint64) error {
	manager := s.Manager
	manager.Handle, manager.Ended, manager.Keep = s.handle, s.ended, s.folders.History.Keep
	setup := EngineConfig(manager, s.Policy, host.Permanent)
	setup.Host.Validate, setup.Host.Manager.Admit = s.validate, s.admit
	var wfXML *wfxml.Endpoint
	if s.Policy.WfXML != nil {
		wfXML = wfxml.New(s.Policy.WfXML, s.access.Token)
		setup.Host.Services = append(setup.Host.Services, wfXML.Notifier())
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.watchEpoch(ctx, reconnects) })
	group.Go(func() error {
		hosting, unanswered := s.moveOut(ctx)
		engine, err := dispatch.Open(ctx, s.nc, setup)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if wfXML != nil {
			wfXML.Attach(engine)
		}
		if s.HTTP != nil {
			s.http.open(s.routes(engine, wfXML))
		}
		ready := func() { s.log.Info("ready", "party", s.Manager.Party, "dir", s.Dir) }
		if s.bridge == nil {
			ready()
		} else {
			group.Go(func() error { return s.bridge.Run(ctx, engine.Manager(), ready) })
		}
		group.Go(func() error {
			s.folders.Run(ctx, engine.Manager(), s.Policy)
			return nil
		})
		group.Go(func() error {
			s.takeOver(ctx, engine, hosting, unanswered)
			return nil
		})
		select {
		case <-engine.Done():
		case <-ctx.Done():
		}
		return engine.Close()
	})
	return group.Wait()
}

func (s *server) routes(engine *host.Host, wfXML *wfxml.Endpoint) http.Handler {
	mux := http.NewServeMux()
	clerk := &web.Clerk{
		Epoch: s.folders.History.Epoch(),
		Party: s.own.Party, Manager: engine.Manager(), Catalogue: s.Policy.Catalogue, Request: s.Policy.Request,
		Answered: s.folders.RemovePending, Automatic: func(ref conversation.Ref) bool { return attention.Automatic(engine, ref) },
	}
	api.Register(mux, (*process.Engine)(engine), clerk, s.access)
	if wfXML != nil {
		wfXML.Register(mux)
	}
	web.Health(mux, func() error {
		if err := engine.Ready(); err != nil || s.bridge == nil {
			return err
		}
		return s.bridge.Ready()
	})
	attention.RegisterMetrics(mux, engine, s.access)
	console.Register(mux, engine, clerk, s.access)
	return mux
}
