// Package objectstore keeps a party's business objects, and the transactions that lock and write them. An object has
// a public image, which everyone reads, and at most one private image, which only its transaction reads.
package objectstore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// MaxBytes bounds one image.
	MaxBytes    = 128 << 10
	objectGroup = "\x00object "
	// MaxObjects and MaxTransactionBytes let one step publish a transaction, with an event for each object.
	MaxObjects          = 256
	MaxTransactionBytes = 640 << 10
	// rememberedWrites is how many of a transaction's last writes are recognised as repeats once it takes no more.
	rememberedWrites = 2 * MaxObjects
	// TransactionGroup has a [Transaction] under each name.
	TransactionGroup = "\x00transaction"
	// ProcessPrefix begins the name of each transaction that a process owns.
	ProcessPrefix = "process "
)

// A Writer is a step that can also post events, as each change of a public image needs.
type Writer interface {
	store.Writer
	// Post stores an event as number n of its topic, and delivers it.
	Post(e eventlog.Event, n int)
}

// A Ref names an object.
type Ref struct {
	Type string `json:"type" cbor:"1,keyasint"`
	ID   string `json:"id" cbor:"2,keyasint"`
}

// Key is the object's entry, which exists as long as the object has a public image or a lock.
func (r Ref) Key() machine.Key { return machine.Key{Group: objectGroup + r.Type, Name: r.ID} }

// RefOf is the reverse of Key. It reports false for an entry that is no object's.
func RefOf(key machine.Key) (Ref, bool) {
	objectType, ok := strings.CutPrefix(key.Group, objectGroup)
	return Ref{objectType, key.Name}, ok
}

func (r Ref) String() string { return r.Type + "/" + r.ID }

// Canonical checks a reference that a user gave.
func (r Ref) Canonical() (_ Ref, err error) {
	if r.Type, err = plan.ParseName(r.Type); err != nil {
		return r, fmt.Errorf("type: %w", err)
	}
	r.ID, err = agreement.ParseID(r.ID)
	return r, err
}

// An Object has both images in one entry, so that a reader sees them as of one instant.
type Object struct {
	Public jsondata.Value `cbor:"1,keyasint,omitempty"`
	// Version counts the changes of the public image, deletions included.
	Version int         `cbor:"2,keyasint,omitempty"`
	Changed codec.Time  `cbor:"3,keyasint,omitempty"`
	Lock    *store.Lock `cbor:"4,keyasint,omitempty"`
	// Written means that the lock's transaction has written Private. If that is nil, it has deleted the object.
	Written bool           `cbor:"5,keyasint,omitempty"`
	Private jsondata.Value `cbor:"6,keyasint,omitempty"`
	// Writer names the process's scope that wrote Private, if that scope can undo the write.
	Writer string `cbor:"7,keyasint,omitempty"`
}

// SeenBy returns the image that a transaction reads, or with "" the public one. It is nil if there is none.
func (o *Object) SeenBy(transaction string) jsondata.Value {
	if o.Written && o.Lock.Transaction == transaction {
		return o.Private
	}
	return o.Public
}

// Get returns an object, which is empty if there is none.
func Get(r store.Reader, ref Ref) *Object {
	return cmp.Or(store.LoadOpen[Object](r, ref.Key()), &Object{})
}

func put(w store.Writer, ref Ref, o *Object) {
	if o.Public == nil && o.Lock == nil {
		w.Delete(ref.Key())
	} else {
		store.PutOpen(w, ref.Key(), o)
	}
}

// ChangeOf names the change from one image to the next: created, modified or deleted.
func ChangeOf(before, after jsondata.Value) string {
	switch {
	case after == nil:
		return "deleted"
	case before == nil:
		return "created"
	}
	return "modified"
}

// publish makes an image the public one, releases the lock, and posts an event if the image has changed.
func publish(w Writer, ref Ref, o *Object, image jsondata.Value) {
	before := o.Public
	o.Lock, o.Written, o.Private, o.Writer = nil, false, nil, ""
	if string(before) == string(image) {
		put(w, ref, o)
		return
	}
	if before == nil { // if it has existed and been deleted, its versions continue
		o.Version = eventlog.Count(w, eventlog.TopicOf(eventlog.TypeObject, ref.String()))
	}
	o.Public, o.Version, o.Changed = image, o.Version+1, w.Now()
	put(w, ref, o)
	data := jsondata.Marshal(struct {
		Ref
		Change  string `json:"change"`
		Version int    `json:"version"`
	}{ref, ChangeOf(before, image), o.Version})
	w.Post(eventlog.Event{Type: eventlog.TypeObject, Key: ref.String(), Source: ref.Type, At: w.Now(), Data: data}, o.Version)
}

// An Ending is how a transaction has ended.
type Ending string

// The endings.
const (
	Published Ending = "published"
	Discarded Ending = "discarded"
)

