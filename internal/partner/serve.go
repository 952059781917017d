package partner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/partner/api"
	"github.com/synservice/synservice/internal/partner/console"
	"github.com/synservice/synservice/internal/partner/folders"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/partner/wfxml"
	"github.com/synservice/synservice/internal/web"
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
	// Token, unless empty, is what the console and the APIs demand of callers.
	Token string
	// Exec is the handler command where the policy names none. Rules apply in addition to the policy's.
	Exec  string
	Rules []pip.RuleSet
}

type server struct {
	Config
	log     *slog.Logger
	folders *folders.Folders
	nc      *nats.Conn
	own     endpoint.Endpoint
	http    switchedHandler

	mu    sync.Mutex
	slots map[slotKey]*semaphore.Weighted
}

// A slotKey is a counterpart and a PIP, which have their own limit of concurrent handlers.
type slotKey struct {
	party agreement.Party
	pip   pip.Code
}

// Serve works until ctx ends, and then returns nil. It returns an error only if a person must step in.
func Serve(ctx context.Context, nc *nats.Conn, config Config) (err error) {
	s := &server{Config: config, log: config.Manager.Logger, nc: nc, slots: map[slotKey]*semaphore.Weighted{}}
	if s.own, err = endpoint.New(nc, config.Manager.Party, config.Manager.Namespace, config.Manager.Credentials); err != nil {
		return err
	}
	if s.folders, err = folders.Open(config.Dir, config.Manager.Party, s.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.folders.Close()) }()

	if err := s.folders.PrepareOutbox(config.Policy.OutboxFolders()); err != nil {
		return err
	}
	s.http.suspend(errors.New("it is starting"))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.run(ctx) })
	if config.HTTP != nil {
		group.Go(func() error { return web.Serve(ctx, config.HTTP, &s.http, s.log) })
	}
	return group.Wait()
}

// work runs the party's manager and engine until ctx ends, they fail, or the hub is restored.
func (s *server) work(ctx context.Context, reconnects uint64) error {
	manager := s.Manager
	manager.Handle, manager.Ended, manager.Keep = s.handle, s.ended, s.folders.History.Keep
	setup := EngineConfig(manager, s.Policy, host.Permanent)
	setup.Host.Validate = s.validate
	var wfXML *wfxml.Endpoint
	if s.Policy.WfXML != nil {
		wfXML = wfxml.New(s.Policy.WfXML, s.Token)
		setup.Host.Services = append(setup.Host.Services, wfXML.Notifier())
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.watchEpoch(ctx, reconnects) })
	group.Go(func() error {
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
		s.log.Info("ready", "party", s.Manager.Party, "dir", s.Dir)
		group.Go(func() error {
			s.folders.Run(ctx, engine.Manager(), s.Policy)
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
	api.Register(mux, (*process.Engine)(engine), s.Token)
	if wfXML != nil {
		wfXML.Register(mux)
	}
	web.Health(mux, engine.Ready)
	console.Register(mux, engine, s.Token)
	return mux
}

func (s *server) validate(ctx context.Context, doc *conversation.Received) error {
	s.log.Info("received", "from", doc.From, "pip", doc.PIP, "id", doc.ID, "action", doc.Direction.String())
	return doc.Validate(ctx, slices.Concat(s.Rules, s.Policy.Handling(doc).Rules)...)
}

func (s *server) handle(ctx context.Context, doc *conversation.Received) ([]byte, error) {
	// After a crash or a restore, the application is not asked again for a request that it has left in pending/.
	if pending, err := s.folders.IsPending(doc); err != nil {
		return nil, err
	} else if pending {
		return nil, s.folders.AddPending(doc)
	}
	if err := s.validate(ctx, doc); err != nil {
		return nil, err
	}
	h := s.Policy.Handling(doc)
	if !h.Folders && h.Command == "" && h.URL == "" {
		h.Command = s.Exec
	}
	response, err := s.call(ctx, h, doc)
	if errors.Is(err, conversation.ErrLater) {
		if err := s.folders.History.Keep(ctx, doc.Snapshot()); err != nil {
			return nil, err
		}
		return nil, s.folders.AddPending(doc)
	}
	return response, err
}

func (s *server) call(ctx context.Context, h policy.Handling, doc *conversation.Received) ([]byte, error) {
	if h.Command == "" && h.URL == "" {
		if doc.NeedsResponse {
			return nil, conversation.ErrLater
		}
		return nil, nil
	}
	slots := s.slotsOf(slotKey{doc.From, doc.PIP})
	if err := acquire(ctx, slots, doc); err != nil {
		return nil, err
	}
	defer slots.Release(1)
	if h.URL != "" {
		return handler.Post(ctx, h.URL, h.Headers, doc)
	}
	return handler.Command(ctx, h.Command, doc)
}

// acquire takes a slot. If it must wait for one, it keeps no large document in memory meanwhile.
func acquire(ctx context.Context, slots *semaphore.Weighted, doc *conversation.Received) (err error) {
	lease := memory.LeaseOf(ctx)
	if !lease.Held() {
		return slots.Acquire(ctx, 1)
	}
	if slots.TryAcquire(1) {
		return nil
	}
	doc.Body = nil
	lease.Release()
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	doc.Body, err = lease.Reload(ctx)
	if err != nil {
		slots.Release(1)
	}
	return err
}

func (s *server) slotsOf(key slotKey) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[key] == nil {
		s.slots[key] = semaphore.NewWeighted(maxHandlers)
	}
	return s.slots[key]
}

func (s *server) ended(ctx context.Context, c *conversation.Conversation) error {
	if err := s.folders.Ended(ctx, c); err != nil {
		return err
	}
	switch {
	case c.Conflict != "":
		s.log.Error("conflict: both versions are in failed/", "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Conflict)
	case c.Reported != "":
		s.log.Warn("success, but invalid content was reported with PIP 0A1",
			"with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reported)
	case c.Succeeded() && !c.OtherBytes:
		s.log.Info("success", "with", c.With, "pip", c.PIP, "id", c.ID)
	default:
		s.log.Warn("failure", "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reason)
	}
	return nil
}
