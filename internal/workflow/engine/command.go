package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// A Command is input from the party's own programs. One of Define and the fields after it is set.
type Command struct {
	Version int `json:"version,omitzero"`
	// Op is the caller's unique id for the command, so that a copy which the broker has stored twice does nothing.
	Op string `json:"op,omitzero"`
	// Configured means that Define comes from the configuration of a program that is starting.
	Configured bool `json:"configured,omitzero"`
	// Exclusive belongs to Post. It is not among an event's JSON fields, which any publisher may set.
	Exclusive *eventlog.Exclusive `json:"exclusive,omitzero"`
	// Instances belong to Post too. They have the event's key as their id.
	Instances []Ref `json:"instances,omitempty"`
	// By is the person or the program that gives the command, for the history.
	By string `json:"by,omitzero"`

	Define   []plan.File      `json:"define,omitzero"`
	Remove   *string          `json:"remove,omitzero"`
	Timeouts *[]TimeoutRule   `json:"timeouts,omitzero"`
	Start    *Start           `json:"start,omitzero"`
	Cancel   *Cancel          `json:"cancel,omitzero"`
	Post     *eventlog.Event  `json:"post,omitzero"`
	Repair   *Repair          `json:"repair,omitzero"`
	Migrate  *Migration       `json:"migrate,omitzero"`
	Person   *PersonCommand   `json:"person,omitzero"`
	Object   *ObjectCommand   `json:"object,omitzero"`
	WfXML    *wfstate.Command `json:"wfxml,omitzero"`
	Answer   *Answer          `json:"answer,omitzero"`
	Offer    *Offer           `json:"offer,omitzero"`
	Follow   *eventlog.Batch  `json:"follow,omitzero"`
}

// Encode returns the command as an element of input.
func (c Command) Encode() []byte { return jsondata.Marshal(&c) }

// An Answer is the result of a work item.
type Answer struct {
	Group []byte `json:"group"`
	Name  []byte `json:"name"`
	Work  string `json:"work"`
	// Failure is a verdict. Fault is not: the work is tried again.
	Failure string          `json:"failure,omitzero"`
	Fault   string          `json:"fault,omitzero"`
	Output  Data            `json:"output,omitzero"`
	Choice  *Choice         `json:"choice,omitzero"`
	Files   []plan.File     `json:"files,omitzero"` // the definition of the chosen implementation
	Items   []Data          `json:"items,omitzero"` // the next page of a list
	Total   int             `json:"total,omitzero"` // the length of that list
	Event   *eventlog.Event `json:"event,omitzero"` // the end of an agreement or a conversation, if it has come already
	Until   time.Time       `json:"until,omitzero"` // the deadline of an agreement that is still open
	// NoEffect means that the Failure of a list of handlers is that of the first, so that none has succeeded.
	NoEffect bool `json:"no_effect,omitzero"`
}

// For addresses an answer to the work that an entry asks for.
func (a Answer) For(key machine.Key, work machine.Work) Command {
	a.Group, a.Name, a.Work = []byte(key.Group), []byte(key.Name), work.ID
	a.Failure, a.Fault = store.Clip(a.Failure), store.Clip(a.Fault)
	return Command{Answer: &a}
}

const (
	// maxName bounds the name of a person in the history.
	maxName = 120
	// maxOp bounds an Op, which is part of a key. A command with a longer one gets no receipt.
	maxOp = 64
)

func opKey(op string) machine.Key { return machine.Key{Group: "\x00op" + op} }

// A Receipt has details of a command that was carried out. It is stored in the same entry as a [store.Refused] would be,
// so the numbers of their fields must differ.
type Receipt struct {
	// Repeat means that the event was stored before, or that the repair was made before.
	Repeat  bool   `cbor:"4,keyasint,omitempty"`
	Warning string `cbor:"5,keyasint,omitempty"`
	// Remembered means that a cancellation has come before its instance.
	Remembered bool `cbor:"6,keyasint,omitempty"`
}