// A Transaction owns locks and private images, from its first write until its end.
type Transaction struct {
	Objects []Ref      `cbor:"1,keyasint,omitempty"`
	Bytes   int        `cbor:"2,keyasint,omitempty"`
	Began   codec.Time `cbor:"3,keyasint,omitempty"`
	Changed codec.Time `cbor:"4,keyasint,omitempty"`
	// Owner describes the process or the Wf-XML request that will end it.
	Owner string `cbor:"5,keyasint,omitempty"`
	// Tie is the wait for the result that will end it. Awaits describes that result for people.
	Tie    *eventlog.Wait `cbor:"6,keyasint,omitempty"`
	Awaits string         `cbor:"7,keyasint,omitempty"`
	// SharesWith names a transaction that was tied to the same agreement earlier.
	SharesWith string   `cbor:"11,keyasint,omitempty"`
	Ending     Ending   `cbor:"8,keyasint,omitempty"`
	Reason     string   `cbor:"9,keyasint,omitempty"`
	Writes     []uint64 `cbor:"10,keyasint,omitempty"` // the hashes of the last ones
}

// TransactionKey is a transaction's entry, which is closed when it ends.
func TransactionKey(name string) machine.Key { return machine.Key{Group: TransactionGroup, Name: name} }

// GetTransaction returns one, open or ended, or nil.
func GetTransaction(r store.Reader, name string) *Transaction {
	return store.Load[Transaction](r, TransactionKey(name))
}

func putTransaction(w store.Writer, name string, t *Transaction) {
	t.Changed = w.Now()
	w.Put(TransactionKey(name), machine.Entry{Value: codec.Encode(t), Closed: t.Ending != ""})
}

// conflict refuses a command for a transaction that has ended, or else is tied, in which case the advice is added.
func (t *Transaction) conflict(name, advice string) error {
	if t.Ending == "" {
		return store.Refuse(agreement.CodeConflict, "transaction %s awaits the result of %s, %s", name, t.Awaits, advice)
	}
	when := t.Changed.Time().Format(time.RFC3339)
	if t.Reason != "" {
		when += " (" + t.Reason + ")"
	}
	return store.Refuse(agreement.CodeConflict, "transaction %s was %s at %s, which stands: use a new name", name, t.Ending, when)
}

// weight is an object's share of the bytes of the step that publishes it.
func weight(ref Ref, o *Object) int { return max(len(o.Private), len(o.Public)) + 6*len(ref.ID) }

// Write locks an object for the named transaction, and unless image is nil gives it that private image.
// Without a name, the image is public at once. owner counts only in the write that begins the transaction.
func Write(w Writer, name, owner string, ref Ref, image *jsondata.Value) error {
	sum := xxhash.Sum64String(ref.String())
	if image != nil {
		if len(*image) > MaxBytes {
			return store.Refuse(agreement.CodeLimit, "%s has %d bytes, and the limit is %d", ref, len(*image), MaxBytes)
		}
		sum = xxhash.Sum64String(ref.String() + "\x00" + string(*image))
	}
	o, t := Get(w, ref), &Transaction{Began: w.Now(), Owner: owner}
	if name != "" {
		t = cmp.Or(GetTransaction(w, name), t)
	}
	switch {
	// A result must publish what was there at the tie, and may have been decided before the engine has read it.
	case t.Ending != "" || t.Tie != nil:
		if image != nil && slices.Contains(t.Writes, sum) {
			return nil // a repeat
		}
		return t.conflict(name, "and takes no more writes: write first, and then tie it")
	case o.Lock != nil && o.Lock.Transaction != name:
		return lockedError(w, ref, o.Lock)
	case name == "":
		publish(w, ref, o, *image)
		return nil
	case o.Lock == nil:
		t.Objects, o.Lock = append(t.Objects, ref), &store.Lock{Transaction: name, Since: w.Now()}
	default:
		t.Bytes -= weight(ref, o)
	}
	if image != nil {
		o.Written, o.Private, o.Writer = true, *image, ""
	}
	t.Bytes += weight(ref, o)
	if len(t.Objects) > MaxObjects || t.Bytes > MaxTransactionBytes {
		return store.Refuse(agreement.CodeLimit, "a transaction holds at most %d objects and %d bytes, "+
			"so that it is published at once", MaxObjects, MaxTransactionBytes)
	}
	t.Writes = append(t.Writes[max(len(t.Writes)+1-rememberedWrites, 0):], sum)
	put(w, ref, o)
	putTransaction(w, name, t)
	return nil
}

func lockedError(r store.Reader, ref Ref, lock *store.Lock) error {
	holder := lock.Transaction
	if t := GetTransaction(r, lock.Transaction); t != nil && t.Owner != "" {
		holder += " of " + t.Owner
	}
	message := fmt.Sprintf("%s is locked by transaction %s, since %s", ref, holder, lock.Since.Time().Format(time.RFC3339))
	return &store.Refused{Code: store.CodeLocked, Message: message, Lock: lock}
}

