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
	"fmt"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/pip"
)

// recipientsWait is how long the hub's word on a recipient is trusted.
const recipientsWait = 10 * time.Second

// largeBytes bounds the large documents that are worked on at once. One of the largest size leaves room for others.
const largeBytes = pip.MaxDocumentBytes * 3 / 2

// Config says whose manager this is, and what its application does. Only Party, or Credentials, is required.
//
// The functions run concurrently, and outside any transaction. After a crash one may be called again for the same
// document. An error that is not a verdict, a panic included, is a passing fault: the call is repeated later.
// Their ctx ends when the conversation no longer wants the answer.
type Config struct {
	Party     agreement.Party
	Namespace string // of the service; empty means "syn"
	// Credentials make the manager sign its outcomes. They also stand in for Party and Namespace.
	Credentials *agreement.Credentials
	Catalogue   *pip.Catalogue // nil means the built-in PIPs

	// Handle is content validation. It returns the response where [Received.NeedsResponse], and nil to accept
	// a last action. Its verdicts are [Reject], [Refuse], a [*pip.InvalidError] and [ErrLater].
	// Nothing is agreed yet, so it must not act on the document. A manager without Handle only sends: see [Manager.Wait].
	Handle func(ctx context.Context, doc *Received) (response []byte, err error)
	// Admit may turn a document away before it is validated and acknowledged, with [Refuse] or [Reject].
	Admit func(ctx context.Context, doc *Received) error
	// Ended is told of each conversation's end, at least once. Act here, on [Conversation.Agreed].
	Ended func(ctx context.Context, c *Conversation) error
	// PIPs limits those functions to some PIPs, so that another program of the same party can serve the rest.
	PIPs []pip.Code

	// Disturb is for rehearsals and tests. It says how many copies of an outgoing message arrive: 0 loses it.
	Disturb func(Envelope) int

	Logger *slog.Logger
}

// A Manager is one running replica of a party's conversation manager. It is safe for concurrent use.
type Manager struct {
	*Ledger
	config   Config
	runner   *runner.Runner
	large    *semaphore.Weighted
	checked  *lru.Cache[string, time.Time]
	checking singleflight.Group
	running  *runner.Background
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
	if err := m.at.Provision(ctx, false); err != nil {
		return nil, err
	}
	if err := m.start(ctx, kinds); err != nil {
		return nil, err
	}
	return m, nil
}

func newManager(nc *nats.Conn, config Config) (*Manager, error) {
	at, err := endpoint.New(nc, config.Party, config.Namespace, config.Credentials)
	ledger := &Ledger{nc: nc, at: at}
	config.Catalogue, config.Logger = cmp.Or(config.Catalogue, pip.Builtin()), cmp.Or(config.Logger, slog.Default())
	checked, _ := lru.New[string, time.Time](1024) // fails only for a size below 1
	return &Manager{Ledger: ledger, config: config, checked: checked, large: semaphore.NewWeighted(largeBytes)}, err
}

func (m *Manager) start(ctx context.Context, kinds []string) (err error) {
	js := m.at.Store.JS
	if m.config.Disturb != nil {
		js = disturbed{js, m.at.Namespace, m.config.Disturb}
	}
	m.runner, err = runner.Open(ctx, js, runner.Config{
		Queue:   m.queue(),
		Machine: protocol.Machine{Namespace: m.at.Namespace, Party: m.at.Party},
		Kinds:   kinds,
		Work:    m.work,
		Prepare: m.prepare,
		Missing: m.createMailbox,
		Leading: m.logRefusals,
		Logger:  m.config.Logger,
	})
	if err != nil {
		return err
	}
	m.reader = m.runner.Reader
	refusals, _ := m.nc.Subscribe(m.at.Namespace.Refused(string(m.at.Party)), m.logRefusedOutcome) // it is only for the log
	m.running = m.runner.Start(ctx, func() { _ = refusals.Unsubscribe() })
	return nil
}

// kinds lists the work that this process takes.
func (m *Manager) kinds() ([]string, error) {
	var kinds []string
	codes := []pip.Code{""}
	if len(m.config.PIPs) > 0 {
		codes = nil
	}
	for _, code := range m.config.PIPs {
		p, err := m.config.Catalogue.Lookup(code)
		if err != nil {
			return nil, err
		}
		codes = append(codes, p.Code)
	}
	for _, code := range codes {
		if m.config.Handle != nil {
			kinds = append(kinds, protocol.TaskCheck.Kind(code), protocol.TaskHandle.Kind(code))
		}
		if m.config.Handle != nil || m.config.Ended != nil {
			kinds = append(kinds, protocol.TaskEnd.Kind(code))
		}
	}
	return kinds, nil
}

