package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// A Transaction is a name under which private images are kept. It begins with its first write, lock or tie,
// and whoever knows the name can go on with it, from any program. Once it has ended, the name is used up.
//
// A refusal is a [*LockedError] or an [*agreement.Refusal]. After any other error a call may or may not have
// taken effect: it is safe to repeat it.
type Transaction struct {
	store *Store
	name  string
	err   error // of an invalid name, which every method returns
}

// Transaction returns the one with a name, such as an order's number: any text of up to 255 characters.
func (s *Store) Transaction(name string) *Transaction {
	name, err := agreement.ParseID(name)
	if err != nil {
		err = host.Refuse(agreement.CodeInvalid, "a transaction's name has 1 to 255 characters, and no control characters")
	}
	return &Transaction{s, name, err}
}

func (t *Transaction) do(ctx context.Context, c engine.ObjectCommand) error {
	if t.err != nil {
		return t.err
	}
	c.Transaction = t.name
	err := t.store.host().Do(ctx, engine.Command{Object: &c})
	switch r, _ := errors.AsType[*store.Refused](err); {
	case r != nil && r.Lock != nil:
		return &LockedError{r.Lock.Transaction, r.Lock.Since.Time(), r.Message}
	case r != nil && r.Code == store.CodeUnknown:
		return host.Unknown(ErrUnknown, r.Message)
	}
	return host.Public(err)
}

// write is do for a command on one object.
func (t *Transaction) write(ctx context.Context, ref Ref, c engine.ObjectCommand) (err error) {
	if c.Object, err = canonical(ref); err != nil {
		return cmp.Or(t.err, err)
	}
	return t.do(ctx, c)
}

// Get returns the transaction's own image of an object, and otherwise the public one.
func (t *Transaction) Get(ctx context.Context, ref Ref) (*Object, error) {
	c, err := canonical(ref)
	if t.err != nil || err != nil {
		return nil, cmp.Or(t.err, err)
	}
	r, err := t.store.host().Read(ctx)
	if err != nil {
		return nil, err
	}
	if o := view(c, objectstore.Get(r, c), t.name); r.Err != nil || o.Value != nil {
		return o, r.Err
	}
	return nil, host.Unknown(ErrUnknown, "there is no object "+c.String())
}

// List is [Store.List] as the transaction sees it.
func (t *Transaction) List(ctx context.Context, objectType, after string) iter.Seq2[*Object, error] {
	return func(yield func(*Object, error) bool) {
		from := objectstore.Ref{Type: strings.ToLower(strings.TrimSpace(objectType)), ID: after}
		var err error
		if objectType != "" {
			_, err = canonical(Ref{objectType, "-"})
		} else if after != "" {
			err = host.Refuse(agreement.CodeInvalid, "a listing can go on after an id only within one type")
		}
		err = cmp.Or(t.err, err)
		if err == nil {
			err = t.store.host().Runner().Sync(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for c, err := range t.store.host().Runner().State().Entries(from.Key()) {
			if err != nil {
				yield(nil, err)
				return
			}
			ref, ok := objectstore.RefOf(c.Key)
			if !ok || from.Type != "" && ref.Type != from.Type {
				return
			}
			stored, err := codec.Decode[objectstore.Object](c.Entry.Value)
			if err != nil {
				yield(nil, err)
				return
			}
			if o := view(ref, stored, t.name); ref != from && o.Value != nil && !yield(o, nil) {
				return
			}
		}
	}
}

// Put gives an object a private image, and locks it.
func (t *Transaction) Put(ctx context.Context, ref Ref, value []byte) error {
	data, err := jsondata.Compact(value)
	if err != nil {
		return host.Refuse(agreement.CodeMalformed, "%s is %v", ref, err)
	} else if len(data) > MaxBytes {
		return host.Refuse(agreement.CodeLimit, "%s has %d bytes, and the limit is %d", ref, len(data), MaxBytes)
	}
	return t.write(ctx, ref, engine.ObjectCommand{Verb: engine.Put, Value: data})
}

// Delete removes an object from the transaction's view, and locks it.
func (t *Transaction) Delete(ctx context.Context, ref Ref) error {
	return t.write(ctx, ref, engine.ObjectCommand{Verb: engine.Delete})
}

// Lock keeps other writers from an object, which need not exist. Call it before a Get whose value you will change.
func (t *Transaction) Lock(ctx context.Context, ref Ref) error {
	return t.write(ctx, ref, engine.ObjectCommand{Verb: engine.TakeLock})
}

// Publish makes all private images public at once, and frees the locks. It is refused for a tied transaction.
func (t *Transaction) Publish(ctx context.Context) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Publish})
}

// Discard drops all private images, and frees the locks. It is refused for a tied transaction.
func (t *Transaction) Discard(ctx context.Context) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Discard})
}

