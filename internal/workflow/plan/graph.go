package plan

import (
	"cmp"
	"slices"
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
		after := following(b, t)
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
		inputs := t.reads | t.Loop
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

// following returns the tasks that come after first, within one round of a loop.
func following(b *Block, first *Task) TaskSet {
	return closure(b, func(t *Task, found TaskSet) bool { return needs(t.When)&^t.Back&(found|Only(first.Index)) != 0 })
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

// warnOfRaces finds the tasks that can still be done after a rival has opened their cancel gate, where the definition
// does not allow for that.
func (c *compiler) warnOfRaces(b *Block) {
	for _, t := range b.Tasks {
		for leaf := range t.Cancel.Leaves {
			for index := range leaf.Tasks.All {
				if rival := b.Tasks[index]; outlastsCancel(t, rival) && !waitsFor(b, t, rival) && !waitsFor(b, rival, t) {
					c.warnOfRace(b, t, rival, leaf.State)
				}
			}
		}
	}
}

func (c *compiler) warnOfRace(b *Block, t, rival *Task, state State) {
	const race = "%s can still be done after %s has opened its cancel gate, since another party has a say in its end: "
	for _, next := range b.Tasks {
		if next != t && follows(next, rival, state) && !waitsFor(b, next, t) {
			c.warn(t.Cancel.line, race+"add && %[1]s.failed to the gate of %[3]s", t.Name, rival.Name, next.Name)
			return
		}
	}
	if needs(rival.Cancel).Has(t.Index) && !joins(b, t, rival) {
		c.warn(t.Cancel.line, race+"add a task for %[1]s.done && %[2]s.done", t.Name, rival.Name)
	}
}

// joins reports whether some task waits for both of two tasks, and can begin when both are done.
func joins(b *Block, t, rival *Task) bool {
	both := Only(t.Index) | Only(rival.Index)
	open := reachable(b, 0, both)
	return slices.ContainsFunc(b.Tasks, func(next *Task) bool {
		return (open &^ both).Has(next.Index) && waitsFor(b, next, t) && waitsFor(b, next, rival)
	})
}

// outlastsCancel reports whether a task can be done although its rival has cancelled it, and has no undo for that case.
func outlastsCancel(t, rival *Task) bool {
	agreed := t.isConversation() || t.Kind == Pattern && t.Party != nil || t.Body != nil && t.Body.Parties != nil
	return agreed && t.Undo == "" || t.Site != rival.Site
}

// waitsFor reports whether a task cannot begin before another has run.
func waitsFor(b *Block, t, earlier *Task) bool {
	return !reachable(b, Only(earlier.Index), 0).Has(t.Index)
}

// follows reports whether t's gate may open when earlier reaches a state. An empty state stands for any.
func follows(t, earlier *Task, state State) bool {
	failure := func(s State) bool { return s == Failed || s == TimedOut }
	for leaf := range t.When.Leaves {
		if leaf.Tasks.Has(earlier.Index) && (state == "" || failure(leaf.State) == failure(state)) {
			return true
		}
	}
	return false
}

// warnOfOthersEvents finds the waits that a third party could end by using the instance's id. That is likely where other
// parties start the process, since each of them picks its own ids.
func (c *compiler) warnOfOthersEvents(d *Definition) {
	if d.Start == nil {
		return
	}
	remedy, resultRemedy := "name the party under source", "test event.data.parties under if"
	if d.Start.Answer != nil {
		remedy = "add source: =sender, or name another party there"
	}
	for _, t := range d.Tasks {
		c.file = t.File
		for _, s := range t.Selectors {
			switch {
			case s.Type == "conversation" && s.Source == nil && !s.tests("source", "initiator", "responder"):
				c.warn(t.Line, "%s can be woken by any party's conversation with the same id: %s", t.Name, remedy)
			case s.Type == "result" && !s.tests("parties", "data.key"):
				c.warn(t.Line, "%s can be woken by any party's agreement with the same id: %s", t.Name, resultRemedy)
			}
		}
	}
}

// tests reports whether the selector's condition names one of these fields.
func (s Selector) tests(fields ...string) bool {
	return s.If != nil && slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(s.If.Source, "."+field) })
}
