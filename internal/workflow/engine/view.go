package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// shownItems bounds the items of one list in a view.
const shownItems = 8

const awaitsRepair = "a repair, since "

// A Node is a task, an item or an instance, as people are shown it.
type Node struct {
	Name string `json:"name"`
	// Path names the task in a [PersonCommand].
	Path string    `json:"path,omitzero"`
	Kind plan.Kind `json:"kind,omitzero"`
	// State is initial, executing, stuck, incident, done, failed or timed_out.
	// In a transaction it may also be prepared, committed or aborted.
	State string `json:"state"`
	Round int    `json:"round,omitzero"`
	// Gate is the text of the task's gate, and After has an edge from each task that this names.
	Gate  string `json:"gate,omitzero"`
	After []Edge `json:"after,omitempty"`

	Awaiting string    `json:"awaiting,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Began    time.Time `json:"began,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	Input    Data      `json:"input,omitzero"`
	Output   Data      `json:"output,omitzero"`

	Site     agreement.Party  `json:"site,omitzero"`
	Choice   *Choice          `json:"choice,omitzero"`
	Question string           `json:"question,omitzero"`
	Holder   string           `json:"holder,omitzero"`
	Role     string           `json:"role,omitzero"`
	Draft    Data             `json:"draft,omitzero"`
	Late     []eventlog.Event `json:"late,omitempty"`
	Tasks    []Node           `json:"tasks,omitempty"`
}

// An Edge leads to a task from one that its gate names. State is empty where only a condition reads that task.
type Edge struct {
	From      string     `json:"from"`
	State     plan.State `json:"state,omitzero"`
	Condition string     `json:"condition,omitzero"`
	// Back means that the edge closes a loop.
	Back bool `json:"back,omitzero"`
}

// Outline shows a block that has not begun.
func Outline(b *plan.Block) (nodes []Node) {
	for _, t := range b.Tasks {
		nodes = append(nodes, outlineTask(b, t, true))
	}
	return nodes
}

func outlineTask(b *plan.Block, t *plan.Task, deep bool) Node {
	n := Node{Name: t.Name, Kind: t.Kind, State: "initial", Gate: t.When.Source}
	for leaf := range t.When.Leaves {
		for from := range leaf.Tasks.All {
			edge := Edge{From: b.Tasks[from].Name, State: leaf.State, Back: t.Back.Has(from)}
			if leaf.Condition != nil {
				edge.Condition = leaf.Source
			}
			// A condition on a task whose state the gate has just named goes on the same edge.
			last := len(n.After) - 1
			if last >= 0 && edge.State == "" && n.After[last].From == edge.From && n.After[last].Condition == "" {
				n.After[last].Condition = edge.Condition
			} else if !slices.Contains(n.After, edge) {
				n.After = append(n.After, edge)
			}
		}
	}
	if deep && t.Body != nil && !t.Body.Process {
		n.Tasks = Outline(t.Body)
	}
	return n
}

// View shows a scope, with the scopes inside it down to a depth.
func (f *Frame) View(depth int) Node {
	n := Node{
		Name: f.Ref().Process, State: f.state(), Reason: f.Reason, Began: f.Began.Time(), Ended: f.Ended.Time(),
		Input: f.Input, Output: f.Output, Until: f.Deadline.Time(),
	}
	if f.List != nil {
		n.Tasks = f.items(depth)
	} else if f.block != nil && len(f.Tasks) == 0 {
		n.Tasks = Outline(f.block)
	}
	for i := range f.Tasks {
		n.Tasks = append(n.Tasks, f.node(f.block.Tasks[i], depth))
	}
	n.Awaiting = f.awaiting()
	if n.Awaiting != "" || f.Phase == closed {
		return n
	}
	var all []string
	for _, t := range n.Tasks {
		if t.State == string(plan.Executing) || t.State == stateStuck || t.State == stateIncident {
			all, n.Until = append(all, t.Name+": "+t.Awaiting), earliest(codec.At(n.Until), codec.At(t.Until)).Time()
		}
	}
	n.Awaiting = text.Clip(strings.Join(all, "; "), 2*store.MaxReason)
	return n
}

func (f *Frame) state() string {
	switch {
	case f.Stuck:
		return stateStuck
	case f.Held:
		return stateIncident
	case f.Phase == prepared:
		return "prepared"
	case f.Phase != closed:
		return string(plan.Executing)
	}
	return string(f.Verdict)
}

