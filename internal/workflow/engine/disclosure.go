package engine

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// This file decides what other parties are told of a failure. A scope's own Reason quotes expressions, data and handlers'
// messages, so it never goes into an outcome, a refusal or a gateway's report.

// The reasons that other parties get where the definition has no "refusal".
const (
	notAccepted = "its process does not accept the request"
	notDone     = "its process has failed"
)

// publicReason is the reason that a failed scope gives to the other parties of its agreement or conversation.
func (f *Frame) publicReason() string {
	switch {
	case f.Part != nil:
		return f.partReason()
	case f.Binds != "document":
		return f.refusal(notDone)
	}
	// The sender can mend a document of the wrong type only if it is told.
	if err := f.checkDocument(); err != nil {
		return store.Clip(err.Error())
	}
	return f.refusal(notAccepted)
}

// refusal computes the "refusal" of the nearest block in the same file that has one.
// If there is none, or it is empty or cannot be computed, it returns the fallback.
func (f *Frame) refusal(fallback string) string {
	for ; f != nil; f = f.parent() {
		if f.block == nil {
			continue
		}
		// A scope that was stopped before it began has no tasks for an expression to read.
		if f.block.Refusal != nil && len(f.Tasks) == len(f.block.Tasks) {
			reason, err := f.block.Refusal.Text(f.vars, "")
			if err != nil || strings.TrimSpace(reason) == "" {
				return fallback
			}
			return store.Clip(reason)
		}
		if f.block.Process {
			break
		}
	}
	return fallback
}

// partReason follows a part's failure down through nested patterns, to the first implementation that has a "refusal".
func (f *Frame) partReason() string {
	for f != nil && f.block != nil {
		if reason := f.refusal(""); reason != "" {
			return reason
		}
		i := slices.IndexFunc(f.Tasks, func(t Task) bool { return t.State == plan.Failed && t.Forced == 0 && t.Choice != nil })
		if i < 0 {
			break
		}
		child := f.reader.Frame(f.childKey(i))
		if child == nil {
			return patternReason(&f.Tasks[i], f.Part != nil)
		}
		f = child
	}
	return notDone
}

// patternReason is the public reason for a pattern that has run no implementation here. submitted means that its input
// came straight from the submitter, which may therefore learn what is wrong with it.
func patternReason(t *Task, submitted bool) string {
	switch handed := t.Choice.Gateway != ""; {
	case handed && (strings.HasPrefix(t.Reason, "at gateway ") || strings.HasPrefix(t.Reason, "cycle: ")):
		return t.Reason
	case handed:
		return notDone
	case submitted && strings.HasPrefix(t.Reason, "type mismatch: pattern "):
		return t.Reason
	case strings.Contains(t.Reason, "cycle: "):
		return "cycle: pattern " + t.Choice.Pattern + " could only go round in a circle"
	}
	return "no implementation of pattern " + t.Choice.Pattern + " fits"
}

// public is a task as a part's submitter is shown it: its progress, without gates, reasons, data or people.
func (n Node) public() Node {
	shown := Node{
		Name: n.Name, Kind: n.Kind, State: n.State, Round: n.Round, Began: n.Began, Ended: n.Ended,
		Site: n.Site, Choice: n.Choice,
	}
	for _, edge := range n.After {
		edge.Condition = ""
		shown.After = append(shown.After, edge)
	}
	for _, task := range n.Tasks {
		shown.Tasks = append(shown.Tasks, task.public())
	}
	return shown
}
