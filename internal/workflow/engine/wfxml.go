package engine

import (
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

func (s *step) onWfCommand(c wfstate.Command) (err error) {
	if c.ID, err = agreement.ParseID(c.ID); err != nil {
		return err
	}
	switch w := wfstate.Get(s, c.ID); {
	case c.Create != nil:
		return wfstate.Create(s, c.ID, *c.Create)
	case w == nil:
		return store.Refuse(store.CodeUnknown, "there is no transaction %s", c.ID)
	case c.State == wfstate.Running && w.Ran, c.State == wfstate.Terminated && w.State == wfstate.Terminated: // a repeat
	case !w.State.Open() || c.State != wfstate.Running && c.State != wfstate.Terminated:
		return store.Refuse(agreement.CodeConflict, "transaction %s is %s, and cannot become %.70s", c.ID, w.State, c.State)
	case c.State == wfstate.Terminated:
		return s.wfTerminate(c.ID, w)
	default:
		if err := s.wfRun(c.ID, w); err != nil {
			s.wfClose(c.ID, w, wfstate.Abnormal, err.Error())
		}
	}
	return nil
}

// wfRun starts the process of a transaction's action. An action without one completes in the next step.
func (s *step) wfRun(id string, w *wfstate.Transaction) error {
	w.State, w.Ran = wfstate.Running, true
	// Once the process has agreed on something, it is too late to find that the target cannot take its final state.
	for _, value := range []string{w.Request.Success, w.Request.Failure} {
		if _, err := w.Request.TargetWith(s, id, value); err != nil {
			return err
		}
	}
	wfstate.Put(s, id, w)
	ref := Ref{ID: id, Process: w.Request.Process}
	if ref.Process == "" {
		s.send(wfstate.Key(id), message{Kind: msgResume})
		return nil
	}
	if store.Has(s, ref.Key()) {
		return fmt.Errorf("process %s has an instance %s already", ref.Process, id)
	}
	input := jsondata.Marshal(struct {
		objectstore.Ref
		Action string `json:"action"`
	}{w.Request.Target, w.Request.Action})
	return s.start(Start{Ref: ref, Input: input, transaction: id, caller: new(store.AddressOf(wfstate.Key(id)))})
}

// wfTerminate rolls a transaction back, unless its process has got too far to be cancelled.
func (s *step) wfTerminate(id string, w *wfstate.Transaction) error {
	if w.State == wfstate.Running {
		key := Ref{ID: id, Process: w.Request.Process}.Key()
		if scope := store.Load[Scope](s, key); scope == nil || scope.Verdict == plan.Done {
			return store.Refuse(agreement.CodeConflict, "transaction %s is completing, and can no longer be terminated", id)
		}
		s.send(key, message{Kind: msgCancel, Reason: "terminated through Wf-XML"})
	}
	s.wfClose(id, w, wfstate.Terminated, "terminated")
	return nil
}

// wfClose ends a Wf-XML transaction. Its object transaction may fill a whole step, so that ends in a later one.
func (s *step) wfClose(id string, w *wfstate.Transaction, state wfstate.State, reason string) {
	w.State, w.Reason, w.Succeeded = state, store.Clip(reason), w.Succeeded && state == wfstate.Completed
	wfstate.Put(s, id, w)
	kind := msgAbort
	if state == wfstate.Completed {
		kind = msgCommit
	}
	s.send(objectstore.TransactionKey(id), message{Kind: kind, Reason: w.Reason})
}

// onWfMessage closes a running transaction when its process has ended or is stuck, or at once if it has no process.
func (s *step) onWfMessage(id string, m *message) {
	w := wfstate.Get(s, id)
	if w == nil || w.State != wfstate.Running {
		return
	}
	value, reason := w.Request.Success, ""
	w.Succeeded = true
	if m.Kind == msgChild {
		key := Ref{ID: id, Process: w.Request.Process}.Key()
		switch scope := store.Load[Scope](s, key); {
		case scope != nil && scope.Stuck:
			s.send(key, message{Kind: msgCancel, Reason: "it was stuck"})
			s.wfClose(id, w, wfstate.Abnormal, "its process was stuck")
			return
		case scope == nil || scope.Phase != closed:
			return
		case scope.Verdict == plan.Failed:
			w.Succeeded, value, reason = false, w.Request.Failure, scope.Reason
		}
	}
	image, err := w.Request.TargetWith(s, id, value)
	if image != nil {
		err = objectstore.Write(s, id, "", w.Request.Target, &image)
	}
	if err != nil {
		s.wfClose(id, w, wfstate.Abnormal, err.Error())
	} else {
		s.wfClose(id, w, wfstate.Completed, reason)
	}
}
