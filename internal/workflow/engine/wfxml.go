package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	wfGroup = "\x00wfxml"
	// WorkNotify tells a Wf-XML transaction's observer of its end.
	WorkNotify = "notify"
	// maxURL keeps an entry small.
	maxURL = 8 << 10
)

// A WfState is one of Wf-XML's five.
type WfState string

// The states.
const (
	WfNotRunning WfState = "open.notrunning"
	WfRunning    WfState = "open.running"
	WfCompleted  WfState = "closed.completed"
	WfAbnormal   WfState = "closed.abnormalCompleted"
	WfTerminated WfState = "closed.abnormalCompleted.terminated"
)

func (s WfState) open() bool { return s == WfNotRunning || s == WfRunning }

// A WfRequest is what a Wf-XML transaction was created with, its action's configuration included.
type WfRequest struct {
	Target   ObjectRef `json:"target" cbor:"1,keyasint"`
	Action   string    `json:"action" cbor:"2,keyasint"`
	Observer string    `json:"observer" cbor:"3,keyasint"`
	// Key is the instance's, as the observer is told it.
	Key string `json:"key" cbor:"4,keyasint"`

	Process string `json:"process,omitzero" cbor:"5,keyasint,omitempty"`
	// Field is where the object has its state, which becomes Success or Failure.
	Field   string `json:"field" cbor:"6,keyasint"`
	Success string `json:"success" cbor:"7,keyasint"`
	Failure string `json:"failure,omitzero" cbor:"8,keyasint,omitempty"`
	// Creates lets the target be absent.
	Creates bool `json:"creates,omitzero" cbor:"9,keyasint,omitempty"`

	// The notification repeats these three of the creating message.
	Version     string  `json:"version,omitzero" cbor:"10,keyasint,omitempty"`
	Namespace   string  `json:"namespace,omitzero" cbor:"11,keyasint,omitempty"`
	Correlation *string `json:"correlation,omitzero" cbor:"12,keyasint,omitempty"`
}

// A WfTransaction drives the object transaction of the same name.
type WfTransaction struct {
	Request   WfRequest  `cbor:"1,keyasint"`
	State     WfState    `cbor:"2,keyasint"`
	Created   codec.Time `cbor:"3,keyasint"`
	Ran       bool       `cbor:"4,keyasint,omitempty"`
	Succeeded bool       `cbor:"5,keyasint,omitempty"`
	Reason    string     `cbor:"6,keyasint,omitempty"`
	Notified  bool       `cbor:"7,keyasint,omitempty"`
	Trouble   Trouble    `cbor:"8,keyasint,omitzero"`
}

// A WfCommand creates a transaction, or else asks for a state.
type WfCommand struct {
	ID     string     `json:"id"`
	Create *WfRequest `json:"create,omitzero"`
	State  WfState    `json:"state,omitzero"`
}

func wfKey(id string) machine.Key { return machine.Key{Group: wfGroup, Name: id} }

// WfTransaction returns one, or nil.
func (r *Reader) WfTransaction(id string) *WfTransaction { return load[WfTransaction](r, wfKey(id)) }

func (s *step) putWf(id string, w *WfTransaction) {
	entry := machine.Entry{Value: codec.Encode(w), Due: w.Trouble.Until.Time(), Closed: w.Notified}
	if !w.State.open() && w.Trouble.Until == 0 {
		entry.Work = machine.Work{Kind: WorkNotify, ID: fmt.Sprint(w.Trouble.Count)}
	}
	s.put(wfKey(id), entry)
}

func (s *step) wfCommand(c WfCommand) (err error) {
	if c.ID, err = agreement.ParseID(c.ID); err != nil {
		return err
	}
	w := s.WfTransaction(c.ID)
	switch {
	case c.Create != nil:
		return s.wfCreate(c.ID, *c.Create, w)
	case w == nil:
		return refuse(CodeUnknown, "there is no transaction %s", c.ID)
	case c.State == WfRunning && w.Ran, c.State == WfTerminated && w.State == WfTerminated:
		return nil // asked again
	case !w.State.open() || c.State != WfRunning && c.State != WfTerminated:
		return refuse(agreement.CodeConflict, "transaction %s is %s, and cannot become %.70s", c.ID, w.State, c.State)
	case c.State == WfTerminated:
		return s.wfTerminate(c.ID, w)
	}
	w.State, w.Ran = WfRunning, true
	// Once the process has agreed on something, it is too late to find that its target can have no state.
	for _, state := range []string{w.Request.Success, w.Request.Failure} {
		if _, err := s.withState(c.ID, w.Request, state); err != nil {
			s.wfClose(c.ID, w, WfAbnormal, err.Error())
			return nil
		}
	}
	s.putWf(c.ID, w)
	if w.Request.Process == "" {
		s.send(wfKey(c.ID), note{Kind: noteResume})
		return nil
	}
	start := Start{Ref: w.instance(c.ID), transaction: c.ID, caller: new(addressOf(wfKey(c.ID))), Input: marshal(struct {
		ObjectRef
		Action string `json:"action"`
	}{w.Request.Target, w.Request.Action})}
	if _, taken := s.get(start.Key()); taken {
		err = fmt.Errorf("process %s has an instance %s already", start.Process, c.ID)
	} else {
		err = s.start(start)
	}
	if err != nil {
		s.wfClose(c.ID, w, WfAbnormal, err.Error())
	}
	return nil
}

