// Package plan turns a process definition, in YAML or WIDL, into the checked model that the engine runs.
// docs/processes.md is the language's reference.
package plan

import (
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/pip"
)

const (
	// MaxTasks bounds the tasks of one block, so that a set of them is one word, and their entries fit one commit.
	MaxTasks = 64
	// MaxSelectors bounds the events of one wait, for the commit's sake too.
	MaxSelectors = 8
	// MaxBytes bounds a definition with the files that it calls, which are stored as one entry.
	MaxBytes = 128 << 10
	// MaxWait bounds every timeout and sleep. More is most likely a slip of the unit.
	MaxWait = 10 * 366 * 24 * time.Hour
)

// A Definition is one version of a process, with the processes that it calls. It never changes.
type Definition struct {
	Name   string
	Digest string
	Files  []File
	Root   *Block
	Start  *Start // nil if only a command starts it
	// Warnings are about what runs, but probably not as its author means.
	Warnings Mistakes

	blocks  map[string]*Block
	answers []*Task
}

// Block returns the block with a path, or nil.
func (d *Definition) Block(path string) *Block { return d.blocks[path] }

// Answers lists the tasks that answer a request under the instance's own id, always in the same order.
func (d *Definition) Answers() []*Task { return d.answers }

// A Start is the event-based process adapter. It has Event, or else the task whose document starts the process.
type Start struct {
	Event  *Selector
	ID     *Value
	Answer *Task
}

// A Transaction says how a block commits.
type Transaction string

// The transactions. A block with none keeps what its tasks have done, unless a transaction encloses it.
const (
	Saga     Transaction = "saga"
	TwoPhase Transaction = "two-phase"
)

// A Block is a list of tasks that know each other: a process, or the inside of a compound task.
type Block struct {
	// Path is stored with each instance.
	Path  string
	Name  string
	Tasks []*Task
	// Process is set for a file's own block, beyond which no expression sees.
	Process        bool
	Input, Returns *expr.Type
	Timeout        *Value

	Done, Fail  *Gate
	Output      *Value
	Accept      *expr.Expr // of an answer
	Transaction Transaction
	Parties     *Value
	Scope       *Value
	// Refusal is what other parties are told if the block, or one inside it, fails.
	Refusal *Value
}

// Task returns the task with a name, or nil.
func (b *Block) Task(name string) *Task {
	for _, t := range b.Tasks {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// A Kind says what a task does. It is the key that the definition gives it.
type Kind string

// The kinds.
const (
	Call    Kind = "call"
	Set     Kind = "set"
	Ask     Kind = "ask"
	Sleep   Kind = "sleep"
	Wait    Kind = "wait"
	Send    Kind = "send"
	Answer  Kind = "answer"
	Read    Kind = "read"
	Write   Kind = "write"
	Tasks   Kind = "tasks"
	Process Kind = "process"
	Pattern Kind = "pattern"
	Each    Kind = "each"
)

// A Task is one step of a block.
type Task struct {
	Name  string
	Index int
	Kind  Kind
	File  string
	Line  int

	// Site is where it must run, whoever starts the instance.
	Site agreement.Party

	When, Cancel      *Gate
	At, With, Timeout *Value
	Returns           *expr.Type
	Retries           int
	RetryAfter        time.Duration

	// Handlers are those of a call, which run one after another in one place.
	Handlers     []string
	Undo, Commit string
	// Value is what is set, asked, slept, gone through, sent or written, or the pattern's name.
	Value *Value
	Max   time.Duration // of a sleep
	Width *Value        // of each

	Selectors []Selector
	AnyOne    bool // one of the Selectors is enough

	PIP     pip.Code
	Party   *Value // the other one of a conversation, or a gateway
	ID      *Value // of a conversation or an object
	Type    *Value // of an object
	Notify  *Value
	Perform *Value

	Body *Block

	// Back has the tasks that start this one again, and Loop all that begin anew then.
	Back, Loop Group
	// Readers has the tasks whose site must learn of this one's state.
	Readers Group
	// Caught and TimeoutCaught mean that a gate names its failure, or its timeout.
	Caught, TimeoutCaught bool

	reads Group
}

// A Selector picks events. Key and Source may be nil.
type Selector struct {
	Type        string
	Key, Source *Value
	If          *expr.Expr
}

// A Group is a set of one block's tasks.
type Group uint64

// Only is the group of one task.
func Only(task int) Group { return 1 << task }

// Has reports whether the task is in g.
func (g Group) Has(task int) bool { return g&Only(task) != 0 }
