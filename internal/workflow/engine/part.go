package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// This file has patterns, and the hand-over of one to a gateway. Two agreements go with that: the hand-over, after whose
// success the gateway begins, and the end, whose result tells both whether the part was done.

const (
	// maxVia ends gateways that hand a part round in a circle.
	maxVia = 8
	// handOverTimeout is how long a gateway has to take a part, where the task has no timeout.
	handOverTimeout = time.Hour
	// maxOutline bounds what a gateway tells of a part.
	maxOutline = 8 << 10
)

// The order of a handed task's waits.
const (
	waitHandOver = iota
	waitEnd
)

// A Choice is how a pattern is carried out in one instance.
type Choice struct {
	Pattern        string          `json:"pattern" cbor:"1,keyasint"`
	Implementation string          `json:"implementation,omitzero" cbor:"2,keyasint,omitempty"`
	Author         agreement.Party `json:"author,omitzero" cbor:"3,keyasint,omitempty"`
	// Detail is what a built-in pattern has made of the resources.
	Detail  string          `json:"detail,omitzero" cbor:"4,keyasint,omitempty"`
	Gateway agreement.Party `json:"gateway,omitzero" cbor:"5,keyasint,omitempty"`
}

// String is empty for nil.
func (c *Choice) String() string {
	switch {
	case c == nil:
		return ""
	case c.Gateway != "":
		return fmt.Sprintf("%s, at gateway %s", c.Pattern, c.Gateway)
	case c.Detail != "":
		return c.Pattern + ": " + c.Detail
	case c.Author != "":
		return fmt.Sprintf("%s, as %s by %s", c.Pattern, c.Implementation, c.Author)
	case c.Implementation != "":
		return c.Pattern + ", as the handler of that name"
	}
	return c.Pattern
}

func (c *Choice) size() int { return len(c.Pattern) + len(c.Implementation) + len(c.Detail) + 160 }

// A Part is an instance that another party has handed over.
type Part struct {
	// Wait is for the result of the hand-over.
	Wait Wait `cbor:"1,keyasint"`
	// Via lists those who have handed it on, the first submitter first.
	Via []agreement.Party `cbor:"2,keyasint,omitempty"`
}

// Via lists the parties that a scope's instance has come through.
func (f *Frame) Via() []agreement.Party {
	for f.parent() != nil {
		f = f.parent()
	}
	if f.Part == nil {
		return nil
	}
	return f.Part.Via
}

// InPattern reports whether the scope is part of an implementation that was chosen here.
func (f *Frame) InPattern() bool {
	for ; f.parent() != nil; f = f.parent() {
		if f.Definition != f.parent().Definition {
			return true
		}
	}
	return false
}

// Expanding lists the choices that are being carried out around a task of the scope, on the same input as the task's.
func (f *Frame) Expanding(input Data) (choices []Choice) {
	for ; f.parent() != nil; f = f.parent() {
		if outer := f.parent(); outer.List == nil && outer.Tasks[f.Task].Choice != nil && bytes.Equal(f.Input, input) {
			choices = append(choices, *outer.Tasks[f.Task].Choice)
		}
	}
	slices.Reverse(choices)
	return choices
}

func (r *run) beginPattern(t *plan.Task, state *Task) error {
	name, nameErr := t.Value.Text(r.vars, "")
	gateway, err := t.Party.Text(r.vars, "")
	if err = cmp.Or(nameErr, err); err != nil {
		return err
	}
	choice := &Choice{}
	if choice.Pattern, err = plan.ParseName(name); err != nil {
		return err
	}
	state.Choice, state.Stage = choice, choosing
	if gateway == "" {
		return nil
	}
	party, err := agreement.ParseParty(gateway)
	if err != nil || party == r.Party {
		return err
	}
	choice.Gateway = party
	return r.handOver(t, state)
}

// chosen runs an implementation as a process of its own.
func (r *run) chosen(t *plan.Task, state *Task, a *Answer) error {
	d, err := r.keep(a.Files)
	if err != nil {
		return err
	}
	if c := a.Choice; c != nil {
		name := func(s string) string { return text.Clip(s, agreement.MaxNameLength) }
		state.Choice = &Choice{Pattern: name(c.Pattern), Implementation: name(c.Implementation), Author: agreement.Party(name(string(c.Author))), Detail: clip(c.Detail)}
	}
	input := state.Input
	if a.Output != nil { // a built-in pattern has split it
		input = a.Output
	}
	if err := CheckInput(d.Root, input); err != nil {
		return fmt.Errorf("type mismatch: pattern %s: %w", state.Choice.Pattern, err)
	}
	if err := r.beginChild(t, &Scope{Definition: d.Digest, Input: input}); err != nil {
		return err
	}
	if r.Part != nil {
		r.Untold = append(r.Untold, Untold{To: r.home(), Kind: linkReport})
	}
	return nil
}

func partKey(part string) machine.Key { return machine.Key{Group: "\x00part", Name: part} }

func (r *run) part(t *plan.Task) Ref {
	key := r.childKey(t.Index)
	return Ref{key.Group, r.Tasks[t.Index].Choice.Pattern, r.Party, fmt.Sprintf("%x", hash(key.Group, key.Name)[:8])}
}

// partVotes returns the hand-over's agreement and the end's.
func (f *Frame) partVotes(part Ref, other agreement.Party) (votes [2]*Vote) {
	for i, name := range []string{waitHandOver: "hand-over", waitEnd: "end"} {
		votes[i], _ = f.newVote(fmt.Sprintf("part/%s/%s/%s/%s", part.From, part.Process, part.Part, name), other) // all of it is canonical
	}
	return votes
}

