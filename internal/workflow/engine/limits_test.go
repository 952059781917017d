package engine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// These are the worst cases. The world fails a test whose step is too large, fails, or gives other bytes a second time.

var longID = strings.Repeat("𝄞", 255)

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes thousands of steps, or megabytes of data, to reach the limit")
	}
}

func filler(bytes int) Data { return Data(`"` + strings.Repeat("x", bytes-2) + `"`) }

func nested(depth int) Data { return Data(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }

// tasks writes a block's tasks, in which # is each one's number.
func tasks(n int, task string) string {
	text := "tasks:\n"
	for i := range n {
		text += strings.ReplaceAll("  t#: "+task+"\n", "#", fmt.Sprint(i))
	}
	return text
}

func (p *party) shows(ref Ref, want string) {
	p.w.Helper()
	if !matches(summary(p.view(ref)), want) {
		p.w.Fatalf("want %s\n got %.600s", want, summary(p.view(ref)))
	}
}

func (p *party) refusesWith(code agreement.Code, c Command) {
	p.w.Helper()
	if err := p.command(c); err == nil || store.AsRefused(err).Code != code {
		p.w.Fatalf("want a refusal with %s, got %.300v", code, err)
	}
}

func TestValuesAtTheLimit(t *testing.T) {
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {call: echo}}", string(filler(jsondata.MaxBytes)))
	a.shows(usual, `done "xxx...`)
	a.refusesWith(agreement.CodeLimit,
		Command{Start: &Start{Ref: Ref{ID: "2", Process: "p"}, Input: filler(jsondata.MaxBytes + 1)}})

	a.do(definition("process: p\n" + tasks(plan.MaxTasks, "{set: =input}")))
	a.do(Command{Start: &Start{Ref: Ref{ID: longID, Process: "p"}, Input: filler(jsondata.MaxBytes)}})
	a.shows(Ref{ID: longID, Process: "p"}, "failed (t3: the tasks of one block hold more than...")
	w.finish()
}

func TestTheWidestBlocks(t *testing.T) {
	skipIfShort(t)
	handlers := strings.Repeat(strings.Repeat("h", 64)+",", 16)
	selectors := strings.Repeat(`{event: e#, key: k}, {event: e, key: "*"},`, plan.MaxSelectors/2)
	for _, task := range []string{"{call: [" + handlers + "], timeout: 1h}", "{wait: {all: [" + selectors + "]}, timeout: 1h}",
		"{each: [1,2], tasks: {x: {ask: why}}}"} {
		w := newWorld(t)
		a := w.party("a")
		a.do(definition("process: p\n" + tasks(plan.MaxTasks, task)))
		a.do(Command{Start: &Start{Ref: Ref{ID: longID, Process: "p"}, Input: filler(3000)}})
		a.shows(Ref{ID: longID, Process: "p"}, "executing: ...t63 executing...")
		w.finish()
	}
}

func TestDeepJSON(t *testing.T) {
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {wait: {all: [e]}}}", "")
	a.input(ns.Event("a"), fmt.Appendf(nil, `{"type":"e","key":"1","data":%s}`, nested(9999)))
	a.shows(usual, "executing...")
	a.refusesWith(agreement.CodeInvalid,
		Command{Post: &eventlog.Event{Type: "e", Key: "1", Data: nested(jsondata.MaxValueDepth + 1)}})
	a.do(Command{Post: &eventlog.Event{Type: "e", Key: "1", Data: nested(jsondata.MaxValueDepth)}})
	a.shows(usual, "done [{...")

	a.do(definition("process: q\ntasks: {x: {set: [[[[[[[[[[=x.output]]]]]]]]]], when: start || x.done}}"))
	a.do(Command{Start: &Start{Ref: Ref{ID: "1", Process: "q"}}})
	w.wait(time.Second)
	a.shows(Ref{ID: "1", Process: "q"}, "failed (x: a value is nested more than 1000 levels deep)...")
	w.finish()
}

func TestAnEndlessLoopYieldsAndEnds(t *testing.T) {
	skipIfShort(t)
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {set: 1, when: start || x.done}}", "")
	a.shows(usual, "executing...")
	w.wait(time.Second)
	a.shows(usual, "failed (x: it has looped 100000 times...")
	w.finish()
}

func TestASagaHoldsOnlySoManyEffects(t *testing.T) {
	skipIfShort(t)
	w := newWorld(t)
	w.handle = func(*party, Call) *Answer { return &Answer{} }
	a := w.party("a")
	// The ballast leaves room for a few dozen effects, which have no data.
	a.run("transaction: saga\n"+tasks(3, "{set: =input}")+
		"  x: {call: h, with: null, undo: u, when: start || x.done && x.round < 1000}",
		string(filler(jsondata.MaxBytes-500)))
	a.shows(usual, "failed (x: the tasks of one block hold more than...")
	w.finish()
}

