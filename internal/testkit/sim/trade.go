package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/pip"
)

// trade is the scenario of conversations.
type trade struct {
	*service
	parties   map[agreement.Party]*party
	exchanges []*exchange
	// header is that of every request, or nil. The policies apply to its duplicates.
	header                       *protocol.Header
	senderPolicy, receiverPolicy protocol.Duplicates
}

// A party is one manager's queue, and its application.
type party struct {
	*queue
	trade *trade
	party agreement.Party
	// engineHost, if there is one, takes the place of the application.
	engineHost *engineHost
}

// An exchange is one conversation, as both applications intend it and as both journals have it.
type exchange struct {
	protocol.Ref
	// faultFree means that it starts after the last fault, with good documents, so that it must succeed.
	faultFree            bool
	initiator, responder side
}

type side struct {
	behaviour behaviour
	now       protocol.Conversation // as last committed
	verdicts  []verdict             // by the application
	handed    agreement.Verdict
	// signals has the last signal that was sent for each digest.
	signals map[string]string
}

func newTrade(s *service) *trade {
	t, w := &trade{service: s, parties: map[agreement.Party]*party{}}, s.w
	for i := range pick(w, 1, 1, 1, 2) {
		pair := pick(w, [][2]agreement.Party{{"buyer", "seller"}, {"seller", "buyer"}, {"shipper", "buyer"}}...)
		code := pick[pip.Code](w, "3C3", "3A4")
		d := t.exchange(protocol.Ref{ID: fmt.Sprint("PO-", i+1), PIP: code, Initiator: pair[0], Responder: pair[1]})
		t.party(d.Responder)
		t.party(d.Initiator).planStarts(d)
	}
	return t
}

func (t *trade) party(name agreement.Party) *party {
	if p := t.parties[name]; p != nil {
		return p
	}
	p := &party{trade: t, party: name}
	p.queue = t.w.addQueue(queueConfig{
		name: string(name), layout: ns.PartyQueue(string(name), 1), machine: protocol.Machine{Party: name},
		work: p.work, prepare: p.prepare, lossy: isMail, checkCommit: p.checkCommit,
	}, pick(t.w, 1, 1, 2, 2, 3))
	t.parties[name] = p
	return p
}

// exchange finds or adds one. It also adds those that a manager starts by itself, to report a failure.
func (t *trade) exchange(ref protocol.Ref) *exchange {
	if i := slices.IndexFunc(t.exchanges, func(d *exchange) bool { return d.Ref == ref }); i >= 0 {
		return t.exchanges[i]
	}
	d := &exchange{Ref: ref, initiator: side{signals: map[string]string{}}, responder: side{signals: map[string]string{}}}
	t.exchanges = append(t.exchanges, d)
	return d
}

func (p *party) side(ref protocol.Ref) *side {
	d := p.trade.exchange(ref)
	if d.Initiator == p.party {
		return &d.initiator
	}
	return &d.responder
}

func isMail(out machine.Output) bool { return strings.HasPrefix(out.Subject, ns.String()+".mail.") }

func (p *party) element(at machine.Position) ([]byte, error) {
	return p.input[at.Sequence-1].Elements[at.Element], nil
}

func (p *party) prepare(out machine.Output) []byte {
	data := must(protocol.Prepare(out.Data, p.element))
	if c := p.trade.credentials; c != nil && out.Subject == ns.Outcome(p.name) {
		return keys.Attach(slices.Clone(data), c.sign(partyKeys[p.name].manager, p.name, data))
	}
	return data
}

// planStarts schedules a conversation's start, and perhaps repeats of it: identical, with other bytes, or with more listeners.
func (p *party) planStarts(d *exchange) {
	w := p.w
	limits := pip.Limits{
		TimeToAck: pick(w, 2*time.Second, 4*time.Second), TimeToValidate: pick(w, 4*time.Second, 12*time.Second),
		Retries: pick(w, 0, 1, 3, 3),
	}
	if d.PIP == "3A4" {
		limits.TimeToPerform = pick(w, 4*time.Second, 8*time.Second, 20*time.Second)
	}
	terms := protocol.NewTerms(pick(w, protocol.Full, protocol.Full, protocol.CommunicationOnly, protocol.None), limits)
	options := protocol.Options{AwaitCorrection: w.oneIn(2)}
	start := func(at time.Duration, document string) {
		if terms.Mode != protocol.None && w.oneIn(3) {
			terms.Notify = []agreement.Party{agreement.Party(pick(w, listenerNames...))}
		}
		command := encode(protocol.Command{Verb: protocol.Start, Ref: d.Ref, Terms: &terms, Options: &options}, document)
		w.after(at, func() { p.submit(p.self, command) })
	}
	d.faultFree = w.oneIn(16)
	if d.faultFree {
		start(quietFrom, "request")
		return
	}
	d.initiator.behaviour, d.responder.behaviour = w.drawBehaviour(), w.drawBehaviour()
	begin, document := w.upTo(3*time.Second), w.document("request")
	start(begin, document)
	for w.oneIn(4) {
		start(begin+w.faultTime(), pick(w, document, document, w.document("request")))
	}
}

func encode(c protocol.Command, document string) []byte {
	if document == "" {
		return c.Encode(nil)
	}
	c.Digest, c.Size = protocol.Sum([]byte(document)), len(document)
	return c.Encode([]byte(document))
}

