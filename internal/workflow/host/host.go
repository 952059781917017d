// Package host runs a party's engine on its queue, and connects it to the hub and to the party's conversation manager.
// Packages process and object are two views of one Host.
package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/pip"
)

// ErrNeverRan means that a party has no engine, and [Config.Existing] is set.
var ErrNeverRan = errors.New("this party has never had a process or an object")

// A Role says how much work a host takes.
type Role int

// The roles. Each does what the ones before it do.
const (
	// Client only reads the state and sends commands.
	Client Role = iota
	// Follower brings results and ended conversations to the engine.
	Follower
	// Temporary runs processes, but leaves the work that depends on the party's configuration to a Permanent host, if one runs.
	Temporary
	// Permanent has the party's configuration, as "partner serve" does.
	Permanent
)

// Config says whose engine this is, and what this replica does for it.
type Config struct {
	// Manager has the party's identity. From Follower on, the host runs a manager with it.
	Manager conversation.Config
	Role    Role
	// Existing refuses to create the engine's streams, so that a misspelt party does not get any.
	Existing bool

	// PIPs are those that processes use. The host receives their documents even without Manager.Handle.
	PIPs []pip.Code
	// Validate judges a document before a process gets it, and Request gives the settings with which a process sends.
	Validate func(context.Context, *conversation.Received) error
	Request  func(to agreement.Party, code pip.Code) (conversation.Request, error)
	// MayMix, unless nil, reports whether processes and objects may take part in sealed conversations with a party.
	MayMix func(with agreement.Party) bool

	// Services do further kinds of work.
	Services []Service
	// Fallback, unless nil, is work that this replica does only while no other takes it.
	Fallback *runner.Fallback
}

// A Service adds kinds of work that a higher layer implements.
type Service struct {
	// Kinds are announced to the other replicas, as the work that this one takes.
	Kinds []string
	// Work and Slots serve the kinds that start with Prefix. An error is a passing fault that is only logged.
	Prefix string
	Work   func(ctx context.Context, key machine.Key, work machine.Work) (engine.Answer, error)
	Slots  func(kind string) int
}

// A Host is one replica of a party's engine.
type Host struct {
	config  Config
	machine engine.Machine
	nc      *nats.Conn
	values  calls.Values
	runner  *runner.Runner
	manager *conversation.Manager
	client  *agreement.Client
	workers *calls.Pool
	began   time.Time

	sites   sync.Map // the parties that CheckSite has accepted
	started chan struct{}
	closing atomic.Bool
	running *runner.Background
}

// Work runs a worker for the party that a configuration names, until ctx ends.
func Work(ctx context.Context, nc *nats.Conn, config conversation.Config, w *calls.Worker) (err error) {
	if w.Values.Endpoint, err = endpoint.New(nc, config.Party, config.Namespace, config.Credentials); err != nil {
		return err
	}
	if err := w.Values.Provision(ctx, true); err != nil {
		return err
	}
	return w.Run(ctx)
}

// New recovers the engine's state. Nothing runs until Start.
func New(ctx context.Context, nc *nats.Conn, config Config) (_ *Host, err error) {
	config.Manager.Logger = cmp.Or(config.Manager.Logger, slog.Default())
	config.Manager.Catalogue = cmp.Or(config.Manager.Catalogue, pip.Builtin())
	h := &Host{config: config, nc: nc, started: make(chan struct{})}
	h.values.Endpoint, err = endpoint.New(nc, config.Manager.Party, config.Manager.Namespace, config.Manager.Credentials)
	if err != nil {
		return nil, err
	}
	h.machine = engine.Machine{Namespace: h.values.Namespace, Party: h.values.Party}
	if config.Existing {
		if _, err := h.values.Store.JS.Stream(ctx, h.Queue().InputStream()); errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, ErrNeverRan
		}
	}
	if err := h.values.Provision(ctx, true); err != nil {
		return nil, err
	}
	h.runner, err = runner.Open(ctx, h.values.Store.JS, runner.Config{
		Queue: h.Queue(), Machine: h.machine, Kinds: h.kinds(), Work: h.work, Slots: h.slots, Fallback: config.Fallback,
		Prepare: h.shareValues, OnMissingQueue: h.createEngine, Owner: startedBy, Waiting: h.waiting, Lend: true,
		Logger:         config.Manager.Logger,
		MayBeThrottled: func(out machine.Output) bool { return !payload.ContinuesInstance(out.Data) },
	})
	if err != nil {
		return nil, err
	}
	h.workers, err = calls.NewPool(nc, h.Queue(), h.runner.Wake)
	h.began = time.Now()
	return h, err
}

