package plan

import (
	"strings"

	"github.com/synservice/synservice/internal/workflow/expr"
)

// analyse finds a block's loops, and the tasks that can never run.
func (c *compiler) analyse(b *Block) {
	all := reachable(b, 0)
	for _, t := range b.Tasks {
		// What cannot run before t has run, and yet opens t's gate, leads back.
		if all.Has(t.Index) {
			t.Back = needs(t.When) & all &^ reachable(b, Only(t.Index))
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
		heard := t.reads | t.Loop
		for member := range t.Loop.All {
			heard |= needs(b.Tasks[member].When)
		}
		for other := range heard.All {
			b.Tasks[other].Readers |= Only(t.Index)
		}
		c.noteCaught(b, t.When)
		c.noteCaught(b, t.Cancel)
	}
	c.noteCaught(b, b.Done)
	c.noteCaught(b, b.Fail)
	for _, t := range b.Tasks {
		if t.Kind == Send || t.Kind == Answer || t.Cancel == nil && (t.Timeout == nil || !t.Caught && t.Retries == 0) {
			continue
		}
		if inner := unguarded(t.Body, map[*Block]bool{}); inner != nil {
			c.add(t.Line, "%s could time out or be cancelled although the conversation of %s succeeds, and the parties would part ways: "+
				"put the limit on that task, or give it undo in a transaction", t.Name, inner.Name)
		}
	}
}

// unguarded finds a conversation inside a block whose success nothing takes back.
func unguarded(b *Block, seen map[*Block]bool) *Task {
	if b == nil || seen[b] {
		return nil
	}
	seen[b] = true
	for _, t := range b.Tasks {
		if t.Undo != "" {
			continue
		} else if t.Kind == Send || t.Kind == Answer {
			return t
		} else if inner := unguarded(t.Body, seen); inner != nil {
			return inner
		}
	}
	return nil
}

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

func needs(g *Gate) (tasks Group) {
	for leaf := range g.Leaves {
		tasks |= leaf.Tasks
	}
	return tasks
}

// anyEnd has some tasks reach every state, and every condition hold.
type anyEnd Group

func (a anyEnd) Reached(task int, _ State) bool { return Group(a).Has(task) }
func (anyEnd) Holds(*expr.Expr) bool            { return true }

func reachable(b *Block, without Group) Group {
	return reachableUnder(b, without, func(found Group) Facts { return anyEnd(found) })
}

// reachableUnder is reachable for other facts about the tasks that are found to run.
func reachableUnder(b *Block, without Group, facts func(found Group) Facts) (found Group) {
	for before := ^found; before != found; {
		before = found
		for _, t := range b.Tasks {
			if _, open := t.When.Open(facts(found), 0); open && !without.Has(t.Index) {
				found |= Only(t.Index)
			}
		}
	}
	return found
}

// following is all that comes after a task within one iteration.
func following(b *Block, first *Task) (found Group) {
	for before := ^found; before != found; {
		before = found
		for _, t := range b.Tasks {
			if needs(t.When)&^t.Back&(found|Only(first.Index)) != 0 {
				found |= Only(t.Index)
			}
		}
	}
	return found
}

// A past is what must have happened before a gate is open.
type past struct{ done, failed Group }

func (c *compiler) findUnreachable(b *Block) {
	pasts := map[int]past{}
	// A further alternative can only shorten a past, so this comes to rest.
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

func (g *Gate) past(pasts map[int]past, back Group) (p past, possible bool) {
	if g.Any != nil {
		p = past{^Group(0), ^Group(0)}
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
	// A call may take long, and this runs many times.
	if g.Condition != nil && len(g.Condition.Reads) == 0 && !strings.Contains(g.Condition.Source, "(") {
		holds, _ := g.Condition.Holds(nil)
		return p, holds
	}
	for _, part := range g.All {
		one, ok := part.past(pasts, back)
		if !ok {
			return p, false
		}
		p = past{p.done | one.done, p.failed | one.failed}
	}
	for task := range g.Tasks.All {
		one, ok := pasts[task]
		if !ok {
			return p, false
		}
		p = past{p.done | one.done, p.failed | one.failed}
	}
	switch g.State {
	case Done:
		p.done |= g.Tasks
	case Failed, TimedOut:
		p.failed |= g.Tasks
	case Executing:
	}
	return p, p.done&p.failed == 0
}