// TieToConversation lets a conversation's result publish or discard the transaction. The conversation need not have begun.
// Write first: a tied transaction takes no more writes. A conversation in mode None has no result, and discards it.
// A sealed conversation is refused, since the hub can read objects.
func (t *Transaction) TieToConversation(ctx context.Context, ref conversation.Ref) error {
	c, err := protocol.Ref(ref).Canonical()
	if party := t.store.host().Party(); err == nil && c.Initiator != party && c.Responder != party {
		err = errors.New(string(party) + " has no part in that conversation")
	}
	if err != nil {
		return host.Invalid(err)
	}
	if err := t.store.host().CheckTie(ctx, conversation.Ref(c)); err != nil {
		return err
	}
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Tie, Conversation: new(engine.Conversation(c))})
}

// TieToAgreement is TieToConversation for an agreement that names this party. It submits no outcome.
// One result ends all transactions that are tied to it, so each after the first gets a [Status.Warning].
func (t *Transaction) TieToAgreement(ctx context.Context, terms agreement.Terms) error {
	o, err := agreement.Outcome{
		ID: terms.ID, Scope: terms.Scope, Parties: slices.Clone(terms.Parties), Rule: terms.Rule,
		Deadline: terms.Fixed.Deadline, Digest: terms.Fixed.Digest, Outcome: agreement.Success,
	}.Canonical(t.store.host().Party())
	if err != nil {
		return err
	}
	if subject.IsConversation(o.Scope) {
		return host.Refuse(agreement.CodeInvalid, "that agreement is a conversation's: tie the transaction to the conversation")
	}
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Tie, Terms: new(o.Terms())})
}

// A TransactionState says whether a transaction has ended, and how.
type TransactionState string

// The states.
const (
	Active    TransactionState = "open"
	Published TransactionState = "published"
	Discarded TransactionState = "discarded"
)

// A Status is a transaction at one moment.
type Status struct {
	Name  string           `json:"transaction"`
	State TransactionState `json:"state"`
	// Changed is the time of its last write, or of its end.
	Began   time.Time `json:"began"`
	Changed time.Time `json:"changed"`
	// Awaits names the result or the process that will end it. Without one, anybody may discard it.
	Awaits string `json:"awaits,omitempty"`
	// Reason is the failure that has discarded it.
	Reason string `json:"reason,omitempty"`
	// Warning says that another transaction was tied to the same agreement before, so that one result decides both.
	Warning string `json:"warning,omitempty"`
	// Objects are the objects that it has locked, without their values.
	Objects []Object `json:"objects,omitempty"`
}

func status(r *engine.Reader, name string, t *objectstore.Transaction) *Status {
	s := &Status{Name: name, State: Active, Began: t.Began.Time(), Changed: t.Changed.Time(), Awaits: t.Awaits, Reason: t.Reason}
	wfxml := wfstate.Get(r, name)
	if t.Ending != "" {
		s.State, s.Awaits = TransactionState(t.Ending), ""
	} else if t.Owner != "" && (wfxml == nil || wfxml.Ran) {
		s.Awaits = "the end of " + t.Owner
	}
	if t.SharesWith != "" {
		s.Warning = fmt.Sprintf("transaction %s was tied to the same agreement before, and one result decides both", t.SharesWith)
	}
	for _, ref := range t.Objects {
		o := view(ref, objectstore.Get(r, ref), name)
		o.Value = nil
		s.Objects = append(s.Objects, *o)
	}
	return s
}

// Status returns the transaction as it is now, or [ErrUnknown].
func (t *Transaction) Status(ctx context.Context) (*Status, error) {
	r, err := t.store.host().Read(ctx)
	if err = errors.Join(t.err, err); err != nil {
		return nil, err
	}
	if stored := objectstore.GetTransaction(r, t.name); stored != nil {
		return status(r, t.name, stored), r.Err
	}
	return nil, cmp.Or(r.Err, host.Unknown(ErrUnknown, "there is no transaction "+t.name))
}

// Wait returns once the transaction has ended, or ctx has.
func (t *Transaction) Wait(ctx context.Context) (*Status, error) {
	if t.err != nil {
		return nil, t.err
	}
	closed := func(e machine.Entry) bool { return e.Closed }
	if _, err := t.store.host().Runner().AwaitEntry(ctx, objectstore.TransactionKey(t.name), closed); err != nil {
		return nil, err
	}
	return t.Status(ctx)
}

// Transactions yields those that have not ended, by name. Their times help to find an abandoned one.
func (s *Store) Transactions(ctx context.Context) iter.Seq2[*Status, error] {
	return func(yield func(*Status, error) bool) {
		r, err := s.host().Read(ctx)
		first := objectstore.TransactionKey("")
		for c, readErr := range s.host().Runner().State().Entries(first) {
			err = cmp.Or(err, readErr)
			if err != nil || c.Key.Group != first.Group {
				break
			}
			t := objectstore.GetTransaction(r, c.Key.Name)
			if t != nil && t.Ending == "" && !yield(status(r, c.Key.Name, t), nil) {
				return
			}
		}
		if err = errors.Join(err, r.Err); err != nil {
			yield(nil, err)
		}
	}
}
