package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// callStatus adds to a call's status its faults, and whether any running program can take it.
func (f *Frame) callStatus(faults store.Faults, handlers ...string) string {
	absent := f.reader.Absent
	if absent == nil || !absent(f.Ref(), handlers...) {
		return faults.String()
	}
	if i := slices.IndexFunc(handlers, func(handler string) bool { return absent(f.Ref(), handler) }); i >= 0 {
		return fmt.Sprintf("%s (no running program or worker has %s)", faults, handlers[i])
	}
	return fmt.Sprintf("%s (no one program or worker has them all)", faults)
}

// awaiting describes what the scope itself waits for. It is "" if that is its tasks.
func (f *Frame) awaiting() string {
	switch handler := f.settlingHandler(); {
	case handler != "":
		task := f.block.Tasks[f.Settling.Task].Name
		return fmt.Sprintf("handler %s, to %s %s%s", handler, f.settlingVerb(), task, f.callStatus(f.Faults, handler))
	case f.Settling != nil && f.Settling.Child != "":
		if child := f.reader.Frame(machine.Key{Group: f.Key.Group, Name: f.Key.Name + f.Settling.Child}); child != nil {
			return child.awaiting()
		}
	case f.Phase == running && f.halted():
		return fmt.Sprintf("%s to end it, since %s", f.home(), f.Sites.Failure)
	case f.Phase == admitting:
		return "a program of this party that has its configuration, to admit it"
	case f.Phase == awaitingHandOver:
		return "the result of the hand-over" + f.reader.requestFaults(f.Part.Wait).String()
	case f.Phase == awaitingResult && f.Decider.Conversation != nil:
		return "the result of its conversation" + f.reader.requestFaults(f.Decider.Wait).String()
	case f.Phase == awaitingResult:
		return fmt.Sprintf("the result of agreement %s among %s, who must all use that scope%s",
			f.Decider.Scope, text.Join(f.Decider.Parties, ", "), f.reader.requestFaults(f.Decider.Wait))
	case f.Sites != nil && !f.awayFromHome() && (f.Phase == committing || f.Phase == aborting):
		return "sites " + text.Join(f.openSites(), ", ") + " to finish"
	case f.Phase != running:
	case f.List != nil && (f.ownPending().work.Kind != "" || f.Faults.Count > 0):
		return "the stored list to be read or written" + f.Faults.String()
	case f.List == nil && !slices.ContainsFunc(f.Tasks, func(t Task) bool { return t.State == plan.Executing }):
		return f.closedGates()
	}
	return ""
}

// closedGates describes the gates that are nearest to opening: those that name only tasks which have ended.
func (f *Frame) closedGates() string {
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
	if f.awayFromHome() {
		return "the other sites"
	}
	if f.block.Done != nil {
		gates = append(gates, fmt.Sprintf("the gate that ends %s (%s)", f.block.Name, f.block.Done.Source))
	}
	return strings.Join(gates, ", and then ")
}

// taskAwaits describes what an executing task waits for.
func (f *Frame) taskAwaits(t *plan.Task, state *Task) string {
	switch c, choice := state.Talk, state.Choice; {
	case !f.local(t.Index):
		return fmt.Sprintf("site %s", f.site(t.Index))
	case state.Stage == delayed && state.Retries > 0:
		return "its next try"
	case state.Stage == delayed:
		return "its start time"
	case state.Stage == inChild:
		return "its tasks"
	case state.Stage == undoing:
		return "being undone"
	case state.Stage == choosing:
		return fmt.Sprintf("an implementation of pattern %s to be chosen%s", choice.Pattern, state.Trouble)
	case state.Stage == handingOver:
		return fmt.Sprintf("gateway %s, to take it%s", choice.Gateway, f.reader.requestFaults(state.Waits[waitHandOver]))
	case state.Stage == atGateway && state.Forced == 0:
		return fmt.Sprintf("gateway %s", choice.Gateway)
	case t.Kind == plan.Pattern:
		return fmt.Sprintf("the result of its end at gateway %s%s", choice.Gateway, f.reader.requestFaults(state.Waits[waitEnd]))
	case t.Kind == plan.Call:
		return fmt.Sprintf("handler %s%s", strings.Join(t.Handlers, ", "), f.callStatus(state.Trouble, t.Handlers...))
	case t.Kind == plan.Ask:
		return fmt.Sprintf("%s: %s", cmp.Or(state.Holder, "a person"), state.Question)
	case t.Kind == plan.Send:
		return fmt.Sprintf("the result of conversation %s (%s) with %s%s", c.ID, t.PIP, c.Responder, state.Trouble)
	case t.Kind == plan.Answer:
		return fmt.Sprintf("request %s (%s) from %s", c.ID, t.PIP, c.Initiator)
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
