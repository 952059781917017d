package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// ofBridges has the kinds that only the scenario of a bridge makes happen.
var ofBridges = map[eventKind]bool{}

func bridgeKind(name string) eventKind {
	k := newKind(name)
	ofBridges[k] = true
	return k
}

var (
	resent         = bridgeKind("a bridge sends a message again")
	renumbered     = bridgeKind("a bridge changes a control number")
	acceptedByFirm = bridgeKind("a firm's acceptance is agreed")
	rejectedByFirm = bridgeKind("a firm's rejection is agreed")
	unanswered     = bridgeKind("a firm does not answer in time")
	answeredLate   = bridgeKind("a firm answers after the result")
	partlyAccepted = bridgeKind("an acknowledgement accepts some documents and rejects others")
)

// bridged is the scenario of a seller, its bridge, and a firm that has installed nothing.
type bridged struct {
	*trade
	seller          *party
	standIn, bridge *queue
	// transport does the bridge's work, by AS2 or by RNIF.
	transport func(workItem) []byte
	rnif      bool

	// These are what the firm has got, and what it has made of it.
	packings     map[bridging.ID]string
	controls     map[string]bridging.ID
	answers      map[protocol.Ref]edi.Status // "" if it stays silent
	acknowledged map[bridging.ID]string

	invoices []protocol.Ref
	batches  map[bridging.ID][]protocol.Ref
}

const firm = "acme"

func newBridged(hub *service) *bridged {
	t, w := &trade{service: hub, parties: map[agreement.Party]*party{}}, hub.w
	b := &bridged{
		trade: t, packings: map[bridging.ID]string{}, controls: map[string]bridging.ID{}, answers: map[protocol.Ref]edi.Status{},
		acknowledged: map[bridging.ID]string{}, batches: map[bridging.ID][]protocol.Ref{},
	}
	b.seller = t.party("seller")
	standIn := &party{trade: t, party: firm}
	standIn.queue = w.addQueue(queueConfig{
		name: firm, layout: ns.PartyQueue(firm, 1), machine: protocol.Machine{Party: firm}, work: b.standInWork,
		prepare: standIn.prepare, lossy: b.lossy, checkCommit: standIn.checkCommit,
	}, pick(w, 1, 2))
	t.parties[firm], b.standIn = standIn, standIn.queue
	b.bridge = w.addQueue(queueConfig{
		name: "bridge", layout: ns.BridgeQueue("seller", 1), machine: bridging.Machine{Party: "seller"},
		work: func(item workItem) []byte { return b.transport(item) }, checkCommit: b.noteVerdicts,
	}, pick(w, 1, 2, 3))
	return b
}

func bridges(hub *service) []scenario {
	b, w := newBridged(hub), hub.w
	b.transport = b.bridgeWork
	for i := range pick(w, 1, 2, 3) {
		ref := protocol.Ref{ID: fmt.Sprint("INV-", i), PIP: "3C3", Initiator: "seller", Responder: firm}
		b.invoices = append(b.invoices, b.exchange(ref).Ref)
		start := encode(protocol.Command{Verb: protocol.Start, Ref: ref, Terms: new(bridgedTerms)}, "good invoice")
		w.after(w.upTo(5*time.Second), func() { b.seller.submit(b.seller.self, start) })
	}
	for i := range pick(w, 1, 2) {
		b.planOrders(bridging.ID(fmt.Sprint("message-", i)))
	}
	return []scenario{b}
}

var bridgedTerms = protocol.NewTerms(protocol.Full,
	pip.Limits{TimeToAck: 2 * time.Second, TimeToValidate: 12 * time.Second, Retries: 3})

// planOrders has the firm send one group, perhaps several times. Two groups may have the same order.
func (b *bridged) planOrders(id bridging.ID) {
	for _, n := range b.w.rng.Perm(4)[:pick(b.w, 1, 2, 3)] {
		d := b.exchange(protocol.Ref{ID: fmt.Sprint("PO-", n), PIP: "3A19", Initiator: firm, Responder: "seller"})
		d.responder.behaviour, b.batches[id] = b.w.drawBehaviour(), append(b.batches[id], d.Ref)
	}
	for range pick(b.w, 1, 2) {
		b.w.after(b.w.faultTime(), func() { b.tell(bridging.Command{ID: id, Received: &bridging.Incoming{Name: string(id)}}) })
	}
}

