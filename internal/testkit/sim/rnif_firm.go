package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// ofRNIF has the kinds that only the scenario of a RosettaNet gateway makes happen.
var ofRNIF = map[eventKind]bool{}

func rnifKind(name string) eventKind {
	k := newKind(name)
	ofRNIF[k] = true
	return k
}

var (
	wireLost           = rnifKind("an RNIF message is lost")
	wireLate           = rnifKind("an RNIF message is late")
	wireRepeated       = rnifKind("an RNIF message is repeated")
	exceptionSent      = rnifKind("a failure is reported with an Exception")
	notificationSent   = rnifKind("a failure is reported with a 0A1")
	reportResent       = rnifKind("a report is sent again")
	actionRefused      = rnifKind("a firm's action gets an Exception in place of an acknowledgment")
	endedByFirm        = rnifKind("a firm's Exception or 0A1 needs no report")
	failedAfterSuccess = rnifKind("a firm's failure after our success raises a notice")
	silenceIsDoubt     = rnifKind("a firm's silence shows as doubt")
	sameConversation   = rnifKind("a document in a second instance is booked once")
	secondRefused      = rnifKind("a two-action request in a second instance is refused")
	nextAttempt        = rnifKind("a document in a second instance is agreed as the next attempt")
	instanceEndings    = map[string]eventKind{}
)

func instanceEnding(ref protocol.Ref, end agreement.Verdict) string {
	return fmt.Sprintf("%s begins %s over RNIF: %s", ref.Initiator, ref.PIP, end)
}

func init() {
	for _, initiator := range []agreement.Party{firm, "seller"} {
		for _, code := range []pip.Code{"3C3", "3A4"} {
			for _, end := range []agreement.Verdict{agreement.Success, agreement.Failure} {
				name := instanceEnding(protocol.Ref{Initiator: initiator, PIP: code}, end)
				instanceEndings[name] = rnifKind(name)
			}
		}
	}
}

// An instance is one run of a PIP, as the firm has it and as it has been on the wire.
type instance struct {
	id bridging.ID
	// document names the first attempt at the request. ref is the conversation, once there is one.
	document, ref protocol.Ref
	// These say how the firm behaves: it sends no signals, rejects our action, or sends an invalid one.
	silent, rejects, invalid bool

	started   bool // a reading of the firm's request has submitted the start of a conversation
	has       bool // the firm has got our action
	confirmed bool // and has acknowledged it
	answered  bool // the firm's own action has had a signal
	failed    bool // as far as the firm knows
	heard     bool // the firm's Exception or 0A1 has reached the bridge
	refused   bool // the bridge has sent an Exception as the signal for the firm's action
	// action and report are the tracking ids of what the bridge has sent.
	action, report string
}

func (x *instance) twoAction() bool { return x.document.PIP == "3A4" }

func (g *gateway) newInstance(id bridging.ID, document protocol.Ref) *instance {
	w := g.w
	x := &instance{id: id, document: document, silent: w.oneIn(8), rejects: w.oneIn(8), invalid: w.oneIn(12)}
	g.instances = append(g.instances, x)
	if w.oneIn(5) {
		w.after(w.upTo(pick(w, time.Second, 20*time.Second)), func() { g.giveUp(x, firmsNotification) })
	}
	return x
}

// carry is the way between the gateways, in either direction. It may lose, delay or repeat what HTTP has accepted.
func (g *gateway) carry(what string, arrive func()) {
	w := g.w
	if w.fault(w.rates.repeatedMail) {
		w.record(wireRepeated, what)
		w.after(w.outage(), arrive)
	}
	switch {
	case w.fault(w.rates.lostMail):
		w.record(wireLost, what)
	case w.fault(w.rates.lateMail):
		w.record(wireLate, what)
		w.after(w.outage(), arrive)
	default:
		w.after(w.latency(), arrive)
	}
}

func (g *gateway) post(x *instance, kind string) {
	g.carry("the firm's "+kind, func() { g.take(x, kind) })
}