func TestManyNestedLoopsTakeLittleTime(t *testing.T) {
	text := "tasks:\n  t0: {set: 1}\n"
	for i := 1; i < 60; i++ {
		text += fmt.Sprintf("  t%d: {set: 1, when: t%d.done || last.done}\n", i, i-1)
	}
	w := newWorld(t)
	w.party("a").run(text+"  slow: {call: h, when: t59.done}\n  last: {set: 1, when: t59.done}", "")
	w.party("a").shows(usual, "executing: ...slow executing, last done")
}

func TestARecursionThatBranchesCanBeCancelled(t *testing.T) {
	skipIfShort(t)
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {process: p.yaml}, y: {process: p.yaml}}", "")
	w.check(a.command(Command{Cancel: &Cancel{Ref: usual}}))
	for range 20 {
		w.wait(2 * time.Millisecond)
		if a.State.OpenCount() > 20_000 {
			t.Fatal("it still grows")
		}
	}
	a.shows(usual, "failed (cancelled)...")
	w.finish()
}

func (p *party) startMany(process string, n int) {
	var starts []string
	for i := range n {
		starts = append(starts, string(Command{Start: &Start{Ref: Ref{ID: fmt.Sprint(i), Process: process}}}.Encode()))
	}
	p.input("", []byte("["+strings.Join(starts, ",")+"]"))
}

func TestAnEventReachesPagesOfWaiters(t *testing.T) {
	skipIfShort(t)
	w := newWorld(t)
	a := w.party("a")
	a.do(definition("process: p\ntasks: {x: {wait: {event: e, key: all, if: int(id) - int(id) % 400 == event.data}}}"))
	a.startMany("p", 1200)
	for i, third := range []string{"400", "800", "0"} { // the middle pages are emptied first
		a.do(Command{Post: &eventlog.Event{Type: "e", Key: "all", Data: Data(third)}})
		if ended := a.State.FeedLength(FeedEnded); int(ended) != 400*(i+1) {
			t.Fatalf("%d have ended after %d events", ended, i+1)
		}
	}
	w.finish()
}

func TestAnEventInTimeCountsBehindABurstOfMessages(t *testing.T) {
	skipIfShort(t)
	for _, key := range []string{"1", eventlog.AnyKey} {
		w := newWorld(t)
		a := w.party("a")
		a.input(ns.Event("a"), []byte(`{"type":"e","key":"0","data":"before"}`))
		a.run(fmt.Sprintf("output: =x.output.data\ntasks: {x: {wait: {event: e, key: %q}, timeout: 1h}}", key), "")
		a.do(definition("process: q\ntasks: {x: {set: 1, when: start || x.done}}"))
		a.startMany("q", 2*maxBurst/stepBudget)
		a.input(ns.Event("a"), []byte(`{"type":"e","key":"1","data":"first"}`))
		a.input(ns.Event("a"), []byte(`{"type":"e","key":"1","data":"second"}`))
		a.shows(usual, "executing...")
		w.now = w.now.Add(2 * time.Hour) // the engine was down
		a.input("", nil)
		a.shows(usual, `done "first"...`)
	}
}

func TestLargeListsGoByReference(t *testing.T) {
	w := newWorld(t)
	a, list := w.party("a"), jsondata.Refer(strings.Repeat("f", 64), "a")
	for i := range 10 {
		w.stored[string(list)] = append(w.stored[string(list)], filler(10_000+i))
	}
	a.run("tasks: {x: {each: =input, width: 4, call: echo}}", string(list))
	if got := w.stored[string(a.view(usual).Output)]; fmt.Sprint(got) != fmt.Sprint(w.stored[string(list)]) {
		t.Errorf("%d outputs, and %s", len(got), summary(a.view(usual)))
	}
	w.finish()
}

func TestTheWidestList(t *testing.T) {
	w := newWorld(t)
	a, ref := w.party("a"), Ref{ID: longID, Process: "p"}
	a.do(definition(fmt.Sprintf("process: p\ntasks: {x: {each: =input, width: %d, set: =item}}", maxWidth)))
	items := "[" + strings.Repeat("1,", 600) + "2]"
	a.do(Command{Start: &Start{Ref: ref, Input: Data(items)}})
	w.wait(time.Second)
	a.shows(ref, "done "+items+"...")
	w.finish()
}