// lossy spares the Acks of a stand-in over RNIF. Nothing else tells the seller that its two-action request may have left.
func (b *bridged) lossy(out machine.Output) bool {
	return isMail(out) && (!b.rnif || readEnvelope(out.Data).Type != "ack")
}

func (b *bridged) tell(c bridging.Command) {
	c.With = firm
	b.bridge.submit(b.bridge.self, c.Encode())
}

// standInWork stands in for the functions that package bridge gives a manager.
func (b *bridged) standInWork(item workItem) []byte {
	p, c := b.parties[firm], must(protocol.Load(firm, item.Key, item.Entry))
	id := bridging.ConversationID(c.Ref)
	switch c.Work() {
	case protocol.WorkBaseValidation:
		command := p.decide(c, protocol.BaseVerdict, protocol.Accepted)
		command.Inferred = agreement.NoReceipt
		return encode(command, "")
	case protocol.WorkContentValidation:
		out := &bridging.Outgoing{
			Kind: bridging.Document, Ref: c.Ref, About: c.In.Digest, Wait: c.Terms.TimeToAck, Resends: c.Terms.Retries,
			Deadline: codec.At(c.Deadline(b.bridge.latest.Head().Time)), AwaitsAcknowledgement: !b.rnif || !c.ReceivesLast(),
		}
		if !b.rnif {
			out.Numbers = edi.Numbers{Syntax: edi.X12, Interchange: "17", Group: "17", Document: "1"}
		}
		b.tell(bridging.Command{ID: id, Send: out})
		return encode(p.decide(c, protocol.ContentVerdict, protocol.Parked), "")
	}
	p.handOver(c, c.End)
	result, _ := agreement.ParseResult(c.Result) // a marker has none
	end := bridging.End{Agreed: c.End == agreement.Success, Counted: bridging.Cited(result.Outcomes[firm].Inferred) != ""}
	end.Agreed = end.Agreed || b.w.bugs.acceptsAll
	b.tell(bridging.Command{ID: id, Ended: &end})
	return encode(protocol.Command{Verb: protocol.EndTaken, Ref: c.Ref}, "")
}

// noteVerdicts lets the checks on conversations know what the bridge, as the stand-in's application, has decided.
func (b *bridged) noteVerdicts(c commit) {
	for _, out := range c.outputs {
		var command protocol.Command
		check(json.Unmarshal(out.Data, &command))
		if command.Verb == protocol.ContentVerdict {
			s := b.parties[firm].side(command.Ref)
			s.verdicts = append(s.verdicts, verdict{command.Verb, command.About, command.Decision})
		}
	}
}

func (b *bridged) bridgeWork(item workItem) []byte {
	_, id := bridging.ParseKey(item.Key)
	if item.Entry.Work.Kind == bridging.WorkRead {
		batch := &bridging.Batch{Subject: edi.Subject{Form: edi.FormCONTRL}}
		for _, ref := range b.batches[id] {
			start := protocol.Command{Verb: protocol.Start, Ref: ref, Terms: new(bridgedTerms), Inferred: string(id)}
			b.standIn.submit(b.standIn.self, encode(start, "good order"))
			batch.Subject.Documents = append(batch.Subject.Documents, edi.Listed{Control: ref.ID})
			batch.Conversations = append(batch.Conversations, bridging.ConversationID(ref))
		}
		b.tell(bridging.Command{ID: id, Batch: batch})
		return bridging.Command{With: firm, ID: id, Read: true}.Encode()
	}
	out := must(codec.Decode[bridging.Outgoing](item.Entry.Value))
	if item.Entry.Work.Kind == bridging.WorkPack {
		out.Packed = bridging.Packed{ID: fmt.Sprint(id, b.w.rng.Uint64())}
		if out.Kind == bridging.Acknowledgement {
			_, text, err := bridging.Acknowledge(item.state.Get, firm, id, out)
			out.Packed.Message.Header = string(must(text, err))
		}
		return bridging.Command{With: firm, ID: id, Packed: out}.Encode()
	}
	sent := &bridging.Sent{Try: out.Tries, Fault: "the link is down"}
	if !b.w.fault(4 * b.w.rates.handlerFault) {
		b.deliver(id, out)
		if !b.w.fault(4 * b.w.rates.handlerFault) {
			sent.Fault, sent.Receipt = "",
				&bridging.Receipt{Status: edi.Accepted, Raw: bridging.Stored{Body: bridging.Describe([]byte(id))}}
		}
	}
	return bridging.Command{With: firm, ID: id, Sent: sent}.Encode()
}

