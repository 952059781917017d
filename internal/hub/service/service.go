// Package service runs the hub's state machine on a queue, and answers questions about its state.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/hosting"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/retention"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/hub/underway"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/hub/webhook/sender"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// maxWriters bounds the parties for which Submit keeps a writer. Evicting one only loses some batching.
	maxWriters = 4096
	// maxDates bounds the cached times of results. It is enough for the overviews of a hundred members, in a few megabytes.
	maxDates = 1 << 15
	// stallAfter is how long the service may make no progress before it is not ready. It outlasts an election.
	stallAfter = 15 * time.Second
)

// Config says where a service runs.
type Config struct {
	Namespace subject.Namespace
	Replicas  int // of the streams that it creates
	// MaxBytes, unless 0, is the size limit of every stream, parties' included. Existing lower limits are raised to it.
	MaxBytes int64
	// Retain is how long input and documents are kept when nothing open needs them. Zero means for ever.
	Retain time.Duration
	// Signers has the hub's private keys. Without it, only a hub whose log holds them can sign.
	Signers *trust.Signers
	// Committed and Decided, if set, are called for each commit and each result while this replica leads.
	Committed func(time.Duration)
	Decided   func(result []byte)
	Logger    *slog.Logger
}

// A Service is one replica of the SynService.
type Service struct {
	Config
	// Hosted runs the managers of hosted parties.
	Hosted *hosting.Pool

	nc        *nats.Conn
	underWay  *underway.Index
	streams   *inventory.Inventory
	runner    *runner.Runner
	registry  registryCache
	dates     *lru.Cache[feedPosition, time.Time]
	writers   *lru.Cache[agreement.Party, *runner.Writer]
	answering atomic.Bool
	running   atomic.Bool
	// provisioned maps the name of a queue to the quota with which its streams are known to exist.
	provisioned sync.Map
	// starts maps a party to the *pace.Limiter that all its managers share.
	starts sync.Map
}

// Open recovers the service's state. Call Run next.
func Open(ctx context.Context, nc *nats.Conn, config Config) (_ *Service, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Signers = cmp.Or(config.Signers, new(trust.Signers))
	s := &Service{Config: config, nc: nc, streams: inventory.New(nc, config.Namespace)}
	s.writers, _ = lru.New[agreement.Party, *runner.Writer](maxWriters) // fails only for a size below 1
	s.dates, _ = lru.New[feedPosition, time.Time](maxDates)
	s.underWay = underway.New(s.streams)
	s.Hosted = hosting.New(hosting.Config{
		Conn: nc, Streams: s.streams, Registry: s.Registry, Sign: config.Signers.Sign, Logger: config.Logger,
		Epoch: func(ctx context.Context, name agreement.Party) (payload.Epoch, error) {
			return s.epoch(ctx, name, struct{}{})
		},
	})
	queue := runner.Config{
		Queue:          config.Namespace.HubQueue(config.Replicas),
		Machine:        decide.Machine{Namespace: config.Namespace, Sign: config.Signers.Sign},
		OnMissingQueue: s.createMailbox,
		WhileLeader:    s.lead,
		Kinds:          []string{webhook.Kind},
		Work:           s.sender().Work,
		StallAfter:     stallAfter,
		OnCommit:       config.Committed,
		Logger:         config.Logger,
	}
	queue.Queue.MaxBytes = config.MaxBytes
	s.runner, err = runner.Open(ctx, s.streams.Hub().JS, queue)
	if errors.Is(err, runner.ErrUnsafe) { // perhaps only because the log is from an earlier release
		if err = s.addPatternSubject(ctx); err == nil {
			s.runner, err = runner.Open(ctx, s.streams.Hub().JS, queue)
		}
	}
	if err != nil {
		return nil, err
	}
	if config.MaxBytes > 0 {
		if err := s.raiseLimits(ctx); err != nil {
			s.Logger.Warn("some streams keep a smaller size", "error", err)
		}
	}
	s.recordLogStart(ctx)
	return s, nil
}

// recordStartWait keeps a cluster's election from delaying the start. The next start tries again.
const recordStartWait = 3 * time.Second

// recordLogStart notes where the log begins, so that an audit can tell a later loss from retention.
func (s *Service) recordLogStart(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, recordStartWait)
	defer cancel()
	if err := s.streams.Hub().RecordStart(limited, 0); err != nil && ctx.Err() == nil {
		s.Logger.Info("could not note where the outcome log begins", "error", err)
	}
}

// Run works until ctx ends. It returns an error only if an operator must step in.
func (s *Service) Run(ctx context.Context) error {
	sub, err := s.nc.QueueSubscribe(s.Namespace.Consumer("*", "*"), "service", s.consumerHandler())
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	defer s.Hosted.Close()
	s.running.Store(true)
	defer s.running.Store(false)
	return s.runner.Run(ctx)
}

// Streams returns the streams of the hub and its parties.
func (s *Service) Streams() *inventory.Inventory { return s.streams }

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

// AwaitReady returns once Ready would return nil. If ctx ends first, the error includes Ready's.
func (s *Service) AwaitReady(ctx context.Context) error {
	for err := s.Ready(); err != nil; err = s.Ready() {
		if !retry.Sleep(ctx, 2*time.Millisecond) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	return nil
}

// lead does what only the leader does: it answers questions, reports results, ends a hold, wakes hosted parties, reminds
// parties and runs retention.
func (s *Service) lead(ctx context.Context) {
	if s.Decided != nil {
		go s.reportResults(ctx, s.runner.State().FeedLength(decide.FeedDecided))
	}
	for subject, handler := range s.questionHandlers(ctx) {
		sub, err := s.nc.Subscribe(subject, handler)
		if err != nil {
			return // the connection is closed, which also ends the runner
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	_ = s.nc.FlushTimeout(time.Second) // so that "ready" means that the broker knows of the subscriptions
	s.answering.Store(true)
	defer s.answering.Store(false)
	s.Logger.Info("deciding agreements", "namespace", s.Namespace.String())
	go s.endHold(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { s.Hosted.Lead(ctx) })
	tasks.Go(func() { s.remind(ctx) })
	if s.Retain > 0 {
		retention.Run(ctx, s.streams, s.runner.State(), s.Retain, s.Logger)
	}
	<-ctx.Done()
}

// sender returns the sender for webhooks, which gives a revoked member no results.
func (s *Service) sender() *sender.Sender {
	return &sender.Sender{
		Source: "/synservice/" + s.Namespace.String(),
		State:  func() *machine.State { return s.runner.State() },
		Result: func(name agreement.Party, id string, key agreement.Key) ([]byte, error) {
			if active, err := s.isActive(name); !active {
				return nil, err
			}
			if reminder, err := webhook.ReadReminder(s.runner.State(), key); reminder != nil || err != nil {
				return reminder, err
			}
			return decide.ResultIn(s.runner.State(), decide.EntryKey(id, key))
		},
	}
}

// createMailbox lets a party receive mail before its manager has ever run.
func (s *Service) createMailbox(ctx context.Context, mail string) error {
	party, _, ok := s.Namespace.ParseMail(mail)
	if !ok {
		return fmt.Errorf("%s is no mailbox", mail)
	}
	return s.provision(ctx, s.streams.Party(agreement.Party(party)))
}
