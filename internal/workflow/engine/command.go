package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Command is input that a party's own programs write. One of its pointers is set.
type Command struct {
	Version int `json:"version,omitzero"`
	// Op tells a caller's command from every other, so that a copy which the writer stored twice does nothing.
	Op string `json:"op,omitzero"`

	// Configured means that Define comes from the configuration of a program that is starting.
	Configured bool `json:"configured,omitzero"`
	// Exclusive belongs to Post. It is not among an event's JSON fields, which any publisher may set.
	Exclusive *Exclusive `json:"exclusive,omitzero"`

	Define   []plan.File    `json:"define,omitzero"`
	Remove   *string        `json:"remove,omitzero"`
	Timeouts *[]TimeoutRule `json:"timeouts,omitzero"`
	Start    *Start         `json:"start,omitzero"`
	Cancel   *Cancel        `json:"cancel,omitzero"`
	Post     *Event         `json:"post,omitzero"`
	Person   *Person        `json:"person,omitzero"`
	Object   *ObjectCommand `json:"object,omitzero"`
	WfXML    *WfCommand     `json:"wfxml,omitzero"`

	Answer *Answer `json:"answer,omitzero"`
	Offer  *Offer  `json:"offer,omitzero"`
	Follow *Follow `json:"follow,omitzero"`
}

// Encode returns the command as an element of input.
func (c Command) Encode() []byte { return marshal(&c) }

// Cancel stops an instance.
type Cancel struct {
	Ref
	Reason string `json:"reason,omitzero"`
}

// An Answer ends a piece of work.
type Answer struct {
	Group []byte `json:"group"`
	Name  []byte `json:"name"`
	Work  string `json:"work"`

	// Failure is a verdict, and Fault is not: the work is then done again.
	Failure string `json:"failure,omitzero"`
	Fault   string `json:"fault,omitzero"`
	Output  Data   `json:"output,omitzero"`

	Choice *Choice     `json:"choice,omitzero"`
	Files  []plan.File `json:"files,omitzero"` // of what was chosen
	Items  []Data      `json:"items,omitzero"`
	Total  int         `json:"total,omitzero"`
	Event  *Event      `json:"event,omitzero"` // the end that an errand has found
	Until  time.Time   `json:"until,omitzero"` // when an agreement is due
}

// For addresses an answer to the work that an entry asks for.
func (a Answer) For(key machine.Key, work machine.Work) Command {
	a.Group, a.Name, a.Work = []byte(key.Group), []byte(key.Name), work.ID
	a.Failure, a.Fault = clip(a.Failure), clip(a.Fault)
	return Command{Answer: &a}
}

func opKey(op string) machine.Key { return machine.Key{Group: "\x00op" + op} }

// A Receipt says more of a command that was obeyed. It is stored in the place of a [Refused], so their fields' numbers differ.
type Receipt struct {
	// Repeat means that the event was stored before.
	Repeat  bool   `cbor:"4,keyasint,omitempty"`
	Warning string `cbor:"5,keyasint,omitempty"`
}

// Receipt returns that of a command which has been read.
func (r *Reader) Receipt(op string) Receipt { return *cmp.Or(load[Receipt](r, opKey(op)), &Receipt{}) }

// Refusal returns why a command that has been read was not obeyed, or nil.
func (r *Reader) Refusal(op string) error {
	if refused := load[Refused](r, opKey(op)); refused != nil && refused.Code != "" {
		return refused
	}
	return r.Err
}

func (s *step) command(data []byte) error {
	var c Command
	if err := json.Unmarshal(data, &c); err != nil {
		return err
	}
	if c.Version > Version {
		s.fail(fmt.Errorf("%w: a command has version %d", machine.ErrNewer, c.Version))
	}
	if c.Op == "" || len(c.Op) > 64 {
		return s.obey(c)
	}
	if _, repeat := s.get(opKey(c.Op)); !repeat {
		entry := machine.Entry{Closed: true}
		if err := s.obey(c); err != nil {
			entry.Value = codec.Encode(asRefused(err))
		} else {
			entry.Value = codec.Encode(&s.receipt)
		}
		s.put(opKey(c.Op), entry)
	}
	return nil
}

func (s *step) obey(c Command) error {
	switch {
	case c.Answer != nil:
		return s.answer(c.Answer)
	case c.Start != nil:
		return s.start(*c.Start)
	case c.Object != nil:
		return s.object(*c.Object)
	case c.Define != nil:
		return s.define(c.Define, c.Configured)
	case c.Remove != nil:
		return s.remove(*c.Remove)
	case c.Timeouts != nil:
		return s.setTimeouts(*c.Timeouts)
	case c.Cancel != nil:
		return s.cancel(*c.Cancel)
	case c.Post != nil:
		c.Post.Exclusive = c.Exclusive
		return s.postOwn(*c.Post)
	case c.Person != nil:
		return s.person(*c.Person)
	case c.WfXML != nil:
		return s.wfCommand(*c.WfXML)
	case c.Offer != nil:
		return s.offer(*c.Offer)
	case c.Follow != nil:
		return s.followed(*c.Follow)
	}
	return errors.New("the command says nothing")
}

// answer drops one that comes twice, or too late: the entry no longer asks for that work.
func (s *step) answer(a *Answer) error {
	key := machine.Key{Group: string(a.Group), Name: string(a.Name)}
	if entry, ok := s.getOpen(key); !ok || entry.Work.Kind == "" || entry.Work.ID != a.Work {
		return nil
	}
	if err := admit("the output", &a.Output); err != nil {
		a.Fault = err.Error()
	}
	a.Failure, a.Fault = clip(a.Failure), clip(a.Fault)
	switch scope, task := splitJob(key); key.Group {
	case errandGroup:
		s.errandDone(key, a)
	case wfGroup:
		s.wfAnswer(key, a)
	case followGroup: // its work ends with a Follow
	default:
		if r := s.open(scope); r != nil {
			r.answer(task, a)
			r.settle()
		}
	}
	return nil
}
