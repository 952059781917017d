package plan

import (
	"cmp"
	"strings"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// analyse fills in what follows from a block's gates, such as its loops, and reports what can never work.
func (c *compiler) analyse(b *Block) {
	all := reachable(b, 0, 0)
	for _, t := range b.Tasks {
		// A task in t's gate that can only run after t is the end of a loop.
		if all.Has(t.Index) {
			t.Back = needs(t.When) & all &^ reachable(b, Only(t.Index), 0)
		}
	}
	for _, t := range b.Tasks {
		after := b.After(Only(t.Index))
		if after.Has(t.Index) && all.Has(t.Index) {
			c.add(t.Line, "the loop through %s can be entered at several tasks: give it one first task", t.Name)
		}
		if t.Back != 0 {
			t.Loop = after | Only(t.Index)
		}
	}
	c.findUnreachable(b)
	c.warnOfRaces(b)
	for _, t := range b.Tasks {
		inputs := t.Reads | t.Loop
		for inLoop := range t.Loop.All {
			inputs |= needs(b.Tasks[inLoop].When)
		}
		for other := range inputs.All {
			b.Tasks[other].Readers |= Only(t.Index)
		}
		c.noteCaught(b, t.When)
		c.noteCaught(b, t.Cancel)
	}
	c.noteCaught(b, b.Done)
	c.noteCaught(b, b.Fail)
	for _, t := range b.Tasks {
		interruptible := t.Cancel != nil || t.Timeout != nil && (t.Caught || t.Retries > 0)
		if !interruptible || t.isConversation() {
			continue
		}
		if inner := conversationWithoutUndo(t.Body, map[*Block]bool{}); inner != nil {
			c.add(t.Line, "%s could time out or be cancelled although the conversation of %s succeeds, "+
				"and the parties would disagree: put the limit on that task, or give it undo in a transaction",
				t.Name, inner.Name)
		}
	}
}

func (t *Task) isConversation() bool { return t.Kind == Send || t.Kind == Answer }

// conversationWithoutUndo finds a conversation inside a block that has no undo, either of its own or on a task around it.
func conversationWithoutUndo(b *Block, seen map[*Block]bool) (found *Task) {
	if b == nil || seen[b] {
		return nil
	}
	seen[b] = true
	for _, t := range b.Tasks {
		if t.Undo == "" && t.isConversation() {
			return cmp.Or(found, t)
		} else if t.Undo == "" {
			found = cmp.Or(found, conversationWithoutUndo(t.Body, seen))
		}
	}
	return found
}

// noteCaught marks the tasks whose failure or timeout a gate names.
func (c *compiler) noteCaught(b *Block, g *Gate) {
	for leaf := range g.Leaves {
		if leaf.State != Failed && leaf.State != TimedOut {
			continue
		}
		t := b.Tasks[leaf.Task]
		t.Caught = true
		if leaf.State == TimedOut {
			t.TimeoutCaught = true
			if t.Kind == Each {
				c.add(leaf.line, "only the items of %s can time out: use %[1]s.failed", t.Name)
			} else if t.Timeout == nil {
				c.add(leaf.line, "%s has no timeout, so it never times out: give it one, or use %[1]s.failed", t.Name)
			}
		}
	}
}

// needs returns the tasks that a gate names.
func needs(g *Gate) (tasks TaskSet) {
	for leaf := range g.Leaves {
		tasks |= leaf.Tasks
	}
	return tasks
}

// assumptions are the most permissive Facts: the tasks in ran have reached every state, and every condition holds.
// The exception is that those tasks which are also in done have not failed.
type assumptions struct {
	block     *Block
	ran, done TaskSet
}

func (a assumptions) Reached(task int, state State) bool {
	return a.ran.Has(task) && (!a.done.Has(task) || state == Done || state == Executing)
}

// Holds is false only for a condition that the states of the tasks in done rule out, such as !ship.done.
func (a assumptions) Holds(condition *expr.Expr) bool {
	if a.done == 0 || !isCheap(condition) {
		return true
	}
	vars := map[string]expr.Value{} // reading anything else is an error
	for task := range a.done.All {
		states := map[string]expr.Value{}
		for field, state := range States {
			states[field] = expr.Bool(a.Reached(task, state))
		}
		vars[a.block.Tasks[task].Name] = expr.Object(states)
	}
	holds, err := condition.Holds(func(name string) expr.Value { return vars[name] })
	return holds || err != nil
}

// closure adds tasks to a set, which starts empty, until joins holds for no further one.
func closure(b *Block, joins func(t *Task, found TaskSet) bool) (found TaskSet) {
	for before := ^found; before != found; {
		before = found
		for _, t := range b.Tasks {
			if joins(t, found) {
				found |= Only(t.Index)
			}
		}
	}
	return found
}

// reachable returns the tasks that can run if those in without never do, and those in done do not fail.
func reachable(b *Block, without, done TaskSet) TaskSet {
	return closure(b, func(t *Task, found TaskSet) bool {
		_, open := t.When.Open(assumptions{b, found, done}, 0)
		return open && !without.Has(t.Index)
	})
}

// After returns the tasks that come after some others, within one round of a loop.
func (b *Block) After(first TaskSet) TaskSet {
	return closure(b, func(t *Task, found TaskSet) bool { return needs(t.When)&^t.Back&(found|first) != 0 })
}

// A past has the tasks that must be done, and those that must have failed, before a gate is open.
type past struct{ done, failed TaskSet }

func (c *compiler) findUnreachable(b *Block) {
	pasts := map[int]past{}
	// A further alternative can only shrink a past, so this terminates.
	for changed := true; changed; {
		changed = false
		for _, t := range b.Tasks {
			old, known := pasts[t.Index]
			if p, possible := t.When.past(pasts, t.Back); possible && (!known || p != old) {
				pasts[t.Index], changed = p, true
			}
		}
	}
	for _, t := range b.Tasks {
		if _, ok := pasts[t.Index]; !ok {
			c.add(t.When.line, "task %s is unreachable: its gate (%s) can never open", t.Name, t.When.Source)
		}
	}
	if b.Done != nil && len(pasts) == len(b.Tasks) {
		if _, possible := b.Done.past(pasts, 0); !possible {
			c.add(b.Done.line, "%s can never be done: the gate (%s) can never open", b.Name, b.Done.Source)
		}
	}
}

// past combines the pasts of the tasks that the gate names. It ignores alternatives through back, which only repeat a loop.
func (g *Gate) past(pasts map[int]past, back TaskSet) (p past, possible bool) {
	if g.Any != nil {
		p = past{^TaskSet(0), ^TaskSet(0)}
		for _, part := range g.Any {
			if one, ok := part.past(pasts, back); ok {
				p, possible = past{p.done & one.done, p.failed & one.failed}, true
			}
		}
		return p, possible
	}
	if g.Tasks&back != 0 {
		return p, false
	}
	if g.Condition != nil && len(g.Condition.Reads) == 0 && isCheap(g.Condition) {
		holds, _ := g.Condition.Holds(nil)
		return p, holds
	}
	possible = true
	require := func(one past, ok bool) { p, possible = past{p.done | one.done, p.failed | one.failed}, possible && ok }
	for _, part := range g.All {
		require(part.past(pasts, back))
	}
	for task := range g.Tasks.All {
		one, ok := pasts[task]
		require(one, ok)
	}
	switch g.State {
	case Done:
		p.done |= g.Tasks
	case Failed, TimedOut:
		p.failed |= g.Tasks
	case Executing:
	}
	return p, possible && p.done&p.failed == 0
}

// isCheap reports whether the analysis may evaluate a condition, which it does many times. A function call may take long.
func isCheap(condition *expr.Expr) bool { return !strings.Contains(condition.Source, "(") }
