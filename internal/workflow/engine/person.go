package engine

import (
	"cmp"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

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
	f, t := s.personTask(&p)
	if t == nil {
		return store.Refuse(store.CodeUnknown, "%s of %s has no task %.200q", p.ID, p.Process, p.Task)
	}
	s.by = text.Clip(p.Name, maxName)
	r := s.run(f.Key, f.Scope)
	changed, err := r.act(t, p)
	if changed {
		r.advanceAndSave()
	}
	return err
}

// personTask returns the task that a command names, with its scope, or nil.
func (r *Reader) personTask(p *PersonCommand) (*Frame, *plan.Task) {
	key := p.Key()
	path := strings.Split(key.Name+"/"+strings.TrimSpace(p.Task), "/")
	if n := len(path); n > 2 && isIndex(path[n-1]) { // an item stands for its only task
		path = append(path, taskName(path[n-2]))
	}
	key.Name = strings.Join(path[:len(path)-1], "/")
	if _, task := splitTaskKey(key); task != noTask { // a path that a user gave could lead to a task's entry
		return nil, nil
	}
	f := r.Frame(key)
	if f == nil || f.block == nil || len(f.Tasks) == 0 {
		return nil, nil
	}
	return f, f.block.Task(path[len(path)-1])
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
	case p.Act == Fail && state.Kept != "":
		return false, r.keptStands(t)
	case p.Act == Fail && r.failIncident(t, p.Name+": "+cmp.Or(p.Reason, "no reason was given")):
		return true, nil
	case !forPerson:
		return false, store.Refuse(agreement.CodeForbidden, "%s is no task for a person here", p.Task)
	case state.Holder == p.Name && (completedAlike || p.Act == Fail && state.State == plan.Failed):
		return false, nil // a repeat
	case state.Incident != "":
		return false, store.Refuse(agreement.CodeConflict, "%s has an incident: retry it, skip it or fail it", p.Task)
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
	if !ends {
		r.recordTask(t, Happening(p.Act), "")
	}
	switch p.Act {
	case Leave:
		state.Holder = ""
	case Complete:
		r.completeTask(t, p.Data, false)
	case Fail:
		r.failCall(t, p.Name+": "+cmp.Or(p.Reason, "no reason was given"), p.Force)
	}
	return true, nil
}
