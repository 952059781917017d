package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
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

	Define   []plan.File      `json:"define,omitzero"`
	Remove   *string          `json:"remove,omitzero"`
	Timeouts *[]TimeoutRule   `json:"timeouts,omitzero"`
	Start    *Start           `json:"start,omitzero"`
	Cancel   *Cancel          `json:"cancel,omitzero"`
	Post     *eventlog.Event  `json:"post,omitzero"`
	Person   *PersonCommand   `json:"person,omitzero"`
	Object   *ObjectCommand   `json:"object,omitzero"`
	WfXML    *wfstate.Command `json:"wfxml,omitzero"`
	Answer   *Answer          `json:"answer,omitzero"`
	Offer    *Offer           `json:"offer,omitzero"`
	Follow   *eventlog.Batch  `json:"follow,omitzero"`
}

// Encode returns the command as an element of input.
func (c Command) Encode() []byte { return jsondata.Marshal(&c) }

// Cancel makes an instance fail.
type Cancel struct {
	Ref
	Reason string `json:"reason,omitzero"`
}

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
}

// For addresses an answer to the work that an entry asks for.
func (a Answer) For(key machine.Key, work machine.Work) Command {
	a.Group, a.Name, a.Work = []byte(key.Group), []byte(key.Name), work.ID
	a.Failure, a.Fault = store.Clip(a.Failure), store.Clip(a.Fault)
	return Command{Answer: &a}
}

func opKey(op string) machine.Key { return machine.Key{Group: "\x00op" + op} }

