package plan

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// A State is what a gate can wait for a task to reach.
type State string

// The states. A task that has timed out has failed too.
const (
	Executing State = "executing"
	Done      State = "done"
	Failed    State = "failed"
	TimedOut  State = "timed_out"
)

// States has every name by which an expression can ask for a state.
var States = map[string]State{
	"executing": Executing, "done": Done, "failed": Failed, "timed_out": TimedOut,
	"prepared": Done, "committed": Done, "aborted": Failed,
}

// A Gate is an AND/OR tree. A leaf is a task's state, or a condition. The zero value is open.
type Gate struct {
	All, Any []*Gate

	Task  int
	State State
	// Condition counts only once all of the Tasks that it reads have ended, so that an open gate stays open.
	Condition *expr.Expr
	Tasks     TaskSet

	Source string
	line   int
}

// Facts answer a gate's questions about the tasks of its block.
type Facts interface {
	Reached(task int, state State) bool
	Holds(condition *expr.Expr) bool
}

// A Cause is the tasks that have opened a gate. Failures are those that did it by failing.
type Cause struct{ Tasks, Failures TaskSet }

func (c Cause) and(o Cause) Cause { return Cause{c.Tasks | o.Tasks, c.Failures | o.Failures} }

// Open reports whether the gate is open, and why. If an open alternative involves a task in prefer, the cause
// leaves out the alternatives that do not.
func (g *Gate) Open(f Facts, prefer TaskSet) (cause Cause, open bool) {
	switch {
	case g.Any != nil:
		var preferred Cause
		for _, part := range g.Any {
			if c, ok := part.Open(f, prefer); ok && c.Tasks&prefer != 0 {
				preferred, open = preferred.and(c), true
			} else if ok {
				cause, open = cause.and(c), true
			}
		}
		if preferred.Tasks != 0 {
			cause = preferred
		}
		return cause, open
	case g.Condition != nil:
		for task := range g.Tasks.All {
			if !f.Reached(task, Done) && !f.Reached(task, Failed) {
				return cause, false
			}
		}
		return Cause{Tasks: g.Tasks}, f.Holds(g.Condition)
	case g.State == Failed || g.State == TimedOut:
		return Cause{g.Tasks, g.Tasks}, f.Reached(g.Task, g.State)
	case g.State != "":
		return Cause{Tasks: g.Tasks}, f.Reached(g.Task, g.State)
	}
	for _, part := range g.All {
		c, ok := part.Open(f, prefer)
		if !ok {
			return cause, false
		}
		cause = cause.and(c)
	}
	return cause, true
}

// Leaves yields the states and conditions of a gate, which may be nil.
func (g *Gate) Leaves(yield func(*Gate) bool) { g.leaves(yield) }

func (g *Gate) leaves(yield func(*Gate) bool) bool {
	if g == nil {
		return true
	}
	if g.State != "" || g.Condition != nil {
		return yield(g)
	}
	return !slices.ContainsFunc(slices.Concat(g.All, g.Any), func(part *Gate) bool { return !part.leaves(yield) })
}

// gate compiles a gate over the tasks of a scope. It returns nil for an absent one.
func (c *compiler) gate(n *yaml.Node, in *scope) *Gate {
	if n == nil {
		return nil
	}
	written := c.text(n)
	source := strings.TrimPrefix(written, "=")
	if written == "" || c.namesMisnamed(source) {
		return &Gate{}
	}
	logic, err := expr.Split(source)
	if err != nil {
		c.check(n, err)
		return &Gate{}
	}
	g := c.logic(n, logic, in)
	g.Source, g.line = strings.Join(strings.Fields(source), " "), n.Line
	return g
}

func (c *compiler) logic(n *yaml.Node, l expr.Logic, in *scope) *Gate {
	g := &Gate{line: n.Line}
	for _, part := range l.All {
		g.All = append(g.All, c.logic(n, part, in))
	}
	for _, part := range l.Any {
		g.Any = append(g.Any, c.logic(n, part, in))
	}
	if l.Source == "" || l.Source == "start" {
		return g
	}
	switch state, t := States[l.Field], in.block.Task(l.Name); {
	case state != "" && t != nil:
		g.Task, g.State, g.Tasks, g.Source = t.Index, state, Only(t.Index), l.Source
		in.noteRead(l.Name)
	case state != "" && in.vars[l.Name] != nil && in.outer.isTask(l.Name):
		c.errorf(n, "%s is outside this compound task, whose tasks wait only for each other: "+
			"put the gate on the compound task", l.Name)
	default:
		g.Condition = c.condition(n, l.Source, in)
	}
	if g.Condition != nil {
		g.Source = g.Condition.Source
		for _, t := range in.block.Tasks {
			if slices.Contains(g.Condition.Reads, t.Name) {
				g.Tasks |= Only(t.Index)
			}
		}
	}
	return g
}
