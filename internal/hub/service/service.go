// Package service is the SynService: the deciding machine on a queue, and the answers to questions about it.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/subject"
)

// maxWriters bounds the parties for which Submit keeps a writer. Losing one costs only a shared message.
const maxWriters = 4096

// Config says where a service runs.
type Config struct {
	Namespace subject.Namespace
	Replicas  int // of the streams that it creates
	// MaxBytes, unless 0, is the size of each stream that it creates, parties' included. It raises smaller ones to that.
	MaxBytes int64
	// Retain is how long closed work keeps its outcomes and documents. Zero is for ever.
	Retain time.Duration
	// Committed and Decided, if set, are told of each commit and each result while this replica leads.
	Committed func(time.Duration)
	Decided   func(result []byte)
	Logger    *slog.Logger
}

// A Service is one replica of the SynService.
type Service struct {
	Config
	nc        *nats.Conn
	estate    *inventory.Estate
	runner    *runner.Runner
	registry  registryCache
	dates     dateCache
	writers   *lru.Cache[agreement.Party, *runner.Writer]
	answering atomic.Bool
	running   atomic.Bool
}

// Open recovers the service's state. Call Run next.
func Open(ctx context.Context, nc *nats.Conn, config Config) (*Service, error) {
	streams, err := inventory.New(nc, config.Namespace)
	if err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Service{Config: config, nc: nc, estate: streams}
	if s.writers, err = lru.New[agreement.Party, *runner.Writer](maxWriters); err != nil {
		return nil, err
	}
	queue := runner.Config{
		Queue:     config.Namespace.HubQueue(config.Replicas),
		Machine:   decide.Machine{Namespace: config.Namespace},
		Missing:   s.createMailbox,
		Leading:   s.answer,
		Kinds:     []string{webhook.Kind},
		Work:      s.sender().Work,
		Committed: config.Committed,
		Logger:    config.Logger,
	}
	queue.Queue.MaxBytes = config.MaxBytes
	s.runner, err = runner.Open(ctx, streams.Hub().JS, queue)
	if errors.Is(err, runner.ErrUnsafe) { // perhaps only because the log is from an earlier release
		if err = s.admitPatterns(ctx); err == nil {
			s.runner, err = runner.Open(ctx, streams.Hub().JS, queue)
		}
	}
	if err != nil {
		return nil, err
	}
	if config.MaxBytes > 0 {
		if err := s.grow(ctx); err != nil {
			s.Logger.Warn("some streams keep a smaller size", "error", err)
		}
	}
	return s, nil
}

// Run works until ctx ends. It returns an error only for a fault that needs a person.
func (s *Service) Run(ctx context.Context) error {
	sub, err := s.nc.QueueSubscribe(s.Namespace.Consumer("*", "*"), "service", s.consumers())
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	s.running.Store(true)
	defer s.running.Store(false)
	return s.runner.Run(ctx)
}

// Ready returns nil while this replica works or stands by, and otherwise the reason.
func (s *Service) Ready() error {
	if err := s.runner.Err(); err != nil {
		return err
	}
	if !s.running.Load() || s.runner.IsLeader() && !s.answering.Load() {
		return errors.New("starting")
	}
	return nil
}

// AwaitReady returns once Ready would return nil. If ctx ends first, it returns what is in the way.
func (s *Service) AwaitReady(ctx context.Context) error {
	for {
		err := s.Ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

// createMailbox lets a party be written to before its manager has ever run.
func (s *Service) createMailbox(ctx context.Context, mail string) error {
	party, _, ok := s.Namespace.ParseMail(mail)
	if !ok {
		return fmt.Errorf("%s is no mailbox", mail)
	}
	return s.provision(ctx, s.estate.Party(agreement.Party(party)))
}
