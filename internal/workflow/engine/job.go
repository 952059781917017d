package engine

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// The kinds of work. That of a call goes on with its handlers, each followed by a slash.
const (
	WorkCall    = "call/"
	WorkSend    = "send/"    // start a conversation
	WorkCatchUp = "catch-up" // read the feeds to their ends
	WorkChoose  = "choose/"  // an implementation of a pattern
	WorkAdmit   = "admit"    // what another party wants to start here
	WorkPage    = "page"     // read the next items of a list that is held by reference
	WorkGather  = "gather"   // a list's outputs into one reference
	WorkErrand  = "errand/"
	WorkFollow  = "follow/"
)

// CallKind is the kind of work that runs handlers one after another.
func CallKind(handlers ...string) string { return WorkCall + strings.Join(handlers, "/") + "/" }

// HandlersOf is the reverse of CallKind.
func HandlersOf(kind string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimPrefix(kind, WorkCall), "/"), "/")
}

// A job is what a task or a scope waits for outside the machine. It follows from the scope alone.
type job struct {
	due    codec.Time
	work   machine.Work
	person bool
}

// AsksPerson reports whether an entry is the job of a task for a person.
func AsksPerson(c machine.Change) bool {
	_, task := splitJob(c.Key)
	return task != itself && string(c.Entry.Value) == "person"
}

func (j job) entry() machine.Entry {
	entry := machine.Entry{Due: j.due.Time(), Work: j.work}
	if j.person {
		entry.Value = []byte("person")
	}
	return entry
}

func (f *Frame) job(task int) (j job) {
	t, state := f.block.Tasks[task], &f.Tasks[task]
	if state.State != plan.Executing || !f.local(task) {
		return j
	}
	j.due, j.person = earliest(state.timer(), state.Wake, state.Trouble.Until), t.Kind == plan.Ask && state.Stage == active
	switch {
	case state.Trouble.Until != 0:
	case state.Stage == active && t.Kind == plan.Call:
		j.work.Kind = CallKind(t.Handlers...)
	case state.Stage == sending:
		j.work.Kind = WorkSend
	case state.Stage == catchingUp:
		j.work.Kind = WorkCatchUp
	case state.Stage == choosing:
		j.work.Kind = WorkChoose
	}
	if j.work.Kind != "" {
		j.work.ID = fmt.Sprintf("%d.%d.%d", state.Run, state.Stage, state.Trouble.Count)
		// Work is handed out by Due.
		if first := earliest(f.Urgency, f.Deadline); first > f.clock {
			j.due = earliest(j.due, first)
		}
	}
	return j
}

func (f *Frame) ownJob() (j job) {
	j.due = earliest(f.Deadline, f.Trouble.Until)
	switch l := f.List; {
	case f.Trouble.Until != 0:
	case f.settlingHandler() != "":
		j.work = machine.Work{Kind: CallKind(f.settlingHandler()), ID: fmt.Sprintf("%d.%d.", f.Settling.Task, f.Settling.Serial)}
	case f.Phase == admitting:
		j.work.Kind = WorkAdmit
	case l == nil || f.Phase != running:
	case l.finished():
		j.work = machine.Work{Kind: WorkGather, ID: "all."}
	case len(l.Items) == 0 && l.Started != l.Total:
		j.work = machine.Work{Kind: WorkPage, ID: fmt.Sprint(l.Started, ".")}
	}
	if j.work.Kind != "" {
		j.work.ID += fmt.Sprint(f.Trouble.Count)
	}
	return j
}

// A Job is what work for a task or a scope needs to know.
type Job struct {
	*Frame
	// Plan and State are nil for the scope's own work.
	Plan  *plan.Task
	State *Task
}

// Job returns nil if the entry no longer asks for this work.
func (r *Reader) Job(key machine.Key, work machine.Work) *Job {
	scope, task := splitJob(key)
	f := r.frame(scope, loadOpen[Scope](r, scope))
	switch {
	case f == nil:
	case task == itself && f.ownJob().work == work:
		return &Job{Frame: f}
	case task != itself && task < len(f.Tasks) && f.job(task).work == work:
		return &Job{f, f.block.Tasks[task], &f.Tasks[task]}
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

// Call returns the call that the job asks for, without its handler, and the type that the output must have.
func (j *Job) Call() (Call, *expr.Type) {
	key := func(task, serial int) string {
		return fmt.Sprintf("%x", hash(string(j.reader.Party), j.Key.Group, j.Key.Name, j.block.Tasks[task].Name, fmt.Sprint(serial)))
	}
	if t := j.Plan; t != nil {
		return Call{Ref: j.Ref(), Party: j.reader.Party, Task: j.path(t.Index), Key: key(t.Index, j.State.Serial), Attempt: j.State.Retries + 1, Input: j.State.Input}, t.Returns
	}
	e, verb := j.Settling, "commit"
	if j.undoes(e) {
		verb = "undo"
	}
	original := key(e.Task, e.Serial)
	return Call{Ref: j.Ref(), Party: j.reader.Party, Task: j.path(e.Task), Key: original + "-" + verb, Attempt: 1, Input: marshal(struct {
		Key    string `json:"key"`
		Input  Data   `json:"input"`
		Output Data   `json:"output"`
	}{original, e.Input, e.Output})}, nil
}

// Reference matches a value that is held by reference: its digest, and the party in whose store it is.
var Reference = regexp.MustCompile(`\{"\$ref":"([0-9a-f]{64})@([a-z0-9_-]{1,64})"\}`)

// Refer makes a reference.
func Refer(digest string, holder agreement.Party) Data {
	return fmt.Appendf(nil, `{"$ref":"%s@%s"}`, digest, holder)
}

// IsReference reports whether data is one reference and nothing else.
func IsReference(data Data) bool {
	return len(data) < 160 && len(data) > 0 && len(Reference.Find(data)) == len(data)
}
