package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/pip"
)

// A Conversation identifies one run of a PIP.
type Conversation struct {
	ID        string          `json:"id" cbor:"1,keyasint"`
	PIP       pip.Code        `json:"pip" cbor:"2,keyasint"`
	Initiator agreement.Party `json:"initiator" cbor:"3,keyasint"`
	Responder agreement.Party `json:"responder" cbor:"4,keyasint"`
}

func (c Conversation) canonical() (Conversation, error) {
	ref, err := protocol.Ref(c).Canonical()
	return Conversation(ref), err
}

// Wait returns the wait for the conversation's end.
func (c Conversation) Wait() eventlog.Wait {
	return eventlog.Wait{Type: eventlog.TypeConversation, Key: c.ID, ID: fmt.Sprintf("%s/%s/%s", c.PIP, c.Initiator, c.Responder)}
}

// ConversationData is the data of an event of [eventlog.TypeConversation].
type ConversationData struct {
	Conversation
	Result agreement.State `json:"result"`
	// Document is the other party's, if it is agreed.
	Document Data `json:"document,omitzero"`
}

// A SendInput is the input of a send task.
type SendInput struct {
	Document      Data              `json:"document"`
	Notify        []agreement.Party `json:"notify,omitempty"`
	TimeToPerform duration.Duration `json:"time_to_perform,omitzero"`
}

// An Offer is a received request that awaits a process's decision.
type Offer struct {
	Conversation
	Digest   string     `json:"digest" cbor:"5,keyasint"`
	Document Data       `json:"document,omitzero" cbor:"6,keyasint,omitempty"`
	At       codec.Time `json:"at" cbor:"7,keyasint"`
}

// A binding brings a conversation's request and its task together, whichever comes first. It ends with the conversation.
type binding struct {
	Holder *eventlog.Waiter `cbor:"1,keyasint,omitempty"`
	Offer  *Offer           `cbor:"2,keyasint,omitempty"`
	// Taken means that the document has been given to a task, or refused.
	Taken bool `cbor:"3,keyasint,omitempty"`
}

func bindingKey(t eventlog.Topic) machine.Key { return t.Key("\x00c", 0) }

// abandonedKey records that an answer task has given up on a conversation that had not begun, and why.
func abandonedKey(t eventlog.Topic) machine.Key { return t.Key("\x00g", 0) }

// usedKey records that a task has had a conversation, so that one order or invoice is not acted on twice.
func usedKey(c Conversation) machine.Key { return c.Wait().Topic().Key("\x00u", 0) }

func (s *step) markUsed(c Conversation) { s.Put(usedKey(c), machine.Entry{Closed: true}) }

func (r *Reader) binding(c Conversation) *binding {
	return store.LoadOpen[binding](r, bindingKey(c.Wait().Topic()))
}

func (s *step) putBinding(c Conversation, b *binding) {
	if key := bindingKey(c.Wait().Topic()); b.Holder == nil && b.Offer == nil && !b.Taken {
		s.Delete(key)
	} else {
		store.PutOpen(s, key, b)
	}
}

// answerers lists the processes that answer requests like this one.
func (r *Reader) answerers(c Conversation) []string {
	return append(repository.OnRequest(c.PIP, c.Initiator).Processes(r), repository.OnRequest(c.PIP, "").Processes(r)...)
}

// Claims reports whether a conversation's received document is for a process. For a response it also returns the type
// that the send task requires.
func (r *Reader) Claims(c Conversation) (claimed bool, response *expr.Type) {
	b := r.binding(c)
	if c.Initiator != r.Party {
		return b != nil || len(r.answerers(c)) > 0, nil
	}
	if b == nil || b.Holder == nil {
		return false, nil
	}
	if f := r.Frame(b.Holder.To.Key()); f != nil {
		response = f.block.Tasks[b.Holder.Task].Returns
	}
	return true, response
}

