package sim

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/objectstore"
)

var (
	transferEnds    = map[string]eventKind{}
	partDone        = newProcessKind("part: done")
	partNotBegun    = newProcessKind("part: failed without an effect")
	partWithdrawn   = newProcessKind("part: failed after its effect, and undone")
	orderFailed     = newProcessKind("purchase: the order fails")
	orderCancelled  = newProcessKind("purchase: cancelled")
	cancelTooLate   = newProcessKind("purchase: shipped after a failed cancellation")
	orderInvoiced   = newProcessKind("purchase: invoiced")
	invoiceFailed   = newProcessKind("purchase: the invoice fails")
	offerAwaited    = newProcessKind("purchase: a timeout waits for a request that came in time")
	stagedDiscarded = newProcessKind("object: staged, and discarded")
	stagedPublished = newProcessKind("object: staged, and published")
)

func init() {
	for _, how := range []string{"saga", "two-phase"} {
		for _, end := range []string{"done", "undone at one bank", "undone at both banks"} {
			transferEnds[how+end] = newProcessKind(fmt.Sprintf("transfer, %s: %s", how, end))
		}
	}
}

// processes picks one scenario for each schedule, since each has several machines.
func processes(hub *service) []scenario {
	return pick(hub.w, newPurchase, newPurchase, newTransfer, newTransfer, newHandOver,
		newRepairedPurchase, newRepairedPurchase)(hub)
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

const buying = `process: buy
tasks:
  order: {send: {pip: 3A4, to: seller, document: =input}}
  regret: {when: order.done && input.regrets, at: =input.after, send: {pip: 3A9, to: seller, document: stop}}
  keep: {when: regret.failed, set: 1}
  invoice: {when: order.done, cancel: regret.done, timeout: 30s, answer: {pip: 3C3, from: seller}}
`

const selling = `process: sell
start: {answer: order}
tasks:
  order:
    answer:
      pip: 3A4
      response: accepted
      tasks:
        stage: {write: {type: order, id: =id, value: =document}}
        reserve: {when: stage.done, call: reserve, undo: undo, retry: {times: 1}}
  regret: {when: order.done, timeout: 5s, answer: {pip: 3A9, response: cancelled}}
  ship: {when: regret.failed, call: ship, timeout: 2s, retry: {times: 3}}
  invoice: {when: ship.done, send: {pip: 3C3, to: buyer, document: pay}}
`

var (
	theOrder     = protocol.Ref{ID: "PO-1", PIP: "3A4", Initiator: "buyer", Responder: "seller"}
	theBuying    = engine.Ref{ID: theOrder.ID, Process: "buy"}
	stagedObject = objectstore.Ref{Type: "order", ID: theOrder.ID}
)

// A purchase is the scenario of two mirrored processes. Both parties stage the order as an object:
// the seller in its answer, and the buyer in a transaction that it ties to the conversation.
type purchase struct {
	*trade
	buyer, seller *engineHost
	staged        map[*engineHost]bool
}

func newPurchase(hub *service) []scenario {
	w := hub.w
	p := &purchase{trade: &trade{service: hub, parties: map[agreement.Party]*party{}}, staged: map[*engineHost]bool{}}
	p.buyer, p.seller = newEngineHost(hub, "buyer", buying), newEngineHost(hub, "seller", selling)
	for _, f := range []*engineHost{p.buyer, p.seller} {
		f.manager = p.party(f.engine.Party)
		f.manager.engineHost, f.checkCommit = f, func(commit) { p.checkPrivate(f) }
	}
	input := fmt.Appendf(nil, `{"regrets":%v,"after":"%dms"}`, !w.oneIn(3), w.upTo(7*time.Second).Milliseconds())
	put := engine.ObjectCommand{Verb: engine.Put, Transaction: "T", Object: stagedObject, Value: input}
	tie := engine.ObjectCommand{Verb: engine.Tie, Transaction: "T", Conversation: new(engine.Conversation(theOrder))}
	p.buyer.commandAt(w.upTo(2*time.Second), engine.Command{Start: &engine.Start{Ref: theBuying, Input: input}})
	p.buyer.commandAt(w.faultTime(), engine.Command{Object: &put}, engine.Command{Object: &tie})
	return []scenario{p, p.trade, p.buyer, p.seller}
}

// agreed reports whether the hub's journal has a success for the order.
func (p *purchase) agreed() bool {
	result := p.finalResult(&protocol.Conversation{Ref: theOrder, Terms: protocol.Terms{Mode: protocol.Full}})
	return result != nil && result.Result == "success"
}

func (p *purchase) checkPrivate(f *engineHost) {
	o := objectstore.Get(f.read(), stagedObject)
	p.staged[f] = p.staged[f] || o.Written
	// The planted bug is often let through here, so that the check on branches gets to catch it too.
	if o.Public != nil && !p.agreed() && (!p.w.bugs.trustOwnOutcome || p.w.oneIn(4)) {
		noDirtyData.broken("the order of %s is public without a result of success", f.name)
	}
}

func (p *purchase) finish() {
	buyer, seller := p.buyer.instance(theBuying), p.seller.instance(engine.Ref{ID: theOrder.ID, Process: "sell", From: "buyer"})
	for _, task := range []string{"order", "regret", "invoice"} {
		if isDone(buyer, task) != isDone(seller, task) {
			oneResult.broken("different branches at %s: the buyer has %s, and the seller %s",
				task, summary(buyer), summary(seller))
		}
	}
	shipped := p.seller.resource.stands("ship")
	wanted, reserved := isDone(buyer, "order") && !isDone(buyer, "regret"), p.seller.resource.stands("reserve")
	if shipped && !wanted || isDone(buyer, "invoice") && !shipped || isDone(buyer, "order") != reserved {
		oneResult.broken("the seller's effects are not those of the buyer's branch: %s", summary(buyer))
	}
	for _, f := range []*engineHost{p.buyer, p.seller} {
		switch public := objectstore.Get(f.read(), stagedObject).Public != nil; {
		case public != p.agreed():
			noDirtyData.broken("the order of %s is public: %v; it is agreed: %v", f.name, public, p.agreed())
		case public:
			p.w.counts[stagedPublished]++
		case p.staged[f]:
			p.w.counts[stagedDiscarded]++
		}
	}
	switch counts := p.w.counts; {
	case !isDone(buyer, "order"):
		counts[orderFailed]++
	case isDone(buyer, "regret"):
		counts[orderCancelled]++
	case !isDone(buyer, "invoice"):
		counts[invoiceFailed]++
	case isDone(buyer, "keep"):
		counts[cancelTooLate]++
	default:
		counts[orderInvoiced]++
	}
}