// startedBy names the counterpart that started an entry's instance, or returns "" for the party's own.
func startedBy(key machine.Key) string {
	ref, _ := engine.RefOf(key)
	return string(ref.From)
}

// Start returns h, which then works until Close. After an error it is closed already. ctx bounds only the start.
// first, unless nil, runs before the host takes any document, so that the processes which it stores miss none.
func (h *Host) Start(ctx context.Context, first func(context.Context) error) (_ *Host, err error) {
	h.running = h.runner.Start(ctx, h.workers.Close)
	if first != nil {
		err = first(ctx)
	}
	if err == nil && h.config.Role >= Follower {
		err = h.connect(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	close(h.started)
	if h.manager != nil {
		go func() {
			<-h.manager.Done()
			h.running.Abort()
		}()
	}
	return h, nil
}

// Open is New and Start.
func Open(ctx context.Context, nc *nats.Conn, config Config) (*Host, error) {
	h, err := New(ctx, nc, config)
	if err != nil {
		return nil, err
	}
	return h.Start(ctx, nil)
}

func (h *Host) connect(ctx context.Context) (err error) {
	options := []agreement.Option{agreement.WithNamespace(string(h.machine.Namespace))}
	if creds := h.config.Manager.Credentials; creds != nil {
		options = append([]agreement.Option{agreement.WithCredentials(creds)}, options...)
	}
	if h.client, err = agreement.NewClient(h.nc, h.machine.Party, options...); err != nil {
		return err
	}
	h.manager, err = conversation.Open(ctx, h.nc, h.managerConfig())
	return err
}

// Close delivers what it can within two seconds, and stops. The party's next replica continues whatever is left.
func (h *Host) Close() error {
	h.closing.Store(true)
	err := h.running.Close()
	if h.manager != nil {
		err = errors.Join(err, h.manager.Close())
	}
	if h.client != nil {
		h.client.Close()
	}
	return err
}

// Done is closed when the host has stopped.
func (h *Host) Done() <-chan struct{} { return h.running.Done() }

// Closing reports whether Close has been called.
func (h *Host) Closing() bool { return h.closing.Load() }

// Ready returns nil while the host works or stands by, and otherwise the reason.
func (h *Host) Ready() error {
	if err := h.runner.Err(); err != nil || h.manager == nil {
		return err
	}
	return h.manager.Ready()
}

// Queue names the engine's streams and subjects.
func (h *Host) Queue() machine.Queue {
	return h.machine.Namespace.EngineQueue(string(h.machine.Party), h.values.Store.Replicas)
}

// Party is whose engine this is.
func (h *Host) Party() agreement.Party { return h.machine.Party }

// Runner gives access to the engine's entries, for reading them or waiting on them.
func (h *Host) Runner() *runner.Runner { return h.runner }

// Manager is nil for a Client.
func (h *Host) Manager() *conversation.Manager { return h.manager }

// Catalogue has the PIPs that this replica knows.
func (h *Host) Catalogue() *pip.Catalogue { return h.config.Manager.Catalogue }

// Values holds what is too large for the engine.
func (h *Host) Values() calls.Values { return h.values }

// Log is where passing faults go.
func (h *Host) Log() *slog.Logger { return h.config.Manager.Logger }

// shareValues lets the recipient of a message fetch the large values that the message refers to.
func (h *Host) shareValues(ctx context.Context, out machine.Output) ([]byte, error) {
	to, _, _ := h.machine.Namespace.ParseLink(out.Subject)
	return out.Data, h.values.Share(ctx, agreement.Party(to), out.Data)
}

func (h *Host) createEngine(ctx context.Context, subject string) error {
	to, _, _ := h.machine.Namespace.ParseLink(subject)
	return h.values.EnsureMailbox(ctx, payload.MailboxRequest{Party: to, Engine: true})
}

// CheckSite returns the hub's refusal if this party may not reach a site. If the service is away, it returns nil,
// and the instance waits for the site.
func (h *Host) CheckSite(ctx context.Context, site agreement.Party) error {
	if _, known := h.sites.Load(site); known || site == h.Party() {
		return nil
	}
	err := h.values.EnsureMailbox(ctx, payload.MailboxRequest{Party: string(site), Engine: true})
	if refusal, barred := errors.AsType[*agreement.Refusal](err); barred {
		return refusal
	} else if err == nil {
		h.sites.Store(site, true)
	}
	return nil
}

// Peek reads the state as this replica has it.
func (h *Host) Peek() *engine.Reader {
	r := h.machine.Read(h.runner.State())
	r.Absent = h.absent
	return r
}

// Read reads the state once all that was stored before the call is in it.
func (h *Host) Read(ctx context.Context) (*engine.Reader, error) { return h.Peek(), h.runner.Sync(ctx) }

// Cancel makes an instance fail, and reports whether it has not begun, so that this is remembered. Process may then be empty.
func (h *Host) Cancel(ctx context.Context, ref engine.Ref, reason string) (remembered bool, _ error) {
	receipt, err := h.Submit(ctx, engine.Command{Cancel: &engine.Cancel{Ref: ref, Reason: reason}, By: Actor(ctx)})
	return receipt.Remembered, err
}

// Actor names who gives a command, for an instance's history.
func Actor(ctx context.Context) string { return cmp.Or(conversation.ActorOf(ctx), "a program") }

// Do stores a command, and returns once it has been read. If the engine refuses it, the error is a [*store.Refused].
func (h *Host) Do(ctx context.Context, c engine.Command) error {
	c.Op = cmp.Or(c.Op, newOp())
	if err := h.append(ctx, c); err != nil {
		return err
	}
	return h.Peek().Refusal(c.Op)
}

func newOp() string { return rand.Text()[:16] }

// Submit is Do for a command that has a receipt.
func (h *Host) Submit(ctx context.Context, c engine.Command) (engine.Receipt, error) {
	c.Op = cmp.Or(c.Op, newOp())
	err := h.Do(ctx, c)
	r := h.Peek()
	receipt := r.Receipt(c.Op)
	return receipt, cmp.Or(err, r.Err)
}

// IsLatestEnd reports whether an item of [engine.FeedEnded] stands. It does not if its instance has run again since.
func (h *Host) IsLatestEnd(item machine.Change) bool {
	then, err := codec.Decode[engine.Scope](item.Entry.Value)
	if err != nil || then.Verdict != plan.Failed {
		return true
	}
	now := h.Peek().Frame(item.Key)
	return now == nil || now.Ended == then.Ended
}

func (h *Host) append(ctx context.Context, c engine.Command) error {
	at, err := h.runner.Append(ctx, c.Encode())
	if err != nil {
		return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
	}
	if err := h.runner.AwaitInput(ctx, at.Sequence); err != nil {
		return fmt.Errorf("it is stored, and no engine has read it yet: %w", err)
	}
	return nil
}

// Refused yields the refused events and the refused messages of other engines, oldest first. It stops after an error.
func (h *Host) Refused(ctx context.Context) iter.Seq2[*agreement.Refusal, error] {
	return func(yield func(*agreement.Refusal, error) bool) {
		if err := h.runner.Sync(ctx); err != nil {
			yield(nil, err)
			return
		}
		deadletter.All(h.runner.State())(yield)
	}
}
