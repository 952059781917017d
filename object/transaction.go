package object

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// A Transaction is a name under which private images are kept. It begins with its first write, lock or tie,
// and whoever knows the name can go on with it, from any process. Once it has ended, the name is used up.
//
// A refusal is a [*LockedError] or an [*agreement.Refusal]. After any other error a call may or may not have
// taken effect: it is safe to repeat it.
type Transaction struct {
	store *Store
	name  string
	err   error
}

// Transaction returns the one with a name, such as an order's number: any text of up to 255 characters.
func (s *Store) Transaction(name string) *Transaction {
	t := &Transaction{store: s}
	t.name, t.err = agreement.ParseID(name)
	if t.err != nil {
		t.err = invalid(errors.New("a transaction's name has 1 to 255 characters, and no control characters"))
	}
	return t
}

func (t *Transaction) do(ctx context.Context, c engine.ObjectCommand) error {
	c.Transaction = t.name
	if t.err != nil {
		return t.err
	}
	return t.store.do(ctx, c)
}

// Get returns the transaction's own image of an object, and otherwise the public one.
func (t *Transaction) Get(ctx context.Context, ref Ref) (*Object, error) {
	if t.err != nil {
		return nil, t.err
	}
	return t.store.get(ctx, t.name, ref)
}

// List is [Store.List] as the transaction sees it.
func (t *Transaction) List(ctx context.Context, objectType, after string) iter.Seq2[*Object, error] {
	if t.err != nil {
		return func(yield func(*Object, error) bool) { yield(nil, t.err) }
	}
	return t.store.list(ctx, t.name, objectType, after)
}

// Put gives an object a private image, and locks it.
func (t *Transaction) Put(ctx context.Context, ref Ref, value []byte) error {
	if t.err != nil {
		return t.err
	}
	return t.store.put(ctx, t.name, ref, value)
}

// Delete removes an object from the transaction's view, and locks it.
func (t *Transaction) Delete(ctx context.Context, ref Ref) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Delete, Object: objectstore.Ref(ref)})
}

// Lock keeps other writers from an object, which need not exist. Call it before a Get whose value you will change.
func (t *Transaction) Lock(ctx context.Context, ref Ref) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.TakeLock, Object: objectstore.Ref(ref)})
}

// Publish makes all private images public at once, and frees the locks. It is refused for a tied transaction.
func (t *Transaction) Publish(ctx context.Context) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Publish})
}

// Discard drops all private images, and frees the locks. It is refused for a tied transaction.
func (t *Transaction) Discard(ctx context.Context) error {
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Discard})
}

// TieToConversation leaves the transaction's end to a conversation of this party, which need not have begun.
// Write first: a tied transaction takes no more writes. A conversation in mode None has no result, and discards it.
func (t *Transaction) TieToConversation(ctx context.Context, ref conversation.Ref) error {
	c, err := protocol.Ref(ref).Canonical()
	if party := t.store.host().Party(); err == nil && c.Initiator != party && c.Responder != party {
		err = errors.New(string(party) + " has no part in that conversation")
	}
	if err != nil {
		return invalid(err)
	}
	return t.do(ctx, engine.ObjectCommand{Verb: engine.Tie, Conversation: new(engine.Conversation(c))})
}

// TieToAgreement is TieToConversation for an agreement in which this party has a say. It submits no outcome.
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
		return invalid(errors.New("that agreement is a conversation's: tie the transaction to the conversation"))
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
	// Objects are those that it has locked, without their values.
	Objects []Object `json:"objects,omitempty"`
}

func status(r *engine.Reader, name string, t *objectstore.Transaction) *Status {
	s := &Status{Name: name, State: Active, Began: t.Began.Time(), Changed: t.Changed.Time(), Awaits: t.Awaits, Reason: t.Reason}
	if t.Ending != "" {
		s.State, s.Awaits = TransactionState(t.Ending), ""
	} else if w := wfstate.Get(r, name); t.Owner != "" && (w == nil || w.Ran) {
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
	} else if r.Err != nil {
		return nil, r.Err
	}
	return nil, host.Unknown(ErrUnknown, "there is no transaction "+t.name)
}

// Wait returns once the transaction has ended, or ctx has.
func (t *Transaction) Wait(ctx context.Context) (*Status, error) {
	if t.err != nil {
		return nil, t.err
	}
	if _, err := t.store.host().Runner().AwaitEntry(ctx, objectstore.TransactionKey(t.name), func(e machine.Entry) bool { return e.Closed }); err != nil {
		return nil, err
	}
	return t.Status(ctx)
}

// Transactions yields those that have not ended, by name. An abandoned one shows by its age.
func (s *Store) Transactions(ctx context.Context) iter.Seq2[*Status, error] {
	return func(yield func(*Status, error) bool) {
		r, err := s.host().Read(ctx)
		first := objectstore.TransactionKey("")
		for c := range s.host().Runner().State().Snapshot(first) {
			if err != nil || c.Key.Group != first.Group {
				break
			}
			if t := objectstore.GetTransaction(r, c.Key.Name); t != nil && t.Ending == "" && !yield(status(r, c.Key.Name, t), nil) {
				return
			}
		}
		if err = errors.Join(err, r.Err); err != nil {
			yield(nil, err)
		}
	}
}
