package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

var (
	handlerCrashed = newKind("handler crashes")
	handlerParked  = newKind("handler parks")
	handlerDiffers = newKind("handler answers otherwise than before")
)

// A temper is how an application answers.
type temper int

const (
	willing temper = iota
	rejecting
	fickle // anew at each run
	parking
)

func (w *world) temper() temper {
	return pick(w, willing, willing, willing, willing, rejecting, fickle, fickle, parking)
}

// A verdict is what application code has said about one document.
type verdict struct {
	verb     protocol.Verb
	about    protocol.Digest
	decision protocol.Decision
}

// document makes one of several texts. Base validation goes by the first word.
func (w *world) document(action string) string {
	return fmt.Sprint(pick(w, "malformed", "malformed", "unwanted", "good", "good", "good", "good", "good", "good", "good", "good", "good"), " ", action, " ", w.rng.IntN(3))
}

// work stands for conversation/work.go and the user's functions.
func (p *party) work(t task) []byte {
	c := must(protocol.Load(p.party, t.Key, t.Entry))
	if c.Task() == protocol.TaskEnd {
		p.handOver(c, c.End)
	} else {
		p.checkAlive(c, t.backlog)
	}
	if p.w.fault(p.w.weather.handlerFault) {
		p.w.note(handlerCrashed, p.name)
		if p.w.bugs.crashRejects && c.Task() == protocol.TaskHandle {
			return encode(protocol.Command{Verb: protocol.Handled, Ref: c.Ref, About: c.In.Digest, Decision: protocol.Rejected}, "")
		}
		return nil
	}
	switch c.Task() {
	case protocol.TaskCheck:
		return p.validate(c)
	case protocol.TaskHandle:
		if p.firm != nil {
			return p.firm.receive(t, c)
		}
		return p.handle(c, p.side(c.Ref).temper)
	default:
		return encode(protocol.Command{Verb: protocol.Handed, Ref: c.Ref}, "")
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
	return encode(p.decide(c, protocol.Checked, decision), "")
}

func (p *party) handle(c *protocol.Conversation, t temper) []byte {
	w, decision, response := p.w, protocol.Accepted, "response"
	switch t {
	case rejecting:
		decision = protocol.Rejected
	case fickle:
		decision, response = pick(w, protocol.Accepted, protocol.Accepted, protocol.Accepted, protocol.Rejected, protocol.Rejected, protocol.Refused), w.document("response")
	case parking:
		decision = protocol.Parked
		w.note(handlerParked, p.name)
		w.after(w.outage(), func() { p.submit(p.self, p.handle(c, pick(w, willing, fickle))) })
	case willing:
	}
	command := p.decide(c, protocol.Handled, decision)
	if c.ReceivesLast() || decision != protocol.Accepted {
		response = ""
	}
	if c.Terms.Mode == protocol.CommunicationOnly && decision != protocol.Accepted {
		command.Terms = new(protocol.NewTerms(protocol.CommunicationOnly, pip.Limits{TimeToAck: 2 * time.Second, TimeToValidate: 4 * time.Second, Retries: 1}))
	}
	if w.bugs.handOverFirst && decision == protocol.Accepted && c.ReceivesLast() {
		p.handOver(c, agreement.Success)
	}
	return encode(command, response)
}

func (p *party) decide(c *protocol.Conversation, verb protocol.Verb, decision protocol.Decision) protocol.Command {
	s, v := p.side(c.Ref), verdict{verb, c.In.Digest, decision}
	if slices.ContainsFunc(s.said, func(old verdict) bool {
		return old.verb == verb && old.about == v.about && old.decision != decision && old.decision != protocol.Parked
	}) {
		p.w.note(handlerDiffers, p.name)
	}
	s.said = append(s.said, v)
	command := protocol.Command{Verb: verb, Ref: c.Ref, About: c.In.Digest, Decision: decision}
	if decision != protocol.Accepted {
		command.Reason = "it is " + string(decision)
	}
	return command
}

// correct is a user who sees a NAck, and sends another document.
func (p *party) correct(c *protocol.Conversation) {
	command, action := protocol.Command{Verb: protocol.Start, Ref: c.Ref, Terms: &c.Terms}, "request"
	if !c.Initiates() {
		command, action = p.decide(c, protocol.Handled, protocol.Accepted), "response"
	}
	data := encode(command, p.w.document(action))
	p.w.after(pick(p.w, p.w.latency, p.w.outage)(), func() { p.submit(p.self, data) })
}
