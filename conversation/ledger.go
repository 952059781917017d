package conversation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

// ErrUnknown means that the party has no such conversation.
var ErrUnknown = errors.New("no such conversation")

// A Ledger is a party's conversations, as its managers have committed them.
type Ledger struct {
	nc     *nats.Conn
	at     endpoint.Endpoint
	reader *runner.Reader // nil if the party has no mailbox
	// stopped is when its manager stopped reading mail, or nil while that runs.
	stopped atomic.Pointer[time.Time]
}

func (l *Ledger) readUntil() time.Time {
	if stopped := l.stopped.Load(); stopped != nil {
		return *stopped
	}
	return time.Now()
}

// Read returns the ledger as it is now. Waiting mail is read first, and overdue steps are taken as any manager would,
// but no application code runs. Of the configuration it uses Party, Namespace, Credentials and Logger.
func Read(ctx context.Context, nc *nats.Conn, config Config) (*Ledger, error) {
	m, err := newManager(nc, Config{Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	mailbox, err := m.at.Store.JS.Stream(ctx, m.queue().InputStream())
	// A misspelt name must not get a mailbox, and a listener cannot even ask for one.
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) && config.Credentials != nil {
		return m.Ledger, nil
	} else if err != nil {
		return nil, fmt.Errorf("the mailbox of %s: %w", m.at.Party, err)
	}
	m.at.Store.Replicas = mailbox.CachedInfo().Config.Replicas
	if err := m.start(ctx, nil); err != nil {
		return nil, err
	}
	if err := errors.Join(m.runner.Sync(ctx), m.Close()); err != nil {
		return nil, err
	}
	return m.Ledger, nil
}

func (l *Ledger) queue() machine.Queue {
	return l.at.Namespace.PartyQueue(string(l.at.Party), l.at.Store.Replicas)
}

func (l *Ledger) query(question string) string {
	return l.at.Namespace.Query(string(l.at.Party), question)
}

func (l *Ledger) state() *machine.State {
	if l.reader == nil {
		return machine.NewState(nil)
	}
	return l.reader.State()
}

func (l *Ledger) load(ref Ref) (*protocol.Conversation, error) {
	canonical, err := protocol.Ref(ref).Canonical()
	if err != nil {
		return nil, err
	}
	entry, ok, err := l.state().Get(canonical.Key())
	if err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%w: %s", ErrUnknown, ref)
	}
	return protocol.Load(l.at.Party, canonical.Key(), entry)
}

// Get returns one conversation, or [ErrUnknown].
func (l *Ledger) Get(ref Ref) (*Conversation, error) {
	c, err := l.load(ref)
	if err != nil {
		return nil, err
	}
	return l.view(c), nil
}

// Find returns the conversations with an id. Several parties and PIPs may use the same one.
func (l *Ledger) Find(id string) ([]*Conversation, error) {
	id, err := agreement.ParseID(id)
	if err != nil {
		return nil, err
	}
	group, err := l.state().Group(id)
	var found []*Conversation
	for _, change := range group {
		c, err := protocol.Load(l.at.Party, change.Key, change.Entry)
		if err != nil {
			return nil, err
		}
		found = append(found, l.view(c))
	}
	return found, err
}

// Open yields the conversations that have not ended, by id. An error is the last thing that it yields.
func (l *Ledger) Open() iter.Seq2[*Conversation, error] {
	return func(yield func(*Conversation, error) bool) {
		for change := range l.state().Snapshot(machine.Key{}) {
			c, err := protocol.Load(l.at.Party, change.Key, change.Entry)
			if err != nil {
				yield(nil, err)
				return
			}
			if c.End == "" && !yield(l.view(c), nil) {
				return
			}
		}
	}
}

// Refused yields the mail and the commands that were not obeyed, oldest first, each with its reason.
func (l *Ledger) Refused() iter.Seq2[*agreement.Refusal, error] { return deadletter.All(l.state()) }

// refusal returns why the input at a position was not obeyed, or nil if it was.
func (l *Ledger) refusal(at machine.Position) error {
	entry, refused, err := l.state().Get(deadletter.Key(at))
	if err != nil || !refused {
		return err
	}
	r, err := deadletter.Read(entry.Value)
	if err != nil {
		return err
	}
	return r
}
