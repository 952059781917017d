package process_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/process"
)

type gateways = map[agreement.Party]process.Gateway

func uses(pattern string) string { return "{process: p, tasks: {a: {pattern: " + pattern + "}}}" }

func TestAPatternIsExpandedToWhatFitsAndTheChoiceIsKept(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{Handlers: new(tally).handlers("slow")}, uses("sort"))
	w.ok(e.AddPatterns(w.ctx, []byte(`
- pattern: sort
  implementations:
    - {name: small, if: size(input) < 2, set: =input}
    - {name: quick, call: quick}
- pattern: bubble-sort
  is: [sort]
  implementations:
    - {name: nested, pattern: slow}`)))
	first := w.ends(e, w.start(e, "p", "A", "[2,1]"), `done "slow"`)
	w.ends(e, w.start(e, "p", "B", "[1]"), "done [1]")
	w.open(process.Config{Handlers: new(tally).handlers("quick")})
	w.ends(e, w.start(e, "p", "C", "[2,1]"), `done "quick"`)
	if chosen := must(e.Get(w.ctx, first.Ref)).Tasks[0].Chosen; chosen != "sort, as bubble-sort/nested by firm" {
		t.Errorf("the choice is %q", chosen)
	}
}

func TestAPatternThatCannotRunSaysWhy(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{Handlers: map[string]process.Handler{"work": echo}}, "{process: p, tasks: {a: {pattern: =id}}}")
	w.ok(e.AddPatterns(w.ctx, []byte(`
- {pattern: hen, implementations: [{pattern: egg}]}
- {pattern: egg, implementations: [{pattern: hen}]}
- {pattern: typed, input: {n: int}, implementations: [{call: work}]}
- {pattern: misuse, implementations: [{pattern: typed, with: {n: one}}]}
- {pattern: needy, implementations: [{name: gpu, call: absent}, {name: many, if: workers > 8, call: work}]}
- {pattern: abroad, implementations: [{gateway: other}]}`)))
	w.ok(w.open(process.Config{Party: "stranger"}).AddPatterns(w.ctx, []byte("{pattern: foreign, implementations: [{call: work}]}")))
	want := map[string]string{
		"hen":     "cycle: hen needs egg needs hen",
		"typed":   "type mismatch: pattern typed: input.n is missing",
		"misuse":  "type mismatch: task run uses pattern typed: its input.n must be int, and is string",
		"needy":   "no implementation of pattern needy fits: needy/gpu: no handler absent is there; needy/many: it needs workers > 8",
		"abroad":  "the configuration does not hand abroad to other",
		"foreign": "unknown pattern foreign: stranger has one",
		"nothing": "unknown pattern nothing",
	}
	for name := range want {
		w.start(e, "p", name, "{}")
	}
	for name, reason := range want {
		if i := w.ends(e, process.Ref{Process: "p", ID: name}, reason); i.State != process.Failed {
			t.Errorf("%s is %s", name, i.State)
		}
	}
	for file, reason := range map[string]string{
		"[{pattern: a, is: [b]}, {pattern: b, is: [a]}]":      "cycle: a is a b is a a",
		"{pattern: a, is: [typed], input: {n: string}}":       "type mismatch: a cannot stand for typed",
		"[{pattern: a, returns: int}, {pattern: b, is: [a]}]": "it must say that it returns int",
		"{pattern: a, implementations: [{command: rm}]}":      "an implementation has no command",
	} {
		if err := e.AddPatterns(w.ctx, []byte(file)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s gives %v, want %s", file, err, reason)
		}
	}
}

func TestInsideAPatternOnlyAHandlerThatWasThereAtTheChoiceIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{Handlers: map[string]process.Handler{"work": echo}}, "{process: p, tasks: {a: {pattern: =id}}}")
	other := w.open(process.Config{Handlers: map[string]process.Handler{"fleeting": echo}})
	w.ok(e.AddPatterns(w.ctx, []byte(`
- {pattern: picky, implementations: [{name: small, if: size < 2, call: work}, {name: large, call: absent}]}
- {pattern: by-input, implementations: [{pattern: picky, with: =input + 1}]}
- {pattern: by-name, implementations: [{pattern: =input}]}
- {pattern: patient, implementations: [{tasks: {first: {wait: go}, then: {when: first.done, pattern: fleeting, with: 7}}}]}`)))
	patient := w.start(e, "p", "patient", "")
	w.awaits(e, patient, "event go")
	w.ok(other.Close())
	w.ok(e.Post(w.ctx, process.Event{Type: "go", Key: "patient"}))
	byInput, byName := w.start(e, "p", "by-input", "1000"), w.start(e, "p", "by-name", `"nothing"`)
	w.ends(e, byInput, "picky/large: no handler absent is there")
	w.ends(e, byName, "unknown pattern nothing")
	hubtest.Eventually(t, "it has been tried more often than one that fails", func() bool {
		return regexp.MustCompile(`fault ([6-9]|\d\d)`).MatchString(must(e.Get(w.ctx, patient)).Awaiting)
	})
	w.open(process.Config{Handlers: map[string]process.Handler{"fleeting": echo}})
	w.ends(e, patient, "done 7")
}

