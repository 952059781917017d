package plan

import (
	"slices"
	"strings"
)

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

// warnOfSharedIDs finds the ids that two counterparts would share. Each of them picks the ids of the instances that it
// starts, so an id that follows from that alone is not unique at a third party, or among this party's objects.
func (c *compiler) warnOfSharedIDs(d *Definition) {
	if d.Start == nil || d.Start.Answer == nil || d.Start.Answer.Party.Constant() != "" {
		return
	}
	const shared = `two counterparts that use one id would share %s: add %s: '=sender + "/" + id'`
	onlyID := func(v *Value) bool { return v.reads("id") && !v.reads("sender") }
	agreement := func(b *Block, line int) {
		if b != nil && b.Parties != nil && !b.Parties.reads("sender") && (b.Scope == nil || b.Scope.Constant() != "") {
			c.warn(line, `two counterparts that use one id would share the agreement of %s: add scope: '="%[1]s/" + sender'`,
				b.Name)
		}
	}
	c.file = d.Start.Answer.File
	agreement(d.Root, 1)
	for _, t := range d.Tasks {
		c.file = t.File
		agreement(t.Body, t.Line)
		switch {
		case t.isConversation() && t.Party.Constant() != "" && (t.ID == nil || onlyID(t.ID)):
			c.warn(t.Line, shared, "the conversation of "+t.Name+" with "+t.Party.Constant(), "id")
		case t.Kind == Write && onlyID(t.ID) && !t.Type.reads("sender"):
			c.warn(t.Line, shared, "the object that "+t.Name+" writes", "id")
		}
	}
}