// begin has the firm send a request. It may send the same document again, whatever has become of it.
func (g *gateway) begin(document protocol.Ref) {
	w, x := g.w, g.newInstance(bridging.ID(fmt.Sprint("instance-", len(g.instances))), document)
	g.act(x, firmsRequest, rnifResends)
	w.after(timeToPerform, func() {
		if x.twoAction() && !x.has {
			g.giveUp(x, firmsNotification)
		}
	})
	if w.inFaultPeriod() && w.oneIn(3) {
		w.after(w.outage(), func() { g.begin(document) })
	}
}

// act has the firm send an action until it gets a signal, or has no resend left.
func (g *gateway) act(x *instance, kind string, resends int) {
	switch {
	case x.answered || x.failed:
	case resends < 0:
		g.giveUp(x, firmsNotification)
	default:
		g.post(x, kind)
		g.w.after(rnifWait, func() { g.act(x, kind, resends-1) })
	}
}

func (g *gateway) giveUp(x *instance, kind string) {
	if !x.failed && (x.has || x.document.Initiator == firm) {
		x.failed = true
		g.post(x, kind)
	}
}

func (g *gateway) acknowledge(id bridging.ID, status edi.Status) {
	g.carry("the firm's acknowledgment", func() { g.takeAcknowledgment(id, status) })
}

// transmit checks a message as it leaves the bridge, and passes it on to the firm.
func (g *gateway) transmit(out *bridging.Outgoing) {
	var arrive func()
	switch out.Kind {
	case bridging.Reply:
		x, refused := g.instance(bridging.ID(out.Packed.Message.Header)), string(out.Text) == "Exception"
		if refused {
			x.refused = true
			g.w.counts[actionRefused]++
		}
		arrive = func() { x.answered, x.failed = true, x.failed || refused }
	case bridging.Document:
		x := g.checkAction(out)
		arrive = func() { g.receive(x) }
	default:
		x := g.checkReport(out)
		arrive = func() {
			x.failed = true
			if out.Kind == bridging.Notification && !x.silent {
				g.acknowledge(out.Packed.Instance, edi.Accepted)
			}
		}
	}
	g.carry("our "+string(out.Kind), arrive)
}

// receive is the firm, which gets our action.
func (g *gateway) receive(x *instance) {
	w, first := g.w, !x.has
	x.has = true
	switch {
	case x.silent || x.failed:
	case x.rejects:
		g.giveUp(x, firmsException)
	case w.oneIn(10):
		g.acknowledge(x.id, edi.Received) // as with a wrong digest
	default:
		x.confirmed = true
		g.acknowledge(x.id, edi.Accepted)
	}
	if first && x.twoAction() && x.document.Initiator != firm && !w.oneIn(6) {
		w.after(w.upTo(pick(w, time.Second, 2*timeToPerform)), func() { g.act(x, firmsResponse, rnifResends) })
	}
}

func (g *gateway) checkAction(out *bridging.Outgoing) *instance {
	x := g.instance(out.Packed.Instance)
	if x == nil {
		x = g.newInstance(out.Packed.Instance, out.Ref)
		x.ref = out.Ref
	}
	x.action = cmp.Or(x.action, out.Packed.ID)
	for _, other := range g.instances {
		if other.action != "" && other.action != out.Packed.ID && (other == x || g.stored(other.id).Ref == out.Ref) {
			repeatsAreSafe.broken("the firm gets our action in %s as both %s and %s", out.Ref.ID, other.action, out.Packed.ID)
		}
	}
	return x
}