func TestTheLargestTransactionIsPublishedInOneStep(t *testing.T) {
	skipIfShort(t)
	for _, idLength := range []int{3, 255} {
		w := newWorld(t)
		a, kind := w.party("a"), strings.Repeat("o", 64)
		a.do(definition("process: p\nstart: {event: object, if: false}\ntasks: {x: {set: 1}}")) // so that each event is delivered
		put := func(i int) Command {
			ref := objectstore.Ref{Type: kind, ID: fmt.Sprintf("%03d", i) + strings.Repeat(`"`, idLength-3)}
			return Command{Object: &ObjectCommand{Verb: Put, Transaction: longID, Object: ref,
				Value: filler(objectstore.MaxTransactionBytes/objectstore.MaxObjects - 6*idLength)}}
		}
		for i := range objectstore.MaxObjects {
			w.check(a.command(put(i)))
		}
		a.refusesWith(agreement.CodeLimit, put(objectstore.MaxObjects))
		a.do(Command{Object: &ObjectCommand{Verb: Publish, Transaction: longID}})
		if events := a.State.FeedLength(eventlog.FeedEvents); events != objectstore.MaxObjects {
			t.Errorf("%d events", events)
		}
		w.finish()
	}
}

func TestTheMostSites(t *testing.T) {
	skipIfShort(t)
	w := newWorld(t)
	w.shuffle = rand.New(rand.NewPCG(1, 1))
	text, sites := "process: p\n"+tasks(maxSites+1, "{set: #, when: big.done}")+"  big: {set: =input}",
		map[string]agreement.Party{}
	w.party("a").do(definition(text))
	for i := range maxSites {
		sites[fmt.Sprint("t", i)] = agreement.Party(fmt.Sprint("site", i))
		w.party(sites[fmt.Sprint("t", i)]).do(definition(text))
	}
	w.party("a").do(Command{Start: &Start{Ref: usual, Input: filler(jsondata.MaxBytes), Sites: sites}})
	w.party("a").shows(usual, "done ...")
	w.finish()
}

func TestOversizedCommandsAreRefused(t *testing.T) {
	a, huge := newWorld(t).party("a"), strings.Repeat("x", 980<<10)
	a.refusesWith(agreement.CodeLimit, Command{Define: []plan.File{{Name: huge, Text: "process: p\ntasks: {x: {set: 1}}"}}})
	a.refusesWith(agreement.CodeInvalid, Command{Timeouts: &[]TimeoutRule{{If: strings.Repeat(" ", len(huge)), Do: "retry"}}})
	a.refusesWith(agreement.CodeInvalid, Command{Offer: &Offer{Conversation: Conversation{"1", "3A4", "b", "a"}, Digest: huge}})
	a.refusesWith(agreement.CodeInvalid,
		Command{Object: &ObjectCommand{Verb: Tie, Transaction: "T", Conversation: &Conversation{huge, "3A4", "b", "a"}}})
	a.refusesWith(agreement.CodeInvalid,
		Command{Object: &ObjectCommand{Verb: Tie, Transaction: "T", Terms: &agreement.Terms{ID: huge}}})

	// It would be stored with a line feed more, and never compile again.
	text := "process: p\ntasks: {x: {set: 1}}\n#"
	a.refusesWith(agreement.CodeInvalid,
		Command{Define: []plan.File{{Name: "p.yaml", Text: text + huge[:plan.MaxBytes-len(text)]}}})

	answers := "process: p\n" + tasks(plan.MaxTasks-1, "{answer: {pip: 3C3, from: b#}}") +
		"  more: {tasks: {x: {answer: {pip: 3C3}}"
	a.do(definition(answers + "}}"))
	a.refusesWith(agreement.CodeLimit, definition(answers+", y: {answer: {pip: 3A4}}}}"))
}

func TestAnEndWhoseDataCannotBeKeptStillCounts(t *testing.T) {
	w := newWorld(t)
	a := w.party("a")
	a.run("tasks: {x: {send: {pip: 3C3, to: b, document: 1}}}", "")
	end := Conversation{"1", "3C3", "a", "b"}.Wait()
	a.feeds[eventlog.Conversations] = []eventlog.Event{{Type: end.Type, Key: end.Key, ID: end.ID, At: codec.At(w.now),
		Data: filler(jsondata.MaxBytes)}}
	w.settle()
	a.shows(usual, "done: x done")
}

func TestABlockHoldsExactlyItsLimit(t *testing.T) {
	// The input and two copies of it leave room for one more value, which two tasks share.
	for extra, want := range []string{"done...", "failed (y: the tasks of one block hold more than..."} {
		w := newWorld(t)
		w.handle = func(_ *party, c Call) *Answer {
			return &Answer{Output: filler(map[string]int{"x": 1000, "y": jsondata.MaxBytes - 1000 + extra}[c.Task])}
		}
		w.party("a").run("output: null\n"+tasks(2, "{set: =input}")+
			"  x: {call: h, with: null}\n  y: {call: h, with: null, when: x.done}", string(filler(jsondata.MaxBytes)))
		w.party("a").shows(usual, want)
	}
}

