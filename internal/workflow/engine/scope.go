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

	// Incident is a fault of the block's own expressions. Held means that there is one here, or anywhere inside.
	Incident string `cbor:"29,keyasint,omitempty"`
	Held     bool   `cbor:"30,keyasint,omitempty"`
	// OuterIncidents is the enclosing scope's setting of "incidents", and Round that of the task which runs this scope.
	OuterIncidents bool `cbor:"31,keyasint,omitempty"`
	Round          int  `cbor:"32,keyasint,omitempty"`
	// Reruns counts how often it has been rewound, the last time by Repair.
	// Moves counts the migrations that renumbered its tasks.
	Reruns int     `cbor:"33,keyasint,omitempty"`
	Repair *Repair `cbor:"34,keyasint,omitempty"`
	Moves  int     `cbor:"35,keyasint,omitempty"`
	// FirstInput is a hash of the input that a rerun has replaced, so that a repeat of the start stays harmless.
	FirstInput []byte `cbor:"36,keyasint,omitempty"`
	// Removed has the tasks that had run when a migration removed them.
	Removed []removedTask `cbor:"37,keyasint,omitempty"`
	// CancelledEarly means that its cancellation came before it began.
	CancelledEarly bool `cbor:"38,keyasint,omitempty"`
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
	held              // it has an incident, and waits for a repair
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
	Role     string `cbor:"27,keyasint,omitempty"`

	// Incident is why it cannot begin, or is held. Held means that its child scope has one.
	Incident string `cbor:"28,keyasint,omitempty"`
	Held     bool   `cbor:"29,keyasint,omitempty"`
	// Stands means that it is held for its output alone, after its work. Prepared means that its child scope is prepared.
	Stands   bool `cbor:"30,keyasint,omitempty"`
	Prepared bool `cbor:"31,keyasint,omitempty"`
	// Given is what a repair has given in the place of its input, document, value or list.
	Given Data `cbor:"32,keyasint,omitempty"`
	// Kept is the end that it had before a rerun. It gets that again when its gate opens, and does nothing.
	Kept plan.State `cbor:"33,keyasint,omitempty"`
	// TurnedAway says why the last event that it did not take was wrong.
	TurnedAway string `cbor:"34,keyasint,omitempty"`
	// Followed means that a task has gone on from its end to an effect, and that a rerun has since reset that task.
	Followed bool `cbor:"35,keyasint,omitempty"`
	// Resumes means that it goes on in the child scope that an earlier run has left, however often it fails to begin.
	Resumes bool `cbor:"36,keyasint,omitempty"`
	// Key says whether a handler may have had an effect under its present call key.
	Key keyUse `cbor:"37,keyasint,omitempty"`
	// Partial means that its list of handlers has failed after the first of them may have succeeded.
	Partial bool `cbor:"38,keyasint,omitempty"`
	// Repeats counts the attempts of this round that Retries does not, because a repair has followed them.
	Repeats int `cbor:"39,keyasint,omitempty"`
}

func (t *Task) ended() bool { return t.State != "" && t.State != plan.Executing }

// keptOrPresent is the end that a rerun has kept, or else the present state.
func (t *Task) keptOrPresent() plan.State { return cmp.Or(t.Kept, t.State) }

func (t *Task) busy() bool { return t.State == plan.Executing || t.Incident != "" }

// reached is what a gate sees: a task that has ended has also been executing, and one that has timed out has failed.
func (t *Task) reached(state plan.State) bool {
	return t.State == state || state == plan.Executing && t.State != "" || state == plan.Failed && t.State == plan.TimedOut
}

// size is about the bytes of data that a scope holds.
func (s *Scope) size() int {
	n := len(s.Input) + len(s.Output)
	for i := range s.Tasks {
		t := &s.Tasks[i]
		n += len(t.Input) + len(t.Output) + len(t.Outline) + len(t.Draft) + len(t.Question) + len(t.Holder) + len(t.Given)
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
	for _, t := range s.Removed {
		n += len(t.Name) + 16
	}
	if s.Repair != nil {
		n += len(s.Repair.Data)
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

// StateOf returns the state of an open instance, at far less cost than a view: "executing", "stuck" or "incident".
func StateOf(entry machine.Entry) string {
	scope, err := codec.Decode[struct {
		Stuck bool `cbor:"12,keyasint"`
		Held  bool `cbor:"30,keyasint"`
	}](entry.Value)
	switch {
	case err != nil || scope.Stuck:
		return stateStuck
	case scope.Held:
		return stateIncident
	}
	return string(plan.Executing)
}

// AtRest reports whether an instance's entry shows that it has ended, is stuck or has an incident.
func AtRest(entry machine.Entry) bool {
	return entry.Closed || StateOf(entry) != string(plan.Executing)
}
