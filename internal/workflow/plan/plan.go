// Package plan turns a process definition, in YAML or WIDL, into the checked model that the engine runs.
// docs/language.md is the language's reference.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/pip"
)

const (
	// MaxTasks bounds the tasks of one block, so that a [TaskSet] fits 64 bits and the block's state fits one commit.
	MaxTasks = 64
	// MaxSelectors bounds the events of one wait, so that their state fits one commit.
	MaxSelectors = 8
	// MaxBytes bounds a definition with the files that it calls, which are stored as one entry.
	MaxBytes = 128 << 10
	// MaxWait bounds every timeout and sleep. A longer one most likely has the wrong unit.
	MaxWait = 10 * 366 * 24 * time.Hour
)

// A Definition is one version of a process, with the processes that it calls. It never changes.
type Definition struct {
	Name   string
	Digest string
	Files  []File
	Root   *Block
	Start  *Start // nil if only a command starts it
	// Warnings point out what is valid, but probably not what the author means.
	Warnings ErrorList

	// Blocks are by path. Tasks has those of all blocks, in order of file, line and name.
	Blocks map[string]*Block
	Tasks  []*Task
	// Answers has the tasks that answer a request under the instance's own id, always in the same order.
	Answers []*Task
}

// PIPs lists the PIPs of a definition's conversations, sorted.
func (d *Definition) PIPs() (codes []pip.Code) {
	for _, t := range d.Tasks {
		if t.PIP != "" {
			codes = append(codes, t.PIP)
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// Handlers lists the handlers that a definition names, sorted.
func (d *Definition) Handlers() (names []string) {
	for _, t := range d.Tasks {
		names = append(append(names, t.Handlers...), t.Undo, t.Commit)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// A Start says what starts instances automatically: each matching Event, or each request for the task Answer.
type Start struct {
	Event  *Selector
	ID     *Value // of the instance that an event starts
	Answer *Task
}

// A Transaction says how a block commits.
type Transaction string

// The transactions. Without one, a block that fails undoes nothing, unless an enclosing block has one.
const (
	Saga     Transaction = "saga"
	TwoPhase Transaction = "two-phase"
)

// A Block is a list of tasks whose gates can name each other: a process, or the inside of a compound task.
type Block struct {
	// Path identifies the block in its definition. Instances store it, so its form must not change.
	Path  string
	Name  string
	Tasks []*Task
	// Process marks the outermost block of a file. Expressions inside it see no task outside it.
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
	// Incidents says whether a fault of the definition or its data waits for a repair. Nil leaves that to the caller's block.
	Incidents *bool
	// Terms is a hash of how it commits, which cannot change once it has begun.
	Terms Form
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

// HasSites reports whether one of its tasks must run at a given party.
func (b *Block) HasSites() bool {
	return slices.ContainsFunc(b.Tasks, func(t *Task) bool { return t.Site != "" })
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

	// Site is the party that must run it, whoever starts the instance.
	Site agreement.Party

	When, Cancel      *Gate
	At, With, Timeout *Value
	Returns           *expr.Type
	Retries           int
	RetryAfter        time.Duration
	// Backoff is each further pause in per cent of the one before, or zero. MaxPause bounds it.
	Backoff  int
	MaxPause time.Duration
	// Form is a hash of its own keys, without those of the block inside it.
	Form Form

	// Handlers are those of a call, which run one after another in one place.
	Handlers     []string
	Undo, Commit string
	// Value depends on Kind: the value to set or write, the question, the time to sleep, the list, the document or the pattern.
	Value *Value
	Max   time.Duration // of a sleep
	Width *Value        // of each
	Role  *Value        // of the people whom it asks

	Selectors []Selector
	AnyOne    bool       // one of the Selectors is enough
	Data      *expr.Type // that its events must have

	PIP     pip.Code
	Party   *Value // the other party of a conversation, or a gateway
	ID      *Value // of a conversation or an object
	Type    *Value // of an object
	Notify  *Value
	Perform *Value // the time to perform

	Body *Block

	// Back has the later tasks that can start this one again. Loop has the tasks that are then reset for the new round.
	Back, Loop TaskSet
	// Readers has the tasks that depend on this one's state, so that their sites must be sent its changes.
	Readers TaskSet
	// Caught and TimeoutCaught mean that a gate names its failure, or its timeout.
	Caught, TimeoutCaught bool

	// Reads has the tasks that its gates and expressions name.
	Reads TaskSet
}

// Pause returns how long the task waits before a retry. The first retry has the number 1.
func (t *Task) Pause(retry int) time.Duration {
	pause, limit := t.RetryAfter, cmp.Or(t.MaxPause, MaxWait)
	for ; t.Backoff > 0 && retry > 1 && pause < limit; retry-- {
		if pause/100 > limit/time.Duration(t.Backoff) {
			return limit
		}
		pause = pause / 100 * time.Duration(t.Backoff)
	}
	return min(pause, limit)
}

// AwaitsResult reports whether the task is a wait for the end of an agreement or a conversation.
func (t *Task) AwaitsResult() bool {
	return slices.ContainsFunc(t.Selectors, func(s Selector) bool { return s.Type == "result" || s.Type == "conversation" })
}

// DependsOnResult reports whether another party has a say in the task's end, or in that of a task inside it.
func (t *Task) DependsOnResult() bool { return t.dependsOnResult(map[*Block]bool{}) }

func (t *Task) dependsOnResult(seen map[*Block]bool) bool {
	switch {
	case t.isConversation() || t.AwaitsResult() || t.Kind == Pattern && t.Party != nil:
		return true
	case t.Body == nil || seen[t.Body]:
		return false
	}
	seen[t.Body] = true
	return t.Body.Parties != nil ||
		slices.ContainsFunc(t.Body.Tasks, func(inner *Task) bool { return inner.dependsOnResult(seen) })
}

// A Selector picks events. Key and Source may be nil.
type Selector struct {
	Type        string
	Key, Source *Value
	If          *expr.Expr
}

// A TaskSet holds some of one block's tasks, by index.
type TaskSet uint64

// Only is the set of one task.
func Only(task int) TaskSet { return 1 << task }

// Has reports whether the task is in g.
func (g TaskSet) Has(task int) bool { return g&Only(task) != 0 }

// All yields the tasks in order.
func (g TaskSet) All(yield func(task int) bool) {
	for task := 0; g>>task != 0 && task < MaxTasks; task++ {
		if g.Has(task) && !yield(task) {
			return
		}
	}
}
