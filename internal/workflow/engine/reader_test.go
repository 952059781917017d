package engine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
)

// These test what the host and the commands read from outside a step.

func (p *party) entry(key machine.Key) machine.Entry {
	entry, _, err := p.State.Get(key)
	p.w.check(err)
	return entry
}

func TestAnInstanceIsAtRestWhenItHasEndedOrIsStuck(t *testing.T) {
	for body, want := range map[string]bool{
		"tasks: {x: {set: 1}}":                 true,
		"tasks: {x: {call: h}}":                false,
		"done: x.failed\ntasks: {x: {set: 1}}": true,
	} {
		a := newWorld(t).party("a")
		a.run(body, "")
		if got := AtRest(a.entry(usual.Key())); got != want {
			t.Errorf("%s: at rest is %v", body, got)
		}
	}
}

func TestOnlyTasksThatAskAreListedForPeople(t *testing.T) {
	a := newWorld(t).party("a")
	a.run("tasks: {x: {ask: why}, y: {call: h}, z: {ask: later, at: 1h}, inner: {tasks: {x: {ask: how}}}}", "")
	var paths []string
	for _, c := range a.entries() {
		if AsksPerson(c) {
			n, _ := a.read().Node(c.Key)
			paths = append(paths, n.Path)
		}
	}
	if !slices.Equal(paths, []string{"x", "inner/x"}) {
		t.Errorf("got %q", paths)
	}
}

func TestAResponseIsClaimedOnlyByASendTaskWhichGivesItsType(t *testing.T) {
	a := newWorld(t).party("a")
	a.run("tasks: {x: {send: {pip: 3A4, to: b, document: 1}, returns: int}}", "")
	if claimed, returns := a.read().Claims(Conversation{"1", "3A4", "a", "b"}); !claimed || returns == nil {
		t.Errorf("its own: claimed is %v, with type %v", claimed, returns)
	}
	if claimed, _ := a.read().Claims(Conversation{"2", "3A4", "a", "b"}); claimed {
		t.Error("it claims another conversation's response")
	}
	if claimed, _ := a.read().Claims(Conversation{"1", "3A4", "b", "a"}); claimed {
		t.Error("it claims a request that no process answers")
	}
}

func TestARequestIsOfferedFromWhenItComesWhetherOrNotATaskTakesIt(t *testing.T) {
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {answer: {pip: 3C3, from: b, tasks: {y: {call: h}}}}}", "")
	for _, id := range []string{"1", "early"} {
		c := Conversation{id, "3C3", "b", "a"}
		before := a.read().Offered(c)
		w.request(c, data("1"))
		w.settle()
		if after := a.read().Offered(c); before || !after {
			t.Errorf("%s: offered is %v before the request, and %v after it", id, before, after)
		}
	}
}

func TestACallKnowsThePatternsAroundItThatHadTheSameInput(t *testing.T) {
	w := newWorld(t)
	a, got := w.party("a"), map[string]string{}
	w.patterns["a outer"] = "{process: outer, tasks: {x: {pattern: inner}}}"
	w.patterns["a inner"] = "{process: inner, tasks: {x: {tasks: {y: {call: same}}}, z: {call: other, with: 2}}}"
	a.run("tasks: {x: {pattern: outer}, y: {tasks: {z: {call: plain}}}}", "1")
	for _, c := range a.entries() {
		if handlers := HandlersOf(c.Entry.Work.Kind); c.Entry.Work.Kind == CallKind(handlers...) {
			item := a.read().WorkItem(c.Key, c.Entry.Work)
			got[handlers[0]] = fmt.Sprint(item.InPattern())
			for _, choice := range item.Expanding(item.State.Input) {
				got[handlers[0]] += " " + choice.Pattern
			}
		}
	}
	if fmt.Sprint(got) != "map[other:true plain:false same:true outer inner]" {
		t.Errorf("got %v", got)
	}
}

func TestStatusNamesTheHandlerThatNoProgramHas(t *testing.T) {
	a := newWorld(t).party("a")
	a.run("tasks: {x: {call: [first, second]}}", "")
	for missing, want := range map[string]string{
		"first": "x: handler first, second (no running program or worker has first)",
		"other": "x: handler first, second",
	} {
		r := a.read()
		r.Absent = func(_ Ref, handlers ...string) bool { return slices.Contains(handlers, missing) }
		if got := r.Frame(usual.Key()).View(1).Awaiting; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
