package engine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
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

// A repairer is an operator who repairs and migrates at random, and a resource that notices a task's second effect.
type repairer struct {
	*world
	generator
	answers map[string]*Answer
	// standing has the key of each task's effect that is not undone.
	standing map[string]string
	// inputs has the input of each key.
	inputs map[string]string
}

// otherBranch maps the path of a task that ends in "yes" to that of its alternative, and back.
func otherBranch(task string) string {
	if stem, ok := strings.CutSuffix(task, "yes"); ok {
		return stem + "no"
	} else if stem, ok := strings.CutSuffix(task, "no"); ok {
		return stem + "yes"
	}
	return ""
}

// runNumbers are in the paths of blocks that have begun more than once.
var runNumbers = regexp.MustCompile(`#\d+`)

func (o *repairer) handle(_ *party, c Call) *Answer {
	if o.IntN(4) == 0 {
		return &Answer{Fault: "the call was lost"}
	}
	task := runNumbers.ReplaceAllString(c.Task, "")
	first := task + " first" // the first handler of a list
	if input, known := o.inputs[c.Key]; known && input != string(c.Input) {
		o.Fatalf("%s has the inputs %s and %s under one key", c.Task, input, c.Input)
	}
	o.inputs[c.Key] = string(c.Input)
	if c.Handler == "first+do" && o.answers[c.Key] == nil {
		switch {
		case o.standing[first] != "":
			o.Fatalf("the first handler of %s has a second effect", c.Task)
		case o.IntN(5) == 0:
			o.answers[c.Key] = &Answer{Failure: "no", NoEffect: true}
		default:
			o.standing[first] = c.Key
		}
	}
	switch original, undoes := strings.CutSuffix(c.Key, "-undo"); {
	case o.answers[c.Key] != nil:
	case undoes:
		if o.standing[task] == original {
			delete(o.standing, task)
			delete(o.standing, first)
		}
		o.answers[c.Key], o.answers[original] = &Answer{}, &Answer{Failure: usedAfterUndo}
	case o.IntN(5) == 0:
		o.answers[c.Key] = &Answer{Failure: "no"}
	case o.standing[task] != "":
		o.Fatalf("%s has a second effect", c.Task)
	case o.standing[otherBranch(task)] != "":
		o.Fatalf("%s has an effect, and so has the other branch", c.Task)
	default:
		o.answers[c.Key], o.standing[task] = &Answer{Output: Data(o.pick("1", "2"))}, c.Key
	}
	if o.answers[c.Key].Failure == usedAfterUndo {
		o.Fatalf("%s is called under a key that was undone", c.Task)
	}
	if o.IntN(3) == 0 {
		return &Answer{Fault: "the answer was lost"}
	}
	return o.answers[c.Key]
}

const usedAfterUndo = "undone"

// faultyTasks returns tasks without loops, so that each may have only one effect at a time.
func (a generator) faultyTasks(depth int) (tasks []string) {
	for i := range 1 + a.IntN(5>>depth) {
		gate := "start"
		if i > 0 && a.IntN(4) > 0 {
			other := func() string { return fmt.Sprintf("t%d%d", depth, a.IntN(i)) }
			gate = other() + a.pick(".done", ".done", ".failed", ".done && input.ok", ".done && "+other()+".done")
		}
		task := a.pick("call: do", "call: do, undo: undo") + a.maybe("timeout: 1s") + a.maybe("retry: {times: 1}") +
			a.maybe("with: =input.ok") + a.maybe("returns: string") + a.maybe("each: [1, 2]")
		if kind := a.IntN(8); kind < 2 && depth < 2 {
			task = "tasks: {" + strings.Join(a.faultyTasks(depth+1), ", ") + "}" + a.maybe("timeout: 2s") +
				a.maybe("transaction: saga") + a.maybe("each: [1, 2]")
		} else if kind == 2 {
			task = a.pick("set: =input.ok", "sleep: 1s", "wait: e, timeout: 3s")
		} else if kind == 3 { // without retry, by which the definition itself would repeat the first handler
			task = "call: [first, do]" + a.pick("", ", undo: undo") + a.maybe("timeout: 1s")
		}
		name := fmt.Sprintf("t%d%d", depth, i)
		tasks = append(tasks, fmt.Sprintf("%s: {when: %s, %s}", name, gate, task))
		if a.IntN(3) == 0 {
			tasks = append(tasks, a.branches(name)...)
		}
	}
	return tasks
}

// branches returns two tasks after the named one, whose gates exclude each other.
func (a generator) branches(name string) (tasks []string) {
	gates := [][2]string{
		{"T.done", "T.failed"},
		{"T.done && input.ok", "T.done && !input.ok"},
		{"T.done && T.output == 1", "T.done && T.output != 1"},
	}[a.IntN(3)]
	for i, branch := range []string{"yes", "no"} {
		gate := strings.ReplaceAll(gates[i], "T", name)
		tasks = append(tasks, fmt.Sprintf("%s%s: {when: %s, call: do%s%s%s}", name, branch, gate,
			a.pick("", ", with: 1"), a.maybe("undo: undo"), a.maybe("timeout: 1s")))
	}
	return tasks
}

func paths(nodes []Node) (all []string) {
	for _, n := range nodes {
		all = append(append(all, n.Path), paths(n.Tasks)...)
	}
	return all
}