// Receipt returns that of a command which the engine has read.
func (r *Reader) Receipt(op string) Receipt {
	return *cmp.Or(store.Load[Receipt](r, opKey(op)), &Receipt{})
}

// Refusal returns why the engine has refused a command that it has read, or nil.
func (r *Reader) Refusal(op string) error {
	if refused := store.Load[store.Refused](r, opKey(op)); refused != nil && refused.Code != "" {
		return refused
	}
	return r.Err
}

func (s *step) onCommand(data []byte) error {
	var c Command
	if err := json.Unmarshal(data, &c); err != nil {
		return err
	}
	if c.Version > version {
		s.Fail(fmt.Errorf("%w: a command has version %d", machine.ErrNewer, c.Version))
	}
	s.by = text.Clip(text.SingleLine(c.By), maxName)
	if c.Op == "" || len(c.Op) > maxOp {
		return s.execute(c)
	}
	if store.Has(s, opKey(c.Op)) {
		return nil
	}
	if err := s.execute(c); err != nil {
		store.PutClosed(s, opKey(c.Op), store.AsRefused(err))
	} else {
		store.PutClosed(s, opKey(c.Op), &s.receipt)
	}
	return nil
}

func (s *step) execute(c Command) error {
	switch {
	case c.Answer != nil:
		s.onAnswer(c.Answer)
		return nil
	case c.Start != nil:
		return s.start(*c.Start)
	case c.Object != nil:
		return s.onObjectCommand(*c.Object)
	case c.Define != nil:
		err := repository.Owner(s.Machine).Define(s, c.Define, c.Configured)
		if err == nil { // from now on, a process may wait for any result
			eventlog.Follow(s, eventlog.Results)
			eventlog.Follow(s, eventlog.Conversations)
		}
		return err
	case c.Remove != nil:
		return repository.Owner(s.Machine).Remove(s, *c.Remove)
	case c.Timeouts != nil:
		return s.setTimeouts(*c.Timeouts)
	case c.Cancel != nil:
		return s.cancel(*c.Cancel)
	case c.Post != nil:
		c.Post.Exclusive = c.Exclusive
		err := s.postForUser(*c.Post, c.Instances)
		if err != nil && c.Op != "" && len(s.history) > 0 { // it was turned away; without an Op, Step keeps it
			r := store.AsRefused(err)
			deadletter.Keep(s.tx, s.position, agreement.Refusal{Code: r.Code, Message: r.Message, ID: c.Post.Key, Party: s.Party})
		}
		return err
	case c.Repair != nil:
		return s.onRepair(*c.Repair)
	case c.Migrate != nil:
		return s.migrate(*c.Migrate)
	case c.Person != nil:
		return s.onPerson(*c.Person)
	case c.WfXML != nil:
		return s.onWfCommand(*c.WfXML)
	case c.Offer != nil:
		return s.onOffer(*c.Offer)
	case c.Follow != nil:
		return eventlog.Advance(s, *c.Follow, s.Post)
	}
	return errors.New("the command is empty")
}

// onAnswer drops an answer that comes twice or too late, when the entry no longer asks for that work.
func (s *step) onAnswer(a *Answer) {
	key := machine.Key{Group: string(a.Group), Name: string(a.Name)}
	if entry, ok := s.GetOpen(key); !ok || entry.Work.Kind == "" || entry.Work.ID != a.Work {
		return
	}
	if err := jsondata.Normalize("the output", &a.Output); err != nil {
		a.Fault = err.Error()
	}
	a.Failure, a.Fault = store.Clip(a.Failure), store.Clip(a.Fault) // any of the party's programs may have written it
	switch scope, task := splitTaskKey(key); key.Group {
	case requestGroup:
		s.onRequestAnswer(key, a)
	case wfstate.Group:
		wfstate.OnNotified(s, key.Name, a.Fault)
	case eventlog.CursorGroup: // reading a feed is answered with a batch
	default:
		if r := s.open(scope); r != nil {
			r.onAnswer(task, a)
			r.advanceAndSave()
		}
	}
}
