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
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/pip"
)

// A Conversation identifies one.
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

// Wait is for the conversation's end.
func (c Conversation) Wait() Wait {
	return Wait{Type: TypeConversation, Key: c.ID, ID: fmt.Sprintf("%s/%s/%s", c.PIP, c.Initiator, c.Responder)}
}

// ConversationData is the data of an event of [TypeConversation].
type ConversationData struct {
	Conversation
	Result agreement.State `json:"result"`
	// Document is the other party's, if it is agreed.
	Document Data `json:"document,omitzero"`
}

// A Sending is the input of a task that starts a conversation.
type Sending struct {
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

// A talk brings a conversation and its task together, whichever comes first. It ends with the conversation.
type talk struct {
	Holder *waiter `cbor:"1,keyasint,omitempty"`
	Offer  *Offer  `cbor:"2,keyasint,omitempty"`
	// Taken means that the document has been given to a task, or refused.
	Taken bool `cbor:"3,keyasint,omitempty"`
}

func talkKey(t topic) machine.Key { return t.key("\x00c", 0) }

// goneKey says that a task has given up on a conversation that had not begun.
func goneKey(t topic) machine.Key { return t.key("\x00g", 0) }

// usedKey says that a task has had a conversation, so that one order or invoice is not acted on twice.
func usedKey(c Conversation) machine.Key { return c.Wait().topic().key("\x00u", 0) }

func (s *step) use(c Conversation) { s.put(usedKey(c), machine.Entry{Closed: true}) }

func (r *Reader) talk(c Conversation) *talk { return loadOpen[talk](r, talkKey(c.Wait().topic())) }

func (s *step) putTalk(c Conversation, t *talk) {
	if key := talkKey(c.Wait().topic()); t.Holder == nil && t.Offer == nil && !t.Taken {
		s.delete(key)
	} else {
		s.put(key, machine.Entry{Value: codec.Encode(t)})
	}
}

// answerers lists the processes that answer requests like this one.
func (r *Reader) answerers(c Conversation) []string {
	return append(r.triggered(answerTrigger(c.PIP, c.Initiator)), r.triggered(answerTrigger(c.PIP, ""))...)
}

// Claims reports whether a conversation's received document is for a process. For a response it returns its type.
func (r *Reader) Claims(c Conversation) (claimed bool, response *expr.Type) {
	t := r.talk(c)
	if c.Initiator != r.Party {
		return t != nil || len(r.answerers(c)) > 0, nil
	}
	if t == nil || t.Holder == nil {
		return false, nil
	}
	if f := r.Frame(t.Holder.To.key()); f != nil {
		response = f.block.Tasks[t.Holder.Task].Returns
	}
	return true, response
}

// Offered reports whether the engine has a conversation's request.
func (r *Reader) Offered(c Conversation) bool {
	t := r.talk(c)
	return t != nil && (t.Offer != nil || t.Taken)
}

// conversation names the one that a task holds or answers, and makes the task its holder.
func (r *run) conversation(t *plan.Task, state *Task, otherwise agreement.Party) (*talk, error) {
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
	held := cmp.Or(r.talk(c), &talk{})
	if _, used := r.get(usedKey(c)); used || held.Holder != nil {
		return nil, fmt.Errorf("another task, item or round has had conversation %s (%s) with %s: give this one an id of its own", id, t.PIP, other)
	}
	state.Talk, held.Holder = &c, &waiter{To: addressOf(r.Key), Task: t.Index}
	r.putTalk(c, held)
	return held, nil
}

func (r *run) leaveTalk(t *plan.Task, state *Task) {
	if state.Talk == nil {
		return
	}
	held := r.talk(*state.Talk)
	if held == nil || held.Holder == nil || held.Holder.To.key() != r.Key || held.Holder.Task != t.Index {
		return
	}
	held.Holder = nil
	if t.Kind == plan.Answer && state.Doom != 0 && state.Doom != retried && !held.Taken {
		reason := r.tooLate(state.Talk.ID)
		r.put(goneKey(state.Talk.Wait().topic()), machine.Entry{Value: codec.Encode(&reason), Closed: true})
		if held.Offer != nil {
			r.turnAway(held, reason)
		}
	}
	r.putTalk(*state.Talk, held)
}

func (s *step) tooLate(id string) string {
	return fmt.Sprintf("too late: %s no longer waits for this in %s", s.Party, id)
}

func (s *step) turnAway(held *talk, reason string) {
	s.give(Errand{Verb: Respond, Wait: held.Offer.Wait(), Talk: &held.Offer.Conversation, Digest: held.Offer.Digest, Reason: reason})
	held.Offer, held.Taken = nil, true
}

func (r *run) beginSend(t *plan.Task, state *Task) (err error) {
	var s Sending
	if s.Document, err = r.value(t.Value); err != nil {
		return err
	}
	perform, err := r.duration(t.Perform)
	s.TimeToPerform = duration.Duration(perform)
	if err != nil {
		return err
	}
	listeners, err := t.Notify.Texts(r.vars)
	for _, name := range listeners {
		listener, nameErr := agreement.ParseParty(name)
		s.Notify, err = append(s.Notify, listener), cmp.Or(err, nameErr)
	}
	if err == nil && (len(s.Notify) > agreement.MaxNotify || t.Perform != nil && (perform < protocol.MinLimit || perform > protocol.MaxLimit)) {
		err = fmt.Errorf("a conversation has at most %d listeners, and a time to perform between 1ms and 365 days", agreement.MaxNotify)
	}
	input := marshal(&s)
	if err = cmp.Or(err, r.fits(len(input))); err == nil {
		_, err = r.conversation(t, state, "")
	}
	if err == nil {
		state.Input, state.Stage = input, sending
	}
	return err
}

// sent follows the start of a conversation. From here on only its result ends the task.
func (r *run) sent(t *plan.Task, state *Task, a *Answer) {
	if a.Event != nil && a.Event.checkEnd() == nil {
		r.post(*a.Event, 0)
	}
	state.Stage, state.Waits = active, []Wait{state.Talk.Wait()}
	if t.Undo == "" {
		state.Input = nil
	}
	r.use(*state.Talk)
	r.await(t.Index, &state.Waits[0])
}

func (r *run) conversationEnded(t *plan.Task, e *Event) {
	var data ConversationData
	switch {
	case e.Error != "":
		r.Tasks[t.Index].Doom = 0 // both parties go by the result
		r.fail(t, e.Error)
	case t.Kind == plan.Answer:
		r.fail(t, "another handler had accepted the request before this task could judge it: store the process before its requests come")
	default:
		_ = json.Unmarshal(e.Data, &data) // a success stands without its document
		r.succeed(t, data.Document, false)
	}
}

func (r *run) beginAnswer(t *plan.Task, state *Task) error {
	held, err := r.conversation(t, state, r.Ref().From)
	if err != nil {
		return err
	}
	state.Waits = []Wait{state.Talk.Wait()}
	if held.Offer != nil {
		r.offered(t.Index)
		return nil
	}
	r.await(t.Index, &state.Waits[0])
	r.give(Errand{Verb: Ask, Wait: state.Waits[0], Talk: state.Talk})
	return nil
}

// offered gives the request to the scope that decides on it. The task's timeout was for its coming.
func (r *run) offered(task int) {
	t, state := r.block.Tasks[task], &r.Tasks[task]
	if state.State != plan.Executing || state.Talk == nil || state.Stage != active && state.Stage != catchingUp {
		return
	}
	held := r.talk(*state.Talk)
	if held == nil || held.Offer == nil || state.Stage == catchingUp && held.Offer.At >= state.Deadline {
		return
	}
	r.unwait(task, &state.Waits[0])
	state.Deadline, state.Trouble = 0, Trouble{}
	r.use(*state.Talk)
	vote := &Vote{Wait: state.Talk.Wait(), Talk: state.Talk, Digest: held.Offer.Digest}
	err := r.beginChild(t, &Scope{Definition: r.Scope.Definition, Block: t.Body.Path, Input: held.Offer.Document, Binds: "document", Vote: vote})
	if err != nil {
		r.turnAway(held, notAccepted)
	}
	held.Offer, held.Taken = nil, true
	r.putTalk(*state.Talk, held)
	if err != nil {
		r.fail(t, err.Error())
	}
}

// checkDocument holds the request of an answer's scope to its task's type.
func (f *Frame) checkDocument() error {
	if parent := f.parent(); parent != nil {
		return parent.block.Tasks[f.Task].Returns.Check("document", expr.Read(f.Input))
	}
	return nil
}

// accept says why an answer refuses its document before any of its tasks runs.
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

func (s *step) offer(o Offer) (err error) {
	if o.Conversation, err = o.canonical(); err != nil {
		return err
	}
	if o.Responder != s.Party || len(o.Digest) > 2*sha256.Size {
		return fmt.Errorf("this is no request to %s", s.Party)
	}
	if err := admit("the document", &o.Document); err != nil {
		return err
	}
	exact := o.Wait().topic()
	held := cmp.Or(s.talk(o.Conversation), &talk{})
	if _, ended := s.get(exact.pointer()); ended || held.Taken {
		return nil
	}
	held.Offer = &o
	s.follow(Conversations)
	var start *Ref
	if held.Holder != nil {
		s.send(held.Holder.To.key(), note{Kind: noteOffer, Task: held.Holder.Task})
	} else if reason := load[string](s.Reader, goneKey(exact)); reason != nil {
		s.turnAway(held, *reason)
	} else if ref, over := s.instanceFor(o.Conversation); over {
		s.turnAway(held, s.tooLate(o.ID))
	} else {
		start = ref
	}
	s.putTalk(o.Conversation, held)
	if start != nil {
		if err := s.start(Start{Ref: *start}); err != nil {
			s.turnAway(held, notAccepted)
			s.putTalk(o.Conversation, held)
			s.failAtStart(*start, nil, "the request cannot start it: "+err.Error())
		}
	}
	return nil
}

// instanceFor returns the instance that a request starts, if any. over means that it belongs to one which has ended.
func (s *step) instanceFor(c Conversation) (start *Ref, over bool) {
	open := false
	for _, name := range s.answerers(c) {
		ref, d := Ref{ID: c.ID, Process: name, From: c.Initiator}, s.Current(name)
		if _, started := s.get(ref.Key()); !started && d != nil && d.Start != nil && d.Start.Answer != nil && d.Start.Answer.PIP == c.PIP {
			if from, _ := agreement.ParseParty(d.Start.Answer.Party.Constant()); from == "" || from == c.Initiator {
				return &ref, false
			}
		}
		for _, ref.From = range []agreement.Party{c.Initiator, ""} {
			entry, started := s.get(ref.Key())
			open, over = open || started && !entry.Closed, over || entry.Closed
		}
	}
	return nil, over && !open
}

// sweep refuses the requests that came early for an instance, which has ended without taking them.
func (s *step) sweep(root machine.Key) {
	f := s.Frame(root)
	if f == nil {
		return
	}
	for _, t := range s.Definition(f.Definition).Answers() {
		from, _ := agreement.ParseParty(t.Party.Constant())
		c := Conversation{root.Group, t.PIP, cmp.Or(from, f.Ref().From), s.Party}
		if held := s.talk(c); held != nil && held.Offer != nil && held.Holder == nil && s.spent < stepBudget {
			if _, over := s.instanceFor(c); over {
				s.turnAway(held, s.tooLate(c.ID))
				s.putTalk(c, held)
			}
		}
	}
}