// Offered reports whether the engine has a conversation's request.
func (r *Reader) Offered(c Conversation) bool {
	b := r.binding(c)
	return b != nil && (b.Offer != nil || b.Taken)
}

// bindConversation computes which conversation a send or answer task is in, and makes the task its holder.
func (r *run) bindConversation(t *plan.Task, state *Task, otherwise agreement.Party) (*binding, error) {
	id, idErr := t.ID.Text(r.vars, r.Key.Group)
	name, nameErr := t.Party.Text(r.vars, string(otherwise))
	if err := cmp.Or(idErr, nameErr); err != nil {
		return nil, err
	}
	id, idErr = agreement.ParseID(id)
	other, nameErr := agreement.ParseParty(name)
	if name == "" {
		nameErr = errors.New("no document has started this instance, so the answer needs from")
	}
	if other == r.Party {
		nameErr = fmt.Errorf("%s cannot hold a conversation with itself", other)
	}
	if err := cmp.Or(idErr, nameErr, r.fits(len(id)*2+512)); err != nil {
		return nil, err
	}
	c := Conversation{id, t.PIP, r.Party, other}
	if t.Kind == plan.Answer {
		c.Initiator, c.Responder = other, r.Party
	}
	held := cmp.Or(r.binding(c), &binding{})
	if store.Has(r, usedKey(c)) || held.Holder != nil {
		return nil, fmt.Errorf("another task, item or round has had conversation %s (%s) with %s: give this one an id of its own",
			id, t.PIP, other)
	}
	state.Conversation, held.Holder = &c, new(eventlog.WaiterAt(r.Key, t.Index))
	r.putBinding(c, held)
	return held, nil
}

// releaseConversation undoes bindConversation. If an answer task has given up, its request is refused, now or when it comes.
func (r *run) releaseConversation(t *plan.Task, state *Task) {
	if state.Conversation == nil {
		return
	}
	held := r.binding(*state.Conversation)
	if held == nil || !held.Holder.Is(r.Key, t.Index) {
		return
	}
	held.Holder = nil
	if t.Kind == plan.Answer && state.Forced != 0 && state.Forced != forcedRetry && !held.Taken {
		reason := r.tooLate(state.Conversation.ID)
		store.PutClosed(r, abandonedKey(state.Conversation.Wait().Topic()), &reason)
		if held.Offer != nil {
			r.refuseOffer(held, reason)
		}
	}
	r.putBinding(*state.Conversation, held)
}

func (s *step) tooLate(id string) string {
	return fmt.Sprintf("too late: %s no longer waits for this in %s", s.Party, id)
}

// whyOver is the reason for refusing a request whose instance has ended. That of a cancellation stays private.
func (s *step) whyOver(c Conversation) string {
	for _, name := range s.answerers(c) {
		for _, from := range []agreement.Party{c.Initiator, ""} {
			if root := store.Load[Scope](s, Ref{ID: c.ID, Process: name, From: from}.Key()); root != nil && root.CancelledEarly {
				return fmt.Sprintf("%s had cancelled %s before this request came", s.Party, c.ID)
			}
		}
	}
	return s.tooLate(c.ID)
}

// requestRefused reports whether the request that starts an instance was refused before a task could take it.
func (f *Frame) requestRefused() bool {
	ref, d := f.Ref(), f.reader.Current(f.Ref().Process)
	if f.block != nil {
		d = f.reader.definition(f.Definition)
	}
	if ref.From == "" || d == nil || d.Start == nil || d.Start.Answer == nil {
		return false
	}
	c := Conversation{ref.ID, d.Start.Answer.PIP, ref.From, f.reader.Party}
	ended := cmp.Or(f.reader.binding(c), &binding{}).Taken || eventlog.Find(f.reader, c.Wait().Topic()) != nil
	return ended && !store.Has(f.reader, usedKey(c))
}

