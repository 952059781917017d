package engine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// shortSeeds keeps -short within its time. The full number takes seconds.
const shortSeeds = 10

var seeds = flag.Uint64("seeds", 150, "how many random definitions each test runs")

// A generator writes random definitions.
type generator struct {
	*rand.Rand
	// plain limits it to definitions whose result does not depend on timing.
	plain bool
}

func (a generator) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

func (a generator) maybe(text string) string {
	if a.plain || a.IntN(5) > 0 {
		return ""
	}
	return ", " + text
}

// definition tries until one compiles.
func (a generator) definition(head string) string {
	for {
		text := "process: p\n" + head + "tasks: " + a.block(0)
		if _, err := plan.Compile(definition(text).Define); err == nil {
			return text
		}
	}
}

func (a generator) block(depth int) string {
	n := 1 + a.IntN(6>>depth)
	var all []string
	for i := range n {
		name := func(i int) string { return fmt.Sprintf("t%d%d", depth, i) }
		gate, input := "start", "="+name(i)+".round"
		if i > 0 && (a.plain || a.IntN(5) > 0) { // a task outside a loop races with it
			other := name(a.IntN(i))
			gate, input = other+".done", "="+other+".round"
			switch more := name(a.IntN(i)); {
			case a.plain:
				gate += a.pick("", " && "+more+".done", " && "+more+".output % 3 > 0")
				input = fmt.Sprintf("=%s.output * 2 + %s.output", other, name(0))
			case a.IntN(2) == 0:
				gate += a.pick(" && ", " || ") + more + a.pick(".done", ".failed", ".executing")
			}
		}
		if later := name(i + a.IntN(n-i)); a.IntN(4) == 0 && (!a.plain || i == 0) {
			gate += fmt.Sprintf(" || %s.done && %s.round < 3", later, name(i))
		}
		all = append(all, fmt.Sprintf("%s: {when: %s, %s%s%s}", name(i), gate, a.task(depth, input),
			a.maybe("cancel: "+name(a.IntN(n))+".done"), a.maybe("at: 1m")))
	}
	return "{" + strings.Join(all, ", ") + "}"
}

func (a generator) task(depth int, input string) string {
	if a.plain {
		return a.pick("set: ", "call: echo, with: ") + input
	}
	policy := a.maybe("timeout: 2m") + a.maybe("retry: {times: 1}")
	switch kind := a.IntN(12); {
	case kind < 3 && depth < 2:
		return "tasks: " + a.block(depth+1) + policy + a.maybe("transaction: saga") + a.maybe("each: [1, 2]") +
			a.maybe(fmt.Sprintf("done: t%d0.done", depth+1))
	case kind < 8:
		return "call: do, undo: undo" + policy + a.maybe("each: [1, 2, 3], width: 2")
	}
	return a.pick("set: "+input, "sleep: 1m", "wait: e, timeout: 3m", "ask: why, timeout: 3m",
		"write: {type: o, id: x, value: 1}", "pattern: work, gateway: g"+policy)
}

func (a generator) sites(text string) map[string]agreement.Party {
	d, _ := plan.Compile(definition(text).Define)
	sites := map[string]agreement.Party{}
	for _, t := range d.Root.Tasks {
		sites[t.Name] = agreement.Party(a.pick("a", "b", "c"))
	}
	return sites
}

func eachSeed(t *testing.T, play func(*world, generator)) {
	n := *seeds
	if testing.Short() {
		n = min(n, shortSeeds)
	}
	for seed := range n {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			w.shuffle = rand.New(rand.NewPCG(seed, 1))
			play(w, generator{Rand: w.shuffle})
		})
	}
}

func (w *world) define(text string) {
	w.Log(text)
	for _, name := range []agreement.Party{"a", "b", "c"} {
		w.party(name).do(definition(text))
	}
}

