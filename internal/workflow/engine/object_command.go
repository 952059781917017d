package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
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
	lookUp := Errand{Verb: Ask, Talk: c.Conversation}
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
