// Package attention lists all that needs a person at a party: its conversations' notices, and those of its processes.
package attention

import (
	"fmt"
	"slices"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

// List returns the notices, the most urgent first. h is nil for a party that has never had an engine. It asks nothing of
// the hub beyond what reading ended work needs.
func List(ledger *conversation.Ledger, h *host.Host) ([]conversation.Notice, error) {
	if h == nil {
		return ledger.Attention()
	}
	more, err := processNotices(h)
	if err != nil {
		return nil, err
	}
	all, err := ledger.Attention(more...)
	return slices.DeleteFunc(all, func(n conversation.Notice) bool {
		return n.Cause == conversation.CauseAwaitsAnswer && !n.NearlyDue && n.PIP != "" && Automatic(h, n.Ref)
	}), err
}

// Automatic reports whether a process answers a conversation, so that no person should.
func Automatic(h *host.Host, ref conversation.Ref) bool {
	claimed, _ := h.Peek().Claims(engine.Conversation(ref))
	return claimed
}

// processNotices has one for each instance that is stuck, or that has a task for a person.
func processNotices(h *host.Host) (all []conversation.Notice, _ error) {
	listed := map[engine.Ref]bool{}
	for c := range h.Runner().State().Snapshot(engine.FirstInstance) {
		ref, outermost := engine.RefOf(c.Key)
		stuck := outermost && engine.AtRest(c.Entry)
		if listed[ref] || !stuck && !engine.AsksPerson(c) {
			continue
		}
		listed[ref] = true
		i, err := (*process.Engine)(h).Peek(process.Ref(ref))
		if err != nil {
			return nil, err
		}
		n := conversation.Notice{
			Cause: conversation.CauseAwaitsAnswer, Ref: conversation.Ref{ID: i.ID, Initiator: i.From}, Kind: "process",
			Subject: fmt.Sprintln(i.Process, i.Part, c.Key.Name, c.Entry.Work.ID), Since: i.Began, Until: i.Until,
			Detail: fmt.Sprintf("%s waits for %s", i.Process, i.Awaiting),
		}
		if stuck {
			n.Cause = conversation.CauseStuck
		}
		all = append(all, n)
	}
	return all, nil
}
