package protocol

import (
	"cmp"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// FailurePIP is the notification of failure. It reports content that was found invalid after a success in mode
// communication.
const FailurePIP pip.Code = "0A1"

// A Report says which conversation a notification of failure is about. It is also that notification's document.
type Report struct {
	Ref
	Reason string `json:"reason"`
}

// sendReport starts a notification of failure, by a command to the manager's own input, which then holds its document.
func (s *step) sendReport(terms *Terms, reason string) {
	if s.PIP == FailurePIP || terms == nil { // a failed notification never starts another
		return
	}
	s.Reported = reason
	s.addEvent(Event{Type: EventReport, Mine: true, Reason: reason})
	terms.Mode, terms.About = CommunicationOnly, &Report{s.Ref, reason}
	document := marshal(terms.About)
	ref := Ref{s.ID, FailurePIP, s.Self, s.Other()}
	command := Command{Verb: Start, Ref: ref, Terms: terms, Digest: Sum(document), Size: len(document)}
	s.tx.Send(machine.Output{Subject: s.ns.PartyQueue(string(s.Self), 0).Self(), Data: command.Encode(document)})
}

// reportRef gives a notification the id of its conversation, with a suffix if another notification has that id.
func (m Machine) reportRef(tx *machine.Tx, c Command) Ref {
	if taken := m.load(tx, c.Ref); taken.Terms.Mode != "" && taken.Out.Digest != c.Digest {
		c.ID = fmt.Sprintf("%s.%.16s", text.Clip(c.ID, agreement.MaxIDLength-17), c.Digest)
	}
	return c.Ref
}

// onReport records that the other party has found this one's last action invalid. The result stands.
func (m Machine) onReport(tx *machine.Tx, from agreement.Party, r Report) {
	if r.Initiator != m.Party && r.Responder != m.Party {
		return
	}
	s := m.load(tx, r.Ref)
	defer s.save()
	if s.Terms.Mode == CommunicationOnly && s.Other() == from && !s.ReceivesLast() && s.Reported == "" {
		s.Reported = r.Reason
		s.addEvent(Event{Type: EventReport, Reason: r.Reason})
	}
}

func (r Report) canonical() (_ *Report, err error) {
	r.Ref, err = r.Canonical()
	r.Reason = cmp.Or(clipReason(r.Reason), "no reason was given")
	return &r, err
}
