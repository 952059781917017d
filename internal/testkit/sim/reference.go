package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
)

// This file is the reference model: a second implementation of the table of agreements in docs/protocol.md.
// It uses neither package decide nor package agreement.

var (
	onDeadline   = newKind("outcome stored exactly on the deadline")
	lateOutcome  = newKind("outcome after the result")
	lateListener = newKind("listener named after the result")
)

type terms struct {
	ID      string   `json:"id"`
	Scope   string   `json:"scope,omitempty"`
	Parties []string `json:"parties"`
}

func (t terms) name() string {
	return t.ID + " (" + t.Scope + ") of " + strings.Join(slices.Sorted(slices.Values(t.Parties)), ", ")
}

type outcome struct {
	terms
	Outcome  string    `json:"outcome"`
	Timeout  string    `json:"timeout,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	Digest   string    `json:"digest,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Notify   []string  `json:"notify,omitempty"`
}

// An expectation is what the reference model says of one agreement.
type expectation struct {
	terms
	reason   string
	counted  map[string]*outcome
	digest   string
	deadline time.Time
	named    bool

	recipients   []string
	lateOutcomes map[string]int
	conflicts    []machine.Position
}

// reference works out every agreement from the stored log alone.
func reference(log *queue) (all []*expectation) {
	byName := map[string]*expectation{}
	for _, m := range log.input {
		if slices.Contains(log.junk, machine.Position{Sequence: m.Sequence}) {
			continue
		}
		for i, data := range m.sent {
			o := &outcome{}
			check(json.Unmarshal(data, o))
			e := byName[o.name()]
			if e == nil {
				e = &expectation{
					terms: o.terms, counted: map[string]*outcome{}, digest: o.Digest, deadline: m.logTime.Add(24 * time.Hour),
					recipients: slices.Clone(o.Parties), lateOutcomes: map[string]int{},
				}
				byName[o.name()], all = e, append(all, e)
			}
			sender := m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]
			e.take(log.w.counts, sender, o, m.logTime, machine.Position{Sequence: m.Sequence, Element: i})
		}
	}
	for _, e := range all {
		if e.reason == "" {
			e.reason = "timeout"
		}
	}
	return all
}

func (e *expectation) take(counts tally, sender string, o *outcome, now time.Time, at machine.Position) {
	if e.reason == "" && !now.Before(e.deadline) {
		e.reason = "timeout"
		if now.Equal(e.deadline) {
			counts[onDeadline]++
		}
	}
	if e.reason != "" {
		counts[lateOutcome]++
		e.lateOutcomes[sender]++
	}
	first := e.counted[sender]
	if first != nil && (first.Outcome != o.Outcome || first.Digest != o.Digest) {
		e.conflicts = append(e.conflicts, at)
		return
	}
	for _, name := range o.Notify {
		if !slices.Contains(e.recipients, name) {
			e.recipients = append(e.recipients, name)
			if e.reason != "" {
				counts[lateListener]++
			}
		}
	}
	if e.reason == "" && first == nil {
		e.count(sender, o, now)
	}
}

func (e *expectation) count(sender string, o *outcome, now time.Time) {
	e.counted[sender] = o
	deadline := o.Deadline
	if o.Timeout != "" {
		deadline = now.Add(must(time.ParseDuration(o.Timeout)))
	}
	if !deadline.IsZero() && (!e.named || deadline.Before(e.deadline)) {
		e.deadline, e.named = deadline, true
	}
	switch {
	case !now.Before(e.deadline):
		e.reason = "timeout"
	case o.Outcome == "failure":
		e.reason = "refused"
	case o.Digest != e.digest:
		e.reason = "digest-mismatch"
	case len(e.counted) == len(e.Parties):
		e.reason = "agreed"
	}
}
