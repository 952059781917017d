package protocol_test

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

func (p *party) standInsAck() {
	p.t.Helper()
	ack := protocol.Message{Type: protocol.Ack, Ref: p.ref, Digest: order, Attempt: 1, StandIn: true}
	p.give(ns.Mail("buyer", "seller"), must(json.Marshal(&ack)), "")
}

func TestAStandInsAckAfterTheFailurePutsTheRequestInDoubt(t *testing.T) {
	p := newParty(t, "buyer")
	p.start(order, "request 1")
	p.result(protocol.Application, agreement.Failure, "", "")
	same(t, p.conversation().CheckDoubt(false), "<nil>")
	p.standInsAck()
	p.standInsAck()
	same(t, p.conversation().Unanswered(), "true")
	var causes []protocol.Cause
	must(0, p.State.Feed(protocol.FeedNotices, 0, func(_ uint64, item machine.Change) bool {
		_, n, err := protocol.ReadNotice(item)
		causes = append(causes, must(n, err).Cause)
		return true
	}))
	same(t, causes, "[failed  unanswered]") // a dismissal has no cause
}

func TestARequestThatIsWithdrawnBeforeTheStandInsAckNeedsAWordForItsRetry(t *testing.T) {
	p := newParty(t, "buyer")
	p.start(order, "request 1")
	p.command(protocol.Command{Verb: protocol.Withdraw}, "communication failure, application failure")
	p.standInsAck()
	p.result(protocol.Application, agreement.Failure, "", "")
	same(t, p.conversation().CheckDoubt(false) != nil, "true")
}

func TestAStandInsFailureCitesNoResponseThatHasHadNoSignal(t *testing.T) {
	p := newParty(t, "seller")
	p.mail(protocol.Request, order, 1, "")
	p.baseVerdict(order, protocol.Accepted, "ack 1")
	p.command(protocol.Command{
		Verb: protocol.ContentVerdict, About: order, Decision: protocol.Accepted, Digest: confirmation, Inferred: "its response",
	}, "response 1")
	p.result(protocol.Communication, agreement.Failure, "", "application failure")
	var o agreement.Outcome
	must(0, o.UnmarshalJSON(p.outputs[0].Data))
	same(t, o.Inferred, agreement.NoReceipt)
}
