// Package object keeps business objects whose changes nobody sees until they are agreed.
//
// An object is JSON, under a type and an id. It has a public image, and at most one private image, which belongs to a
// [Transaction]. A transaction may last for days, and survives restarts. It locks what it writes against other writers,
// and never holds up a reader. Tied to a conversation or an agreement, it is published on success and discarded on failure.
package object

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/store"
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

// An Object is one image.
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
// It holds all objects in memory. Each read sees every write that had returned before it, in any process.
type Store host.Host

// Open recovers the party's objects. Until Close, the store also brings tied transactions their results.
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
func (s *Store) Get(ctx context.Context, ref Ref) (*Object, error) { return s.get(ctx, "", ref) }

// List yields the public images of a type, after the id given, or with "" and "" of all types, in order of type and id.
// They are all as of one instant, so that a publish shows whole or not at all. An error is the last thing that it yields.
func (s *Store) List(ctx context.Context, objectType, after string) iter.Seq2[*Object, error] {
	return s.list(ctx, "", objectType, after)
}

// Put makes a value an object's public image at once. It gives a [*LockedError] while a transaction has the object.
func (s *Store) Put(ctx context.Context, ref Ref, value []byte) error {
	return s.put(ctx, "", ref, value)
}

// Delete removes an object at once, as Put writes one. It need not exist.
func (s *Store) Delete(ctx context.Context, ref Ref) error {
	return s.do(ctx, engine.ObjectCommand{Verb: engine.Delete, Object: objectstore.Ref(ref)})
}

func (s *Store) put(ctx context.Context, transaction string, ref Ref, value []byte) error {
	data, err := jsondata.Compact(value)
	if err != nil {
		return &agreement.Refusal{Code: agreement.CodeMalformed, Message: fmt.Sprintf("%s is %v", ref, err)}
	} else if len(data) > MaxBytes {
		return &agreement.Refusal{Code: agreement.CodeLimit, Message: fmt.Sprintf("%s has %d bytes, and the limit is %d", ref, len(data), MaxBytes)}
	}
	return s.do(ctx, engine.ObjectCommand{Verb: engine.Put, Transaction: transaction, Object: objectstore.Ref(ref), Value: data})
}

func (s *Store) do(ctx context.Context, c engine.ObjectCommand) (err error) {
	if c.Verb == engine.Put || c.Verb == engine.Delete || c.Verb == engine.TakeLock {
		if c.Object, err = canonical(Ref(c.Object)); err != nil {
			return err
		}
	}
	err = s.host().Do(ctx, engine.Command{Object: &c})
	switch r, _ := errors.AsType[*store.Refused](err); {
	case r != nil && r.Lock != nil:
		return &LockedError{r.Lock.Transaction, r.Lock.Since.Time(), r.Message}
	case r != nil && r.Code == store.CodeUnknown:
		return host.Unknown(ErrUnknown, r.Message)
	}
	return host.Public(err)
}

func invalid(err error) error {
	return &agreement.Refusal{Code: agreement.CodeInvalid, Message: err.Error()}
}

func canonical(ref Ref) (objectstore.Ref, error) {
	c, err := objectstore.Ref(ref).Canonical()
	if err != nil {
		return c, invalid(err)
	}
	return c, nil
}

func (s *Store) get(ctx context.Context, transaction string, ref Ref) (*Object, error) {
	c, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	r, err := s.host().Read(ctx)
	if err != nil {
		return nil, err
	}
	if o := view(c, objectstore.Get(r, c), transaction); r.Err != nil || o.Value != nil {
		return o, r.Err
	}
	return nil, host.Unknown(ErrUnknown, "there is no object "+c.String())
}

func view(ref objectstore.Ref, stored *objectstore.Object, transaction string) *Object {
	o := &Object{Ref: Ref(ref), State: Public, Value: json.RawMessage(stored.SeenBy(transaction)), Version: stored.Version, Changed: stored.Changed.Time()}
	if stored.Written && stored.Lock.Transaction == transaction {
		o.State = State(objectstore.ChangeOf(stored.Public, stored.Private))
	}
	return o
}

func (s *Store) list(ctx context.Context, transaction, objectType, after string) iter.Seq2[*Object, error] {
	return func(yield func(*Object, error) bool) {
		from := objectstore.Ref{Type: strings.ToLower(strings.TrimSpace(objectType)), ID: after}
		var err error
		if objectType != "" {
			_, err = canonical(Ref{objectType, "-"})
		} else if after != "" {
			err = invalid(errors.New("a listing can go on after an id only within one type"))
		}
		if err == nil {
			err = s.host().Runner().Sync(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for c := range s.host().Runner().State().Snapshot(from.Key()) {
			ref, ok := objectstore.RefOf(c.Key)
			if !ok || from.Type != "" && ref.Type != from.Type {
				return
			}
			stored, err := objectstore.Decode(c.Entry)
			if err != nil {
				yield(nil, err)
				return
			}
			if o := view(ref, stored, transaction); ref != from && o.Value != nil && !yield(o, nil) {
				return
			}
		}
	}
}
