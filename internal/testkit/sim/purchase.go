package sim

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/objectstore"
)

var (
	orderFailed     = newProcessKind("purchase: the order fails")
	orderCancelled  = newProcessKind("purchase: cancelled")
	cancelTooLate   = newProcessKind("purchase: shipped after a failed cancellation")
	orderInvoiced   = newProcessKind("purchase: invoiced")
	invoiceFailed   = newProcessKind("purchase: the invoice fails")
	offerAwaited    = newProcessKind("purchase: a timeout waits for a request that came in time")
	stagedDiscarded = newProcessKind("object: staged, and discarded")
	stagedPublished = newProcessKind("object: staged, and published")
)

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