func (r *run) handOver(t *plan.Task, state *Task) error {
	via, gateway := append(slices.Clone(r.Via()), r.Party), state.Choice.Gateway
	if len(via) > maxVia || slices.Contains(via, gateway) {
		return fmt.Errorf("cycle: pattern %s would go from %v on to %s", state.Choice.Pattern, via, gateway)
	}
	if err := r.fits(2*len(r.Key.Group) + 256); err != nil {
		return err
	}
	part, timeout := r.part(t), handOverTimeout
	if state.Deadline != 0 {
		timeout = max(time.Duration(state.Deadline-r.now), time.Millisecond)
	}
	votes := r.partVotes(part, gateway)
	r.mail(gateway, link{Kind: linkOffer, Ref: part, Input: state.Input, Via: via})
	r.say(r.outcome(votes[waitHandOver], plan.Done, "", digestOf(state.Input), timeout))
	r.put(partKey(part.Part), machine.Entry{Value: codec.Encode(&waiter{To: addressOf(r.Key), Task: t.Index})})
	state.Stage, state.Output, state.Waits = handing, nil, []Wait{votes[waitHandOver].Wait, votes[waitEnd].Wait}
	for i := range state.Waits {
		r.await(t.Index, &state.Waits[i])
	}
	return nil
}

// withdraw says failure for the part's end, unless success has been said. The task ends with the result.
func (r *run) withdraw(t *plan.Task, state *Task) {
	r.say(r.outcome(r.partVotes(r.part(t), state.Choice.Gateway)[waitEnd], plan.Failed, "it has withdrawn the part", "", 0))
}

func (s *step) partReported(from agreement.Party, l link) error {
	holder := loadOpen[waiter](s.Reader, partKey(l.Part))
	if holder == nil {
		return nil // it has ended
	}
	r := s.open(holder.To.key())
	if r == nil {
		return nil
	}
	t, state := r.block.Tasks[holder.Task], &r.Tasks[holder.Task]
	if l.Ref != r.part(t) || from != state.Choice.Gateway {
		return refuse(agreement.CodeNotAParty, "%s was not handed this part", from)
	}
	if state.Stage == reported {
		return nil
	}
	if len(l.Outline) <= maxOutline && r.fits(len(l.Outline)) == nil && json.Unmarshal(l.Outline, new(Node)) == nil {
		state.Outline = l.Outline
	}
	if l.State == plan.Done && state.Doom == 0 {
		verdict, reason := plan.Done, ""
		if err := cmp.Or(r.fits(len(l.Output)), t.Returns.Check("output", expr.Read(l.Output))); err != nil {
			verdict, reason, l.Output = plan.Failed, err.Error(), nil
		}
		state.Stage, state.Output = reported, l.Output
		r.say(r.outcome(r.partVotes(l.Ref, from)[waitEnd], verdict, reason, digestOf(l.Output), 0))
	}
	r.settle()
	return nil
}

func (r *run) partResult(t *plan.Task, wait int, e *Event) {
	state := &r.Tasks[t.Index]
	r.unwait(t.Index, &state.Waits[wait])
	if wait == waitHandOver && e.Error == "" {
		state.Stage = max(state.Stage, handed)
		return
	}
	r.delete(partKey(r.part(t).Part))
	if e.Error != "" {
		r.fail(t, fmt.Sprintf("at gateway %s: %s", state.Choice.Gateway, e.Error))
	} else {
		r.succeed(t, state.Output, false)
	}
}

// partOffered makes an instance whose only task is the pattern. It begins once the configuration and the result allow.
func (s *step) partOffered(l link) error {
	if _, known := s.get(l.Key()); known {
		return nil
	}
	if len(l.Via) > maxVia {
		return refuse(agreement.CodeLimit, "a part is handed on at most %d times", maxVia)
	}
	if len(l.Via) == 0 || l.Via[len(l.Via)-1] != l.From || slices.ContainsFunc(l.Via, func(p agreement.Party) bool {
		canonical, err := agreement.ParseParty(string(p))
		return err != nil || canonical != p
	}) {
		return refuse(agreement.CodeInvalid, "via lists the parties that a part has come through, and its sender last")
	}
	d, err := s.keep([]plan.File{{Name: "part.yaml", Text: fmt.Sprintf("{process: %q, tasks: {part: {pattern: %[1]q}}}", l.Process)}})
	if err != nil {
		return err
	}
	r := s.run(l.Key(), &Scope{Definition: d.Digest, Phase: admitting, Input: l.Input, Began: s.now})
	if r == nil {
		return nil
	}
	votes := r.partVotes(l.Ref, l.From)
	r.Part, r.Vote = &Part{votes[waitHandOver].Wait, l.Via}, votes[waitEnd]
	r.await(itself, &r.Part.Wait)
	r.await(itself, &r.Vote.Wait)
	r.settle()
	return nil
}

func (r *run) answerOffer(refusal string) {
	verdict := plan.Done
	r.Phase = taking
	if refusal != "" {
		verdict = plan.Failed
	}
	r.say(r.outcome(r.partVotes(r.Ref(), r.home())[waitHandOver], verdict, refusal, digestOf(r.Input), 0))
}

func (r *run) handedOver(e *Event) {
	switch r.unwait(itself, &r.Part.Wait); {
	case e.Error != "":
		r.Vote.Decided = true // nobody speaks of the end of what never began
		r.stop(plan.Failed, "the hand-over has failed: "+e.Error)
	case r.Phase == taking:
		r.Phase = fresh
	}
}

// outline is the part's task as its submitter is shown it, as deep as fits.
func (r *run) outline() Data {
	for depth := 4; depth >= 0 && len(r.Tasks) > 0; depth-- {
		node := r.node(r.block.Tasks[0], depth).public()
		if len(marshal(&node)) <= maxOutline {
			return marshal(&node)
		}
	}
	return nil
}