func TestAGatewayTakesOnlyWhatItAcceptsAndMayHandItOn(t *testing.T) {
	w := newWorld(t)
	submitter := w.open(process.Config{}, "{process: p, tasks: {a: {pattern: =id, gateway: near}}}")
	near := w.open(process.Config{Party: "near", Handlers: map[string]process.Handler{"secret": echo}, Gateways: gateways{"firm": {Accept: []string{"work"}}, "far": {Hand: []string{"work"}}}})
	w.ok(near.AddPatterns(w.ctx, []byte("{pattern: work, implementations: [{name: away, gateway: far}]}")))
	far := w.open(process.Config{Party: "far", Handlers: map[string]process.Handler{"work": echo}, Gateways: gateways{"near": {Accept: []string{"work"}}}})

	large := fmt.Sprintf("%q", strings.Repeat("x", 300_000))
	i := w.ends(submitter, w.start(submitter, "p", "work", large), "done")
	if got := must(submitter.Resolve(w.ctx, i.Output)); string(got) != large {
		t.Errorf("the output is %.100s", got)
	}
	if shown := fmt.Sprintf("%+v", i.Tasks); !strings.Contains(shown, "work, at gateway near") || !strings.Contains(shown, "work, at gateway far") {
		t.Errorf("the submitter is shown %s", shown)
	}
	for _, gateway := range []*process.Engine{near, far} {
		w.ends(gateway, must(gateway.Find(w.ctx, "work"))[0].Ref, "done")
	}
	w.ends(submitter, w.start(submitter, "p", "secret", "1"), "failed a: at gateway near: near: near does not accept secret from firm")
}

func TestWhenTheSubmitterGivesUpBothKnowThatThePartWasNotDone(t *testing.T) {
	w := newWorld(t)
	submitter := w.open(process.Config{}, "{process: p, tasks: {a: {pattern: work, gateway: near}}}")
	undone := &tally{}
	near := w.open(process.Config{Party: "near", Handlers: undone.handlers("book", "unbook"), Gateways: gateways{"firm": {Accept: []string{"work"}}}})
	w.ok(near.AddPatterns(w.ctx, []byte(`
pattern: work
implementations:
  - transaction: saga
    tasks:
      booking: {call: book, undo: unbook}
      rest: {when: booking.done, wait: never}`)))
	ref := w.start(submitter, "p", "A", "")
	hubtest.Eventually(t, "the part has begun", func() bool { return undone.effects("book") == 1 })
	w.ok(submitter.Cancel(w.ctx, ref, ""))
	w.ends(submitter, ref, "failed")
	w.ends(near, must(near.Find(w.ctx, "A"))[0].Ref, "failed")
	if undone.effects("unbook") != 1 {
		t.Error("the gateway has not undone its booking")
	}
}

func TestWhileASiteIsDownOnlyTheTasksThatNeedItWait(t *testing.T) {
	w := newWorld(t)
	const source = `
process: p
tasks:
  east1: {wait: go}
  west1: {when: east1.done, set: 1}
  east2: {when: west1.done, set: =west1.output + 1}
  south: {set: 10}
  join: {when: east2.done && south.done, set: =east2.output + south.output}`
	site := func(party agreement.Party) *process.Engine {
		return w.open(process.Config{Party: party, Gateways: gateways{"firm": {Accept: []string{"p"}}}}, source)
	}
	monitor, east := w.open(process.Config{}, source), site("east")
	site("west")
	w.ok(site("south").Close())
	ref := must(monitor.Start(w.ctx, process.Request{Process: "p", ID: "A", Sites: map[string]agreement.Party{
		"east1": "east", "east2": "east", "west1": "west", "south": "south", "join": "west",
	}}))
	there := process.Ref{Process: "p", ID: "A", From: "firm"}
	w.awaits(east, there, "event go")
	w.ok(monitor.Close())

	w.ok(east.Post(w.ctx, process.Event{Type: "go", Key: "A"}))
	hubtest.Eventually(t, "east and west go on without south and the monitor", func() bool { return must(east.Get(w.ctx, there)).Tasks[2].State == process.Done })
	monitor = w.open(process.Config{})
	w.awaits(monitor, ref, "site south")
	site("south")
	w.ends(monitor, ref, "done 12")
	w.ends(east, there, "done")
}