func (g *gateway) checkReport(out *bridging.Outgoing) *instance {
	ref, x := g.stored(out.Failed).Ref, g.instance(out.Failed)
	if x == nil { // our request was packed, and has never left
		x = &instance{id: out.Failed, document: ref, ref: ref}
		g.instances = append(g.instances, x)
	}
	switch {
	case ref.ID != "" && g.parties[firm].side(ref).now.End != agreement.Failure:
		inDoubt.broken("the firm is told that %s has failed, without such a result", ref.ID)
	case out.Kind == bridging.Exception && (x.action != "" || !x.twoAction()):
		itEnds.broken("the firm may have finished %s, so an Exception cannot end it", x.id)
	case x.report == out.Packed.ID:
		g.w.counts[reportResent]++
	case x.report != "":
		repeatsAreSafe.broken("the failure of %s is reported as both %s and %s", x.id, x.report, out.Packed.ID)
	case out.Kind == bridging.Exception:
		g.w.counts[exceptionSent]++
	default:
		g.w.counts[notificationSent]++
	}
	x.report = out.Packed.ID
	return x
}

func (g *gateway) finish() {
	g.trade.finish()
	for _, x := range g.instances {
		if in := g.stored(x.id); in.Request != "" {
			x.ref = in.Ref
			if in.Ref.ID == "" {
				g.checkKnown(x)
				g.w.counts[secondRefused]++
			}
		}
	}
	booked := map[protocol.Ref]protocol.Ref{}
	for _, x := range g.instances {
		if x.ref.ID == "" {
			continue
		}
		c := &g.seller.side(x.ref).now
		g.w.counts[instanceEndings[instanceEnding(x.ref, c.End)]]++
		if c.End != agreement.Success {
			g.checkKnown(x)
			g.checkDoubt(x, *c)
			continue
		}
		switch first, ok := booked[x.document]; {
		case ok && first != x.ref:
			repeatsAreSafe.broken("one document is booked as both %s and %s", first.ID, x.ref.ID)
		case ok:
			g.w.counts[sameConversation]++
		case c.Attempt() > 1:
			g.w.counts[nextAttempt]++
		}
		booked[x.document] = x.ref
		g.checkSuccess(x, c)
	}
}

// checkKnown checks that the firm has been told of a failure here, unless it has said so itself.
func (g *gateway) checkKnown(x *instance) {
	switch {
	case x.report != "" || x.refused:
	case x.heard:
		g.w.counts[endedByFirm]++
	default:
		itEnds.broken("%s has failed here, and the firm is never told", x.id)
	}
}

// checkDoubt checks that the seller cannot take a failure for a refusal, if the firm has our action and has not refused it.
func (g *gateway) checkDoubt(x *instance, c protocol.Conversation) {
	if !x.has || x.heard || x.refused {
		return
	}
	c.RetriedAs = "" // the firm's next attempt hides the doubt
	if c.CheckDoubt(false) == nil {
		inDoubt.broken("the firm has our action in %s, and the seller sees no doubt: %s", x.id, describe(&c))
	}
	g.w.counts[silenceIsDoubt]++
}

// checkSuccess checks that a success rests on the firm's word, and that a person is told if the firm has taken that back.
func (g *gateway) checkSuccess(x *instance, c *protocol.Conversation) {
	if x.action != "" && !c.ReceivesLast() && !x.confirmed {
		earned.broken("%s is agreed, and the firm has never acknowledged it", c.ID)
	}
	// A document stands while the firm has any instance of it that it has not ended.
	if slices.ContainsFunc(g.instances, func(o *instance) bool { return o.ref == x.ref && !o.heard }) {
		return
	}
	if !g.seller.shows(protocol.LateNotice(x.ref, "")) {
		nothingVanishes.broken("the firm has ended %s, and no notice says so: %s", x.id, describe(c))
	}
	g.w.counts[failedAfterSuccess]++
}

// shows reports whether a notice has been raised, and not dismissed.
func (p *party) shows(want protocol.Notice) (stands bool) {
	check(p.latest.Feed(protocol.FeedNotices, 0, func(_ uint64, item machine.Change) bool {
		if key, n, err := protocol.ReadNotice(item); key == want.Key() {
			stands = !must(n, err).Dismissed
		}
		return true
	}))
	return stands
}
