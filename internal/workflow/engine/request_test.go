package engine

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
)

const unclaimedSubject = "unclaimed"

// unclaimed is an engine that can also begin a buyer's two-phase instance as release 0.1.0 did, without a claim.
type unclaimed struct{ Machine }

func (m unclaimed) Step(tx *machine.Tx, in machine.Input) {
	if in.Subject != unclaimedSubject {
		m.Machine.Step(tx, in)
		return
	}
	s := m.newStep(tx)
	defer s.finish()
	ref := orderOf(agreement.Party(strings.Trim(string(in.Data), `"`)))
	scope, err := s.instantiate(Start{Ref: ref})
	s.Fail(err)
	r := s.run(ref.Key(), scope)
	r.Phase, r.Tasks, r.stored = running, make([]Task, len(r.block.Tasks)), make([]pending, len(r.block.Tasks))
	r.Decider, err = r.newDecider("process/p", "bank")
	s.Fail(err)
	r.subscribe(noTask, &r.Decider.Wait)
	r.advanceAndSave()
}

func orderOf(buyer agreement.Party) Ref { return Ref{ID: "1", Process: "p", From: buyer} }

func TestInstancesThatWerePreparedWithoutAClaimFinishAndOnlyOneCommits(t *testing.T) {
	w := newWorld(t)
	p := w.party("a")
	p.Memory = machine.NewMemory(unclaimed{p.Machine})
	p.do(definition("{process: p, transaction: two-phase, parties: [bank], tasks: {x: {call: echo, undo: echo, commit: echo}}}"))
	for _, buyer := range []string{`"acme"`, `"globex"`} {
		_, err := p.Append(w.now, unclaimedSubject, []byte(buyer))
		w.check(err)
		w.settle()
	}
	expect := func(buyer agreement.Party, want string) {
		t.Helper()
		if got := summary(p.view(orderOf(buyer))); !matches(got, want) {
			t.Errorf("%s: %s, want %s", buyer, got, want)
		}
	}
	p.do(Command{Start: &Start{Ref: orderOf("initech")}})
	expect("initech", "failed (agreement 1 in scope process/p belongs to another...): x initial")
	expect("globex", "executing: x prepared")

	const yes = `{"id":"1","scope":"process/p","parties":["a","bank"],"outcome":"success"}`
	w.announced(w.hub.Append(w.now, ns.Outcome("bank"), []byte(yes)))
	w.settle()
	expect("acme", "done: x committed")
	expect("globex", "failed (agreement 1 in scope process/p belongs to another...): x aborted")
	w.finish()
}

func TestAConversationStaysTakenIfItEndsBeforeItsTaskLearnsOfTheStart(t *testing.T) {
	w := newWorld(t)
	p := w.party("a")
	p.do(definition("{process: p, tasks: {x: {send: {pip: 3C3, to: b, document: 1}}}}"))
	w.check(p.command(Command{Start: &Start{Ref: orderOf("acme")}}))
	c := Conversation{"1", "3C3", "a", "b"}
	w.request(c, data("1"))
	w.endConversation(c, "")
	p.feed(eventlog.Conversations)
	p.do(Command{Start: &Start{Ref: orderOf("globex")}})
	first, second := p.view(orderOf("acme")), p.view(orderOf("globex"))
	if first.State != "done" || !strings.Contains(second.Reason, "has had conversation") {
		t.Errorf("%s; %s", summary(first), summary(second))
	}
	w.finish()
}
