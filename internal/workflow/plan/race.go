package plan

import "slices"

// warnOfRaces finds the cancel gates that may come too late, where the definition goes on as if they could not.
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
	joins := func(next *Task) bool {
		return next != t && next != rival && waitsFor(b, next, t) && waitsFor(b, next, rival)
	}
	if needs(rival.Cancel).Has(t.Index) && !slices.ContainsFunc(b.Tasks, joins) {
		c.warn(t.Cancel.line, race+"add a task for %[1]s.done && %[2]s.done", t.Name, rival.Name)
	}
}

// outlastsCancel reports whether a task can be done although its rival has cancelled it, with nothing to take that back.
func outlastsCancel(t, rival *Task) bool {
	agreed := t.Kind == Send || t.Kind == Answer || t.Kind == Pattern && t.Party != nil || t.Body != nil && t.Body.Parties != nil
	return agreed && t.Undo == "" || t.Site != rival.Site
}

// waitsFor reports whether a task cannot begin before another has run.
func waitsFor(b *Block, t, earlier *Task) bool {
	return !reachable(b, Only(earlier.Index)).Has(t.Index)
}

// follows reports whether a task's gate names another task, other than by the opposite of a state.
func follows(t, earlier *Task, state State) bool {
	failure := func(s State) bool { return s == Failed || s == TimedOut }
	for leaf := range t.When.Leaves {
		if leaf.Tasks.Has(earlier.Index) && (state == "" || failure(leaf.State) == failure(state)) {
			return true
		}
	}
	return false
}