// A BeforeImage is an object's private state as it was before a write, so that the write can be undone.
type BeforeImage struct {
	Ref
	Written bool           `cbor:"3,keyasint,omitempty"`
	Locked  bool           `cbor:"4,keyasint,omitempty"`
	Value   jsondata.Value `cbor:"5,keyasint,omitempty"`
	Writer  string         `cbor:"6,keyasint,omitempty"`
}

// SetWriter records the scope that has just written an object, and can undo that.
func SetWriter(w store.Writer, ref Ref, scope string) {
	o := Get(w, ref)
	o.Writer = scope
	put(w, ref, o)
}

// Restore undoes one write of a transaction, if that still has the object's lock.
func Restore(w store.Writer, name string, before BeforeImage) {
	o, t := Get(w, before.Ref), GetTransaction(w, name)
	if t == nil || o.Lock == nil || o.Lock.Transaction != name {
		return
	}
	t.Bytes -= weight(before.Ref, o)
	o.Written, o.Private, o.Writer = before.Written, before.Value, before.Writer
	if before.Locked {
		t.Bytes += weight(before.Ref, o)
	} else {
		o.Lock, t.Objects = nil, slices.DeleteFunc(t.Objects, func(ref Ref) bool { return ref == before.Ref })
	}
	put(w, before.Ref, o)
	putTransaction(w, name, t)
}

// Tie leaves a transaction's end to the result that a wait is for. Unless the tie is refused or is a repeat,
// it calls subscribe with the wait, which it then stores.
func Tie(w store.Writer, name string, wait eventlog.Wait, awaits string, subscribe func(*eventlog.Wait)) error {
	t := cmp.Or(GetTransaction(w, name), &Transaction{Began: w.Now()})
	switch {
	case t.Tie != nil && t.Tie.Topic() == wait.Topic():
		return nil
	case t.Ending != "" || t.Tie != nil:
		return t.conflict(name, "which stands")
	case wait.Type == eventlog.TypeResult:
		t.SharesWith = firstTied(w, wait.Topic(), name)
	}
	t.Tie, t.Awaits = &wait, awaits
	subscribe(t.Tie)
	putTransaction(w, name, t)
	return nil
}

// firstTied returns the first transaction that was tied to an agreement. If there is none, it records this one as that.
func firstTied(w store.Writer, result eventlog.Topic, name string) string {
	key := result.Key("\x00t", 0)
	if first := store.Load[string](w, key); first != nil {
		return *first
	}
	store.PutClosed(w, key, &name)
	// Release 0.1.0 recorded none, but its open transactions are among the waiters.
	isTransaction := func(other eventlog.Waiter) bool { return string(other.To.Group) == TransactionGroup }
	return string(cmp.Or(eventlog.FindWaiter(w, result, isTransaction), &eventlog.Waiter{}).To.Name)
}

// EndByUser is End for a user's command. It refuses a transaction that is unknown, is tied, or has ended the other way.
func EndByUser(w Writer, name string, ending Ending) error {
	switch t := GetTransaction(w, name); {
	case t == nil:
		return store.Refuse(store.CodeUnknown, "there is no transaction %s: it begins with its first write", name)
	case t.Ending != ending && (t.Ending != "" || t.Tie != nil):
		return t.conflict(name, "which alone can end it; "+howToUntie(t.Tie))
	}
	End(w, name, ending, "")
	return nil
}

// howToUntie advises a user whose transaction is tied to something that will never begin.
func howToUntie(tie *eventlog.Wait) string {
	if tie == nil || tie.Type != eventlog.TypeConversation {
		return "unless you have said success, submit an outcome of failure with those terms"
	}
	pipAndInitiator := tie.ID[:strings.LastIndexByte(tie.ID, '/')]
	return "if that will never begin, submit an outcome of failure with its id and parties, and the scope " +
		subject.ConversationScope + pipAndInitiator + "/full/application"
}

// End publishes or discards an open transaction. All of its objects change in one step, and so in one commit.
func End(w Writer, name string, ending Ending, reason string) {
	t := GetTransaction(w, name)
	if t == nil || t.Ending != "" {
		return
	}
	viewer := name
	if ending == Discarded {
		viewer, t.Writes = "", nil
	}
	for _, ref := range t.Objects {
		o := Get(w, ref)
		publish(w, ref, o, o.SeenBy(viewer))
	}
	if t.Tie != nil {
		eventlog.Unsubscribe(w, TransactionKey(name), 0, t.Tie)
	}
	t.Objects, t.Bytes, t.Ending, t.Reason = nil, 0, ending, reason
	putTransaction(w, name, t)
}
