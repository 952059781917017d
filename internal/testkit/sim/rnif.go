package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/pip"
)

// This file stands in for the RNIF code of package bridge. The firm and the checks are in rnif_firm.go.

// The kinds of message that the firm sends. A stored message has its kind as its name.
const (
	firmsRequest      = "request"
	firmsResponse     = "response"
	firmsException    = "Exception"
	firmsNotification = "0A1"
)

const (
	rnifWait    = 2 * time.Second
	rnifResends = 2
	// timeToPerform is the same at the firm, so either side may be the first to give up.
	timeToPerform = 10 * time.Second
)

func rnifTerms(code pip.Code) *protocol.Terms {
	limits := pip.Limits{TimeToAck: rnifWait, TimeToValidate: 8 * time.Second, Retries: rnifResends}
	if code == "3A4" {
		limits.TimeToPerform = timeToPerform
	}
	return new(protocol.NewTerms(protocol.Full, limits))
}

// gateway is the scenario of a seller, its bridge, and a firm with a RosettaNet gateway.
type gateway struct {
	*bridged
	instances []*instance
}

func rnifBridges(hub *service) []scenario {
	g, w := &gateway{bridged: newBridged(hub)}, hub.w
	g.rnif, g.transport = true, g.work
	for i := range pick(w, 1, 1, 1, 2) {
		ref := protocol.Ref{ID: fmt.Sprint("DOC-", i), PIP: pick[pip.Code](w, "3C3", "3A4"), Initiator: firm, Responder: "seller"}
		if w.oneIn(2) {
			w.after(w.upTo(5*time.Second), func() { g.begin(ref) })
			continue
		}
		ref.Initiator, ref.Responder = ref.Responder, ref.Initiator
		g.exchange(ref).initiator.behaviour = w.drawBehaviour()
		start := encode(protocol.Command{Verb: protocol.Start, Ref: ref, Terms: rnifTerms(ref.PIP)}, "good request")
		w.after(w.upTo(5*time.Second), func() { g.seller.submit(g.seller.self, start) })
	}
	return []scenario{g}
}

// stored returns an instance as the bridge's journal has it, or an empty one.
func (g *gateway) stored(id bridging.ID) *bridging.Instance {
	return cmp.Or(must(bridging.FindInstance(g.bridge.latest.Get, firm, id)), new(bridging.Instance))
}

func rawMessage(name string, id bridging.ID) bridging.Stored {
	return bridging.Stored{RNIF: true, Body: bridging.Describe([]byte(name + string(id)))}
}

// take stores a message of the firm, with the signal for it if it is an action.
func (g *gateway) take(x *instance, kind string) {
	in := &bridging.Incoming{Name: kind, Raw: rawMessage(kind, x.id), ReplyHeader: string(x.id)}
	if kind == firmsRequest || kind == firmsResponse {
		in.Instance, in.Reply = x.id, []byte("acknowledgment")
		if x.invalid || g.stored(x.id).Failed() {
			in.Refusal, in.Reply = []byte("refused"), []byte("Exception")
		}
	} else {
		x.heard = true
	}
	g.tell(bridging.Command{ID: bridging.IDOf(kind, string(x.id)), Received: in, ReplyTo: "rnif"})
}

// takeAcknowledgment makes a receipt for our action in an instance.
func (g *gateway) takeAcknowledgment(id bridging.ID, status edi.Status) {
	if in := g.stored(id); in.Failure == nil {
		receipt := &bridging.Receipt{Name: "acknowledgment", Raw: rawMessage(string(status), id), Status: status}
		g.tell(bridging.Command{ID: cmp.Or(in.Sent, bridging.ConversationID(in.Ref)), Receipt: receipt})
	}
}

func (g *gateway) work(item workItem) []byte {
	_, id := bridging.ParseKey(item.Key)
	if item.Entry.Work.Kind == bridging.WorkRead {
		if q, command := g.read(must(codec.Decode[bridging.Incoming](item.Entry.Value))); q != nil {
			q.submit(q.self, command)
			q.readers = append(q.readers, item.resume)
			return blocked
		}
		return bridging.Command{With: firm, ID: id, Read: true}.Encode()
	}
	out := must(codec.Decode[bridging.Outgoing](item.Entry.Value))
	if item.Entry.Work.Kind == bridging.WorkPack {
		return g.pack(id, out)
	}
	sent := &bridging.Sent{Try: out.Tries, Fault: "the link is down", Unsent: true}
	if !g.w.fault(4 * g.w.rates.handlerFault) {
		g.transmit(out)
		sent.Unsent = false
		if !g.w.fault(4 * g.w.rates.handlerFault) {
			sent.Fault, sent.Final = "", out.Packed.Instance == ""
		}
	}
	return bridging.Command{With: firm, ID: id, Sent: sent}.Encode()
}