// checkRecipients refuses at once what the hub would bar. If the service is away, the hub's own checks must do.
func (m *Manager) checkRecipients(ctx context.Context, to agreement.Party, notify []agreement.Party) error {
	key := fmt.Sprint(to, notify)
	if checked, ok := m.checked.Get(key); ok && time.Since(checked) < recipientsWait {
		return nil
	}
	request := payload.MailboxRequest{Party: string(to)}
	for _, name := range notify {
		request.Notify = append(request.Notify, string(name))
	}
	_, err, _ := m.checking.Do(key, func() (any, error) {
		return nil, m.at.Reach(ctx, request)
	})
	if refusal, barred := errors.AsType[*agreement.Refusal](err); barred {
		return refusal
	}
	m.checked.Add(key, time.Now())
	return nil
}

func (m *Manager) createMailbox(ctx context.Context, subject string) error {
	to, _, ok := m.at.Namespace.ParseMail(subject)
	if !ok {
		return rpc.NoService(rpc.Address(m.nc))
	}
	return m.at.Reach(ctx, payload.MailboxRequest{Party: to})
}

func (m *Manager) prepare(ctx context.Context, out machine.Output) ([]byte, error) {
	if creds := m.config.Credentials; creds != nil && out.Subject == m.at.Namespace.Outcome(string(m.at.Party)) {
		var o agreement.Outcome
		err := o.UnmarshalJSON(out.Data)
		if err == nil {
			o, err = creds.Sign(o)
		}
		if err != nil {
			return nil, err
		}
		return o.MarshalJSON()
	}
	return protocol.Prepare(out.Data, func(at machine.Position) ([]byte, error) { return m.reader.Input(ctx, at) })
}

// logRefusals tells of mail that is not obeyed. A refused command is its caller's error.
func (m *Manager) logRefusals(ctx context.Context) {
	state := m.state()
	for seen := state.FeedLength(deadletter.Feed); m.runner.Await(ctx, func() bool { return state.FeedLength(deadletter.Feed) > seen }) == nil; {
		from := seen
		seen = state.FeedLength(deadletter.Feed)
		_ = state.Feed(deadletter.Feed, from, func(position uint64, c machine.Change) bool { // "partner refused" has what is missed
			if r, err := deadletter.Read(c.Entry.Value); err == nil && r.Party != m.at.Party {
				m.config.Logger.Warn("mail is refused, and kept", "from", r.Party, "id", r.ID, "code", r.Code, "reason", r.Message)
			}
			return position < seen
		})
	}
}

// logRefusedOutcome tells why a conversation is about to time out. The outcome is repeated when its result is overdue.
func (m *Manager) logRefusedOutcome(msg *nats.Msg) {
	r, err := deadletter.Read(msg.Data)
	if err != nil || r.Code == agreement.CodeConflict {
		return
	}
	if ours, _ := m.Find(r.ID); len(ours) > 0 {
		m.config.Logger.Warn("the hub has refused an outcome", "id", r.ID, "code", r.Code, "reason", r.Message)
	}
}

// Done is closed when the manager has stopped: by Close, or by a fault that needs a person, which Close returns.
func (m *Manager) Done() <-chan struct{} { return m.running.Done() }

// Ready returns nil while the manager works or stands by, and otherwise the reason.
func (m *Manager) Ready() error { return m.runner.Err() }

// Close delivers what it can within two seconds, and stops. Conversations go on with the party's next manager.
func (m *Manager) Close() error {
	m.stopped.CompareAndSwap(nil, new(time.Now()))
	return m.running.Close()
}

// command stores c, and returns once it has been read. A command that was not obeyed gives an [*agreement.Refusal].
func (m *Manager) command(ctx context.Context, c protocol.Command, document []byte) error {
	element, err := m.encode(ctx, c, document)
	if err != nil {
		return err
	}
	at, err := m.runner.Append(ctx, element)
	if err != nil {
		return fmt.Errorf("the broker has not confirmed that it is stored: %w", err)
	}
	if err := m.runner.Reach(ctx, at.Sequence); err != nil {
		return &PendingError{cause: err}
	}
	return m.refusal(at)
}
