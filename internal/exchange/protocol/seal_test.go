package protocol_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

var orderSeal = protocol.NewSeal([]byte("sealed order"), []byte("order"))

func (p *party) fromBuyer(m protocol.Message, want string) {
	p.t.Helper()
	m.Ref, m.Digest, m.Attempt, m.Terms = p.ref, order, 1, &p.terms
	p.give(ns.Mail("seller", "buyer"), must(json.Marshal(&m)), want)
}

func sealedSeller(t *testing.T) *party {
	p := newParty(t, "seller")
	p.terms.SealKey = "age1buyer"
	p.fromBuyer(protocol.Message{Type: protocol.Request, Seal: orderSeal}, "")
	return p
}

func TestOutcomesWaitForTheirSealedReasonButNotForAFullMailbox(t *testing.T) {
	const outcomes = "communication failure, application failure"
	refusal := protocol.Command{Verb: protocol.BaseVerdict, About: order, Decision: protocol.Refused, SealedReason: []byte("why")}
	delivered, stuck := sealedSeller(t), sealedSeller(t)
	delivered.command(refusal, "reason 1, refuse 1")
	delivered.give(self, delivered.outputs[0].Receipt, outcomes)

	stuck.command(refusal, "reason 1, refuse 1")
	stuck.now = stuck.now.Add(2 * time.Second)
	stuck.command(protocol.Command{Verb: protocol.Carry}, outcomes)
}

func TestAnActionMustBeSealedExactlyIfItsConversationIs(t *testing.T) {
	p := newParty(t, "seller")
	p.fromBuyer(protocol.Message{Type: protocol.Request, Seal: orderSeal}, "refuse 1, refused as conflict")
	p = sealedSeller(t)
	p.terms.SealKey = ""
	p.fromBuyer(protocol.Message{Type: protocol.Request}, "refused as conflict")
	p.fromBuyer(protocol.Message{Type: protocol.Request, Seal: protocol.Seal{Digest: "../x", Size: 1}}, "refused as invalid")
}

func TestACounterpartsSealedReasonsAreBounded(t *testing.T) {
	p := sealedSeller(t)
	p.fromBuyer(protocol.Message{Type: protocol.Reason, SealedReason: make([]byte, 3<<10+1)}, "refused as invalid")
	for range 2 {
		p.fromBuyer(protocol.Message{Type: protocol.Reason, SealedReason: make([]byte, 3<<10)}, "")
	}
	same(t, len(p.conversation().Reasons), "1")
	for i := range 20 {
		p.fromBuyer(protocol.Message{Type: protocol.Reason, SealedReason: fmt.Append(nil, i)}, "")
	}
	same(t, len(p.conversation().Reasons), "17")
}
