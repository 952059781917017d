package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// MaxObjects and MaxTransactionBytes let one step publish a transaction, with an event for each object.
	MaxObjects          = 256
	MaxTransactionBytes = 640 << 10
	// remembered is how many of a transaction's last writes may be repeated after its end.
	remembered       = 2 * MaxObjects
	transactionGroup = "\x00transaction"
	processPrefix    = "process "
)

// TransactionKey is a transaction's entry, which closes with its end.
func TransactionKey(name string) machine.Key { return machine.Key{Group: transactionGroup, Name: name} }

// An Ending is how a transaction has ended.
type Ending string

// The endings.
const (
	Published Ending = "published"
	Discarded Ending = "discarded"
)

// A Transaction owns private images, from its first write until its end.
type Transaction struct {
	Objects []ObjectRef `cbor:"1,keyasint,omitempty"`
	Bytes   int         `cbor:"2,keyasint,omitempty"`
	Began   codec.Time  `cbor:"3,keyasint,omitempty"`
	Changed codec.Time  `cbor:"4,keyasint,omitempty"`
	// Owner is the process or the Wf-XML request that will end it.
	Owner string `cbor:"5,keyasint,omitempty"`
	// Tie is the result that will end it, which Awaits names.
	Tie    *Wait  `cbor:"6,keyasint,omitempty"`
	Awaits string `cbor:"7,keyasint,omitempty"`
	// SharesWith names a transaction that was tied to the same agreement earlier.
	SharesWith string `cbor:"11,keyasint,omitempty"`

	Ending Ending   `cbor:"8,keyasint,omitempty"`
	Reason string   `cbor:"9,keyasint,omitempty"`
	Writes []uint64 `cbor:"10,keyasint,omitempty"`
}

// Transaction returns one, open or ended, or nil.
func (r *Reader) Transaction(name string) *Transaction {
	return load[Transaction](r, TransactionKey(name))
}

// An ObjectVerb says what an [ObjectCommand] does.
type ObjectVerb string

// The verbs.
const (
	Put      ObjectVerb = "put"
	Delete   ObjectVerb = "delete"
	TakeLock ObjectVerb = "lock"
	Tie      ObjectVerb = "tie"
	Publish  ObjectVerb = "publish"
	Discard  ObjectVerb = "discard"
)

// An ObjectCommand acts within a transaction. A put or a delete without one is public at once.
type ObjectCommand struct {
	Verb        ObjectVerb `json:"do"`
	Transaction string     `json:"transaction,omitzero"`
	Object      ObjectRef  `json:"object,omitzero"`
	Value       Data       `json:"value,omitzero"`

	// A tie is to one of these.
	Conversation *Conversation    `json:"conversation,omitzero"`
	Terms        *agreement.Terms `json:"terms,omitzero"`
}

func (s *step) object(c ObjectCommand) (err error) {
	writes := c.Verb == Put || c.Verb == Delete
	if c.Transaction != "" || !writes {
		if c.Transaction, err = agreement.ParseID(c.Transaction); err != nil {
			return fmt.Errorf("transaction: %w", err)
		}
	}
	if strings.HasPrefix(c.Transaction, processPrefix) {
		return refuse(agreement.CodeForbidden, "a name that starts with %q is a process's, whose end publishes or discards it: cancel the instance, or choose another name", processPrefix)
	}
	if w := s.WfTransaction(c.Transaction); w != nil && w.State.open() {
		if done, err := s.wfObject(c, w); done {
			return err
		}
	}
	if !writes && c.Verb != TakeLock {
		return s.conclude(c)
	}
	if c.Object, err = c.Object.Canonical(); err != nil {
		return err
	}
	if c.Verb == TakeLock {
		return s.write(c.Transaction, "", c.Object, nil)
	}
	if c.Value, err = Compact(c.Value); err != nil {
		return fmt.Errorf("the object is %w", err)
	}
	if (c.Value == nil) != (c.Verb == Delete) {
		return errors.New("an object is a JSON value other than null")
	}
	return s.write(c.Transaction, "", c.Object, &c.Value)
}

// weight is an object's share of the step that publishes it.
func weight(ref ObjectRef, o *Object) int { return max(len(o.Private), len(o.Public)) + 6*len(ref.ID) }