func (s *step) refuseOffer(held *binding, reason string) {
	o := held.Offer
	s.request(Request{Verb: Respond, Wait: o.Wait(), Conversation: &o.Conversation, Digest: o.Digest, Reason: reason})
	held.Offer, held.Taken = nil, true
}

func (r *run) beginSend(t *plan.Task, state *Task) error {
	document, documentErr := r.valueOf(t)
	perform, performErr := r.duration(t.Perform)
	notify, notifyErr := r.parties(t.Notify)
	if err := cmp.Or(documentErr, performErr, notifyErr); err != nil {
		return err
	}
	if len(notify) > agreement.MaxNotify || t.Perform != nil && (perform < protocol.MinLimit || perform > protocol.MaxLimit) {
		return fmt.Errorf("a conversation has at most %d listeners, and a time to perform between 1ms and 365 days",
			agreement.MaxNotify)
	}
	input := jsondata.Marshal(&SendInput{document, notify, duration.Duration(perform)})
	err := r.fits(len(input))
	if err == nil {
		_, err = r.bindConversation(t, state, "")
	}
	if err == nil {
		state.Input, state.Stage = input, sending
		r.recordConversation(t, "to", state.Conversation.Responder, document)
	}
	return err
}

// onSent runs once the manager has started a send task's conversation. From here on, only its result ends the task.
func (r *run) onSent(t *plan.Task, state *Task, a *Answer) {
	r.postEnd(a)
	state.Stage, state.Waits = active, []eventlog.Wait{state.Conversation.Wait()}
	if t.Undo == "" {
		state.Input = nil
	}
	r.markUsed(*state.Conversation)
	r.subscribe(t.Index, &state.Waits[0])
}

func (r *run) onConversationEnd(t *plan.Task, e *eventlog.Event) {
	var data ConversationData
	switch {
	case e.Error != "":
		r.Tasks[t.Index].Forced = 0 // both parties must branch on the result, whatever else has happened here
		r.failTask(t, e.Error)
	case t.Kind == plan.Answer:
		r.failTask(t, "another handler had accepted the request before this task could judge it: "+
			"store the process before its requests come")
	default:
		_ = json.Unmarshal(e.Data, &data) // a success counts even if its document could not be kept
		r.completeTask(t, data.Document, false)
	}
}

func (r *run) beginAnswer(t *plan.Task, state *Task) error {
	held, err := r.bindConversation(t, state, r.Ref().From)
	if err != nil {
		return err
	}
	r.recordConversation(t, "from", state.Conversation.Initiator, nil)
	state.Waits = []eventlog.Wait{state.Conversation.Wait()}
	if held.Offer != nil {
		r.takeOffer(t.Index)
		return nil
	}
	r.subscribe(t.Index, &state.Waits[0])
	r.request(Request{Verb: LookUp, Wait: state.Waits[0], Conversation: state.Conversation})
	return nil
}

// takeOffer gives a waiting request to a new child scope, which decides on it. The task's timeout was only for its arrival.
func (r *run) takeOffer(task int) {
	t, state := r.block.Tasks[task], &r.Tasks[task]
	if state.State != plan.Executing || state.Conversation == nil || state.Stage != active && state.Stage != catchingUp {
		return
	}
	held := r.binding(*state.Conversation)
	if held == nil || held.Offer == nil || state.Stage == catchingUp && held.Offer.At >= state.Deadline {
		return
	}
	r.unsubscribe(task, &state.Waits[0])
	state.Deadline, state.Faults = 0, store.Faults{}
	r.markUsed(*state.Conversation)
	child := &Scope{Definition: r.Definition, Block: t.Body.Path, Input: held.Offer.Document, Binds: "document"}
	child.Decider = &Decider{Wait: state.Conversation.Wait(), Conversation: state.Conversation, Digest: held.Offer.Digest}
	err := r.beginChild(t, child)
	if err != nil {
		r.refuseOffer(held, notAccepted)
	}
	held.Offer, held.Taken = nil, true
	r.putBinding(*state.Conversation, held)
	if err != nil {
		r.failTask(t, err.Error())
	}
}