func (w *WfTransaction) instance(id string) Ref { return Ref{ID: id, Process: w.Request.Process} }

func (s *step) wfCreate(id string, request WfRequest, old *WfTransaction) (err error) {
	if request.Target, err = request.Target.Canonical(); err != nil {
		return err
	}
	if len(marshal(&request)) > 4*maxURL {
		return refuse(agreement.CodeLimit, "the request's keys and CorrelationData have more than %d bytes together", 4*maxURL)
	}
	switch {
	case old != nil && old.Request.Target == request.Target && old.Request.Action == request.Action && old.Request.Observer == request.Observer:
		return nil
	case old != nil || s.Transaction(id) != nil || strings.HasPrefix(id, processPrefix):
		return refuse(agreement.CodeConflict, "the id %s stands for another transaction: use a new one", id)
	}
	if o := s.Object(request.Target); o.Lock == nil && o.Public == nil && !request.Creates {
		return refuse(CodeUnknown, "there is no object %s", request.Target)
	}
	if err := s.write(id, "a Wf-XML request", request.Target, nil); err != nil {
		return err
	}
	s.putWf(id, &WfTransaction{Request: request, State: WfNotRunning, Created: s.now})
	return nil
}

// wfTerminate rolls back, unless the process has got too far to be cancelled.
func (s *step) wfTerminate(id string, w *WfTransaction) error {
	if key := w.instance(id).Key(); w.State == WfRunning {
		if scope := load[Scope](s.Reader, key); scope == nil || scope.Verdict == plan.Done {
			return refuse(agreement.CodeConflict, "transaction %s is completing, and can no longer be terminated", id)
		}
		s.send(key, note{Kind: noteCancel, Reason: "terminated through Wf-XML"})
	}
	s.wfClose(id, w, WfTerminated, "terminated")
	return nil
}

// wfObject keeps other interfaces from ending the transaction behind Wf-XML's back. It reports whether it has dealt with c.
func (s *step) wfObject(c ObjectCommand, w *WfTransaction) (bool, error) {
	switch {
	case w.State == WfRunning:
		return true, refuse(agreement.CodeConflict, "transaction %s is running, and awaits the end of its process", c.Transaction)
	case c.Verb == Discard:
		return true, s.wfTerminate(c.Transaction, w)
	case c.Verb == Publish || c.Verb == Tie:
		return true, refuse(agreement.CodeConflict, "transaction %s was created through Wf-XML, where running it publishes it", c.Transaction)
	}
	return false, nil
}

// wfClose leaves the object's transaction to a note, which has a step to itself.
func (s *step) wfClose(id string, w *WfTransaction, state WfState, reason string) {
	w.State, w.Reason, w.Succeeded = state, clip(reason), w.Succeeded && state == WfCompleted
	s.putWf(id, w)
	kind := noteAbort
	if state == WfCompleted {
		kind = noteCommit
	}
	s.send(TransactionKey(id), note{Kind: kind, Reason: w.Reason})
}

// wfNote follows a change of the process, or the run of an action without one.
func (s *step) wfNote(key machine.Key, n *note) {
	id := key.Name
	w := s.WfTransaction(id)
	if w == nil || w.State != WfRunning {
		return
	}
	state, reason := w.Request.Success, ""
	w.Succeeded = true
	if n.Kind == noteChild {
		switch scope := load[Scope](s.Reader, w.instance(id).Key()); {
		case scope != nil && scope.Stuck:
			s.send(w.instance(id).Key(), note{Kind: noteCancel, Reason: "it was stuck"})
			s.wfClose(id, w, WfAbnormal, "its process was stuck")
			return
		case scope == nil || !scope.Closed():
			return
		case scope.Verdict == plan.Failed:
			w.Succeeded, state, reason = false, w.Request.Failure, scope.Reason
		}
	}
	if err := s.setState(id, w.Request, state); err != nil {
		s.wfClose(id, w, WfAbnormal, err.Error())
	} else {
		s.wfClose(id, w, WfCompleted, reason)
	}
}

// withState returns the target's image with a state, or nil if it stays as it is: the transaction may have deleted it.
func (s *step) withState(id string, request WfRequest, state string) (Data, error) {
	o := s.Object(request.Target)
	image := o.SeenBy(id)
	if state == "" || image == nil && o.Written {
		return nil, nil
	}
	fields := map[string]Data{}
	if image != nil && json.Unmarshal(image, &fields) != nil {
		return nil, errors.New(request.Target.String() + " is no JSON object, so it cannot have a state")
	}
	fields[request.Field] = marshal(state)
	image = marshal(fields)
	if len(image) > MaxObject {
		return nil, errors.New(request.Target.String() + " has no room for its state")
	}
	return image, nil
}

func (s *step) setState(id string, request WfRequest, state string) error {
	image, err := s.withState(id, request, state)
	if image == nil {
		return err
	}
	return s.write(id, "", request.Target, &image)
}

func (s *step) wfAnswer(key machine.Key, a *Answer) {
	if w := s.WfTransaction(key.Name); w != nil {
		w.Notified = a.Fault == ""
		if !w.Notified {
			w.Trouble.add(a.Fault, s.now)
		}
		s.putWf(key.Name, w)
	}
}

func (s *step) wfExpire(key machine.Key) {
	if w := s.WfTransaction(key.Name); w != nil {
		w.Trouble.Until = 0
		s.putWf(key.Name, w)
	}
}