func TestAnExpressionCannotMakeAValueAboveTheLimit(t *testing.T) {
	a := newWorld(t).party("a")
	a.run(`tasks: {x: {set: =input + "x"}}`, string(filler(jsondata.MaxBytes)))
	a.shows(usual, "failed (x: ...65537 bytes...")
}

func TestAnAgreedConversationStandsEvenIfItsDocumentHasNoRoom(t *testing.T) {
	w := newWorld(t)
	a, c := w.party("a"), Conversation{"1", "3A4", "a", "b"}
	a.run("output: =x.output\n"+tasks(3, "{set: =input}")+"  x: {send: {pip: 3A4, to: b, document: 1}}", string(filler(60_000)))
	w.conversations[c].response = filler(30_000)
	w.endConversation(c, "")
	w.settle()
	a.shows(usual, "done: ...x done")
}

func TestAListOfOutputsGoesByReferenceOnlyAboveTheLimit(t *testing.T) {
	// Each output is counted with a comma, and the list with its brackets.
	for extra, want := range []string{`done ["xxx...`, `done {"$ref"...`} {
		w := newWorld(t)
		w.handle = func(*party, Call) *Answer { return &Answer{Output: filler(jsondata.MaxBytes - 3 + extra)} }
		w.party("a").run("tasks: {x: {each: [1], call: h}}", "")
		w.party("a").shows(usual, want)
	}
}

func TestAListThatIsHeldByReferenceHasALimit(t *testing.T) {
	for extra, want := range []string{"executing...", "failed (x: the list has 100001 items..."} {
		w, list := newWorld(t), jsondata.Refer(strings.Repeat("f", 64), "a")
		w.stored[string(list)] = make([]Data, maxItems+extra)
		w.party("a").run("tasks: {x: {each: =input, width: 1, call: h}}", string(list))
		w.party("a").shows(usual, want)
	}
}

func TestAWaitLooksBackOverOnlySoManyEvents(t *testing.T) {
	a := newWorld(t).party("a")
	var events []string
	for i := range eventlog.MaxLookBack + 1 {
		events = append(events, fmt.Sprintf(`{"type":"e","key":"1","data":%d}`, i))
	}
	_, err := a.Append(a.w.now, ns.Event("a"), []byte("["+strings.Join(events, ",")+"]"))
	a.w.check(err)
	a.run("output: =x.output.data\ntasks: {x: {wait: e}}", "")
	a.shows(usual, "done 1: x done")
}

func TestAnEventReachesTheWaitersOnEveryPage(t *testing.T) {
	const waiters = 12 // a page has room for four with ids of this length
	w := newWorld(t)
	a := w.party("a")
	a.do(definition("process: p\ntasks: {x: {wait: {event: e, key: all}}}"))
	for i := range waiters {
		a.do(Command{Start: &Start{Ref: Ref{ID: string(rune('a'+i)) + longID[4:], Process: "p"}}})
	}
	a.do(Command{Post: &eventlog.Event{Type: "e", Key: "all"}})
	if ended := a.State.FeedLength(FeedEnded); ended != waiters {
		t.Errorf("%d have ended", ended)
	}
	w.finish()
}

func TestALargeOutputReachesEverySite(t *testing.T) {
	w := newWorld(t)
	for _, name := range []agreement.Party{"a", "b", "c"} {
		w.party(name).do(definition("process: p\noutput: =[x.output, y.output]\ntasks: {big: {set: =input}, " +
			"x: {site: b, set: =size(big.output), when: big.done}, y: {site: c, set: =size(big.output), when: big.done}}"))
	}
	w.party("a").do(Command{Start: &Start{Ref: usual, Input: filler(jsondata.MaxBytes)}})
	w.party("a").shows(usual, "done [65534,65534]...")
	w.finish()
}

func TestAnInstanceHasAtMostSoManySites(t *testing.T) {
	a, sites := newWorld(t).party("a"), map[string]agreement.Party{}
	a.do(definition("process: p\n" + tasks(maxSites+1, "{set: 1}")))
	for i := range maxSites {
		sites[fmt.Sprint("t", i)] = agreement.Party(fmt.Sprint("site", i))
	}
	a.w.check(a.command(Command{Start: &Start{Ref: usual, Sites: sites}}))
	sites[fmt.Sprint("t", maxSites)] = "one-more"
	a.refusesWith(agreement.CodeLimit, Command{Start: &Start{Ref: Ref{ID: "2", Process: "p"}, Sites: sites}})
}
