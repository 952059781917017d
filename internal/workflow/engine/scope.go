package engine

import (
	"cmp"
	"fmt"
	"strconv"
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

const (
	// FeedEnded lists instances in the order in which they ended.
	FeedEnded = "ENDED"
	// noTask stands for the scope itself where a task's index is expected.
	noTask = -1
)

// FirstInstance sorts after all entries that belong to no instance, and before all that do.
var FirstInstance = machine.Key{Group: " "}

// A Ref identifies an instance. From is the party that has started it, or empty for this party, so that no party can
// occupy another's id. Part tells apart the parts that one instance of that party has handed over.
type Ref struct {
	ID      string          `json:"id"`
	Process string          `json:"process"`
	From    agreement.Party `json:"from,omitzero"`
	Part    string          `json:"part,omitzero"`
}

// Key is that of the instance's outermost scope.
func (r Ref) Key() machine.Key {
	return machine.Key{Group: r.ID, Name: r.Process + "@" + string(r.From) + "@" + r.Part}
}

// RefOf returns the instance that a scope's or a task's entry belongs to, and whether it is the outermost scope.
func RefOf(key machine.Key) (ref Ref, outermost bool) {
	root := key.Name
	if i := strings.IndexAny(root, "/ "); i >= 0 {
		root = root[:i]
	}
	process, rest, _ := strings.Cut(root, "@")
	from, part, ok := strings.Cut(rest, "@")
	return Ref{key.Group, process, agreement.Party(from), part}, ok && root == key.Name && key.Group >= FirstInstance.Group
}

// Canonical checks a reference that a user gave.
func (r Ref) Canonical() (_ Ref, err error) {
	if r.ID, err = agreement.ParseID(r.ID); err != nil {
		return r, err
	}
	if r.Process, err = plan.ParseName(r.Process); err == nil && r.From != "" {
		r.From, err = agreement.ParseParty(string(r.From))
	}
	if err == nil && r.Part != "" {
		r.Part, err = plan.ParseName(r.Part)
	}
	return r, err
}

func taskKey(scope machine.Key, task int) machine.Key {
	return machine.Key{Group: scope.Group, Name: scope.Name + " " + strconv.Itoa(task)}
}

// splitTaskKey is the reverse of taskKey. For a scope's own key it returns noTask.
func splitTaskKey(key machine.Key) (scope machine.Key, task int) {
	name, index, isTask := strings.Cut(key.Name, " ")
	if !isTask {
		return key, noTask
	}
	n, _ := strconv.ParseUint(index, 10, 8)
	return machine.Key{Group: key.Group, Name: name}, int(n)
}

// A Phase says how far a scope has come.
type Phase int

// The phases, in order. A scope may skip any.
const (
	fresh            Phase = iota
	admitting              // another party has started it, and the configuration is being asked
	awaitingHandOver       // it is a part, and waits for the result of the hand-over
	running                // its tasks run
	stopping               // it has a verdict, and waits for tasks that cannot be dropped
	awaitingResult         // it has submitted its outcome
	prepared               // it is done, and waits for the decision of the enclosing transaction
	committing             // its effects are being committed
	aborting               // its effects are being undone
	closed                 // nothing more will happen in it
)

// A Scope is the stored state of one run of a block, or of a list.
type Scope struct {
	Definition string `cbor:"1,keyasint,omitempty"` // its digest
	Block      string `cbor:"2,keyasint,omitempty"` // its path in the definition
	Version    int    `cbor:"3,keyasint,omitempty"`
	// Task is the index of the parent's task that this scope runs, or an item's index in its list.
	Task  int   `cbor:"4,keyasint,omitempty"`
	Phase Phase `cbor:"5,keyasint,omitempty"`

	Input   Data       `cbor:"6,keyasint,omitempty"`
	Tasks   []Task     `cbor:"7,keyasint,omitempty"`
	Ends    int        `cbor:"8,keyasint,omitempty"` // counts the ends of tasks, to give each its Order
	Verdict plan.State `cbor:"9,keyasint,omitempty"`
	Output  Data       `cbor:"10,keyasint,omitempty"`
	Reason  string     `cbor:"11,keyasint,omitempty"`
	Stuck   bool       `cbor:"12,keyasint,omitempty"`

	Began codec.Time `cbor:"13,keyasint,omitempty"`
	Ended codec.Time `cbor:"14,keyasint,omitempty"`
	// Deadline is a process's own. OuterDeadline is the earliest of the enclosing tasks and scopes. It ends nothing here:
	// it gives work its priority, and an outcome its timeout.
	Deadline      codec.Time `cbor:"15,keyasint,omitempty"`
	OuterDeadline codec.Time `cbor:"16,keyasint,omitempty"`

	// Transaction is the object transaction that its tasks write in. Nested means that an enclosing scope decides that.
	Transaction string   `cbor:"17,keyasint,omitempty"`
	Nested      bool     `cbor:"18,keyasint,omitempty"`
	Effects     []Effect `cbor:"19,keyasint,omitempty"`
	// Settling is the effect that is being committed or undone.
	Settling *Effect      `cbor:"20,keyasint,omitempty"`
	Faults   store.Faults `cbor:"21,keyasint,omitzero"` // of the scope's own work

	Decider *Decider `cbor:"22,keyasint,omitempty"`
	List    *List    `cbor:"23,keyasint,omitempty"`
	Sites   *Sites   `cbor:"24,keyasint,omitempty"`
	Part    *Part    `cbor:"25,keyasint,omitempty"`
	// Binds is "item" or "document" if expressions have the scope's input under that name.
	Binds  string   `cbor:"26,keyasint,omitempty"`
	Outbox []queued `cbor:"27,keyasint,omitempty"`
	// Caller is the Wf-XML transaction that has started the instance. It is notified of the end, and decides Transaction.
	Caller *store.Address `cbor:"28,keyasint,omitempty"`
}

// A stage says what an executing task is doing.
type stage int

const (
	active      stage = iota
	delayed           // it waits for its start time, or for its next try
	choosing          // an implementation of its pattern is being chosen
	inChild           // its child scope runs
	catchingUp        // its deadline has passed, and the feeds are being read for what was stored in time
	undoing           // it has succeeded after it was forced to fail, so its effects are being undone
	sending           // its conversation is being started
	handingOver       // it waits for the result of the hand-over to a gateway
	atGateway         // the gateway works on it
	awaitingEnd       // the gateway has reported it done, and it waits for the result of the part's end
)

// A forcedEnd is why a task is being made to end. It takes effect once the task has nothing in doubt.
type forcedEnd int

const (
	forcedStop      forcedEnd = iota + 1 // its cancel gate has opened, or its scope is stopping
	forcedTimeout                        // it has timed out
	forcedRetry                          // it has timed out, and is to be tried again
	forcedIgnore                         // it has timed out, and is to count as done
	forcedAbort                          // it has timed out or looped too often, and the instance is to fail
	forcedBadOutput                      // its output is too large, or of the wrong type
)

// A Task is the state of one task in one scope. In a loop, Output and Reason stay until the task next ends.
type Task struct {
	State plan.State `cbor:"1,keyasint,omitempty"`
	Stage stage      `cbor:"2,keyasint,omitempty"`
	// Round counts iterations, and Run all tries. Serial counts the tries that may have a new effect, and so a new call key.
	Round   int `cbor:"3,keyasint,omitempty"`
	Run     int `cbor:"4,keyasint,omitempty"`
	Serial  int `cbor:"5,keyasint,omitempty"`
	Retries int `cbor:"6,keyasint,omitempty"` // within this round

	Input  Data      `cbor:"7,keyasint,omitempty"`
	Output Data      `cbor:"8,keyasint,omitempty"`
	Reason string    `cbor:"9,keyasint,omitempty"`
	Order  int       `cbor:"10,keyasint,omitempty"` // of its end, among the scope's tasks
	Forced forcedEnd `cbor:"11,keyasint,omitempty"`
	Undone bool      `cbor:"12,keyasint,omitempty"`
	Stuck  bool      `cbor:"13,keyasint,omitempty"`

	Began    codec.Time   `cbor:"14,keyasint,omitempty"`
	Ended    codec.Time   `cbor:"15,keyasint,omitempty"`
	Wake     codec.Time   `cbor:"16,keyasint,omitempty"` // the end of a delay or a sleep
	Deadline codec.Time   `cbor:"17,keyasint,omitempty"`
	Faults   store.Faults `cbor:"18,keyasint,omitzero"`

	Since        codec.Time      `cbor:"26,keyasint,omitempty"` // when its Waits began
	Waits        []eventlog.Wait `cbor:"19,keyasint,omitempty"`
	Conversation *Conversation   `cbor:"20,keyasint,omitempty"`
	Choice       *Choice         `cbor:"21,keyasint,omitempty"`
	Outline      Data            `cbor:"22,keyasint,omitempty"` // a gateway's report on its part, as a [Node]

	// Question is what an ask task shows. Holder is the person who has taken it, and Draft their saved work.
	Question string `cbor:"23,keyasint,omitempty"`
	Holder   string `cbor:"24,keyasint,omitempty"`
	Draft    Data   `cbor:"25,keyasint,omitempty"`
}

func (t *Task) ended() bool { return t.State != "" && t.State != plan.Executing }

// reached is what a gate sees: a task that has ended has also been executing, and one that has timed out has failed.
func (t *Task) reached(state plan.State) bool {
	return t.State == state || state == plan.Executing && t.State != "" || state == plan.Failed && t.State == plan.TimedOut
}

// size is about the bytes of data that a scope holds.
func (s *Scope) size() int {
	n := len(s.Input) + len(s.Output)
	for i := range s.Tasks {
		t := &s.Tasks[i]
		n += len(t.Input) + len(t.Output) + len(t.Outline) + len(t.Draft) + len(t.Question) + len(t.Holder)
		if t.Conversation != nil {
			n += len(t.Conversation.ID) + 256
		}
		if t.Choice != nil {
			n += len(t.Choice.Pattern) + len(t.Choice.Implementation) + len(t.Choice.Detail) + 160
		}
		for _, w := range t.Waits {
			n += w.Size()
		}
	}
	for _, e := range s.Effects {
		n += e.size()
	}
	if s.Settling != nil {
		n += s.Settling.size()
	}
	return n
}

// fits returns an error if the scope has no room for a value of this size.
func (s *Scope) fits(more int) error {
	if more > jsondata.MaxBytes {
		return fmt.Errorf("a value has %d bytes, and the limit is %d: let a handler make it, whose output then goes by reference",
			more, jsondata.MaxBytes)
	}
	if more > 0 && s.size()+more > maxScopeData {
		return fmt.Errorf("the tasks of one block hold more than %d bytes: spread them over compound tasks", maxScopeData)
	}
	return nil
}

// AtRest reports whether an instance's entry shows that it has ended or is stuck.
func AtRest(entry machine.Entry) bool {
	if entry.Closed {
		return true
	}
	scope, err := codec.Decode[struct {
		Stuck bool `cbor:"12,keyasint"`
	}](entry.Value)
	return err != nil || scope.Stuck
}

// A Frame is a scope together with its definition, which is what expressions and views read.
type Frame struct {
	*Scope
	Key    machine.Key
	block  *plan.Block // nil for a list, and for an instance that has failed before it had a definition
	reader *Reader
	clock  codec.Time // log time, inside a step
	outer  *Frame     // caches parent
	input  expr.Value // caches the parsed Input
}

// Frame returns a scope, open or closed, or nil.
func (r *Reader) Frame(key machine.Key) *Frame { return r.frame(key, store.Load[Scope](r, key)) }

func (r *Reader) frame(key machine.Key, s *Scope) *Frame {
	if s == nil {
		return nil
	}
	f := &Frame{Scope: s, Key: key, reader: r}
	if s.Definition != "" && s.List == nil {
		d := r.definition(s.Definition)
		if d == nil {
			return nil
		}
		f.block = d.Blocks[s.Block]
	}
	return f
}

// Ref is the instance that the scope belongs to.
func (f *Frame) Ref() Ref {
	ref, _ := RefOf(f.Key)
	return ref
}

func (f *Frame) parentKey() (machine.Key, bool) {
	i := strings.LastIndexByte(f.Key.Name, '/')
	return machine.Key{Group: f.Key.Group, Name: f.Key.Name[:max(i, 0)]}, i >= 0
}

func (f *Frame) parent() *Frame {
	if key, ok := f.parentKey(); ok && f.outer == nil {
		f.outer = f.reader.Frame(key)
	}
	return f.outer
}

// childKey names the child scope of a task's latest try.
func (f *Frame) childKey(task int) machine.Key {
	name := f.Key.Name + "/" + f.block.Tasks[task].Name
	if run := f.Tasks[task].Run; run > 1 {
		name = fmt.Sprint(name, "#", run)
	}
	return machine.Key{Group: f.Key.Group, Name: name}
}

// path is a task's name within its instance.
func (f *Frame) path(task int) string {
	_, path, _ := strings.Cut(f.Key.Name+"/"+f.block.Tasks[task].Name, "/")
	return path
}

// vars looks up a variable of the scope's expressions. They see its tasks, and those of the enclosing scopes in the same file.
func (f *Frame) vars(name string) expr.Value {
	switch name {
	case "id":
		return expr.Text(f.Key.Group)
	case "now":
		return expr.Time(f.clock.Time())
	case "sender":
		return expr.Text(string(f.home()))
	}
	for ; f != nil; f = f.parent() {
		switch {
		case f.block == nil:
		case f.block.Task(name) != nil:
			return f.Tasks[f.block.Task(name).Index].value()
		case name == f.Binds || name == "input" && f.block.Process:
			if f.input == nil {
				f.input = expr.Read(f.Input)
			}
			return f.input
		case name == "index" && f.Binds == "item":
			return expr.Integer(f.Task)
		case f.block.Process:
			return nil
		}
	}
	return nil
}

func (t *Task) value() expr.Value {
	fields := map[string]expr.Value{"output": expr.Read(t.Output), "reason": expr.Text(t.Reason), "round": expr.Integer(t.Round)}
	for name, state := range plan.States {
		fields[name] = expr.Bool(t.reached(state))
	}
	return expr.Object(fields)
}

// Reached implements [plan.Facts].
func (f *Frame) Reached(task int, state plan.State) bool { return f.Tasks[task].reached(state) }

// Holds implements [plan.Facts]. A condition that cannot be computed does not hold.
func (f *Frame) Holds(condition *expr.Expr) bool { return holds(condition, nil, f.vars) }

func (f *Frame) isOpen(g *plan.Gate) bool {
	if g == nil {
		return false
	}
	_, open := g.Open(f, 0)
	return open
}

// ready reports whether a task may start now: for the first time, or in a new iteration once the rest of its loop is idle.
func (f *Frame) ready(t *plan.Task) (plan.Cause, bool) {
	cause, enabled := f.enabled(t)
	if !enabled || !f.Tasks[t.Index].ended() {
		return cause, enabled
	}
	for other := range (t.Loop &^ plan.Only(t.Index)).All {
		if _, enabled := f.enabled(f.block.Tasks[other]); enabled || f.Tasks[other].State == plan.Executing {
			return cause, false
		}
	}
	return cause, true
}

// enabled is ready without regard to the rest of the task's loop.
func (f *Frame) enabled(t *plan.Task) (plan.Cause, bool) {
	state := &f.Tasks[t.Index]
	if state.State == plan.Executing || state.ended() && t.Back == 0 {
		return plan.Cause{}, false
	}
	cause, open := t.When.Open(f, t.Back)
	return cause, open && (!state.ended() || cause.Tasks&t.Back != 0)
}

// unhandled returns a task whose failure has opened no gate, or nil.
func (f *Frame) unhandled() *plan.Task {
	var handled plan.TaskSet
	for _, t := range f.block.Tasks {
		if cause, open := t.When.Open(f, 0); open && f.Tasks[t.Index].State != "" {
			handled |= cause.Failures
		}
	}
	for _, t := range f.block.Tasks {
		if state := &f.Tasks[t.Index]; state.reached(plan.Failed) && state.Forced != forcedStop && !handled.Has(t.Index) {
			return t
		}
	}
	return nil
}

// gateError returns the error of the first condition that keeps a gate closed only because it cannot be computed.
func (f *Frame) gateError() error {
	err := cmp.Or(f.closedByError(f.block.Done, 0), f.closedByError(f.block.Fail, 0))
	for _, t := range f.block.Tasks {
		if f.Tasks[t.Index].State == "" {
			err = cmp.Or(err, f.closedByError(t.When, 0))
		} else if t.Back != 0 {
			err = cmp.Or(err, f.closedByError(t.When, t.Back))
		}
	}
	return err
}

// closedByError is gateError for one gate, which may be nil. For a further round of a loop, only the tasks in back can open it.
func (f *Frame) closedByError(g *plan.Gate, back plan.TaskSet) error {
	opens := func(facts plan.Facts) bool {
		cause, open := g.Open(facts, back)
		return open && (back == 0 || cause.Tasks&back != 0)
	}
	finder := &errorFinder{Frame: f}
	if g == nil || !opens(finder) || opens(f) {
		return nil
	}
	return finder.err
}

// An errorFinder treats a condition that cannot be computed as true, and keeps the first such error.
type errorFinder struct {
	*Frame
	err error
}

func (f *errorFinder) Holds(condition *expr.Expr) bool {
	holds, err := condition.Holds(f.vars)
	f.err = cmp.Or(f.err, err)
	return holds || err != nil
}

// site is the party whose engine runs a task.
func (f *Frame) site(task int) agreement.Party {
	if f.Sites == nil {
		return f.reader.Party
	}
	return cmp.Or(f.Sites.Of[f.block.Tasks[task].Name], f.home())
}

// home is the party that has started the instance.
func (f *Frame) home() agreement.Party { return cmp.Or(f.Ref().From, f.reader.Party) }

func (f *Frame) local(task int) bool { return f.site(task) == f.reader.Party }

// awayFromHome reports whether this is a site of another party's instance, whose home decides when it is over.
func (f *Frame) awayFromHome() bool { return f.Sites != nil && f.Ref().From != "" }

// holds evaluates a condition that has some variables beside the usual ones. One that cannot be computed does not hold.
func holds(condition *expr.Expr, extra map[string]expr.Value, vars expr.Vars) bool {
	result, _ := condition.Holds(func(name string) expr.Value {
		if value := extra[name]; value != nil {
			return value
		}
		return vars(name)
	})
	return result
}
