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
	Rule    string   `json:"rule,omitempty"`
	Fixed   fixed    `json:"fixed,omitzero"`
}

// fixed is what also belongs to the terms under any rule but all.
type fixed struct {
	Deadline time.Time `json:"deadline"`
	Digest   string    `json:"digest"`
}

func (t terms) name() string {
	name := t.ID + " (" + t.Scope + ") of " + strings.Join(slices.Sorted(slices.Values(t.Parties)), ", ")
	if t.Rule == "" || t.Rule == "all" {
		return name
	}
	return name + " by " + t.Rule + " until " + t.Fixed.Deadline.Format(time.TimeOnly) + " about " + t.Fixed.Digest
}

type outcome struct {
	terms
	Outcome   string    `json:"outcome"`
	Timeout   string    `json:"timeout,omitempty"`
	Deadline  time.Time `json:"deadline,omitzero"`
	Digest    string    `json:"digest,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Notify    []string  `json:"notify,omitempty"`
	Signature string    `json:"signature,omitempty"`
}

// readOutcome returns an outcome with its terms as a result states them.
func readOutcome(data []byte) *outcome {
	o := &outcome{}
	check(json.Unmarshal(data, o))
	if r := ruleOf(o.Rule); r != nil {
		o.Rule, o.Fixed = r.canonical, fixed{o.Deadline, o.Digest}
	} else {
		o.Rule = "all"
	}
	return o
}

// statement is all that a signature covers.
func (o *outcome) statement(party string) string {
	return strings.Join([]string{o.name(), party, o.Outcome, o.Digest}, "\n")
}

// An expectation is what the reference model says of one agreement.
type expectation struct {
	terms
	reason   string
	counted  map[string]*outcome
	digest   string
	deadline time.Time
	named    bool
	opener   string
	hubKey   string // that signs the result

	recipients   []string
	lateOutcomes map[string]int
	conflicts    []machine.Position
}

func (e *expectation) open(now time.Time) bool { return e.reason == "" && now.Before(e.deadline) }

// A model is what the reference makes of a log.
type model struct {
	all     []*expectation
	refused []refusedOutcome
	members map[string]*member
	hubKey  string // "" without credentials
	signed  map[string]signing
}

type refusedOutcome struct {
	*ground
	at machine.Position
}

// reference works out every agreement from the stored log, and from how its signatures were made.
func reference(log *queue, signed map[string]signing) *model {
	r, byName := &model{members: map[string]*member{}, signed: signed}, map[string]*expectation{}
	for _, m := range log.input {
		if slices.Contains(log.junk, machine.Position{Sequence: m.Sequence}) {
			continue
		}
		for i, data := range m.sent {
			if m.Subject == ns.Trust() {
				r.register(data, m.logTime)
				continue
			}
			o, at := readOutcome(data), machine.Position{Sequence: m.Sequence, Element: i}
			e, sender := byName[o.name()], m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]
			if g := r.admit(e, sender, o, m.logTime); g != nil {
				r.refused = append(r.refused, refusedOutcome{g, at})
				continue
			}
			if e == nil {
				e = &expectation{
					terms: o.terms, counted: map[string]*outcome{}, digest: o.Digest, deadline: m.logTime.Add(24 * time.Hour),
					recipients: slices.Clone(o.Parties), lateOutcomes: map[string]int{},
					opener: opener(sender, o), hubKey: r.hubKey,
				}
				byName[o.name()], r.all = e, append(r.all, e)
			}
			e.take(log.w.counts, sender, o, m.logTime, at)
		}
	}
	for _, e := range r.all {
		if e.reason == "" {
			e.reason = "timeout"
		}
	}
	return r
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
	case e.Rule != "all":
		e.reason = ruleOf(e.Rule).reason(e.Parties, e.counted)
	case o.Outcome == "failure":
		e.reason = "refused"
	case o.Digest != e.digest:
		e.reason = "digest-mismatch"
	case len(e.counted) == len(e.Parties):
		e.reason = "agreed"
	}
}
