// Package object keeps business objects whose changes nobody sees until they are agreed.
//
// An object is JSON, under a type and an id. It has a public image (the value that everyone reads), and at most one private
// image, which belongs to a [Transaction]. A transaction may last for days, and survives restarts. It locks what it writes
// against other writers, and never holds up a reader. If it is tied to a conversation or an agreement, it is published
// on success and discarded on failure.
package object

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/objectstore"
)

const (
	// MaxBytes bounds one object.
	MaxBytes = 128 << 10
	// MaxObjects and MaxTransactionBytes bound a transaction, which is published in one commit.
	MaxObjects          = 256
	MaxTransactionBytes = 640 << 10
)

// ErrUnknown means that there is no such object, or no such transaction.
var ErrUnknown = errors.New("unknown")

// A LockedError means that another transaction has written the object, and has not ended.
type LockedError struct {
	Transaction string
	Since       time.Time

	message string
}

func (e *LockedError) Error() string { return e.message }

// A Ref names an object. Type is letters, digits, "-", "_" and dots, in either case. ID is any text of up to 255 characters.
type Ref struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

func (r Ref) String() string { return objectstore.Ref(r).String() }

// A State says which image of an object is seen.
type State string

// The states. All but Public are those of a private image, which only its transaction sees.
const (
	Public   State = "public"
	Created  State = "created"
	Modified State = "modified"
	Deleted  State = "deleted"
)

// An Object is one image of an object: the public one, or a transaction's private one.
type Object struct {
	Ref
	State State `json:"state"`
	// Value is JSON, with its numbers as they were written. It is nil for State Deleted.
	Value json.RawMessage `json:"value,omitzero"`
	// Version counts the changes of the public image, and Changed is the time of the last.
	Version int       `json:"version"`
	Changed time.Time `json:"changed,omitzero"`
}

// Config says whose objects these are. Only Party, or Credentials, is required.
type Config struct {
	Party       agreement.Party
	Namespace   string // of the service; empty means "syn"
	Credentials *agreement.Credentials
	Logger      *slog.Logger
}

// A Store is one running replica of a party's objects. It is safe for concurrent use, and any number may run side by side.
// It holds all objects in memory. Each read sees every write that had returned before it, in any program.
type Store host.Host

// Open recovers the party's objects. Until Close, the store also ends tied transactions when their results come.
// ctx bounds only the start. The caller keeps the connection. A program that runs processes has a store in its engine.
func Open(ctx context.Context, nc *nats.Conn, config Config) (*Store, error) {
	h, err := host.Open(ctx, nc, host.Config{Role: host.Follower, Manager: conversation.Config{
		Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials, Logger: config.Logger,
	}})
	return (*Store)(h), err
}

func (s *Store) host() *host.Host { return (*host.Host)(s) }

// Close stops the replica. Transactions stay as they are.
func (s *Store) Close() error { return s.host().Close() }

// Get returns an object's public image, or [ErrUnknown].
func (s *Store) Get(ctx context.Context, ref Ref) (*Object, error) { return s.public().Get(ctx, ref) }

// List yields the public images of a type whose ids come after the given one, in order. If both arguments are empty, it yields
// all objects, by type and id. It reads a snapshot, so a publish shows whole or not at all. It stops after an error.
func (s *Store) List(ctx context.Context, objectType, after string) iter.Seq2[*Object, error] {
	return s.public().List(ctx, objectType, after)
}

// Put makes a value an object's public image at once. It gives a [*LockedError] while a transaction has the object.
func (s *Store) Put(ctx context.Context, ref Ref, value []byte) error {
	return s.public().Put(ctx, ref, value)
}

// Delete removes an object at once, as Put writes one. It need not exist.
func (s *Store) Delete(ctx context.Context, ref Ref) error { return s.public().Delete(ctx, ref) }

// public is the transaction without a name. It sees only public images, and the engine publishes each of its writes at once.
func (s *Store) public() *Transaction { return &Transaction{store: s} }

func canonical(ref Ref) (objectstore.Ref, error) {
	c, err := objectstore.Ref(ref).Canonical()
	return c, host.Invalid(err)
}

// view returns an object as a transaction sees it.
func view(ref objectstore.Ref, stored *objectstore.Object, transaction string) *Object {
	value := json.RawMessage(stored.SeenBy(transaction))
	o := &Object{Ref: Ref(ref), State: Public, Value: value, Version: stored.Version, Changed: stored.Changed.Time()}
	if stored.Written && stored.Lock.Transaction == transaction {
		o.State = State(objectstore.ChangeOf(stored.Public, stored.Private))
	}
	return o
}
