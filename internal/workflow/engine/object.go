package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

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
	Verb        ObjectVerb      `json:"do"`
	Transaction string          `json:"transaction,omitzero"`
	Object      objectstore.Ref `json:"object,omitzero"`
	Value       Data            `json:"value,omitzero"`
	// A tie is to one of these two.
	Conversation *Conversation    `json:"conversation,omitzero"`
	Terms        *agreement.Terms `json:"terms,omitzero"`
}

func (s *step) onObjectCommand(c ObjectCommand) (err error) {
	if writes := c.Verb == Put || c.Verb == Delete; c.Transaction != "" || !writes {
		if c.Transaction, err = agreement.ParseID(c.Transaction); err != nil {
			return fmt.Errorf("transaction: %w", err)
		}
	}
	// No other interface may end a transaction behind the back of the process or the Wf-XML request that owns it.
	switch wf := cmp.Or(wfstate.Get(s, c.Transaction), &wfstate.Transaction{}); {
	case strings.HasPrefix(c.Transaction, objectstore.ProcessPrefix):
		return store.Refuse(agreement.CodeForbidden, "a name that starts with %q is a process's, whose end publishes or "+
			"discards it: cancel the instance, or choose another name", objectstore.ProcessPrefix)
	case wf.State == wfstate.Running:
		return store.Refuse(agreement.CodeConflict, "transaction %s is running, and awaits the end of its process", c.Transaction)
	case wf.State == wfstate.NotRunning && c.Verb == Discard:
		return s.wfTerminate(c.Transaction, wf)
	case wf.State == wfstate.NotRunning && (c.Verb == Publish || c.Verb == Tie):
		return store.Refuse(agreement.CodeConflict,
			"transaction %s was created through Wf-XML, where running it publishes it", c.Transaction)
	}
	switch c.Verb {
	case Put, Delete, TakeLock:
		return s.writeForUser(c)
	case Tie:
		return s.tie(c)
	case Publish:
		return objectstore.EndByUser(s, c.Transaction, objectstore.Published)
	case Discard:
		return objectstore.EndByUser(s, c.Transaction, objectstore.Discarded)
	}
	return fmt.Errorf("%.40q is nothing that a transaction can do", c.Verb)
}

func (s *step) writeForUser(c ObjectCommand) (err error) {
	if c.Object, err = c.Object.Canonical(); err != nil {
		return err
	}
	if c.Verb == TakeLock {
		return objectstore.Write(s, c.Transaction, "", c.Object, nil)
	}
	if c.Value, err = jsondata.Compact(c.Value); err != nil {
		return fmt.Errorf("the object is %w", err)
	}
	if (c.Value == nil) != (c.Verb == Delete) {
		return errNullObject
	}
	return objectstore.Write(s, c.Transaction, "", c.Object, &c.Value)
}

func (s *step) tie(c ObjectCommand) (err error) {
	lookUp := Request{Verb: LookUp, Conversation: c.Conversation}
	var awaits string
	switch to := c.Conversation; {
	case to != nil:
		if *to, err = to.canonical(); err != nil {
			return err
		}
		if to.Initiator != s.Party && to.Responder != s.Party {
			return store.Refuse(agreement.CodeNotAParty,
				"%s has no part in conversation %s, and would never learn of its end", s.Party, to.ID)
		}
		lookUp.Wait, awaits = to.Wait(), fmt.Sprintf("conversation %s (%s, %s to %s)", to.ID, to.PIP, to.Initiator, to.Responder)
	case c.Terms != nil:
		if c.Terms.ID, err = agreement.ParseID(c.Terms.ID); err != nil {
			return err
		}
		lookUp.Wait, awaits = resultWait(*c.Terms), store.Clip(fmt.Sprintf("agreement %s of %v", c.Terms.ID, c.Terms.Parties))
	default:
		return errors.New("a tie needs a conversation or an agreement")
	}
	return objectstore.Tie(s, c.Transaction, lookUp.Wait, awaits, func(w *eventlog.Wait) {
		s.request(lookUp)
		s.subscribeToEnd(objectstore.TransactionKey(c.Transaction), 0, w)
	})
}

// onTransactionMessage ends a transaction, on its owner's decision or with the result that it is tied to.
func (s *step) onTransactionMessage(name string, m *message) {
	if m.Reply != nil {
		s.send(m.Reply.Key(), message{Kind: msgSettled})
	}
	if m.Kind == msgEvent {
		e := eventlog.Get(s, m.Event.Key())
		if e == nil {
			return
		}
		m.Reason = e.Error
	}
	if m.Kind == msgCommit || m.Kind == msgEvent && m.Reason == "" {
		objectstore.End(s, name, objectstore.Published, "")
	} else {
		objectstore.End(s, name, objectstore.Discarded, m.Reason)
	}
}