// read returns the next command that a stored message calls for, and its queue. That is nil once there is none left.
func (g *gateway) read(m *bridging.Incoming) (*queue, []byte) {
	x := g.instance(bridging.ID(m.ReplyHeader))
	in, cite := g.stored(x.id), bridging.Cite(m.Name, m.Raw)
	c := bridging.Command{With: firm, ID: x.id, Action: &bridging.Action{Message: m.Raw.Body.Digest, Response: true}}
	switch {
	case m.Name == firmsRequest:
		if m.Refusal != nil || in.Request != "" {
			return nil, nil
		}
		if in.Failure != nil && !x.started {
			x.ref = protocol.Ref{}
			return nil, nil
		}
		if start := g.chooseAttempt(x, m); start != nil {
			x.started = true
			return g.standIn, start
		}
		c.Action.Response, c.Action.Ref, c.Action.Waits = false, x.ref, x.twoAction()
	case m.Name != firmsResponse || m.Refusal != nil && !in.Reported:
		if in.Failure != nil {
			return nil, nil
		}
		c.Action, c.Failure = nil, &bridging.Failure{Reason: "its " + m.Name + " ends it", In: cite}
	case in.Response != "":
		p := g.parties[firm]
		if now := &p.side(x.ref).now; m.Refusal == nil && now.Deciding() {
			response := p.decide(now, protocol.ContentVerdict, protocol.Accepted)
			response.Inferred = cite
			return g.standIn, encode(response, "good response")
		}
		return nil, nil
	}
	return g.bridge, c.Encode()
}

// chooseAttempt gives the firm's request its conversation, and returns the command that starts that if it is new.
// A request that has come after a failure is the next attempt.
func (g *gateway) chooseAttempt(x *instance, m *bridging.Incoming) []byte {
	first, terms := x.document.ID, rnifTerms(x.document.PIP)
	if g.w.bugs.forgetsIdentity {
		first += "-" + string(x.id)
	}
	x.ref = x.document
	for attempt := 1; ; attempt++ {
		x.ref.ID = protocol.AttemptID(first, attempt)
		d := g.exchange(x.ref)
		if c := &d.initiator.now; c.Terms.Mode == "" {
			d.responder.behaviour = g.w.drawBehaviour()
			start := protocol.Command{Verb: protocol.Start, Ref: x.ref, Terms: terms, Inferred: bridging.Cite(m.Name, m.Raw)}
			return encode(start, "good request")
		} else if c.End != agreement.Failure || !c.Began().Before(m.At.Time()) {
			return nil
		}
		terms.FirstID, terms.Attempt, terms.RetryOf = first, attempt+1, x.ref.ID
	}
}

// pack chooses new ids each time, as the real code does.
func (g *gateway) pack(id bridging.ID, out *bridging.Outgoing) []byte {
	out.Packed = bridging.Packed{ID: fmt.Sprint(g.w.rng.Uint32())}
	switch {
	case out.Kind == bridging.Exception:
	case out.Kind == bridging.Notification:
		out.Packed.Instance, out.Wait, out.Resends = bridging.ID(out.Packed.ID), duration.Duration(rnifWait), rnifResends
	case out.Ref.Initiator != firm:
		out.Packed.Instance = bridging.ID(out.Packed.ID)
	default:
		first, in, err := bridging.InstanceOf(g.bridge.latest.Get, firm, out.Ref)
		if must(in, err) == nil {
			return nil // the request has not been read to its end
		}
		out.Packed.Instance = first
	}
	return bridging.Command{With: firm, ID: id, Packed: out}.Encode()
}

// instance returns nil for one that has not been on the wire.
func (g *gateway) instance(id bridging.ID) *instance {
	if i := slices.IndexFunc(g.instances, func(x *instance) bool { return x.id == id }); i >= 0 {
		return g.instances[i]
	}
	return nil
}