func (o *repairer) act(p *party, head string, tasks []string) {
	repair := Repair{Ref: usual, Verb: RepairVerb(o.pick("retry", "retry", "retry", "skip", "discard"))}
	repair.Task = o.pick("", o.pick(paths(p.view(usual).Tasks)...))
	repair.Data = data(o.pick("", "", "", `"x"`, `{"ok":true}`, `{"ok":false}`))
	c := Command{Repair: &repair}
	switch o.IntN(12) {
	case 0:
		o.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
		p.do(definition(head + "{" + strings.Join(tasks, ", ") + "}"))
		c = Command{Migrate: &Migration{Ref: usual}}
	case 1:
		c = Command{Cancel: &Cancel{Ref: usual}}
	case 2:
		c = Command{Post: &eventlog.Event{Type: "e", Key: usual.ID}}
	case 3:
		if incidents := p.read().Frame(usual.Key()).Incidents(); len(incidents) > 0 {
			c = Command{Person: &PersonCommand{Ref: usual, Task: incidents[0].Task, Act: Fail, Name: "ann"}}
		}
	case 4, 5: // as a retry without a task does
		for _, incident := range p.read().Frame(usual.Key()).Incidents() {
			retry := Repair{Ref: usual, Verb: Retry, Task: incident.Task, AnyIncident: true}
			_ = p.command(Command{Repair: &retry}) // it may be refused
		}
	case 6, 7:
		for _, n := range p.view(usual).Tasks {
			if n.Reason != "" && o.IntN(2) == 0 { // it has failed, which may have opened a gate
				repair.Task, repair.Data = n.Path, nil
			}
		}
	}
	if p.command(c) == nil {
		o.Logf("%s", c.Encode())
	}
	o.settle()
	o.wait(time.Duration(o.IntN(1500)) * time.Millisecond)
	o.Log(summary(p.view(usual)))
}

// checkDone requires that each call which is done has an effect, unless it was skipped.
func (o *repairer) checkDone(nodes []Node) {
	for _, n := range nodes {
		if n.State != "done" && n.State != "committed" || n.Reason == skipped {
			continue
		}
		if n.Kind == plan.Call && o.standing[runNumbers.ReplaceAllString(n.Path, "")] == "" {
			o.Fatalf("%s is done, and has no effect", n.Path)
		}
		o.checkDone(n.Tasks)
	}
}

func TestRandomRepairsRepeatNoEffect(t *testing.T) {
	accepted := map[Happening]int{}
	eachSeed(t, func(w *world, a generator) {
		head := "process: p\nincidents: " + a.pick("true", "false") + a.pick("", "\ntransaction: saga") +
			a.pick("", "", "\ndone: t00.done && t01.done") + "\ntasks: "
		var tasks []string
		p := w.party("a")
		for tasks == nil || p.command(definition(head+"{"+strings.Join(tasks, ", ")+"}")) != nil {
			tasks = a.faultyTasks(0)
		}
		w.Log(head, strings.Join(tasks, "\n"))
		o := &repairer{world: w, generator: a, answers: map[string]*Answer{}, standing: map[string]string{}}
		o.inputs, w.handle = map[string]string{}, o.handle
		p.do(Command{Start: &Start{Ref: usual, Input: Data(a.pick("{}", `{"ok":true}`, `{"ok":false}`))}})
		for range 40 {
			o.act(p, head, tasks)
		}
		w.finish()
		o.checkDone(p.view(usual).Tasks)
		for _, record := range p.history(usual) {
			accepted[record.What]++
		}
	})
	for _, what := range []Happening{"incident", "retry", "skip", "migrate", "kept", "undone"} {
		if accepted[what] == 0 && *seeds >= 100 && !testing.Short() && !t.Failed() {
			t.Errorf("no history has %q", what)
		}
	}
}

// This one has loops, objects and gateways too. It skips nothing, so each undo must have an effect to undo.
func TestRandomRerunsEndAndLeaveNothingOfAFailure(t *testing.T) {
	eachSeed(t, func(w *world, a generator) {
		w.define(a.definition("transaction: saga\nincidents: true\n"))
		w.patterns["g work"] = "process: work\ntasks: {x: {sleep: 90s}}"
		l, p := &ledger{w, map[string]agreement.Party{}, map[string]*Answer{}}, w.party("a")
		w.handle = l.handle
		p.do(Command{Start: &Start{Ref: usual}})
		for range 20 {
			repair := Repair{Ref: usual, Verb: RepairVerb(a.pick("retry", "retry", "discard"))}
			repair.Task = a.pick("", a.pick(paths(p.view(usual).Tasks)...))
			c := []Command{
				{Repair: &repair}, {Repair: &repair}, {Cancel: &Cancel{Ref: usual}}, {Post: &eventlog.Event{Type: "e", Key: "1"}},
			}[a.IntN(4)]
			if p.command(c) == nil {
				w.Logf("%s", c.Encode())
			}
			w.settle()
			w.wait(time.Duration(a.IntN(3)) * time.Minute)
			w.Log(summary(p.view(usual)))
		}
		w.finish()
		public := objectstore.Get(p.read(), objectstore.Ref{Type: "o", ID: "x"}).Public != nil
		if n := p.view(usual); n.State == "failed" && (len(l.standing) > 0 || public) {
			w.Fatalf("%s, and %d effects stand, or an object", summary(n), len(l.standing))
		}
	})
}
