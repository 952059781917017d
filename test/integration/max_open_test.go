package integration

import (
	"fmt"
	"testing"
)

func TestInvoicesThatAreUnderWayAtTheLimitOfOpenAgreementsAreAgreed(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --data hub --max-open 1")
	for i := range 3 {
		s.run(4, fmt.Sprintf("partner send order.json --creds buyer.creds --to seller --pip 3C3 --id I-%d --wait 0", i))
	}
	// The seller acknowledges them all, and accepts none before each has opened its agreement.
	s.serve(`partner serve --creds seller.creds --dir seller --exec 'touch in-$SYN_ID; until [ -e go ]; do sleep 0.1; done'`)
	s.serve("partner serve --creds buyer.creds --dir buyer")
	for i := range 3 {
		s.holds(fmt.Sprintf("in-I-%d", i), "")
	}
	s.write("go", "")
	for i := range 3 {
		s.holds(fmt.Sprintf("buyer/sent/seller/3C3/I-%d.json", i), order)
	}
}

func TestAtTheLimitOfOpenAgreementsANewConversationWaitsAndAnswersGoOn(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --data hub --max-open 1")
	s.run(4, outcomeCommand("buyer", "success", "X", "seller --wait 0"))
	s.serve("partner serve --creds seller.creds --dir seller")
	buyer := s.serve("partner serve --creds buyer.creds --dir buyer")
	s.write("buyer/outbox/seller/3C3/I-1.json", order)
	buyer.printsErr("--max-open")

	s.write("seller/outbox/buyer/3A4/PO-1.json", order)
	s.holds("buyer/pending/seller/3A4/PO-1.json", order)
	s.write("buyer/respond/seller/3A4/PO-1.json", confirmation)
	s.eventually("partner status PO-1 --creds seller.creds", "success")
	s.run(1, "partner status I-1 --creds buyer.creds").printsErr("no conversation")

	s.run(0, outcomeCommand("seller", "success", "X", "buyer"))
	s.holds("buyer/sent/seller/3C3/I-1.json", order)
	s.holdsOnly("buyer/failed")
}

func TestAtTheLimitOfOpenAgreementsSendGivesTheReasonAndKeepsToItsWait(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --data hub --max-open 1")
	s.run(4, outcomeCommand("buyer", "success", "X", "seller --wait 0"))
	s.serve("partner serve --creds seller.creds --dir seller")
	const send = "partner send order.json --creds buyer.creds --to seller --pip 3C3 --id "
	patient := s.start(send+"I-1").printsErr("waiting: not sent yet", "--max-open")
	s.run(1, send+"I-2 --wait 1s").printsErr("--max-open", "nothing was sent")

	s.run(0, outcomeCommand("seller", "success", "X", "buyer"))
	patient.exits(0)
	s.run(1, "partner status I-2 --creds buyer.creds").printsErr("no conversation")
}
