package engine

import (
	"cmp"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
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

// Person is a person's word on a task that asks one. Complete and Fail also stand in for a handler that cannot answer.
type Person struct {
	Ref
	Task string `json:"task"`
	Act  Act    `json:"act"`
	Name string `json:"name"`
	// Data is the draft, or the output.
	Data   Data   `json:"data,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Force takes a task from whoever holds it.
	Force bool `json:"force,omitzero"`
}

func (s *step) person(p Person) (err error) {
	if p.Ref, err = p.Canonical(); err != nil {
		return err
	}
	if p.Name, err = agreement.ParseID(p.Name); err != nil {
		return refuse(agreement.CodeInvalid, "a person's name has 1 to 255 characters, and no control characters")
	}
	if err := admit("the data", &p.Data); err != nil {
		return err
	}
	key := p.Key()
	path := strings.Split(key.Name+"/"+strings.TrimSpace(p.Task), "/")
	key.Name = strings.Join(path[:len(path)-1], "/")
	var t *plan.Task
	r := s.run(key, s.scopeAt(key))
	if r != nil && r.block != nil && len(r.Tasks) > 0 {
		t = r.block.Task(path[len(path)-1])
	}
	if t == nil {
		return refuse(CodeUnknown, "%s of %s has no task %.200q", p.ID, p.Process, p.Task)
	}
	if changed, err := r.act(t, p); !changed {
		return err
	}
	r.settle()
	return nil
}

// scopeAt is for a name that a user gave, which could be a job's.
func (s *step) scopeAt(key machine.Key) *Scope {
	if _, task := splitJob(key); task != itself {
		return nil
	}
	return load[Scope](s.Reader, key)
}

func (r *run) act(t *plan.Task, p Person) (changed bool, err error) {
	state, ends := &r.Tasks[t.Index], p.Act == Complete || p.Act == Fail
	switch {
	case !ends && p.Act != Take && p.Act != Save && p.Act != Leave:
		return false, refuse(agreement.CodeInvalid, "%.40q is nothing that a person can do with a task", p.Act)
	case r.settlingHandler() != "" && r.Settling.Task == t.Index && p.Act == Complete:
		r.Trouble = Trouble{}
		r.settled()
		return true, nil
	case r.settlingHandler() != "" && r.Settling.Task == t.Index:
		return false, refuse(agreement.CodeConflict, "%s awaits handler %s, which cannot fail: do its work by hand, and complete the task", p.Task, r.settlingHandler())
	case t.Kind != plan.Ask && (t.Kind != plan.Call || !ends) || !r.local(t.Index):
		return false, refuse(agreement.CodeForbidden, "%s is no task for a person here", p.Task)
	case state.Holder == p.Name && (p.Act == Complete && state.State == plan.Done && sameData(state.Output, p.Data) || p.Act == Fail && state.State == plan.Failed):
		return false, nil // said again
	case state.State != plan.Executing || state.Stage != active:
		return false, refuse(agreement.CodeConflict, "%s awaits no answer: it is %s", p.Task, cmp.Or(state.State, "not started"))
	case t.Kind == plan.Call && t.Undo != "" && p.Act == Fail && !p.Force:
		return false, refuse(agreement.CodeConflict, "%s may have had its effect, which would not be undone: complete it if it has, and force its failure only if it has not", p.Task)
	case state.Holder != "" && state.Holder != p.Name && !p.Force:
		return false, refuse(CodeLocked, "%s has taken %s", state.Holder, p.Task)
	}
	if p.Act == Complete {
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
		r.succeed(t, p.Data, false)
	case Fail:
		r.fail(t, p.Name+": "+cmp.Or(p.Reason, "no reason was given"))
	case Take, Save:
	}
	return true, nil
}
