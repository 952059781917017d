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
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// A pattern task runs an implementation that is chosen here, or is handed over to another party, its gateway, as a part.
// Two agreements go with a part. The gateway begins only after the success of the first, the hand-over. The result of the
// second, the end, tells both parties whether the part was done.

const (
	// maxVia bounds the parties that one part goes through.
	maxVia = 8
	// handOverTimeout is how long a gateway has to take a part, where the task has no timeout.
	handOverTimeout = time.Hour
	// maxOutline bounds a gateway's report on a part's tasks.
	maxOutline = 8 << 10
)

// The indexes of a handed-over task's waits, and of its agreements.
const (
	waitHandOver = iota
	waitEnd
)

// A Choice is how a pattern is carried out in one instance.
type Choice struct {
	Pattern        string          `json:"pattern" cbor:"1,keyasint"`
	Implementation string          `json:"implementation,omitzero" cbor:"2,keyasint,omitempty"`
	Author         agreement.Party `json:"author,omitzero" cbor:"3,keyasint,omitempty"`
	// Detail says how a built-in pattern has divided the work among the resources at hand.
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

// A Part is an instance that another party has handed over.
type Part struct {
	// Wait is for the result of the hand-over.
	Wait eventlog.Wait `cbor:"1,keyasint"`
	// Via lists those who have handed it on, the first submitter first.
	Via []agreement.Party `cbor:"2,keyasint,omitempty"`
}

// Via lists the parties that a scope's instance has come through.
func (f *Frame) Via() []agreement.Party {
	for f.parent() != nil {
		f = f.parent()
	}
	return cmp.Or(f.Part, &Part{}).Via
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

// Expanding lists the choices of the patterns that enclose a task of the scope, and have the same input as that task.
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
	if r.Reruns > 0 {
		if old := r.Reader.Frame(r.childKey(t.Index)); old != nil { // it goes on with the implementation that it has begun
			return r.beginChild(t, &Scope{Definition: old.Definition, Input: old.Input})
		}
	}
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

// onChoice runs the chosen implementation as a child scope with a definition of its own.
func (r *run) onChoice(t *plan.Task, state *Task, a *Answer) error {
	d, err := repository.Store(r, a.Files)
	if err != nil {
		return err
	}
	if c := a.Choice; c != nil {
		name := func(s string) string { return text.Clip(s, agreement.MaxNameLength) }
		c.Pattern, c.Implementation, c.Author = name(c.Pattern), name(c.Implementation), agreement.Party(name(string(c.Author)))
		c.Detail, c.Gateway, state.Choice = store.Clip(c.Detail), "", c
	}
	input := state.Input
	if a.Output != nil { // a built-in pattern has split the input
		input = a.Output
	}
	if err := CheckInput(d.Root, input); err != nil {
		return fmt.Errorf("type mismatch: pattern %s: %w", state.Choice.Pattern, err)
	}
	if err := r.beginChild(t, &Scope{Definition: d.Digest, Input: input}); err != nil {
		return err
	}
	if r.Part != nil {
		r.queueForHome(peer.Report)
	}
	return nil
}

// partKey leads from a part that has been handed over to the task that waits for it.
func partKey(part string) machine.Key { return machine.Key{Group: "\x00part", Name: part} }

func (r *run) part(t *plan.Task) Ref {
	key := r.childKey(t.Index)
	return Ref{key.Group, r.Tasks[t.Index].Choice.Pattern, r.Party, fmt.Sprintf("%x", store.Hash(key.Group, key.Name)[:8])}
}

// partAgreements returns the hand-over's agreement and the end's.
func (f *Frame) partAgreements(part Ref, other agreement.Party) (both [2]*Decider) {
	for i, name := range []string{waitHandOver: "hand-over", waitEnd: "end"} {
		// It cannot fail, since all of the names are canonical.
		both[i], _ = f.newDecider(fmt.Sprintf("part/%s/%s/%s/%s", part.From, part.Process, part.Part, name), other)
	}
	return both
}

func (r *run) handOver(t *plan.Task, state *Task) error {
	via, gateway := append(slices.Clone(r.Via()), r.Party), state.Choice.Gateway
	if len(via) > maxVia || slices.Contains(via, gateway) {
		return failure{fmt.Errorf("cycle: pattern %s would go from %v on to %s", state.Choice.Pattern, via, gateway)}
	}
	if err := r.fits(2*len(r.Key.Group) + 256); err != nil {
		return err
	}
	part, timeout := r.part(t), handOverTimeout
	if state.Deadline != 0 {
		timeout = max(time.Duration(state.Deadline-r.now), time.Millisecond)
	}
	both := r.partAgreements(part, gateway)
	offer := peer.Message{Kind: peer.Offer, Instance: peer.Instance(part), Input: state.Input, Via: via}
	r.sendToPeers(jsondata.Marshal(&offer), gateway)
	r.submit(both[waitHandOver], "", digestOf(state.Input), timeout)
	store.PutOpen(r, partKey(part.Part), new(eventlog.WaiterAt(r.Key, t.Index)))
	state.Stage, state.Output, state.Waits = handingOver, nil, []eventlog.Wait{both[waitHandOver].Wait, both[waitEnd].Wait}
	for i := range state.Waits {
		r.subscribe(t.Index, &state.Waits[i])
	}
	return nil
}

// onPartReport takes a gateway's report. If the part is done, the submitter checks its output and submits its own outcome.
func (s *step) onPartReport(from agreement.Party, m peer.Message) error {
	holder := store.LoadOpen[eventlog.Waiter](s, partKey(m.Part))
	if holder == nil {
		return nil // the task has ended
	}
	r := s.open(holder.To.Key())
	if r == nil {
		return nil
	}
	t, state := r.block.Tasks[holder.Task], &r.Tasks[holder.Task]
	if Ref(m.Instance) != r.part(t) || from != state.Choice.Gateway {
		return store.Refuse(agreement.CodeNotAParty, "%s was not handed this part", from)
	}
	if state.Stage == awaitingEnd {
		return nil
	}
	if len(m.Outline) <= maxOutline && r.fits(len(m.Outline)) == nil && json.Unmarshal(m.Outline, new(Node)) == nil {
		state.Outline = m.Outline
	}
	if m.State == plan.Done && state.Forced == 0 {
		failure := ""
		if err := cmp.Or(r.fits(len(m.Output)), t.Returns.Check("output", expr.Read(m.Output))); err != nil {
			failure, m.Output = err.Error(), nil
		}
		state.Stage, state.Output = awaitingEnd, m.Output
		r.submit(r.partAgreements(r.part(t), from)[waitEnd], failure, digestOf(m.Output), 0)
	}
	r.advanceAndSave()
	return nil
}

func (r *run) onPartResult(t *plan.Task, wait int, e *eventlog.Event) {
	state := &r.Tasks[t.Index]
	r.unsubscribe(t.Index, &state.Waits[wait])
	if wait == waitHandOver && e.Error == "" {
		state.Stage = max(state.Stage, atGateway)
		return
	}
	r.Delete(partKey(r.part(t).Part))
	if e.Error != "" {
		r.failTask(t, fmt.Sprintf("at gateway %s: %s", state.Choice.Gateway, e.Error))
	} else {
		r.completeTask(t, state.Output, false)
	}
}

// onPartOffer makes an instance whose only task is the pattern. It begins once the configuration has admitted it,
// and the hand-over has succeeded.
func (s *step) onPartOffer(m peer.Message) error {
	ref := Ref(m.Instance)
	invalid := func(p agreement.Party) bool {
		canonical, err := agreement.ParseParty(string(p))
		return err != nil || canonical != p
	}
	switch {
	case store.Has(s, ref.Key()):
		return nil
	case len(m.Via) > maxVia:
		return store.Refuse(agreement.CodeLimit, "a part is handed on at most %d times", maxVia)
	case len(m.Via) == 0 || m.Via[len(m.Via)-1] != m.From || slices.ContainsFunc(m.Via, invalid):
		return store.Refuse(agreement.CodeInvalid, "via lists the parties that a part has come through, and its sender last")
	}
	source := fmt.Sprintf("{process: %q, tasks: {part: {pattern: %[1]q}}}", m.Process)
	d, err := repository.Store(s, []plan.File{{Name: "part.yaml", Text: source}})
	if err != nil {
		return err
	}
	if r := s.run(ref.Key(), &Scope{Definition: d.Digest, Phase: admitting, Input: m.Input, Began: s.now}); r != nil {
		both := r.partAgreements(ref, m.From)
		r.Part, r.Decider = &Part{both[waitHandOver].Wait, m.Via}, both[waitEnd]
		r.subscribe(noTask, &r.Part.Wait)
		r.subscribe(noTask, &r.Decider.Wait)
		r.advanceAndSave()
	}
	return nil
}

func (r *run) onHandOverResult(e *eventlog.Event) {
	r.unsubscribe(noTask, &r.Part.Wait)
	if e.Error != "" {
		r.Decider.Decided = true // the part never began, so neither party submits an outcome for its end
		r.stop(plan.Failed, "the hand-over has failed: "+e.Error)
	} else if r.Phase == awaitingHandOver {
		r.Phase = fresh
	}
}

// outline is the part's task as its submitter is shown it, to the greatest depth that fits.
func (r *run) outline() Data {
	for depth := 4; depth >= 0 && len(r.Tasks) > 0; depth-- {
		if data := jsondata.Marshal(r.node(r.block.Tasks[0], depth).public()); len(data) <= maxOutline {
			return data
		}
	}
	return nil
}