// checkDocument checks the request that an answer's scope has got against the type that its task requires.
func (f *Frame) checkDocument() error {
	if parent := f.parent(); parent != nil {
		return parent.block.Tasks[f.Task].Returns.Check("document", expr.Read(f.Input))
	}
	return nil
}

// accept returns an error if an answer's scope refuses its request before any of its tasks runs.
func (r *run) accept() error {
	if err := r.checkDocument(); err != nil || r.block.Accept == nil {
		return err
	}
	holds, err := r.block.Accept.Holds(r.vars)
	if err == nil && !holds {
		err = errors.New("it is accepted only if " + r.block.Accept.Source)
	}
	return err
}

func (s *step) onOffer(o Offer) (err error) {
	if o.Conversation, err = o.canonical(); err != nil {
		return err
	}
	if o.Responder != s.Party || len(o.Digest) > 2*sha256.Size {
		return fmt.Errorf("this is no request to %s", s.Party)
	}
	err = jsondata.Normalize("the document", &o.Document)
	end, held := o.Wait().Topic(), cmp.Or(s.binding(o.Conversation), &binding{})
	if err != nil || eventlog.Find(s, end) != nil || held.Taken {
		return err
	}
	held.Offer = &o
	eventlog.Follow(s, eventlog.Conversations)
	var start *Ref
	if held.Holder != nil {
		s.send(held.Holder.To.Key(), message{Kind: msgOffer, Task: held.Holder.Task})
	} else if reason := store.Load[string](s, abandonedKey(end)); reason != nil {
		s.refuseOffer(held, *reason)
	} else if ref, over := s.instanceFor(o.Conversation); over {
		s.refuseOffer(held, s.whyOver(o.Conversation))
	} else {
		start = ref
	}
	s.putBinding(o.Conversation, held)
	if start == nil {
		return nil
	}
	if err := s.start(Start{Ref: *start}); err != nil {
		s.refuseOffer(held, notAccepted)
		s.putBinding(o.Conversation, held)
		s.create(*start, &Scope{Began: s.now}, fmt.Errorf("the request cannot start it: %w", err))
	}
	return nil
}

// instanceFor returns the instance that a request starts, if any. over means that the request is for one that has ended.
func (s *step) instanceFor(c Conversation) (start *Ref, over bool) {
	open := false
	for _, name := range s.answerers(c) {
		ref, d := Ref{ID: c.ID, Process: name, From: c.Initiator}, s.Current(name)
		startsOnPIP := d != nil && d.Start != nil && d.Start.Answer != nil && d.Start.Answer.PIP == c.PIP
		if startsOnPIP && !store.Has(s, ref.Key()) {
			if from, _ := agreement.ParseParty(d.Start.Answer.Party.Constant()); from == "" || from == c.Initiator {
				return &ref, false
			}
		}
		for _, key := range []machine.Key{ref.Key(), Ref{ID: c.ID, Process: name}.Key()} {
			entry, started := s.Get(key)
			open, over = open || started && !entry.Closed, over || entry.Closed
		}
	}
	return nil, over && !open
}

// refuseUntaken refuses the requests that came early for an instance, which has now ended without taking them.
func (s *step) refuseUntaken(root machine.Key) {
	f := s.Frame(root)
	if f == nil {
		return
	}
	for _, t := range s.definition(f.Definition).Answers {
		from, _ := agreement.ParseParty(t.Party.Constant())
		c := Conversation{root.Group, t.PIP, cmp.Or(from, f.Ref().From), s.Party}
		if held := s.binding(c); held != nil && held.Offer != nil && held.Holder == nil && s.spent < stepBudget {
			if _, over := s.instanceFor(c); over {
				s.refuseOffer(held, s.whyOver(c))
				s.putBinding(c, held)
			}
		}
	}
}
