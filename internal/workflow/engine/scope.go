package engine

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// FeedEnded lists instances in the order in which they ended.
const FeedEnded = "ENDED"

// FirstInstance is where instances begin among the open entries.
var FirstInstance = machine.Key{Group: " "}

// A Ref identifies an instance. From is the party that has started it, unless that is this one,
// so that nobody can occupy another's id. Part tells apart what one of its instances has handed over.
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

// RefOf returns the instance that a scope or a job belongs to, and whether the key is that of its outermost scope.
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

// itself stands for the scope where a task's index is expected.
const itself = -1

func jobKey(scope machine.Key, task int) machine.Key {
	return machine.Key{Group: scope.Group, Name: scope.Name + " " + strconv.Itoa(task)}
}

func splitJob(key machine.Key) (scope machine.Key, task int) {
	name, index, isJob := strings.Cut(key.Name, " ")
	if !isJob {
		return key, itself
	}
	n, _ := strconv.ParseUint(index, 10, 8)
	return machine.Key{Group: key.Group, Name: name}, int(n)
}

// A Phase says how far a scope has come.
type Phase int

// The phases, in order. A scope may leave any out.
const (
	fresh      Phase = iota
	admitting        // the configuration is being asked
	taking           // the hand-over awaits its result
	running          //
	stopping         // it has a verdict, and waits for tasks that cannot be dropped
	voting           // it has said its outcome, and waits for the result
	prepared         // it is done, and waits for the transaction around it
	committing       //
	aborting         //
	closed           //
)

// A Scope is one run of a block, or of a list.
type Scope struct {
	Definition string `cbor:"1,keyasint,omitempty"`
	Block      string `cbor:"2,keyasint,omitempty"`
	Version    int    `cbor:"3,keyasint,omitempty"`
	// Task is the parent's that this scope runs, or an item's index in its list.
	Task  int   `cbor:"4,keyasint,omitempty"`
	Phase Phase `cbor:"5,keyasint,omitempty"`

	Input   Data       `cbor:"6,keyasint,omitempty"`
	Tasks   []Task     `cbor:"7,keyasint,omitempty"`
	Ends    int        `cbor:"8,keyasint,omitempty"` // counts the ends of tasks, which orders them
	Verdict plan.State `cbor:"9,keyasint,omitempty"`
	Output  Data       `cbor:"10,keyasint,omitempty"`
	Reason  string     `cbor:"11,keyasint,omitempty"`
	Stuck   bool       `cbor:"12,keyasint,omitempty"`

	Began codec.Time `cbor:"13,keyasint,omitempty"`
	Ended codec.Time `cbor:"14,keyasint,omitempty"`
	// Deadline is a process's own. Urgency is the first of those around it, and only orders work.
	Deadline codec.Time `cbor:"15,keyasint,omitempty"`
	Urgency  codec.Time `cbor:"16,keyasint,omitempty"`

	// Transaction is where its tasks write. Held means that it belongs to an enclosing scope, which has the last word.
	Transaction string   `cbor:"17,keyasint,omitempty"`
	Held        bool     `cbor:"18,keyasint,omitempty"`
	Effects     []Effect `cbor:"19,keyasint,omitempty"`
	// Settling is the effect that is being committed or undone.
	Settling *Effect `cbor:"20,keyasint,omitempty"`
	Trouble  Trouble `cbor:"21,keyasint,omitzero"`

	// Vote is the agreement or the conversation whose result decides it.
	Vote  *Vote  `cbor:"22,keyasint,omitempty"`
	List  *List  `cbor:"23,keyasint,omitempty"`
	Sites *Sites `cbor:"24,keyasint,omitempty"`
	Part  *Part  `cbor:"25,keyasint,omitempty"`
	// Binds is "item" or "document", where expressions have the input under that name.
	Binds  string   `cbor:"26,keyasint,omitempty"`
	Untold []Untold `cbor:"27,keyasint,omitempty"`
	// Caller is told of the end of an instance, and decides on its transaction.
	Caller *address `cbor:"28,keyasint,omitempty"`
}

// Trouble is a run of passing faults.
type Trouble struct {
	Count int    `cbor:"1,keyasint,omitempty"`
	Last  string `cbor:"2,keyasint,omitempty"`
	// Until ends the pause after the last.
	Until codec.Time `cbor:"3,keyasint,omitempty"`
}

func (t *Trouble) add(fault string, now codec.Time) {
	*t = Trouble{t.Count + 1, fault, now.Add(backoff(t.Count + 1))}
}