var errNullObject = errors.New("an object is a JSON value other than null")

// useObject runs a read or a write task. Outside a transaction a write is public at once.
func (r *run) useObject(t *plan.Task) error {
	objectType, typeErr := t.Type.Text(r.vars, "")
	id, idErr := t.ID.Text(r.vars, "")
	ref, err := objectstore.Ref{Type: objectType, ID: id}.Canonical()
	if err = cmp.Or(typeErr, idErr, err); err != nil {
		return err
	}
	o := objectstore.Get(r, ref)
	if t.Kind == plan.Write {
		return r.writeObject(t, ref, o)
	}
	image := r.visibleImage(ref, o)
	if image == nil {
		return failure{errors.New("there is no object " + ref.String())}
	}
	r.completeTask(t, image, false)
	return nil
}

func (r *run) writeObject(t *plan.Task, ref objectstore.Ref, o *objectstore.Object) error {
	value, err := r.valueOf(t)
	if err != nil || value == nil {
		return cmp.Or(err, errNullObject)
	}
	before := &objectstore.BeforeImage{Ref: ref, Written: o.Written, Locked: o.Lock != nil, Value: o.Private, Writer: o.Writer}
	effect, undoable := Effect{Task: t.Index, Write: before, Round: r.Tasks[t.Index].Round}, r.Nested || r.Caller != nil
	if undoable && r.size()+effect.size() > maxScopeData {
		return r.fits(maxScopeData)
	}
	if o.Writer != "" && o.Lock.Transaction == r.Transaction {
		if block := r.concurrentBlock(o.Writer); block != "" {
			return failure{fmt.Errorf(
				"%s is locked by %s, which runs beside this task: order them with a gate, or a list with width: 1", ref, block)}
		}
	}
	owner := fmt.Sprintf("process %s, instance %s", r.Ref().Process, r.Key.Group)
	if err := objectstore.Write(r, r.Transaction, owner, ref, &value); err != nil {
		return failure{err}
	}
	if undoable {
		r.Effects = append(r.Effects, effect)
		objectstore.SetWriter(r, ref, r.Key.Name)
	}
	r.completeTask(t, jsondata.Marshal(ref), false)
	return nil
}

// visibleImage is the object as it was before concurrent blocks of this transaction wrote it. It is nil if there is none.
func (r *run) visibleImage(ref objectstore.Ref, o *objectstore.Object) Data {
	if !o.Written || o.Lock.Transaction != r.Transaction {
		return o.Public
	}
	image := &objectstore.BeforeImage{Written: true, Value: o.Private, Writer: o.Writer}
	for image.Writer != "" && r.concurrentBlock(image.Writer) != "" {
		writer := cmp.Or(store.LoadOpen[Scope](r, machine.Key{Group: r.Key.Group, Name: image.Writer}), &Scope{})
		first := slices.IndexFunc(writer.Effects, func(e Effect) bool { return e.Write != nil && e.Write.Ref == ref })
		if first < 0 {
			return o.Public
		}
		image = writer.Effects[first].Write
	}
	if !image.Written {
		return o.Public
	}
	return image.Value
}

// concurrentBlock isolates the blocks of one transaction from each other. Undoing a write restores the image from before
// it, which also wipes out every later write. So a scope must neither overwrite nor read a write that can be undone while
// its own work stands. For such a write it returns the path of the block that can still undo it, and otherwise "".
func (r *run) concurrentBlock(writer string) string {
	theirs, ours := strings.Split(writer, "/"), strings.Split(r.Key.Name, "/")
	depth := 0
	for depth < min(len(theirs), len(ours)) && theirs[depth] == ours[depth] {
		depth++
	}
	if depth == len(theirs) {
		return "" // this block, or one around it
	}
	around := r.Frame
	for range len(ours) - depth {
		around = around.parent()
		if around == nil {
			return ""
		}
	}
	if around.inherits(theirs[depth], ours[depth:]) {
		return ""
	}
	return strings.Join(theirs[1:depth+1], "/")
}

// inherits reports whether a child's writes have passed to this scope, so that they can be undone only after those of
// the descendant at the path next.
func (f *Frame) inherits(child string, next []string) bool {
	if f.List == nil {
		return slices.ContainsFunc(f.Effects, func(e Effect) bool { return e.Child == "/"+child && !e.MustUndo })
	}
	earlier, _ := strconv.Atoi(child)
	later, _ := strconv.Atoi(next[0]) // a list has no tasks of its own
	item := store.LoadOpen[Scope](f.reader, f.ItemKey(earlier))
	return earlier < later && item != nil && item.Phase == prepared
}