// write locks an object, and unless image is nil gives it that private image.
func (s *step) write(name, owner string, ref ObjectRef, image *Data) error {
	sum := xxhash.Sum64String(ref.String())
	if image != nil {
		if len(*image) > MaxObject {
			return refuse(agreement.CodeLimit, "%s has %d bytes, and the limit is %d", ref, len(*image), MaxObject)
		}
		sum = xxhash.Sum64String(ref.String() + "\x00" + string(*image))
	}
	o, t := s.Object(ref), &Transaction{Began: s.now, Owner: owner}
	if name != "" {
		t = cmp.Or(s.Transaction(name), t)
	}
	// A result must publish what was there when it was asked for, and it may have come unseen.
	switch sealed := t.Ending == Published || t.Ending == "" && t.Tie != nil; {
	case sealed && image != nil && slices.Contains(t.Writes, sum):
		return nil // said again
	case t.Ending != "":
		return t.ended(name)
	case sealed:
		return refuse(agreement.CodeConflict, "transaction %s awaits the result of %s, and takes no more writes: write first, and then tie it", name, t.Awaits)
	}
	if err := s.lockedOut(ref, o, name); err != nil {
		return err
	}
	if name == "" {
		s.publishImage(ref, o, *image)
		return nil
	}
	if o.Lock == nil {
		t.Objects, o.Lock = append(t.Objects, ref), &Lock{name, s.now}
	} else {
		t.Bytes -= weight(ref, o)
	}
	if image != nil {
		o.Written, o.Private, o.Writer = true, *image, ""
	}
	t.Bytes += weight(ref, o)
	if len(t.Objects) > MaxObjects || t.Bytes > MaxTransactionBytes {
		return refuse(agreement.CodeLimit, "a transaction holds at most %d objects and %d bytes, so that it is published at once", MaxObjects, MaxTransactionBytes)
	}
	t.Writes = append(t.Writes[max(len(t.Writes)+1-remembered, 0):], sum)
	s.putObject(ref, o)
	s.putTransaction(name, t)
	return nil
}

func (t *Transaction) ended(name string) error {
	reason := ""
	if t.Reason != "" {
		reason = " (" + t.Reason + ")"
	}
	return refuse(agreement.CodeConflict, "transaction %s was %s at %s%s, which stands: use a new name", name, t.Ending, instant(t.Changed), reason)
}

func (s *step) putTransaction(name string, t *Transaction) {
	t.Changed = s.now
	s.put(TransactionKey(name), machine.Entry{Value: codec.Encode(t), Closed: t.Ending != ""})
}

// restore takes one write back.
func (s *step) restore(name string, before Image) {
	o, t := s.Object(before.ObjectRef), s.Transaction(name)
	if t == nil || o.Lock == nil || o.Lock.Transaction != name {
		return
	}
	t.Bytes -= weight(before.ObjectRef, o)
	o.Written, o.Private, o.Writer = before.Written, before.Value, before.Writer
	if before.Locked {
		t.Bytes += weight(before.ObjectRef, o)
	} else {
		o.Lock, t.Objects = nil, slices.DeleteFunc(t.Objects, func(ref ObjectRef) bool { return ref == before.ObjectRef })
	}
	s.putObject(before.ObjectRef, o)
	s.putTransaction(name, t)
}

// conclude ends a transaction, or leaves that to a result.
func (s *step) conclude(c ObjectCommand) error {
	t, want := s.Transaction(c.Transaction), map[ObjectVerb]Ending{Publish: Published, Discard: Discarded}[c.Verb]
	switch {
	case c.Verb == Tie:
		return s.tie(c, cmp.Or(t, &Transaction{Began: s.now}))
	case want == "":
		return fmt.Errorf("%.40q is nothing that a transaction can do", c.Verb)
	case t == nil:
		return refuse(CodeUnknown, "there is no transaction %s: it begins with its first write", c.Transaction)
	case t.Ending == want:
		return nil
	case t.Ending != "":
		return t.ended(c.Transaction)
	case t.Tie != nil:
		return refuse(agreement.CodeConflict, "transaction %s awaits the result of %s, which alone can end it; %s", c.Transaction, t.Awaits, wayOut(*t.Tie))
	}
	s.endTransaction(c.Transaction, t, want, "")
	return nil
}

