package sim

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
)

var transferEnds = map[string]eventKind{}

func init() {
	for _, how := range []string{"saga", "two-phase"} {
		for _, end := range []string{"done", "undone at one bank", "undone at both banks"} {
			transferEnds[how+end] = newProcessKind(fmt.Sprintf("transfer, %s: %s", how, end))
		}
	}
}

// processes picks one scenario for each schedule, since each has several machines.
func processes(hub *service) []scenario {
	return pick(hub.w, newPurchase, newPurchase, newTransfer, newTransfer, newHandOver)(hub)
}

// A transfer is the scenario of one transaction at two banks' sites. Its home is the payer's bank, or a third party.
type transfer struct {
	how                string
	ref                engine.Ref
	home, payer, payee *engineHost
}

func newTransfer(hub *service) []scenario {
	w := hub.w
	t := &transfer{how: pick(w, "saga", "two-phase"), ref: engine.Ref{ID: "T-1", Process: "transfer"}}
	commit := ""
	if t.how == "two-phase" {
		commit = ", commit: commit"
	}
	definition := fmt.Sprintf(`process: transfer
transaction: %s
timeout: %s
tasks:
  withdraw: {call: withdraw, undo: undo%s, timeout: 2s, retry: {times: 1}}
  deposit: {call: deposit, undo: undo%[3]s, timeout: 2s, when: %s}
`, t.how, pick(w, "2s", "6s", "20s"), commit, pick(w, "start", "withdraw.done"))
	t.payer, t.payee = newEngineHost(hub, "payer", definition), newEngineHost(hub, "payee", definition)
	scenarios := []scenario{t, t.payer, t.payee}
	t.home = t.payer
	if w.oneIn(2) {
		t.home = newEngineHost(hub, "clerk", definition)
		scenarios = append(scenarios, t.home)
	}
	t.home.startInstance(engine.Start{Ref: t.ref, Sites: map[string]agreement.Party{"withdraw": "payer", "deposit": "payee"}})
	return scenarios
}

// startInstance starts an instance, and now and then cancels it.
func (f *engineHost) startInstance(start engine.Start) {
	at := f.w.upTo(3 * time.Second)
	f.commandAt(at, engine.Command{Start: &start})
	if f.w.oneIn(4) {
		at += f.w.upTo(pick(f.w, 400*time.Millisecond, 4*time.Second))
		f.commandAt(at, engine.Command{Cancel: &engine.Cancel{Ref: start.Ref}})
	}
}

func (t *transfer) finish() {
	withdrawn, deposited := t.payer.resource.effects["withdraw"], t.payee.resource.effects["deposit"]
	instance := t.home.instance(t.ref)
	// In a saga the money moves at once. In a two-phase commit it is held until the commit.
	want := map[string]string{"saga": "", "two-phase": "commit"}[t.how]
	if instance.State != "done" {
		want = "undo"
	}
	for _, e := range []*taskEffect{withdrawn, deposited} {
		if e == nil && want != "undo" || e != nil && e.settled != want {
			oneResult.broken("money is made, lost or held: the %s is %s, the withdrawal %+v, and the deposit %+v",
				t.how, instance.State, withdrawn, deposited)
		}
	}
	switch counts := t.home.w.counts; {
	case want != "undo":
		counts[transferEnds[t.how+"done"]]++
	case withdrawn != nil && deposited != nil:
		counts[transferEnds[t.how+"undone at both banks"]]++
	case withdrawn != nil || deposited != nil:
		counts[transferEnds[t.how+"undone at one bank"]]++
	}
}

var (
	partDone      = newProcessKind("part: done")
	partNotBegun  = newProcessKind("part: failed without an effect")
	partWithdrawn = newProcessKind("part: failed after its effect, and undone")
)

// A handOver is the scenario of a part that a gateway does for a submitter.
type handOver struct {
	ref                engine.Ref
	submitter, gateway *engineHost
}

func newHandOver(hub *service) []scenario {
	const job = "process: job\ntasks: {part: {pattern: work, gateway: gateway, timeout: %s}}"
	submitter := newEngineHost(hub, "submitter", fmt.Sprintf(job, pick(hub.w, "1s", "4s", "20s")))
	h := &handOver{engine.Ref{ID: "J-1", Process: "job"}, submitter, newEngineHost(hub, "gateway", "")}
	h.gateway.pattern = "process: work\ntransaction: saga\ntasks: {work: {call: work, undo: undo}}"
	h.submitter.startInstance(engine.Start{Ref: h.ref})
	return []scenario{h, h.submitter, h.gateway}
}

func (h *handOver) finish() {
	var there engine.Node
	check(h.gateway.latest.Feed(engine.FeedEnded, 0, func(_ uint64, c machine.Change) bool {
		ref, _ := engine.RefOf(c.Key)
		there = h.gateway.instance(ref)
		return true
	}))
	done := isDone(h.submitter.instance(h.ref), "part")
	if done != (there.State == "done") || done != h.gateway.resource.stands("work") {
		oneResult.broken("they disagree about the part: the submitter has %s, and the gateway %s",
			summary(h.submitter.instance(h.ref)), summary(there))
	}
	switch counts := h.gateway.w.counts; {
	case done:
		counts[partDone]++
	case h.gateway.resource.effects["work"] != nil:
		counts[partWithdrawn]++
	default:
		counts[partNotBegun]++
	}
}