func TestSitesGiveWhatOneEngineGives(t *testing.T) {
	eachSeed(t, func(w *world, a generator) {
		a.plain = true
		text, spread := a.definition(""), Ref{ID: "2", Process: "p"}
		w.define(text)
		home := w.party("a")
		home.do(Command{Start: &Start{Ref: usual}})
		home.do(Command{Start: &Start{Ref: spread, Sites: a.sites(text)}})
		want, got := home.view(usual), home.view(spread)
		for i, task := range want.Tasks {
			if other := got.Tasks[i]; summary(task) != summary(other) || task.Round != other.Round || want.State != got.State {
				w.Fatalf("%s is %s on one engine, and %s at sites:\n%s\n%s", task.Name, summary(task), summary(other),
					summary(want), summary(got))
			}
		}
		w.finish()
	})
}

// A ledger is the resource behind the handlers do and undo. It remembers each key.
type ledger struct {
	*world
	standing map[string]agreement.Party
	answers  map[string]*Answer
}

func (l *ledger) handle(p *party, c Call) *Answer {
	if original, undoes := strings.CutSuffix(c.Key, "-undo"); undoes && l.answers[c.Key] == nil {
		if l.standing[original] == "" {
			l.Fatalf("%s is undone, and was not done", c.Task)
		}
		delete(l.standing, original)
		l.answers[c.Key] = &Answer{}
	} else if l.answers[c.Key] == nil {
		l.answers[c.Key] = (&Answer{Failure: "no"})
		if xxhash.Sum64String(c.Key)%12 > 0 {
			l.answers[c.Key], l.standing[c.Key] = &Answer{Output: Data("1")}, p.Party
		}
	}
	return l.answers[c.Key]
}

func TestRandomTransactionsEndAndLeaveNothingOfAFailure(t *testing.T) {
	eachSeed(t, func(w *world, a generator) {
		text := a.definition("transaction: " + a.pick("saga", "two-phase") + "\n")
		w.define(text)
		w.patterns["g work"] = "process: work\ntasks: {x: {sleep: 90s}}"
		l, home, start := &ledger{w, map[string]agreement.Party{}, map[string]*Answer{}}, w.party("a"), Start{Ref: usual}
		w.handle = func(p *party, c Call) *Answer {
			if w.now.Minute()%3 != int(xxhash.Sum64String(c.Key)%3) {
				return nil // it is slow
			}
			if answer := l.handle(p, c); a.IntN(6) > 0 {
				return answer
			}
			return &Answer{Fault: "the answer was lost"}
		}
		for _, p := range w.parties {
			if rule := a.pick("", "", "ignore", "abort", "retry"); rule != "" {
				p.do(Command{Timeouts: &[]TimeoutRule{{If: "retries < 2", Do: rule}}})
			}
		}
		if a.IntN(2) == 0 {
			start.Sites = a.sites(text)
		}
		home.do(Command{Start: &start})
		cancelled := a.IntN(4) == 0
		for minute := 0; minute < 2000 && home.view(usual).State == "executing" && (!cancelled || a.IntN(4) > 0); minute++ {
			w.held = a.IntN(4) == 0
			w.parties[a.IntN(3)].do(Command{Post: &eventlog.Event{Type: a.pick("e", "other"), Key: "1"}})
			w.wait(time.Minute)
		}
		if n := home.view(usual); n.State == "executing" && !cancelled && !strings.Contains(text, "done: t") {
			w.Fatalf("it never ends at %v: %s, awaiting %s", start.Sites, summary(n), n.Awaiting)
		}
		w.handle = l.handle
		w.finish()
		if n := home.view(usual); n.State == "failed" {
			for _, p := range w.parties {
				if len(l.standing) > 0 || objectstore.Get(p.read(), objectstore.Ref{Type: "o", ID: "x"}).Public != nil {
					w.Fatalf("%s, and %d effects stand, or an object at %s", summary(n), len(l.standing), p.Party)
				}
			}
		}
	})
}
