package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// This file says in words what a scope or a task waits for.

func (t Trouble) String() string {
	if t.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" (fault %d: %s)", t.Count, text.Line(t.Last))
}

// hindrance tells a call that nothing can take from one that is under way.
func (f *Frame) hindrance(trouble Trouble, handlers ...string) string {
	absent := f.reader.Absent
	if absent == nil || !absent(f.Ref(), handlers...) {
		return trouble.String()
	}
	if i := slices.IndexFunc(handlers, func(handler string) bool { return absent(f.Ref(), handler) }); i >= 0 {
		return fmt.Sprintf("%s (no running program or worker has %s)", trouble, handlers[i])
	}
	return fmt.Sprintf("%s (no one program or worker has them all)", trouble)
}

// awaiting is what the scope itself waits for, or "" if that is its tasks.
func (f *Frame) awaiting() string {
	switch handler := f.settlingHandler(); {
	case handler != "" && f.undoes(f.Settling):
		return fmt.Sprintf("handler %s, to undo %s%s", handler, f.block.Tasks[f.Settling.Task].Name, f.hindrance(f.Trouble, handler))
	case handler != "":
		return fmt.Sprintf("handler %s, to commit %s%s", handler, f.block.Tasks[f.Settling.Task].Name, f.hindrance(f.Trouble, handler))
	case f.Settling != nil && f.Settling.Child != "":
		key := f.Key
		key.Name += f.Settling.Child
		if child := f.reader.Frame(key); child != nil {
			return child.awaiting()
		}
	case f.Phase == running && f.Sites != nil && f.Sites.Failure != "":
		return fmt.Sprintf("%s to end it, since %s", f.home(), f.Sites.Failure)
	case f.Phase == admitting:
		return "a program of this party that has its configuration, to admit it"
	case f.Phase == taking:
		return "the result of the hand-over" + f.reader.errandTrouble(f.Part.Wait).String()
	case f.Phase == voting && f.Vote.Talk != nil:
		return "the result of its conversation" + f.reader.errandTrouble(f.Vote.Wait).String()
	case f.Phase == voting:
		return fmt.Sprintf("the result of agreement %s among %s, who must all use that scope%s", f.Vote.Scope, text.Join(f.Vote.Parties, ", "), f.reader.errandTrouble(f.Vote.Wait))
	case f.Sites != nil && !f.follows() && (f.Phase == committing || f.Phase == aborting):
		return "sites " + text.Join(f.openSites(), ", ") + " to finish"
	case f.Phase != running:
	case f.List != nil && f.ownJob().work.Kind != "" || f.List != nil && f.Trouble.Count > 0:
		return "the stored list to be read or written" + f.Trouble.String()
	case f.List == nil && !slices.ContainsFunc(f.Tasks, func(t Task) bool { return t.State == plan.Executing }):
		return f.shutGates()
	}
	return ""
}

// shutGates names the gates nearest to opening: those of tasks that follow one which has ended.
func (f *Frame) shutGates() string {
	var gates []string
	for _, t := range f.block.Tasks {
		near := t.When.Source != "" && f.Tasks[t.Index].State == ""
		for leaf := range t.When.Leaves {
			for other := range (leaf.Tasks &^ t.Back).All {
				near = near && f.Tasks[other].ended()
			}
		}
		if _, ready := f.ready(t); ready && !f.local(t.Index) {
			return fmt.Sprintf("site %s, to start %s", f.site(t.Index), t.Name)
		} else if near {
			gates = append(gates, fmt.Sprintf("the gate of %s (%s)", t.Name, t.When.Source))
		}
	}
	if f.follows() {
		return "the other sites"
	}
	if f.block.Done != nil {
		gates = append(gates, fmt.Sprintf("the gate that ends %s (%s)", f.block.Name, f.block.Done.Source))
	}
	return strings.Join(gates, ", and then ")
}

func (f *Frame) taskAwaits(t *plan.Task, state *Task) string {
	switch {
	case !f.local(t.Index):
		return fmt.Sprintf("site %s", f.site(t.Index))
	case state.Stage == delayed && state.Retries > 0:
		return "its next try"
	case state.Stage == delayed:
		return "its start time"
	case state.Stage == inside:
		return "its tasks"
	case state.Stage == undoing:
		return "being undone"
	case state.Stage == choosing:
		return fmt.Sprintf("an implementation of pattern %s to be chosen%s", state.Choice.Pattern, state.Trouble)
	case state.Stage == handing:
		return fmt.Sprintf("gateway %s, to take it%s", state.Choice.Gateway, f.reader.errandTrouble(state.Waits[waitHandOver]))
	case state.Stage == handed && state.Doom == 0:
		return fmt.Sprintf("gateway %s", state.Choice.Gateway)
	case t.Kind == plan.Pattern:
		return fmt.Sprintf("the result of its end at gateway %s%s", state.Choice.Gateway, f.reader.errandTrouble(state.Waits[waitEnd]))
	case t.Kind == plan.Call:
		return fmt.Sprintf("handler %s%s", strings.Join(t.Handlers, ", "), f.hindrance(state.Trouble, t.Handlers...))
	case t.Kind == plan.Ask:
		return fmt.Sprintf("%s: %s", cmp.Or(state.Holder, "a person"), state.Question)
	case t.Kind == plan.Send:
		return fmt.Sprintf("the result of conversation %s (%s) with %s%s", state.Talk.ID, t.PIP, state.Talk.Responder, state.Trouble)
	case t.Kind == plan.Answer:
		return fmt.Sprintf("request %s (%s) from %s", state.Talk.ID, t.PIP, state.Talk.Initiator)
	case t.Kind == plan.Sleep:
		return "the end of its sleep"
	}
	var events []string
	for _, w := range state.Waits {
		if w.Got == nil {
			events = append(events, fmt.Sprintf("event %s with key %s", w.Type, w.Key))
		}
	}
	return strings.Join(events, map[bool]string{true: " or ", false: " and "}[t.AnyOne])
}
