package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// ErrUnknown means that the party has no such conversation.
var ErrUnknown = errors.New("no such conversation")

// A Ledger is a party's conversations, as its managers have committed them.
type Ledger struct {
	nc     *nats.Conn
	own    endpoint.Endpoint
	sealer *seal.Sealer
	opened *cache.Cache[protocol.Document, []byte]
	reader *runner.Reader // nil if the party has no mailbox
	// stopped is when the manager stopped reading mail, or nil while it runs.
	stopped atomic.Pointer[time.Time]
	notices noticeCache
}

func (l *Ledger) readUntil() time.Time {
	if stopped := l.stopped.Load(); stopped != nil {
		return *stopped
	}
	return l.now()
}

func (l *Ledger) now() time.Time {
	if l.reader == nil {
		return time.Now()
	}
	return l.reader.Now()
}

// Read returns the ledger as it is now. Like any manager, it first reads waiting mail and expires overdue deadlines, but
// it runs no application code. Of the configuration it uses Party, Namespace, Credentials, SealKeys and Logger.
func Read(ctx context.Context, nc *nats.Conn, config Config) (*Ledger, error) {
	config = Config{
		Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials, SealKeys: config.SealKeys,
		Logger: config.Logger,
	}
	m, err := newManager(nc, config)
	if err != nil {
		return nil, err
	}
	mailbox, err := m.own.Store.JS.Stream(ctx, m.queue().InputStream())
	// A misspelt name must not get a mailbox, and a listener cannot even ask for one.
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) && config.Credentials != nil {
		return m.Ledger, nil
	} else if err != nil {
		return nil, fmt.Errorf("the mailbox of %s: %w", m.own.Party, err)
	}
	m.own.Store.Replicas = mailbox.CachedInfo().Config.Replicas
	if err := m.start(ctx, nil); err != nil {
		return nil, err
	}
	if err := errors.Join(m.runner.Sync(ctx), m.Close()); err != nil {
		return nil, err
	}
	return m.Ledger, nil
}

func (l *Ledger) queue() machine.Queue {
	return l.own.Namespace.PartyQueue(string(l.own.Party), l.own.Store.Replicas)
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
	return protocol.Load(l.own.Party, canonical.Key(), entry)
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
		c, err := protocol.Load(l.own.Party, change.Key, change.Entry)
		if err != nil {
			return nil, err
		}
		found = append(found, l.view(c))
	}
	return found, err
}

// Search is like Find, and also takes a document's number. It adds the other attempts of what it finds, and for an order
// the documents that refer to it. They are in the order in which they began.
func (l *Ledger) Search(name string) ([]*Conversation, error) {
	name, err := agreement.ParseID(name)
	if err != nil {
		return nil, err
	}
	found := map[Ref]*Conversation{}
	if err := l.gather(name, found, func(*Conversation) bool { return true }); err != nil {
		return nil, err
	}
	for _, c := range slices.Collect(maps.Values(found)) {
		if c.FirstID == name || c.RetryOf+c.RetriedAs == "" {
			continue
		}
		sameChain := func(o *Conversation) bool {
			return o.FirstID == c.FirstID && o.PIP == c.PIP && o.Initiator == c.Initiator && o.Responder == c.Responder
		}
		if err := l.gather(c.FirstID, found, sameChain); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *Conversation) int {
		return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.String(), b.String()))
	}), nil
}

func (l *Ledger) gather(name string, found map[Ref]*Conversation, keep func(*Conversation) bool) error {
	all, findErr := l.Find(name)
	refs, err := protocol.Indexed(l.state(), name)
	for _, ref := range refs {
		c, err := l.Get(Ref(ref))
		if err != nil && !errors.Is(err, ErrUnknown) {
			return err
		} else if err == nil && slices.Contains(c.stored.Names(), name) {
			all = append(all, c)
		}
	}
	for _, c := range all {
		if keep(c) {
			found[c.Ref] = c
		}
	}
	return errors.Join(findErr, err)
}

// Open yields the conversations that have not ended, by id. An error is the last thing that it yields.
func (l *Ledger) Open() iter.Seq2[*Conversation, error] {
	return l.unfinished(func(c *protocol.Conversation) bool { return c.End == "" })
}

// Awaiting is like Open, for those that await this party's answer or correction. In mode Communication they have ended.
func (l *Ledger) Awaiting() iter.Seq2[*Conversation, error] {
	return l.unfinished(func(c *protocol.Conversation) bool { return c.AwaitsAnswer() || c.AwaitsCorrection() })
}

func (l *Ledger) unfinished(keep func(*protocol.Conversation) bool) iter.Seq2[*Conversation, error] {
	return func(yield func(*Conversation, error) bool) {
		for change, err := range l.state().Entries(machine.Key{}) {
			var c *protocol.Conversation
			if err == nil {
				c, err = protocol.Load(l.own.Party, change.Key, change.Entry)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if keep(c) && !yield(l.view(c), nil) {
				return
			}
		}
	}
}

// Refused yields the mail and the commands that were refused, oldest first, each with its reason.
func (l *Ledger) Refused() iter.Seq2[*agreement.Refusal, error] { return deadletter.All(l.state()) }

// refusal returns why the input at a position was refused, or nil if it was not.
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

var errDigest = errors.New("the document does not have the digest that its envelope names")

// document returns this party's own document of a conversation, or the other's.
func (l *Ledger) document(ctx context.Context, c *protocol.Conversation, own bool) ([]byte, error) {
	d := c.In.Document
	if own {
		d = c.Out.Document
	}
	if d.Digest == "" {
		return nil, nil
	}
	if c.Terms.Sealed() {
		return l.unseal(ctx, c, d, own)
	}
	return l.stored(ctx, c, d, own)
}

// stored returns the bytes that the hub has of a document.
func (l *Ledger) stored(ctx context.Context, c *protocol.Conversation, d protocol.Document, own bool) (body []byte, err error) {
	digest, size := d.Stored()
	small := size <= protocol.InlineBytes
	if small {
		element, err := l.reader.Input(ctx, d.At())
		if err != nil {
			return nil, err
		}
		body, _ = protocol.Inline(element) // invalid base64 fails the digest check below
	}
	switch {
	case small && (body != nil || size == 0):
	case own:
		body, err = l.own.Store.Get(ctx, documents.Outgoing(c.Other(), string(digest)))
	default:
		query := l.own.Namespace.Query(string(l.own.Party), string(rpc.Fetch))
		body, err = l.own.Store.Fetch(ctx, query, c.Other(), string(digest))
		if small && errors.Is(err, documents.ErrMissing) { // it is neither in its action nor in its sender's store
			return nil, errDigest
		}
	}
	if err == nil && (len(body) != size || protocol.Sum(body) != digest) {
		return nil, errDigest
	}
	return body, err
}
