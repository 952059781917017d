package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
)

var (
	incidentHeld     = newProcessKind("repair: an incident occurs")
	retryAccepted    = newProcessKind("repair: retry accepted")
	skipAccepted     = newProcessKind("repair: skip accepted")
	discardAccepted  = newProcessKind("repair: discard accepted")
	rerunAccepted    = newProcessKind("repair: a failed instance runs again")
	migrated         = newProcessKind("repair: migration accepted")
	repairRefused    = newProcessKind("repair: refused")
	resultDefended   = newProcessKind("repair: refused because of a result")
	migrationRefused = newProcessKind("repair: migration refused")
	effectRedone     = newProcessKind("repair: an undone effect is made again")
	invoicedAtLast   = newProcessKind("repair: invoiced after an incident and a repair")
)

// Both definitions are formats. They take further tasks, which renumber the others, and the input of one call.
const (
	faultyBuying = `process: buy
incidents: true
timeout: 60s
tasks:%s
  budget: {call: budget, timeout: 2s}
  order: {when: budget.done, send: {pip: 3A4, to: seller, document: =input}}
  regret: {when: order.done && input.regrets, at: =input.after, send: {pip: 3A9, to: seller, document: stop}}
  keep: {when: regret.failed, set: 1}
  invoice: {when: order.done, cancel: regret.done, timeout: 30s, answer: {pip: 3C3, from: seller}}
  pay: {when: invoice.done, call: pay, with: %s}
`
	faultySelling = `process: sell
incidents: true
timeout: 60s
start: {answer: order}
tasks:%s
  order: {answer: {pip: 3A4, response: accepted, tasks: {reserve: {call: reserve, undo: undo, retry: {times: 2}}}}}
  regret: {when: order.done, timeout: 3s, answer: {pip: 3A9, response: cancelled}}
  picked: {when: order.done, cancel: regret.done, wait: picked}
  ship: {when: regret.failed && picked.done, call: ship, with: %s, timeout: 2s}
  bill:
    when: ship.done
    transaction: saga
    tasks: {debit: {call: debit, undo: undo}, book: {when: debit.done, call: book, undo: undo, timeout: 2s}}
  invoice: {when: bill.done, send: {pip: 3C3, to: buyer, document: pay}}
`
)

// A repairedPurchase is the scenario of two mirrored processes with faults, which operators repair and migrate at random.
type repairedPurchase struct {
	buyer, seller *operator
}

// An operator gives commands about one instance. Most of them make no sense at the time when they arrive.
type operator struct {
	*engineHost
	ref      engine.Ref
	tasks    []string // the paths that it names
	calls    []string // those of them that have effects
	commands []engine.Command
}

func newRepairedPurchase(hub *service) []scenario {
	w := hub.w
	t := &trade{service: hub, parties: map[agreement.Party]*party{}}
	p := &repairedPurchase{
		buyer:  newOperator(t, "buyer", faultyBuying, "=input.total"),
		seller: newOperator(t, "seller", faultySelling, "=picked.output.data.quantity"),
	}
	p.buyer.ref, p.seller.ref = theBuying, engine.Ref{ID: theOrder.ID, Process: "sell", From: "buyer"}
	p.buyer.calls, p.seller.calls = []string{"budget", "pay"}, []string{"order/reserve", "ship", "bill/debit", "bill/book"}
	p.buyer.tasks = slices.Concat(p.buyer.calls, []string{"order", "regret", "invoice", "unknown"})
	p.seller.tasks = slices.Concat(p.seller.calls, []string{"order", "regret", "picked", "bill", "invoice"})

	input := fmt.Appendf(nil, `{"regrets":%v,"after":"%dms"}`, w.oneIn(2), w.upTo(20*time.Second).Milliseconds())
	p.buyer.startInstance(engine.Start{Ref: theBuying, Input: input})
	for i, data := range []string{`{"qty":3}`, `{"quantity":3}`} {
		picked := eventlog.Event{Type: "picked", Key: theOrder.ID, ID: fmt.Sprint(i), Data: engine.Data(data)}
		p.seller.commandAt(w.upTo(time.Duration(1+3*i)*3*time.Second), engine.Command{Post: &picked})
	}
	return []scenario{p, t, p.buyer.engineHost, p.seller.engineHost}
}

// newOperator stores a faulty definition. Its later versions add a task, mend the fault, and change the tasks with a timeout.
func newOperator(t *trade, name agreement.Party, definition, fault string) *operator {
	const added = "\n  note: {set: 1}"
	o := &operator{engineHost: newEngineHost(t.service, name, fmt.Sprintf(definition, "", fault))}
	o.manager = t.party(name)
	o.manager.engineHost, o.resource.skipped = o.engineHost, o.skipped
	mended := fmt.Sprintf(definition, added+"\n  log: {sleep: 2s}", "3")
	at := time.Second
	for _, version := range []string{fmt.Sprintf(definition, added, fault), mended, strings.ReplaceAll(mended, " 2s", " 3s")} {
		at += o.w.upTo(10 * time.Second)
		o.commandAt(at, engine.Command{Define: files(version)})
	}
	for range 16 {
		o.w.after(o.w.upTo(pick(o.w, 8*time.Second, 20*time.Second, 40*time.Second)), o.act)
	}
	return o
}

