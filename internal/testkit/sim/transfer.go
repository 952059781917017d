package sim

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/engine"
)

var transferEnds = map[string]kind{}

func init() {
	for _, how := range []string{"saga", "two-phase"} {
		for _, end := range []string{"done", "undone at one bank", "undone at both banks"} {
			transferEnds[how+end] = newProcessKind(fmt.Sprintf("transfer, %s: %s", how, end))
		}
	}
}

// processes is one scene of processes a schedule, since each has several machines.
func processes(hub *service) []scene {
	return pick(hub.w, newPurchase, newPurchase, newTransfer, newTransfer, newHandOver)(hub)
}

// A transfer is the scene of one transaction at two banks' sites. Its home is the payer's bank, or a third party.
type transfer struct {
	how                string
	ref                engine.Ref
	home, payer, payee *firm
}

func newTransfer(hub *service) []scene {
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
	t.payer, t.payee = newFirm(hub, "payer", definition), newFirm(hub, "payee", definition)
	scenes := []scene{t, t.payer, t.payee}
	t.home = t.payer
	if w.oneIn(2) {
		t.home = newFirm(hub, "clerk", definition)
		scenes = append(scenes, t.home)
	}
	t.home.begin(engine.Start{Ref: t.ref, Sites: map[string]agreement.Party{"withdraw": "payer", "deposit": "payee"}})
	return scenes
}

// begin starts an instance, and now and then cancels it.
func (f *firm) begin(start engine.Start) {
	at := f.w.upTo(3 * time.Second)
	f.command(at, engine.Command{Start: &start})
	if f.w.oneIn(4) {
		f.command(at+f.w.upTo(pick(f.w, 400*time.Millisecond, 4*time.Second)), engine.Command{Cancel: &engine.Cancel{Ref: start.Ref}})
	}
}

func (t *transfer) finish() {
	withdrawn, deposited, instance := t.payer.resource.effects["withdraw"], t.payee.resource.effects["deposit"], t.home.instance(t.ref)
	// In a saga the money moves at once. In a two-phase commit it is held until the commit.
	want := map[string]string{"saga": "", "two-phase": "commit"}[t.how]
	if instance.State != "done" {
		want = "undo"
	}
	for _, e := range []*deed{withdrawn, deposited} {
		if e == nil && want != "undo" || e != nil && e.settled != want {
			oneResult.broken("money is made, lost or held: the %s is %s, the withdrawal %+v, and the deposit %+v", t.how, instance.State, withdrawn, deposited)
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
