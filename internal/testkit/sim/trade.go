package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// trade is the scene of conversations.
type trade struct {
	*service
	parties map[agreement.Party]*party
	deals   []*deal
}

// A party is one manager's queue, and its application.
type party struct {
	*queue
	trade *trade
	party agreement.Party
	// firm, if there is one, takes the place of the application.
	firm *firm
}

// A deal is one conversation, as both applications mean it and as both journals have it.
type deal struct {
	protocol.Ref
	// fair means that nothing stands in its way, so that it must succeed.
	fair                 bool
	initiator, responder side
}

type side struct {
	temper temper
	now    protocol.Conversation // as last committed
	said   []verdict             // by the application
	handed agreement.Verdict
	// signals has the last signal that was sent for each digest.
	signals map[string]string
}

func newTrade(s *service) *trade {
	t, w := &trade{service: s, parties: map[agreement.Party]*party{}}, s.w
	for i := range pick(w, 1, 1, 1, 2) {
		names := pick(w, [2]agreement.Party{"buyer", "seller"}, [2]agreement.Party{"seller", "buyer"}, [2]agreement.Party{"shipper", "buyer"})
		d := t.deal(protocol.Ref{ID: fmt.Sprint("PO-", i+1), PIP: pick[pip.Code](w, "3C3", "3A4"), Initiator: names[0], Responder: names[1]})
		t.party(d.Responder)
		t.party(d.Initiator).plan(d)
	}
	return t
}

func (t *trade) party(name agreement.Party) *party {
	if p := t.parties[name]; p != nil {
		return p
	}
	p := &party{trade: t, party: name}
	p.queue = t.w.addQueue(program{
		name: string(name), layout: ns.PartyQueue(string(name), 1), machine: protocol.Machine{Party: name},
		work: p.work, prepare: p.prepare, lossy: isMail, judge: p.judge,
	}, pick(t.w, 1, 1, 2, 2, 3))
	t.parties[name] = p
	return p
}

// deal also makes those that a manager starts by itself, to report a failure.
func (t *trade) deal(ref protocol.Ref) *deal {
	if i := slices.IndexFunc(t.deals, func(d *deal) bool { return d.Ref == ref }); i >= 0 {
		return t.deals[i]
	}
	d := &deal{Ref: ref, initiator: side{signals: map[string]string{}}, responder: side{signals: map[string]string{}}}
	t.deals = append(t.deals, d)
	return d
}

func (p *party) side(ref protocol.Ref) *side {
	d := p.trade.deal(ref)
	if d.Initiator == p.party {
		return &d.initiator
	}
	return &d.responder
}

var mailPrefix = ns.String() + ".mail."

func isMail(out machine.Output) bool { return strings.HasPrefix(out.Subject, mailPrefix) }

func (p *party) element(at machine.Position) ([]byte, error) {
	return p.input[at.Sequence-1].Elements[at.Element], nil
}

func (p *party) prepare(out machine.Output) []byte {
	return must(protocol.Prepare(out.Data, p.element))
}

// plan starts a conversation. An impatient user starts it again: the same, with other bytes, or with more listeners.
func (p *party) plan(d *deal) {
	w := p.w
	limits := pip.Limits{
		TimeToAck: pick(w, 2*time.Second, 4*time.Second), TimeToValidate: pick(w, 4*time.Second, 12*time.Second), Retries: pick(w, 0, 1, 3, 3),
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
	d.fair = w.oneIn(16)
	if d.fair {
		start(calm, "request")
		return
	}
	d.initiator.temper, d.responder.temper = w.temper(), w.temper()
	begin, document := w.upTo(3*time.Second), w.document("request")
	start(begin, document)
	for w.oneIn(4) {
		start(begin+w.moment(), pick(w, document, document, w.document("request")))
	}
}

func encode(c protocol.Command, document string) []byte {
	if document == "" {
		return c.Encode(nil)
	}
	c.Digest, c.Size = protocol.Sum([]byte(document)), len(document)
	return c.Encode([]byte(document))
}