// act gives one command, and now and then gives it again later, under the same id or a new one.
func (o *operator) act() {
	w, task := o.w, pick(o.w, o.tasks...)
	incidents := o.read().Frame(o.ref.Key()).Incidents()
	aimed := len(incidents) > 0 && w.oneIn(2)
	if aimed {
		task = incidents[0].Task
	}
	c := pick(w,
		engine.Command{Repair: &engine.Repair{Ref: o.ref, Verb: engine.Retry}},
		engine.Command{Repair: &engine.Repair{Ref: o.ref, Verb: engine.Retry, Task: task, Data: pick(w, nil, engine.Data("3"))}},
		engine.Command{Repair: &engine.Repair{Ref: o.ref, Verb: engine.Retry, Task: pick(w, task, "regret")}},
		engine.Command{Repair: &engine.Repair{Ref: o.ref, Verb: engine.Skip, Task: task}},
		engine.Command{Repair: &engine.Repair{Ref: o.ref, Verb: engine.DiscardEvent, Task: pick(w, task, "picked")}},
		engine.Command{Migrate: &engine.Migration{Ref: o.ref, Version: w.rng.IntN(5)}},
	)
	if aimed && w.oneIn(8) {
		c = engine.Command{Person: &engine.PersonCommand{Ref: o.ref, Task: task, Act: engine.Fail, Name: "operator"}}
	}
	for delay := time.Duration(0); delay == 0 || w.oneIn(4); delay += 1 + w.upTo(3*time.Second) {
		if c.Op == "" || w.oneIn(2) {
			c.Op = fmt.Sprint("repair-", len(o.commands))
			o.commands = append(o.commands, c)
		}
		o.commandAt(delay, c)
	}
}

func (o *operator) history() []engine.Record {
	return must(engine.ReadHistory(must(o.latest.Group(o.ref.HistoryGroup()))))
}

// skipped reports whether a task, or a block around it, was ever skipped. It may then be done without an effect.
func (o *operator) skipped(path string) bool {
	return slices.ContainsFunc(o.history(), func(r engine.Record) bool {
		return r.What == engine.Happening(engine.Skip) && strings.HasPrefix(path+"/", r.Task+"/")
	})
}

// checkEffects requires that each call which is done has an effect, and that none which is undone has one.
// The resource itself checks that no task has two.
func (o *operator) checkEffects(nodes []engine.Node) {
	for _, n := range nodes {
		o.checkEffects(n.Tasks)
		done := n.State == "done" || n.State == "committed"
		if !slices.Contains(o.calls, n.Path) || o.skipped(n.Path) {
			continue
		}
		if stands := o.resource.stands(n.Name); done && !stands || n.State == "aborted" && stands {
			oneResult.broken("%s of %s is %s, and its effect is %+v", n.Path, o.name, n.State, o.resource.effects[n.Name])
		}
	}
}

// count tallies what became of the commands, and reports whether an incident was followed by a repair.
func (o *operator) count() (repaired bool) {
	counts := o.w.counts
	for _, c := range o.commands {
		switch err := o.read().Refusal(c.Op); {
		case err == nil:
		case c.Migrate != nil:
			counts[migrationRefused]++
		case strings.Contains(err.Error(), "result"):
			counts[resultDefended]++
		default:
			counts[repairRefused]++
		}
	}
	accepted := map[engine.Happening]eventKind{
		"retry": retryAccepted, "skip": skipAccepted, "discard": discardAccepted, "migrate": migrated,
	}
	held, failed := false, false
	for _, r := range o.history() {
		switch kind, isRepair := accepted[r.What]; {
		case isRepair && failed && kind != migrated:
			counts[rerunAccepted]++
			failed = false
		case isRepair:
			counts[kind]++
			repaired = repaired || held
		case r.What == "incident":
			counts[incidentHeld]++
			held = true
		case r.What == "failed" && r.Task == "":
			failed = true
		}
	}
	return repaired
}

func (p *repairedPurchase) finish() {
	buyer, seller := p.buyer.instance(p.buyer.ref), p.seller.instance(p.seller.ref)
	for _, task := range []string{"order", "regret", "invoice"} {
		if p.buyer.agreedOn(task) != p.seller.agreedOn(task) {
			oneResult.broken("different branches at %s: the buyer has %s, and the seller %s",
				task, summary(buyer), summary(seller))
		}
	}
	wanted := p.buyer.agreedOn("order") && !p.buyer.agreedOn("regret")
	if p.seller.resource.stands("ship") && !wanted || p.buyer.resource.stands("pay") && !p.seller.agreedOn("invoice") {
		oneResult.broken("one firm's effects are not those of the other's branch: the buyer has %s, and the seller %s",
			summary(buyer), summary(seller))
	}
	for _, o := range []*operator{p.buyer, p.seller} {
		if frame := o.read().Frame(o.ref.Key()); frame != nil {
			o.checkEffects(frame.View(2).Tasks)
		}
		if o.count() && isDone(buyer, "invoice") {
			o.w.counts[invoicedAtLast]++
		}
	}
}

// agreedOn reports whether a task is done, or is kept as done by a rerun that has not reached it.
func (o *operator) agreedOn(task string) bool {
	frame := o.read().Frame(o.ref.Key())
	i := slices.IndexFunc(o.instance(o.ref).Tasks, func(n engine.Node) bool { return n.Name == task })
	return i >= 0 && i < len(frame.Tasks) && (frame.Tasks[i].State == plan.Done || frame.Tasks[i].Kept == plan.Done)
}
