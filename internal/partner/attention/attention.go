// Package attention lists all that needs a person at a party: its conversations' notices, and those of its processes.
package attention

import (
	"fmt"
	"slices"
	"strings"
	"time"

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

// processNotices has one for each instance that is stuck, has an incident, or has a task for a person.
func processNotices(h *host.Host) (all []conversation.Notice, _ error) {
	listed := map[engine.Ref]bool{}
	for c, err := range h.Runner().State().Entries(engine.FirstInstance) {
		if err != nil {
			return nil, err
		}
		ref, outermost := engine.RefOf(c.Key)
		atRest := outermost && engine.AtRest(c.Entry)
		if listed[ref] || !atRest && !engine.AsksPerson(c) {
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
		if len(i.Incidents) > 0 {
			first := i.Incidents[0]
			if n.Since, err = incidentTime(h, ref, first); err != nil {
				return nil, err
			}
			n.Cause = conversation.CauseIncident
			// An incident that was dismissed must not hide the next one.
			n.Subject += fmt.Sprintln(first.Task, n.Since.UnixNano())
			where := strings.TrimSuffix(i.Process+", task "+engine.ShortPath(first.Task), ", task ")
			n.Detail = fmt.Sprintf("%s: %s", where, first.Reason)
			if more := len(i.Incidents) - 1; more > 0 {
				n.Detail += fmt.Sprintf(" (and %d more)", more)
			}
		} else if i.State == process.Stuck {
			n.Cause = conversation.CauseStuck
		}
		all = append(all, n)
	}
	return all, nil
}

func incidentTime(h *host.Host, ref engine.Ref, incident process.Incident) (time.Time, error) {
	history, err := (*process.Engine)(h).PeekHistory(process.Ref(ref))
	for _, r := range slices.Backward(history) {
		if r.What == process.WhatIncident && r.Task == incident.Task {
			return r.At, err
		}
	}
	return time.Time{}, err
}
