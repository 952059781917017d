// Package conversation exchanges business documents so that both parties end with the same answer.
//
// A [Manager] holds one party's side of every conversation. It sends and resends, acknowledges, keeps the
// deadlines, and agrees on the end with the other party through the SynService. Its state is in the broker, so
// a process can stop at any moment, and any number of processes can run one party's manager side by side.
//
// To send, call [Manager.Send]. To receive, give [Open] a Handle function, and act in Ended.
package conversation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/pace"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/pip"
)

// Config says whose manager this is, and what its application does. Only Party, or Credentials, is required.
//
// The functions run concurrently, and outside any transaction. After a crash one may be called again for the same
// document. An error that is not a verdict, a panic included, is a passing fault: the call is repeated later.
// Their ctx ends when the conversation no longer wants the answer.
type Config struct {
	Party     agreement.Party
	Namespace string // of the service; empty means "syn"
	// Credentials make the manager sign its outcomes. They also supply Party and Namespace, if those are empty.
	Credentials *agreement.Credentials
	// Sign, unless nil, signs outcomes in place of the Credentials.
	Sign      func(agreement.Outcome) (agreement.Outcome, error)
	Catalogue *pip.Catalogue // nil means the built-in PIPs
	// SealKeys is the folder with the party's keys for sealed documents, and with those that it has pinned. A manager with
	// Handle makes and publishes the first key. All of a party's programs need the same keys. See [Request.Seal].
	SealKeys string

	// Handle is content validation. It returns the response where [Received.NeedsResponse], and nil to accept
	// a last action. Its verdicts are [Reject], [Refuse], a [*pip.InvalidError] and [ErrLater].
	// Nothing is agreed yet, so it must not act on the document. A manager without Handle only sends: see [Manager.Wait].
	Handle func(ctx context.Context, doc *Received) (response []byte, err error)
	// Admit may reject or refuse a document before it is validated and acknowledged, with [Reject] or [Refuse].
	// It may also set the document's Duplicates and Notify.
	Admit func(ctx context.Context, doc *Received) error
	// Ended is called for each conversation's end, at least once. This is the place to act on [Conversation.Agreed].
	Ended func(ctx context.Context, c *Conversation) error
	// Keep is given a conversation's snapshot before its start or a decision is stored, and before Ended is called. A party
	// that stores the latest of each outside the hub can bring them back after a restore, with [Manager.Restore].
	// It is also given, about a second later, the open conversations that another process of the party has started.
	Keep func(ctx context.Context, s Snapshot) error
	// PIPs limits those functions to some PIPs, so that another program of the same party can serve the rest.
	PIPs []pip.Code

	// Disturb injects faults for rehearsals and tests. It returns how many copies of an outgoing message arrive: 0 drops
	// it.
	Disturb func(Envelope) int

	Logger *slog.Logger
}

// A Manager is one running replica of a party's conversation manager. It is safe for concurrent use.
type Manager struct {
	*Ledger
	config            Config
	runner            *runner.Runner
	largeDocuments    *memory.Budget
	checkedRecipients *lru.Cache[string, time.Time]
	recipientChecks   singleflight.Group
	atLimit           atomic.Pointer[time.Time] // when the hub last said so
	maxRate           atomic.Int64              // as the hub last gave it
	starts            pace.Limiter
	limitWarning      rate.Sometimes
	running           *runner.Background
	kept              keptStarts
	numbers           numberLocks
	faults            *lru.Cache[machine.Key, fault]
	flaggedKeys       sync.Map // by counterpart, the changed key for which a notice is stored
}

// Open recovers the party's conversations and goes on with them, until Close. ctx bounds only the start.
// The caller keeps the connection. Connect with nats.MaxReconnects(-1), so that the manager outlasts any outage.
func Open(ctx context.Context, nc *nats.Conn, config Config) (*Manager, error) {
	if config.Admit != nil && config.Handle == nil {
		return nil, errors.New("a manager with Admit needs Handle too")
	}
	m, err := newManager(nc, config)
	if err != nil {
		return nil, err
	}
	kinds, err := m.kinds()
	if err != nil {
		return nil, err
	}
	if err := m.own.Provision(ctx, false); err != nil {
		return nil, err
	}
	if err := m.start(ctx, kinds); err != nil {
		return nil, err
	}
	return m, nil
}