// wayOut is for a tie to something that will never begin.
func wayOut(tie Wait) string {
	if parts := strings.Split(tie.ID, "/"); tie.Type == TypeConversation && len(parts) == 3 {
		return fmt.Sprintf("if that will never begin, submit an outcome of failure with its id and parties, and the scope pip/%s/%s/full/application", parts[0], parts[1])
	}
	return "unless you have said success, submit an outcome of failure with those terms"
}

func (s *step) tie(c ObjectCommand, t *Transaction) (err error) {
	ask := Errand{Verb: Ask, Talk: c.Conversation}
	var awaits string
	switch {
	case c.Conversation != nil:
		if *ask.Talk, err = ask.Talk.canonical(); err != nil {
			return err
		}
		if ask.Talk.Initiator != s.Party && ask.Talk.Responder != s.Party {
			return refuse(agreement.CodeNotAParty, "%s has no part in conversation %s, and would never learn of its end", s.Party, ask.Talk.ID)
		}
		ask.Wait = c.Conversation.Wait()
		awaits = fmt.Sprintf("conversation %s (%s, %s to %s)", ask.Talk.ID, ask.Talk.PIP, ask.Talk.Initiator, ask.Talk.Responder)
	case c.Terms != nil:
		if c.Terms.ID, err = agreement.ParseID(c.Terms.ID); err != nil {
			return err
		}
		ask.Wait = resultWait(*c.Terms)
		awaits = clip(fmt.Sprintf("agreement %s of %v", c.Terms.ID, c.Terms.Parties))
	default:
		return errors.New("a tie needs a conversation or an agreement")
	}
	switch {
	case t.Tie != nil && t.Tie.topic() == ask.Wait.topic():
		return nil
	case t.Ending != "":
		return t.ended(c.Transaction)
	case t.Tie != nil:
		return refuse(agreement.CodeConflict, "transaction %s awaits the result of %s, which stands", c.Transaction, t.Awaits)
	}
	s.give(ask)
	if ask.Talk == nil {
		t.SharesWith = s.firstTied(ask.Wait.topic(), c.Transaction)
	}
	t.Tie, t.Awaits = &ask.Wait, awaits
	s.awaitEnd(TransactionKey(c.Transaction), 0, t.Tie)
	s.putTransaction(c.Transaction, t)
	return nil
}

// firstTied returns the first transaction that was tied to an agreement. If there is none, it records this one as that.
func (s *step) firstTied(agreement topic, name string) string {
	key := agreement.key("\x00t", 0)
	if first := load[string](s.Reader, key); first != nil {
		return *first
	}
	s.put(key, machine.Entry{Value: codec.Encode(&name), Closed: true})
	for _, w := range s.page(agreement, 0).Waiters { // release 0.1.0 recorded none
		if other := w.To.key(); other.Group == transactionGroup {
			return other.Name
		}
	}
	return ""
}

func (s *step) transactionNote(name string, n *note) {
	if n.Reply != nil {
		s.send(n.Reply.key(), note{Kind: noteSettled})
	}
	t := s.Transaction(name)
	switch {
	case t == nil || t.Ending != "":
	case n.Kind == noteCommit:
		s.endTransaction(name, t, Published, "")
	case n.Kind == noteAbort:
		s.endTransaction(name, t, Discarded, n.Reason)
	default:
		if e := load[Event](s.Reader, n.Event.key()); e != nil && e.Error == "" {
			s.endTransaction(name, t, Published, "")
		} else if e != nil {
			s.endTransaction(name, t, Discarded, e.Error)
		}
	}
}

// endTransaction changes all of its objects in one step, and so in one commit.
func (s *step) endTransaction(name string, t *Transaction, ending Ending, reason string) {
	for _, ref := range t.Objects {
		o := s.Object(ref)
		if ending == Published {
			s.publishImage(ref, o, o.SeenBy(name))
		} else {
			s.publishImage(ref, o, o.Public)
		}
	}
	if t.Tie != nil {
		s.unlist(TransactionKey(name), 0, t.Tie)
	}
	t.Objects, t.Bytes, t.Ending, t.Reason = nil, 0, ending, reason
	if ending == Discarded {
		t.Writes = nil
	}
	s.putTransaction(name, t)
}
