package protocol

import (
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// FailurePIP reports invalid content that mode communication has let through.
const FailurePIP pip.Code = "0A1"

// A Report says which conversation a notification of failure is about. It is also that notification's document.
type Report struct {
	Ref
	Reason string `json:"reason"`
}

// report starts a notification of failure. It goes by way of the manager's own input, which then holds its document.
func (s *step) report(terms *Terms, reason string) {
	if s.PIP == FailurePIP || terms == nil { // a failed notification never starts another
		return
	}
	s.Reported = reason
	s.note(Event{Type: EventReport, Mine: true, Reason: reason})
	terms.Mode, terms.About = CommunicationOnly, &Report{s.Ref, reason}
	document := marshal(terms.About)
	command := Command{Verb: Start, Ref: Ref{s.ID, FailurePIP, s.Self, s.Other()}, Terms: terms, Digest: Sum(document), Size: len(document)}
	s.tx.Send(machine.Output{Subject: s.ns.PartyQueue(string(s.Self), 0).Self(), Data: command.Encode(document)})
}

// reportRef gives a notification the id of its conversation, or a longer one if another has that.
func (m Machine) reportRef(tx *machine.Tx, c Command) Ref {
	if taken := m.load(tx, c.Ref); taken.Terms.Mode != "" && taken.Out.Digest != c.Digest {
		c.ID = fmt.Sprintf("%s.%.16s", text.Clip(c.ID, agreement.MaxIDLength-17), c.Digest)
	}
	return c.Ref
}

// reported notes on a conversation that the other party has found its last action invalid. The result stands.
func (m Machine) reported(tx *machine.Tx, from agreement.Party, r Report) {
	if r.Initiator != m.Party && r.Responder != m.Party {
		return
	}
	s := m.load(tx, r.Ref)
	defer s.save()
	if s.Terms.Mode == CommunicationOnly && s.Other() == from && !s.ReceivesLast() && s.Reported == "" {
		s.Reported = r.Reason
		s.note(Event{Type: EventReport, Reason: r.Reason})
	}
}

func (r Report) canonical() (_ *Report, err error) {
	r.Ref, err = r.Canonical()
	r.Reason = clipReason(r.Reason)
	if r.Reason == "" {
		r.Reason = "no reason was given"
	}
	return &r, err
}
