package bridging

import (
	"cmp"
	"fmt"

	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// A Receipt is what a transport's receipt, such as an MDN, says of an outgoing message.
type Receipt struct {
	Name string `json:"name"`
	Raw  Stored `json:"raw"`
	// Status is Accepted or Rejected. It is Received for a receipt that proves neither, and Reason then says why.
	Status edi.Status `json:"status"`
	Reason string     `json:"reason,omitzero"`
}

// An Answer is an acknowledgement in a received message.
type Answer struct {
	edi.Answer
	// In cites that message.
	In string `json:"in"`
}

// A verdict is the other firm's word on a document.
type verdict struct {
	Accepted bool   `cbor:"1,keyasint,omitempty"`
	Reason   string `cbor:"2,keyasint,omitempty"`
	Cites    string `cbor:"3,keyasint"`
}

func (s step) onReceipt(id ID, r *Receipt) {
	out := load[Outgoing](s, kindOutgoing, id)
	if out == nil || out.Packed.ID == "" || out.Receipt == r.Raw.Body.Digest {
		return
	}
	// An instance must end when its resends are spent, so they go on after an acknowledgment that proves nothing.
	out.Done = out.Done || r.Status != edi.Received || out.Packed.Instance == ""
	if r.Status == edi.Rejected && out.Arrivals > 1 {
		r.Status, r.Reason = edi.Received, r.Reason+", but that may only answer a resend, and an earlier copy may have arrived"
	}
	if r.Status == edi.Received {
		s.flagUnclear(out, r.Reason)
		s.setFault("receipt", fmt.Sprintf("the receipts of %s prove nothing: %s", s.with, r.Reason))
		s.save(id, out)
		return
	}
	s.setFault("receipt", "")
	putClosed(s, kindStored, ID(r.Raw.Body.Digest), &r.Raw)
	// A firm that has confirmed a message has it, whatever it says to a resend.
	if accepted := r.Status == edi.Accepted; accepted && !out.AwaitsAcknowledgement || !accepted && out.Receipt == "" {
		s.decide(id, out, verdict{accepted, r.Reason, Cite(r.Name, r.Raw)})
	}
	out.Receipt = cmp.Or(out.Receipt, r.Raw.Body.Digest)
	s.save(id, out)
}

func (s step) onAnswer(a *Answer) {
	level := interchangeLevel
	if a.Form.OfGroup() {
		level = groupLevel
	}
	var out *Outgoing
	id := load[ID](s, kindNumber, numberID(level, a.Control))
	if id != nil {
		out = load[Outgoing](s, kindOutgoing, *id)
	}
	if out == nil || out.Packed.ID == "" {
		s.flag(s.notice(level+a.Control, "%s has sent a %s for the %s%s, which this bridge has not sent (%s)",
			s.with, a.Form, level, a.Control, a.In))
		return
	}
	said := a.For(out.Numbers)
	v := verdict{said.Status == edi.Accepted, fmt.Sprintf("its %s says %s", a.Form, said.Errors), string(a.Form) + " in " + a.In}
	switch {
	case said.Status == edi.Received:
		return
	case said.Status == edi.Unclear:
		s.flagUnclear(out, fmt.Sprintf("a %s has its control number, but %s; it is in %s", a.Form, said.Errors, a.In))
	case out.AwaitsAcknowledgement || out.Kind != Document:
		s.decide(*id, out, v)
	case !v.Accepted:
		s.flagLate(out, v, "although only its receipt counts")
	}
	s.save(*id, out)
}

// flagUnclear tells a person why an answer does not count, until one comes that does.
func (s step) flagUnclear(out *Outgoing, why string) {
	if out.Kind == Document && out.Verdict == nil {
		out.Unclear = true
		s.flag(s.unclearNotice(out, why))
	}
}

func (s step) unclearNotice(out *Outgoing, why string) protocol.Notice {
	n := s.notice("unclear", "an answer of %s does not count: %s", s.with, why)
	n.Ref = out.Ref
	return n
}

// decide gives the first verdict to the stand-in's manager. A later one that contradicts it goes to a person.
func (s step) decide(id ID, out *Outgoing, v verdict) {
	out.Done = true
	if first := out.Verdict; first != nil {
		if first.Accepted != v.Accepted {
			s.flagLate(out, v, "after it had said otherwise")
		}
		return
	}
	out.Verdict = &v
	if out.Unclear {
		s.dismiss(s.unclearNotice(out, "").Key())
	}
	switch end := s.ending(id).End; {
	case out.Kind != Document && !v.Accepted:
		s.flag(s.notice(string(id), "%s has refused %s: %s", s.with, out.name(), v.Reason))
	case out.Kind != Document:
	case end != nil:
		s.checkLate(out, *end)
	default:
		c := protocol.Command{
			Verb: protocol.ContentVerdict, Ref: out.Ref, About: out.About, Inferred: v.Cites, Decision: protocol.Accepted,
		}
		if !v.Accepted {
			c.Decision, c.Reason = protocol.Rejected, v.Reason
		}
		if out.Packed.Instance != "" && !v.Accepted { // no correction can follow
			c.Verb = protocol.Abandon
		}
		s.tell(s.with, c)
	}
}

// checkLate tells a person of a verdict that the result does not rest on.
func (s step) checkLate(out *Outgoing, end End) {
	if v := out.Verdict; v != nil && (!end.Counted || end.Agreed != v.Accepted) {
		s.flagLate(out, *v, "after the result, which stands")
	}
}

func (s step) flagLate(out *Outgoing, v verdict, when string) {
	if out.Kind != Document {
		return
	}
	detail := fmt.Sprintf("%s has accepted it %s: it has the document, so a retry would bring it a second one (%s)", s.with,
		when, v.Cites)
	if !v.Accepted {
		detail = fmt.Sprintf("%s has rejected it %s: %s (%s)", s.with, when, v.Reason, v.Cites)
	}
	s.flag(protocol.LateNotice(out.Ref, detail))
}