// A stage says what an executing task is at.
type stage int

const (
	active     stage = iota
	delayed          // until its start time, or its next try
	choosing         // an implementation of its pattern
	inside           // its scope runs
	catchingUp       // its time is up, and what was stored in time is being read
	undoing          // it has succeeded after it was forced to fail
	sending          // its conversation is being started
	handing          // the hand-over to a gateway awaits its result
	handed           // the gateway works on it
	reported         // its end awaits its result
)

// A doom is why a task must end, once it can.
type doom int

const (
	stopped doom = iota + 1 // by a gate, or with its scope
	timedOut
	retried // these three are a timeout handler's choices
	ignored
	aborted
	broken // its output has no room
)

// A Task is the state of one task in one scope. Output and Reason outlast an iteration, until the next end.
type Task struct {
	State plan.State `cbor:"1,keyasint,omitempty"`
	Stage stage      `cbor:"2,keyasint,omitempty"`
	// Round counts iterations, Run all starts, and Serial those that may have an effect of their own.
	Round  int `cbor:"3,keyasint,omitempty"`
	Run    int `cbor:"4,keyasint,omitempty"`
	Serial int `cbor:"5,keyasint,omitempty"`
	// Retries counts further tries within this round.
	Retries int `cbor:"6,keyasint,omitempty"`

	Input  Data   `cbor:"7,keyasint,omitempty"`
	Output Data   `cbor:"8,keyasint,omitempty"`
	Reason string `cbor:"9,keyasint,omitempty"`
	Order  int    `cbor:"10,keyasint,omitempty"`
	Doom   doom   `cbor:"11,keyasint,omitempty"`
	Undone bool   `cbor:"12,keyasint,omitempty"`
	Stuck  bool   `cbor:"13,keyasint,omitempty"`

	Began    codec.Time `cbor:"14,keyasint,omitempty"`
	Ended    codec.Time `cbor:"15,keyasint,omitempty"`
	Wake     codec.Time `cbor:"16,keyasint,omitempty"`
	Deadline codec.Time `cbor:"17,keyasint,omitempty"`
	Trouble  Trouble    `cbor:"18,keyasint,omitzero"`

	// Since is when its Waits began.
	Since  codec.Time    `cbor:"26,keyasint,omitempty"`
	Waits  []Wait        `cbor:"19,keyasint,omitempty"`
	Talk   *Conversation `cbor:"20,keyasint,omitempty"`
	Choice *Choice       `cbor:"21,keyasint,omitempty"`
	// Outline is a gateway's account of the part that it was handed, as a [Node].
	Outline Data `cbor:"22,keyasint,omitempty"`

	// Question is for a person, who as Holder may keep a Draft.
	Question string `cbor:"23,keyasint,omitempty"`
	Holder   string `cbor:"24,keyasint,omitempty"`
	Draft    Data   `cbor:"25,keyasint,omitempty"`
}

func (t *Task) ended() bool { return t.State != "" && t.State != plan.Executing }

func (t *Task) reached(state plan.State) bool {
	return t.State == state || state == plan.Executing && t.State != "" || state == plan.Failed && t.State == plan.TimedOut
}

// size is about the bytes of data that a scope holds.
func (s *Scope) size() int {
	n := len(s.Input) + len(s.Output)
	for i := range s.Tasks {
		t := &s.Tasks[i]
		n += len(t.Input) + len(t.Output) + len(t.Outline) + len(t.Draft) + len(t.Question) + len(t.Holder)
		if t.Talk != nil {
			n += len(t.Talk.ID) + 256
		}
		if t.Choice != nil {
			n += t.Choice.size()
		}
		for _, w := range t.Waits {
			n += w.size()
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

// fits says why a scope has no room for more data.
func (s *Scope) fits(more int) error {
	if more > MaxValue {
		return fmt.Errorf("a value has %d bytes, and the limit is %d: let a handler make it, whose output then goes by reference", more, MaxValue)
	}
	if more > 0 && s.size()+more > maxScopeData {
		return fmt.Errorf("the tasks of one block hold more than %d bytes: spread them over compound tasks", maxScopeData)
	}
	return nil
}

// AtRest reports whether an instance's entry shows it ended or stuck.
func AtRest(entry machine.Entry) bool {
	if entry.Closed {
		return true
	}
	scope, err := codec.Decode[struct {
		Stuck bool `cbor:"12,keyasint"`
	}](entry.Value)
	return err != nil || scope.Stuck
}
