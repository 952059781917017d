package integration

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestARefusalThatMayAnswerOnlyAResendOrIsContradictedLeavesDoubt(t *testing.T) {
	s := newSupplier(t, true, "acme")
	s.configure(s.as2To("acme", "", "", ""))
	s.open()
	acme := s.firms["acme"]
	var tries atomic.Int32
	acme.Behave(func(w http.ResponseWriter, m *firm.Message) {
		if tries.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		firm.Reply(w, must(acme.Station.Refuse(m.Envelope, as2.Fail(as2.Unexpected, errors.New("the file exists")))))
	})
	s.write("one.edi", ourX12(5, invoiceSet("INV-1")))
	send := s.start("partner send one.edi --to acme --pip 3C3" + s.as)
	first := acme.gets("INV-1")
	acme.gets("INV-1")
	s.attention("an earlier copy may have arrived")
	s.run(0, "partner status INV-1"+s.as).prints("in doubt", first.ID+", interchange 000000005, group 5, transmissions: 2")
	acme.send(acme.interchange("997*AK1*PO*5~AK2*850*0001~AK5*A~AK9*A*1*1*1"))
	s.attention("it is about another type of document")
	acme.answer(first, true)
	send.exits(0)
	s.run(0, "partner attention"+s.as).lacks("INV-1")

	s.write("two.edi", ourX12(6, invoiceSet("INV-2")))
	const again = "partner send two.edi --to acme --pip 3C3"
	s.run(3, again+s.as).prints("the file exists")
	acme.answer(acme.gets("INV-2"), true)
	s.attention("answered-late")
	s.run(0, "partner attention --json"+s.as).prints(`"kind":"invoice"`).lacks(`"cause":"failed"`)
	s.run(1, again+" --retry"+s.as).printsErr("may have it already")
	s.run(1, again+" --id other"+s.as).printsErr("may have it already")
	acme.getsNothing()

	// An acknowledgement names only a number, so without the hub's key it proves nothing of the bytes.
	s.run(0, "partner evidence INV-1 --out proof"+s.as)
	s.run(0, "partner verify proof one.edi --certificate acme.crt"+s.as)
	s.run(3, "partner verify proof one.edi --certificate acme.crt").printsErr("signed nothing about the document's bytes")
}

func TestACopyInAnotherEnvelopeKeepsItsAnswerAndAMisroutedOneGetsNone(t *testing.T) {
	s := newSupplier(t, true, "acme")
	acme := s.firms["acme"]
	s.configure(s.as2To("acme", "", "edi-id: ACME", "receive: {3A19: {}, 3C3: {approval: true}}"))
	s.write("supplier.yaml", strings.Replace(s.read("supplier.yaml"), "  url:", "  edi-id: [OLD, SUPPLIER]\n  url:", 1))
	s.open()
	acme.send(acme.interchange(invoiceSet("I-1")))
	s.read("erp/pending/acme/3C3/I-1.edi")
	second := acme.interchange(invoiceSet("I-1"), orderSet("PO-1"))
	acme.send(second)
	s.read("erp/agreed/acme/3A19/PO-1.edi")
	s.write("erp/reject/acme/3C3/I-1.txt", "not ours")
	acme.gets("AK2*810*0001~AK5*R")
	acme.gets("AK2*810*0001~AK5*R")
	acme.send(second)
	acme.gets("AK2*810*0001~AK5*R")

	for range 2 {
		acme.send(acme.interchange(orderSet("PO-1")+"~CTT*1", "997*AK1*IN*77~AK9*A*1*1*1"))
		acme.gets("AK9*A*1*1*1")
	}
	if booked := must(filepath.Glob(s.path("erp/agreed/acme/3A19/PO-1*.edi"))); len(booked) > 2 {
		t.Errorf("one changed order is booked twice: %v", booked)
	}
	s.run(0, "partner list --pip 3A19"+s.as).prints("PO-1_")

	acme.send(firm.X12("INITECH", "SUPPLIER", 90, orderSet("PO-8")))
	s.attention("which is no edi-id of acme")
	acme.send(firm.X12("ACME", "OTHERS", 91, orderSet("PO-9")))
	s.attention("which is no edi-id of ours")
	acme.getsNothing()

	// Once the firm has joined, its stand-in could deliver nothing.
	s.add("hub", "party acme")
	hubtest.Eventually(t, "the bridge refuses", func() bool {
		status, _, _ := acme.Post(t.Context(), must(acme.Prepare(acme.interchange(orderSet("PO-5")))).Message)
		return status == http.StatusServiceUnavailable
	})
	s.attention("may no longer stand in for acme")
}
