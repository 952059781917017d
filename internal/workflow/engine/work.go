package engine

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// The kinds of work. WorkCall is followed by the names of the handlers, each with a slash after it.
const (
	WorkCall    = "call/"
	WorkSend    = "send/"    // start a conversation
	WorkCatchUp = "catch-up" // read the feeds to their ends, before a timeout is acted on
	WorkChoose  = "choose/"  // choose an implementation of a pattern
	WorkAdmit   = "admit"    // ask the configuration whether another party may start an instance here
	WorkPage    = "page"     // read the next items of a list that is held by reference
	WorkGather  = "gather"   // store a list's outputs as one referenced value
	WorkRequest = "errand/"  // carry out a [Request], whose verb follows
	WorkFollow  = eventlog.WorkFollow
)

// CallKind is the kind of work that runs handlers one after another.
func CallKind(handlers ...string) string { return WorkCall + strings.Join(handlers, "/") + "/" }

// HandlersOf is the reverse of CallKind.
func HandlersOf(kind string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimPrefix(kind, WorkCall), "/"), "/")
}

// pending is what a task or a scope waits for outside the machine: a time, work, or a person. It is computed from
// the scope alone, and stored in the task's own entry, or in the scope's.
type pending struct {
	due    codec.Time
	work   machine.Work
	person bool
}

// AsksPerson reports whether an entry is that of a task which waits for a person.
func AsksPerson(c machine.Change) bool {
	_, task := splitTaskKey(c.Key)
	return task != noTask && string(c.Entry.Value) == "person"
}

func (p pending) entry() machine.Entry {
	entry := machine.Entry{Due: p.due.Time(), Work: p.work}
	if p.person {
		entry.Value = []byte("person")
	}
	return entry
}

func (f *Frame) taskPending(task int) (p pending) {
	t, state := f.block.Tasks[task], &f.Tasks[task]
	if state.State != plan.Executing || !f.local(task) {
		return p
	}
	p.due, p.person = earliest(state.timer(), state.Wake, state.Faults.Until), t.Kind == plan.Ask && state.Stage == active
	switch {
	case state.Faults.Until != 0:
	case state.Stage == active && t.Kind == plan.Call:
		p.work.Kind = CallKind(t.Handlers...)
	case state.Stage == sending:
		p.work.Kind = WorkSend
	case state.Stage == catchingUp:
		p.work.Kind = WorkCatchUp
	case state.Stage == choosing:
		p.work.Kind = WorkChoose
	}
	if p.work.Kind != "" {
		p.work.ID = fmt.Sprintf("%d.%d.%d", state.Run, state.Stage, state.Faults.Count) + f.movesSuffix()
		// The runner hands work out in order of Due, so the deadlines around the task give it its priority.
		if first := earliest(f.OuterDeadline, f.Deadline); first > f.reader.now {
			p.due = earliest(p.due, first)
		}
	}
	return p
}

// movesSuffix keeps a late answer from reaching the task that a migration has given its task's number.
func (s *Scope) movesSuffix() string {
	if s.Moves == 0 {
		return ""
	}
	return fmt.Sprint("+", s.Moves)
}

func (f *Frame) ownPending() (p pending) {
	p.due = earliest(f.Deadline, f.Faults.Until)
	switch l := f.List; {
	case f.Faults.Until != 0:
	case f.settlingHandler() != "":
		p.work = machine.Work{Kind: CallKind(f.settlingHandler()), ID: fmt.Sprintf("%d.%d.", f.Settling.Task, f.Settling.Serial)}
	case f.Phase == admitting:
		p.work.Kind = WorkAdmit
	case l == nil || f.Phase != running:
	case l.finished():
		p.work = machine.Work{Kind: WorkGather, ID: "all."}
	case len(l.Items) == 0 && l.Started != l.Total:
		p.work = machine.Work{Kind: WorkPage, ID: fmt.Sprint(l.Started, ".")}
	}
	if p.work.Kind != "" {
		p.work.ID += fmt.Sprint(f.Faults.Count) + f.movesSuffix()
	}
	return p
}

// A WorkItem is the scope, and the task if any, that has asked for some work.
type WorkItem struct {
	*Frame
	// Plan and State are the task's definition and state. They are nil for the scope's own work.
	Plan  *plan.Task
	State *Task
}

// WorkItem returns nil if the entry no longer asks for this work.
func (r *Reader) WorkItem(key machine.Key, work machine.Work) *WorkItem {
	scope, task := splitTaskKey(key)
	f := r.frame(scope, store.LoadOpen[Scope](r, scope))
	switch {
	case f == nil:
	case task == noTask && f.ownPending().work == work:
		return &WorkItem{Frame: f}
	case task != noTask && task < len(f.Tasks) && f.taskPending(task).work == work:
		return &WorkItem{f, f.block.Tasks[task], &f.Tasks[task]}
	}
	return nil
}

// A Call is what a handler is given.
type Call struct {
	Ref
	Party   agreement.Party `json:"party"`
	Handler string          `json:"handler"`
	Task    string          `json:"task"`
	// Key is the same whenever the same effect is asked for.
	Key     string `json:"key"`
	Attempt int    `json:"attempt"`
	Input   Data   `json:"input,omitzero"`
}

// Call returns the call that the work item asks for, without its handler, and the type that the output must have.
func (w *WorkItem) Call() (Call, *expr.Type) {
	key := func(task, serial int) string {
		name := w.block.Tasks[task].Name
		return fmt.Sprintf("%x", store.Hash(string(w.reader.Party), w.Key.Group, w.Key.Name, name, fmt.Sprint(serial)))
	}
	c := Call{Ref: w.Ref(), Party: w.reader.Party, Attempt: 1}
	if t := w.Plan; t != nil {
		c.Task, c.Key, c.Attempt, c.Input = w.path(t.Index), key(t.Index, w.State.Serial), w.State.Retries+1, w.State.Input
		return c, t.Returns
	}
	e := w.Settling
	original := key(e.Task, e.Serial)
	c.Task, c.Key, c.Input = w.path(e.Task), original+"-"+w.settlingVerb(), jsondata.Marshal(struct {
		Key    string `json:"key"`
		Input  Data   `json:"input"`
		Output Data   `json:"output"`
	}{original, e.Input, e.Output})
	return c, nil
}