// A Receipt has details of a command that was carried out. It is stored in the same entry as a [store.Refused] would be,
// so the numbers of their fields must differ.
type Receipt struct {
	// Repeat means that the event was stored before.
	Repeat  bool   `cbor:"4,keyasint,omitempty"`
	Warning string `cbor:"5,keyasint,omitempty"`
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
	if c.Op == "" || len(c.Op) > 64 {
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
		return s.postForUser(*c.Post)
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
	a.Failure, a.Fault = store.Clip(a.Failure), store.Clip(a.Fault)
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

// Start begins an instance.
type Start struct {
	Ref
	// Digest names the version to start. Empty means the current one.
	Digest string                     `json:"digest,omitzero"`
	Input  Data                       `json:"input,omitzero"`
	Sites  map[string]agreement.Party `json:"sites,omitempty"`

	transaction string
	caller      *store.Address
}

func (s *step) start(c Start) (err error) {
	c.Ref, err = c.Canonical()
	if err = cmp.Or(err, jsondata.Normalize("the input", &c.Input)); err != nil {
		return err
	}
	switch old := store.Load[Scope](s, c.Key()); {
	case c.Part != "" || c.From != "" && len(c.Sites) > 0:
		return store.Refuse(agreement.CodeForbidden, "only %.70q itself can hand this over, or start it at several sites", c.From)
	case old != nil && sameData(old.Input, c.Input):
		return nil
	case old != nil:
		return store.Refuse(agreement.CodeConflict,
			"%s of %s was started with other input, which stands: use a new id", c.ID, c.Process)
	}
	scope, err := s.instantiate(c)
	if err != nil {
		return err
	}
	if c.From != "" && scope.Sites != nil {
		return store.Refuse(agreement.CodeForbidden, "%s runs at several sites, so it cannot be started in the name of %s",
			c.Process, c.From)
	}
	scope.Transaction, scope.Caller = c.transaction, c.caller
	s.create(c.Ref, scope, nil)
	return nil
}

// create stores a new instance, and lets it run. With an error, it is recorded as failed: a user finds that more easily
// than an input that did nothing.
func (s *step) create(ref Ref, scope *Scope, err error) {
	if r := s.run(ref.Key(), scope); r != nil {
		if err != nil {
			r.stop(plan.Failed, err.Error())
		}
		r.advanceAndSave()
	}
}

// sameData compares two values without regard to the order of fields.
func sameData(a, b Data) bool {
	a, _ = expr.Write(expr.Read(a))
	b, _ = expr.Write(expr.Read(b))
	return bytes.Equal(a, b)
}

func (s *step) instantiate(c Start) (*Scope, error) {
	p := repository.Get(s, c.Process)
	if p == nil || p.Current == 0 {
		return nil, store.Refuse(store.CodeUnknown, "%s has no process %s", s.Party, c.Process)
	}
	version := slices.Index(p.Digests, cmp.Or(c.Digest, p.Digests[p.Current-1])) + 1
	if version == 0 {
		return nil, store.Refuse(store.CodeUnknown,
			"%s has process %s, but not in this version: give it the same file", s.Party, c.Process)
	}
	d := s.definition(p.Digests[version-1])
	if d == nil {
		return nil, s.Err
	}
	scope := &Scope{Definition: d.Digest, Version: version, Input: c.Input, Began: s.now}
	hasSites := len(c.Sites) > 0 || slices.ContainsFunc(d.Root.Tasks, func(t *plan.Task) bool { return t.Site != "" })
	err := CheckInput(d.Root, c.Input)
	if err == nil && hasSites {
		scope.Sites, err = newSites(d.Root, c.Sites)
	}
	return scope, err
}

// CheckStart checks input against the type of a stored version, or with no digest of the current one, if there is one.
func (r *Reader) CheckStart(process, digest string, input Data) error {
	d := r.Current(process)
	if digest != "" {
		d = r.definition(digest)
	}
	if d == nil {
		return r.Err
	}
	return CheckInput(d.Root, input)
}

// CheckInput checks input against a process's type. No input counts as an object without fields.
func CheckInput(b *plan.Block, input Data) error {
	if b.Input == nil {
		return nil
	}
	if input == nil && b.Input.Kind == expr.KindObject {
		input = Data("{}")
	}
	return b.Input.Check("input", expr.Read(input))
}

func (s *step) cancel(c Cancel) (err error) {
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	switch r := s.run(c.Key(), store.Load[Scope](s, c.Key())); {
	case r == nil:
		return store.Refuse(store.CodeUnknown, "process %s has no instance %s", c.Process, c.ID)
	case r.Verdict == plan.Failed:
	case r.Phase == awaitingResult:
		return store.Refuse(agreement.CodeConflict, "%s has said success, so only its result can end it", c.ID)
	case r.Verdict != "":
		return store.Refuse(agreement.CodeConflict, "%s has done all its tasks, and can no longer be cancelled", c.ID)
	case r.awayFromHome():
		return store.Refuse(agreement.CodeForbidden, "%s runs at several sites, and only %s can cancel it", c.ID, c.From)
	default:
		reason := "cancelled"
		if c.Reason != "" {
			reason += ": " + c.Reason
		}
		r.stop(plan.Failed, reason)
		r.advanceAndSave()
	}
	return nil
}

// An Act is what a person does with a task.
type Act string

// The acts.
const (
	Take     Act = "take"
	Save     Act = "save"
	Leave    Act = "leave"
	Complete Act = "complete"
	Fail     Act = "fail"
)

// A PersonCommand is what a person does with an ask task. Complete and Fail also stand in for a handler that cannot answer.
type PersonCommand struct {
	Ref
	Task   string `json:"task"`
	Act    Act    `json:"act"`
	Name   string `json:"name"`
	Data   Data   `json:"data,omitzero"` // the draft, or the output
	Reason string `json:"reason,omitzero"`
	// Force takes a task from whoever holds it.
	Force bool `json:"force,omitzero"`
}

func (s *step) onPerson(p PersonCommand) (err error) {
	if p.Ref, err = p.Canonical(); err != nil {
		return err
	}
	if p.Name, err = agreement.ParseID(p.Name); err != nil {
		return store.Refuse(agreement.CodeInvalid, "a person's name has 1 to 255 characters, and no control characters")
	}
	if err := jsondata.Normalize("the data", &p.Data); err != nil {
		return err
	}
	key := p.Key()
	path := strings.Split(key.Name+"/"+strings.TrimSpace(p.Task), "/")
	key.Name = strings.Join(path[:len(path)-1], "/")
	var r *run
	if _, task := splitTaskKey(key); task == noTask { // a path that a user gave could lead to a task's entry
		r = s.run(key, store.Load[Scope](s, key))
	}
	if r == nil || r.block == nil || len(r.Tasks) == 0 || r.block.Task(path[len(path)-1]) == nil {
		return store.Refuse(store.CodeUnknown, "%s of %s has no task %.200q", p.ID, p.Process, p.Task)
	}
	changed, err := r.act(r.block.Task(path[len(path)-1]), p)
	if changed {
		r.advanceAndSave()
	}
	return err
}

func (r *run) act(t *plan.Task, p PersonCommand) (changed bool, err error) {
	state, ends := &r.Tasks[t.Index], p.Act == Complete || p.Act == Fail
	settling := r.settlingHandler() != "" && r.Settling.Task == t.Index
	forPerson := r.local(t.Index) && (t.Kind == plan.Ask || t.Kind == plan.Call && ends)
	completedAlike := p.Act == Complete && state.State == plan.Done && sameData(state.Output, p.Data)
	switch {
	case !ends && p.Act != Take && p.Act != Save && p.Act != Leave:
		return false, store.Refuse(agreement.CodeInvalid, "%.40q is nothing that a person can do with a task", p.Act)
	case settling && p.Act == Complete:
		r.Faults = store.Faults{}
		r.settled()
		return true, nil
	case settling:
		return false, store.Refuse(agreement.CodeConflict,
			"%s awaits handler %s, which cannot fail: do its work by hand, and complete the task", p.Task, r.settlingHandler())
	case !forPerson:
		return false, store.Refuse(agreement.CodeForbidden, "%s is no task for a person here", p.Task)
	case state.Holder == p.Name && (completedAlike || p.Act == Fail && state.State == plan.Failed):
		return false, nil // a repeat
	case state.State != plan.Executing || state.Stage != active:
		return false, store.Refuse(agreement.CodeConflict,
			"%s awaits no answer: it is %s", p.Task, cmp.Or(state.State, "not started"))
	case t.Kind == plan.Call && t.Undo != "" && p.Act == Fail && !p.Force:
		return false, store.Refuse(agreement.CodeConflict, "%s may have had its effect, which would not be undone: "+
			"complete it if it has, and force its failure only if it has not", p.Task)
	case state.Holder != "" && state.Holder != p.Name && !p.Force:
		return false, store.Refuse(store.CodeLocked, "%s has taken %s", state.Holder, p.Task)
	case p.Act == Complete:
		err = t.Returns.Check("output", expr.Read(p.Data))
	}
	if err = cmp.Or(err, r.fits(len(p.Data))); err != nil {
		return false, err
	}
	state.Holder = p.Name
	if p.Data != nil && !ends {
		state.Draft = p.Data
	}
	switch p.Act {
	case Leave:
		state.Holder = ""
	case Complete:
		r.completeTask(t, p.Data, false)
	case Fail:
		r.failTask(t, p.Name+": "+cmp.Or(p.Reason, "no reason was given"))
	}
	return true, nil
}