var (
	handlerCrashed = newKind("handler crashes")
	handlerParked  = newKind("handler parks")
	handlerDiffers = newKind("handler answers otherwise than before")
)

// A behaviour is how an application answers.
type behaviour int

const (
	accepting behaviour = iota
	rejecting
	erratic // answers anew each time that it is called
	parking
)

func (w *world) drawBehaviour() behaviour {
	return pick(w, accepting, accepting, accepting, accepting, rejecting, erratic, erratic, parking)
}

// A verdict is what application code has said about one document.
type verdict struct {
	verb     protocol.Verb
	about    protocol.Digest
	decision protocol.Decision
}

// document makes one of several texts. Its first word decides how base validation judges it.
func (w *world) document(action string) string {
	quality := pick(w, append([]string{"malformed", "malformed", "unwanted"}, slices.Repeat([]string{"good"}, 9)...)...)
	return fmt.Sprint(quality, " ", action, " ", w.rng.IntN(3))
}

// work stands in for the work of package conversation, and for the user's functions.
func (p *party) work(t workItem) []byte {
	c := must(protocol.Load(p.party, t.Key, t.Entry))
	if c.Work() == protocol.WorkEnd {
		p.handOver(c, c.End)
	} else {
		p.checkAlive(c, t.backlog)
	}
	if p.w.fault(p.w.rates.handlerFault) {
		p.w.record(handlerCrashed, p.name)
		if p.w.bugs.crashRejects && c.Work() == protocol.WorkContentValidation {
			rejection := protocol.Command{Verb: protocol.ContentVerdict, Ref: c.Ref, About: c.In.Digest,
				Decision: protocol.Rejected}
			return encode(rejection, "")
		}
		return nil
	}
	switch c.Work() {
	case protocol.WorkBaseValidation:
		return p.validate(c)
	case protocol.WorkContentValidation:
		if p.engineHost != nil {
			return p.engineHost.receive(t, c)
		}
		return p.handle(c, p.side(c.Ref).behaviour)
	default:
		return encode(protocol.Command{Verb: protocol.EndTaken, Ref: c.Ref}, "")
	}
}

func (p *party) document(d protocol.Document) string {
	return string(must(protocol.Inline(must(p.element(d.At())))))
}

func (p *party) validate(c *protocol.Conversation) []byte {
	decision := protocol.Accepted
	switch word, _, _ := strings.Cut(p.document(c.In.Document), " "); word {
	case "malformed":
		decision = protocol.Rejected
	case "unwanted":
		decision = protocol.Refused
	}
	return encode(p.trade.identified(p.decide(c, protocol.BaseVerdict, decision)), "")
}

func (p *party) handle(c *protocol.Conversation, t behaviour) []byte {
	w, decision, response := p.w, protocol.Accepted, "response"
	switch t {
	case rejecting:
		decision = protocol.Rejected
	case erratic:
		decision = pick(w, protocol.Accepted, protocol.Accepted, protocol.Accepted,
			protocol.Rejected, protocol.Rejected, protocol.Refused)
		response = w.document("response")
	case parking:
		decision = protocol.Parked
		w.record(handlerParked, p.name)
		w.after(w.outage(), func() { p.submit(p.self, p.handle(c, pick(w, accepting, erratic))) })
	}
	command := p.decide(c, protocol.ContentVerdict, decision)
	if c.ReceivesLast() || decision != protocol.Accepted {
		response = ""
	}
	if c.Terms.Mode == protocol.CommunicationOnly && decision != protocol.Accepted {
		limits := pip.Limits{TimeToAck: 2 * time.Second, TimeToValidate: 4 * time.Second, Retries: 1}
		command.Terms = new(protocol.NewTerms(protocol.CommunicationOnly, limits))
	}
	if w.bugs.handOverFirst && decision == protocol.Accepted && c.ReceivesLast() {
		p.handOver(c, agreement.Success)
	}
	return encode(command, response)
}

func (p *party) decide(c *protocol.Conversation, verb protocol.Verb, decision protocol.Decision) protocol.Command {
	s, v := p.side(c.Ref), verdict{verb, c.In.Digest, decision}
	if slices.ContainsFunc(s.verdicts, func(old verdict) bool {
		return old.verb == verb && old.about == v.about && old.decision != decision && old.decision != protocol.Parked
	}) {
		p.w.record(handlerDiffers, p.name)
	}
	s.verdicts = append(s.verdicts, v)
	command := protocol.Command{Verb: verb, Ref: c.Ref, About: c.In.Digest, Decision: decision}
	if decision != protocol.Accepted {
		command.Reason = "it is " + string(decision)
	}
	return command
}

// correct is a user who sees a NAck, and sends another document.
func (p *party) correct(c *protocol.Conversation) {
	command, action := p.trade.identified(protocol.Command{Verb: protocol.Start, Ref: c.Ref, Terms: &c.Terms}), "request"
	if !c.Initiates() {
		command, action = p.decide(c, protocol.ContentVerdict, protocol.Accepted), "response"
	}
	data := encode(command, p.w.document(action))
	p.w.after(pick(p.w, p.w.latency, p.w.outage)(), func() { p.submit(p.self, data) })
}