func (f *Frame) items(depth int) (nodes []Node) {
	shown := slices.Concat(f.List.Failed, f.List.Held)
	for _, i := range f.List.Running {
		if !slices.Contains(f.List.Held, i) {
			shown = append(shown, i)
		}
	}
	for i := range min(f.List.Started, shownItems) {
		if !slices.Contains(shown, i) {
			shown = append(shown, i)
		}
	}
	for _, index := range slices.Sorted(slices.Values(shown[:min(len(shown), shownItems)])) {
		if item := f.reader.Frame(f.ItemKey(index)); item != nil && len(item.Tasks) == 1 && depth > 0 {
			n := item.node(item.block.Tasks[0], depth-1)
			n.Name = fmt.Sprint("item ", index)
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Node shows the task that has an entry under this key.
func (r *Reader) Node(key machine.Key) (Node, bool) {
	scope, task := splitTaskKey(key)
	if f := r.Frame(scope); f != nil && task != noTask && task < len(f.Tasks) {
		return f.node(f.block.Tasks[task], 0), true
	}
	return Node{}, false
}

func (f *Frame) node(t *plan.Task, depth int) Node {
	state := &f.Tasks[t.Index]
	n := outlineTask(f.block, t, state.State == "" && depth > 0)
	n.Path, n.Round = f.path(t.Index), state.Round
	if f.Sites != nil {
		n.Site = f.site(t.Index)
	}
	switch {
	case state.Incident != "":
		n.State, n.Awaiting = stateIncident, awaitsRepair+state.Incident
		return n
	case state.State == "" && state.Undone: // in an earlier round
		n.State = "aborted"
		return n
	case state.State == "":
		return n
	}
	n.State, n.Began, n.Ended, n.Input = f.stateOf(t, state), state.Began.Time(), state.Ended.Time(), state.Input
	n.Choice, n.Question, n.Holder, n.Draft, n.Role = state.Choice, state.Question, state.Holder, state.Draft, state.Role
	if state.ended() || state.Forced != 0 || state.Retries > 0 {
		n.Reason = state.Reason
	}
	if state.ended() {
		n.Input, n.Output, n.Late = nil, state.Output, f.late(t, state)
	} else {
		n.Awaiting, n.Until = f.taskAwaits(t, state), earliest(state.timer(), state.Wake).Time()
	}
	if state.Outline != nil {
		var there Node
		_ = json.Unmarshal(state.Outline, &there) // it was validated before it was stored
		there.Site = state.Choice.Gateway
		n.Tasks = []Node{there}
	}
	if depth == 0 || t.Body == nil && t.Kind != plan.Pattern || !f.local(t.Index) {
		return n
	}
	if child := f.reader.Frame(f.childKey(t.Index)); child != nil {
		inner := child.View(depth - 1)
		n.Tasks = inner.Tasks
		if state.Stage == inChild || state.Stage == undoing {
			n.Awaiting, n.Until = cmp.Or(inner.Awaiting, n.Awaiting), earliest(codec.At(n.Until), codec.At(inner.Until)).Time()
		}
		if l := child.List; l != nil && !state.ended() && l.Total >= 0 {
			n.Awaiting = fmt.Sprintf("%d of %d items; %s", l.Total-l.Started+len(l.Running), l.Total, n.Awaiting)
		}
	}
	return n
}

// stateOf is a task's state for people. Inside a transaction it is prepared, committed or aborted once the task has ended.
func (f *Frame) stateOf(t *plan.Task, state *Task) string {
	transactional := f.block.Transaction != "" && f.Binds != "document" || f.Nested && t.Undo != ""
	siteHasClosed := !f.local(t.Index) && !slices.Contains(f.openSites(), f.site(t.Index))
	switch {
	case state.Stuck:
		return stateStuck
	case state.Held:
		return stateIncident
	case state.Undone, transactional && (state.State == plan.Failed || f.Verdict == plan.Failed && siteHasClosed):
		return "aborted"
	case state.State != plan.Done || !transactional:
		return string(state.State)
	case t.Commit != "" && f.Phase != closed:
		return "prepared"
	}
	return "committed"
}

// late lists the events that a wait would have taken, had they come before its timeout.
func (f *Frame) late(t *plan.Task, state *Task) (events []eventlog.Event) {
	for i, w := range state.Waits {
		if i >= len(t.Selectors) || t.Selectors[i].Type != w.Type { // it is no wait, or a migration has changed it since
			continue
		}
		topic := w.Topic()
		count, taken := eventlog.Count(f.reader, topic), f.taken(topic.EventKey(0))
		for n := max(count-shownItems, 0) + 1; n <= count; n++ {
			e := eventlog.Get(f.reader, topic.EventKey(n))
			if e == nil || e.At < state.Deadline || slices.Contains(taken, n) {
				continue
			}
			if cmp.Or(w.Source, e.Source) == e.Source && f.concerns(&t.Selectors[i], e, topic.EventKey(n)) {
				events = append(events, *e)
			}
		}
	}
	return events
}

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
	case f.Incident != "":
		return awaitsRepair + f.Incident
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
	case f.List == nil && !slices.ContainsFunc(f.Tasks, func(t Task) bool { return t.busy() }):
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
	switch c, choice := state.Conversation, state.Choice; {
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
		return fmt.Sprintf("an implementation of pattern %s to be chosen%s", choice.Pattern, state.Faults)
	case state.Stage == handingOver:
		return fmt.Sprintf("gateway %s, to take it%s", choice.Gateway, f.reader.requestFaults(state.Waits[waitHandOver]))
	case state.Stage == atGateway && state.Forced == 0:
		return fmt.Sprintf("gateway %s", choice.Gateway)
	case t.Kind == plan.Pattern:
		return fmt.Sprintf("the result of its end at gateway %s%s", choice.Gateway, f.reader.requestFaults(state.Waits[waitEnd]))
	case t.Kind == plan.Call:
		return fmt.Sprintf("handler %s%s", strings.Join(t.Handlers, ", "), f.callStatus(state.Faults, t.Handlers...))
	case t.Kind == plan.Ask:
		return fmt.Sprintf("%s: %s", cmp.Or(state.Holder, state.Role, "a person"), state.Question)
	case t.Kind == plan.Send:
		return fmt.Sprintf("the result of conversation %s (%s) with %s%s", c.ID, t.PIP, c.Responder, state.Faults)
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
	separator := " and "
	if t.AnyOne {
		separator = " or "
	}
	awaits := strings.Join(events, separator)
	if state.TurnedAway != "" {
		awaits += " (one was turned away: " + state.TurnedAway + ")"
	}
	return awaits
}