func TestASiteRunsOnlyItsOwnCopyOfAProcessThatItAccepts(t *testing.T) {
	w := newWorld(t)
	home := w.open(process.Config{}, oneCall)
	calls := &tally{}
	handlers := calls.handlers("work")
	w.open(process.Config{Party: "wary", Handlers: handlers, Gateways: gateways{}}, oneCall)
	w.open(process.Config{Party: "other", Handlers: handlers, Gateways: gateways{"firm": {Accept: []string{"p"}}}}, oneCall+" # another text")
	for site, reason := range map[agreement.Party]string{"wary": "wary does not accept p from firm", "other": "not in this version"} {
		w.ends(home, must(home.Start(w.ctx, process.Request{Process: "p", ID: string(site), Sites: map[string]agreement.Party{"a": site}})), reason)
	}
	if calls.effects("work") > 0 {
		t.Error("a handler was called")
	}
}

func TestAStarterCannotMoveATaskThatTheDefinitionHasPlaced(t *testing.T) {
	w := newWorld(t)
	const source = "{process: p, tasks: {approve: {site: bank, call: approve}, pay: {when: approve.done, set: paid}}}"
	home := w.open(process.Config{Handlers: map[string]process.Handler{"approve": echo}}, source)
	deny := func(context.Context, *process.Call) ([]byte, error) { return nil, process.Fail("denied") }
	w.open(process.Config{Party: "bank", Handlers: map[string]process.Handler{"approve": deny}, Gateways: gateways{"firm": {Accept: []string{"p"}}}}, source)
	w.ends(home, w.start(home, "p", "plain", ""), "failed approve: denied")
	_, err := home.Start(w.ctx, process.Request{Process: "p", ID: "moved", Sites: map[string]agreement.Party{"approve": "firm", "pay": "bank"}})
	if err == nil || !strings.Contains(err.Error(), "approve must run at bank") {
		t.Errorf("it gives %v", err)
	}
}

func TestADanglingReferenceHoldsUpNoOtherPart(t *testing.T) {
	w := newWorld(t)
	submitter := w.open(process.Config{}, "{process: p, tasks: {a: {pattern: work, gateway: near}}}")
	w.open(process.Config{Party: "near", Handlers: map[string]process.Handler{"work": echo}, Gateways: gateways{"firm": {Accept: []string{"work"}}}})
	w.start(submitter, "p", "dangling", `{"$ref":"`+strings.Repeat("a", 64)+`@firm"}`)
	w.ends(submitter, w.start(submitter, "p", "sound", "1"), "done 1")
}

func TestBuiltInPatternsLoseNothingSilently(t *testing.T) {
	w := newWorld(t)
	nothing := func(context.Context, *process.Call) ([]byte, error) { return nil, nil }
	e := w.open(process.Config{Handlers: map[string]process.Handler{"nothing": nothing}}, "{process: p, tasks: {a: {pattern: pipeline}}}")
	w.ends(e, w.start(e, "p", "null", `{"items": [1, 2], "stages": ["nothing"]}`), "the last stage of a pipeline must give a list")
	w.ends(e, w.start(e, "p", "many", `{"items": [`+strings.Repeat("1,", 256)+`1], "batch": 1, "stages": ["nothing"]}`), "257 parts")
	_, err := process.Open(w.ctx, w.Connect(), process.Config{Party: "firm", Gateways: gateways{"other": {Accept: []string{"pipeline"}}}})
	if err == nil || !strings.Contains(err.Error(), "every handler") {
		t.Errorf("accepting a built-in pattern gives %v", err)
	}
}

func TestAPipelineHasOnlyAFewBatchesUnderWay(t *testing.T) {
	for _, placement := range []string{"apart", "together"} {
		t.Run(placement, func(t *testing.T) {
			w := newWorld(t)
			var mu sync.Mutex
			var underWay, most int
			stage := func(change int) process.Handler {
				return process.Func(func(_ context.Context, _ *process.Call, batch []int) ([]int, error) {
					mu.Lock()
					defer mu.Unlock()
					underWay += change
					most, batch[0] = max(most, underWay), batch[0]*10
					return batch, nil
				})
			}
			e := w.open(process.Config{Handlers: map[string]process.Handler{"first": stage(1), "last": stage(-1)}, Slots: map[string]int{"first": 2, "last": 1}},
				"{process: p, tasks: {a: {pattern: pipeline, with: {items: =input, batch: 1, stages: [first, last], placement: "+placement+"}}}}")
			i := w.ends(e, w.start(e, "p", "A", "[1,2,3,4,5,6,7,8,9,10,11,12]"), "done [100,200,300,400,500,600,700,800,900,1000,1100,1200]")
			if chosen := i.Tasks[0].Chosen; most > 4 || !strings.Contains(chosen, "12 batches, 4 at a time") || !strings.Contains(chosen, placement) {
				t.Errorf("%d batches were under way, with %s", most, chosen)
			}
		})
	}
}