func newManager(nc *nats.Conn, config Config) (*Manager, error) {
	own, err := endpoint.New(nc, config.Party, config.Namespace, config.Credentials)
	config.Catalogue, config.Logger = cmp.Or(config.Catalogue, pip.Builtin()), cmp.Or(config.Logger, slog.Default())
	if config.Sign == nil && config.Credentials != nil {
		config.Sign = config.Credentials.Sign
	}
	checked, _ := lru.New[string, time.Time](1024) // fails only for a size below 1
	faults, _ := lru.New[machine.Key, fault](maxFaults)
	large := memory.NewBudget(counterpartBytes)
	ledger := &Ledger{
		nc: nc, own: own, sealer: seal.New(own, seal.Keyring(config.SealKeys)),
		opened: cache.New[protocol.Document, []byte](func() int { return openedBytes }),
	}
	return &Manager{
		Ledger: ledger, config: config, checkedRecipients: checked, largeDocuments: large,
		limitWarning: rate.Sometimes{Interval: time.Minute}, faults: faults,
	}, err
}

func (m *Manager) start(ctx context.Context, kinds []string) (err error) {
	js := m.own.Store.JS
	if m.config.Disturb != nil {
		js = disturbed{js, m.own.Namespace, m.config.Disturb}
	}
	m.runner, err = runner.Open(ctx, js, runner.Config{
		Queue:          m.queue(),
		Machine:        protocol.Machine{Namespace: m.own.Namespace, Party: m.own.Party},
		Kinds:          kinds,
		Work:           m.work,
		Harmless:       func(kind string) bool { return !protocol.WorkContentValidation.Is(kind) },
		Unhurried:      protocol.WorkEnd.Is,
		Owner:          m.counterpart,
		Prepare:        m.prepare,
		MayBeThrottled: m.startsConversation,
		Forward:        m.forward,
		OnMissingQueue: m.createMailbox,
		WhileLeader:    m.logRefusals,
		Lend:           true,
		Logger:         m.config.Logger,
	})
	if err != nil {
		return err
	}
	m.reader = m.runner.Reader
	refusals, _ := m.nc.Subscribe(m.own.Namespace.Refused(string(m.own.Party)), m.onRefusedOutcome) // fails only if nc is closed
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	if m.config.Keep != nil {
		watcher.Go(func() { m.watchStarts(watching) })
	}
	if m.config.SealKeys != "" && m.config.Handle != nil && !m.publishKey(ctx) {
		watcher.Go(func() { m.publishKeyLater(watching) })
	}
	m.running = m.runner.Start(ctx, func() {
		_ = refusals.Unsubscribe()
		stopWatching()
		watcher.Wait()
	})
	return nil
}

// Done is closed when the manager has stopped: by Close, or by an error that needs a person, which Close returns.
func (m *Manager) Done() <-chan struct{} { return m.running.Done() }

// Ready returns nil while the manager runs as the leader or as a standby, and otherwise the reason why it cannot.
// One reason is that input or outputs have waited for a minute, and that none of them has moved.
func (m *Manager) Ready() error { return m.runner.Err() }

// Idle reports whether the manager has nothing to do until new mail or a command is stored, or until a time, if that is not
// zero. It can be closed meanwhile. Idle waits for its mail to be delivered, until ctx ends.
func (m *Manager) Idle(ctx context.Context) (idle bool, until time.Time) {
	if m.runner.Sync(ctx) != nil {
		return false, until
	}
	state := m.state()
	for change := range state.Snapshot(machine.Key{}) {
		if change.Entry.Work.Kind != "" {
			return false, until
		}
	}
	head := state.Head().Cursor
	if due, ok := state.NextDue(); ok {
		until = due
	}
	return m.runner.Flush(ctx) == nil && state.Head().Cursor == head, until
}

// Await returns once done is true. It calls done now, and again after each change to the ledger.
func (m *Manager) Await(ctx context.Context, done func() bool) error {
	return m.runner.Await(ctx, done)
}

// Close delivers what it can within two seconds, and stops. Conversations go on with the party's next manager.
func (m *Manager) Close() error {
	m.stopped.CompareAndSwap(nil, new(m.now()))
	return m.running.Close()
}