// deliver is the firm, which gets a message.
func (b *bridged) deliver(id bridging.ID, out *bridging.Outgoing) {
	if first, repeat := b.packings[id]; repeat && first != out.Packed.ID {
		repeatsAreSafe.broken("the firm gets %s, and has had the same as %s", out.Packed.ID, first)
	} else if repeat {
		b.w.counts[resent]++
		return
	} else if other, used := b.controls[out.Numbers.Interchange]; used {
		repeatsAreSafe.broken("%s has the control number of %s", id, other)
	}
	b.packings[id], b.controls[out.Numbers.Interchange] = out.Packed.ID, id
	if out.Kind == bridging.Acknowledgement {
		b.acknowledged[id] = out.Packed.Message.Header
		b.checkAcknowledgement(id)
		return
	}
	if ours := &b.exchange(out.Ref).initiator.now; ours.Application.Outcome != agreement.Success {
		noDirtyData.broken("the firm gets %s, and its sender has %s", out.Ref.ID, describe(ours))
	} else if out.Number != 0 {
		b.w.counts[renumbered]++
	}
	status := pick(b.w, edi.Accepted, edi.Accepted, edi.Rejected, "")
	b.answers[out.Ref] = status
	answer := &bridging.Answer{In: bridging.Cite("a 997", bridging.Stored{Body: bridging.Describe(nil)})}
	answer.Form, answer.Control, answer.Status = edi.Form997, out.Numbers.Group, status
	for i := pick(b.w, 1, 1, 2); i > 0 && status != ""; i-- {
		b.w.after(b.w.upTo(pick(b.w, time.Second, 20*time.Second)), func() { b.tell(bridging.Command{Answer: answer}) })
	}
}

func (b *bridged) checkAcknowledgement(id bridging.ID) {
	text := b.acknowledged[id]
	for _, ref := range b.batches[id] {
		result := b.syncResult(&protocol.Conversation{Ref: ref, Terms: bridgedTerms}, "application")
		if accepted := strings.Contains(text, "UCM+"+ref.ID+"++7"); result == nil || accepted != (result.Result == "success") {
			earned.broken("the firm gets %s, and the result of %s is %v", text, ref.ID, result)
		}
	}
	if strings.Contains(text, "++7'U") && strings.Contains(text, "++4+") {
		b.w.counts[partlyAccepted]++
	}
}

func (b *bridged) finish() {
	b.trade.finish()
	for _, id := range slices.Sorted(maps.Keys(b.batches)) {
		if b.acknowledged[id] == "" {
			itEnds.broken("%s is never acknowledged", id)
		}
	}
	for _, ref := range b.invoices {
		c := &b.exchange(ref).initiator.now
		answer, has := b.answers[ref]
		late := protocol.LateNotice(ref, "")
		flagged := slices.ContainsFunc(b.seller.input, func(m message) bool {
			return slices.ContainsFunc(m.sent, func(data []byte) bool {
				var command protocol.Command
				return json.Unmarshal(data, &command) == nil && command.Notice != nil && command.Notice.Key() == late.Key()
			})
		})
		switch {
		case c.End == agreement.Success && answer != edi.Accepted:
			earned.broken("%s is agreed, and the firm has said %q", ref.ID, answer)
		case flagged != (c.Unanswered() && answer != ""):
			inDoubt.broken("the firm has said %q, a late answer is shown: %t, and the seller has %s", answer, flagged,
				describe(c))
		case c.End == agreement.Success:
			b.w.counts[acceptedByFirm]++
		case flagged:
			b.w.counts[answeredLate]++
		case c.Unanswered():
			b.w.counts[unanswered]++
		case has && answer != edi.Rejected:
			inDoubt.broken("the firm has %s and has not rejected it, and the seller sees no doubt: %s", ref.ID, describe(c))
		case has:
			b.w.counts[rejectedByFirm]++
		}
	}
}
