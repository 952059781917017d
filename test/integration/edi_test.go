package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// x12File returns one interchange with a transaction set for each first segment.
func x12File(set string, beginnings ...string) string {
	lines := []string{
		"ISA*00*          *00*          *ZZ*SELLER         *ZZ*BUYER          *260302*0900*U*00401*000000017*0*P*>",
		"GS*IN*SELLER*BUYER*20260302*0900*17*X*004010",
	}
	for i, segment := range beginnings {
		lines = append(lines, fmt.Sprintf("ST*%s*%04d", set, i+1), segment, fmt.Sprintf("SE*3*%04d", i+1))
	}
	return strings.Join(append(lines, fmt.Sprintf("GE*%d*17", len(beginnings)), "IEA*1*000000017", ""), "~\r\n")
}

func TestEachDocumentOfAnEDIFileIsSentOnceThroughCrashes(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes)
	const count = 60
	invoices := []string{"BIG*20260305*"}
	for i := range count {
		invoices = append(invoices, fmt.Sprint("BIG*20260305*INV/", i))
	}
	file := x12File("810", invoices...)
	s.write("batch.edi", file)
	s.run(3, "partner validate batch.edi --pip 3C3").prints("document 1, 810: invalid", "document 2, 810 INV/0: valid", "BIG02")
	s.run(3, "partner validate batch.edi --pip 3C3 --json").prints(`{"type":"810","number":"INV/59","valid":true}`)
	s.run(3, billBuyer+"batch.edi --id all").printsErr("outbox/ sends each")

	s.write("seller/outbox/buyer/3C3/batch.edi", file)
	for _, moment := range []func() bool{
		func() bool { return len(s.files("seller/.state/claimed")) > 1 },
		func() bool { return len(s.files("buyer/agreed")) > 0 },
	} {
		seller := s.serve(sellerServes)
		hubtest.Eventually(t, "the file is under way", func() bool { return moment() || len(s.files("seller/sent")) > 0 })
		seller.kill()
	}
	s.serve(sellerServes)
	hubtest.Eventually(t, "all are agreed", func() bool {
		return len(s.files("seller/sent")) == count && len(s.files("buyer/agreed")) == count
	})
	s.run(0, "partner validate buyer/agreed/seller/3C3/INV%2F7.edi --pip 3C3 --json").prints(`"number":"INV/7"`)
	s.explains("seller/failed/buyer/3C3/document~1-of-batch~not-taken.reason.txt", "BIG02")
	listed, failed := s.run(0, "partner list --json"+asSeller).lines(), s.files("seller/failed")
	if len(listed) != count || len(failed) != 2 {
		t.Errorf("there are %d conversations, and failed/ has %v", len(listed), failed)
	}

	single := "\ufeff" + x12File("810", "BIG*20260305*ONE") + "\x1a"
	s.write("seller/outbox/buyer/3C3/ONE.x12", single)
	s.holds("buyer/agreed/seller/3C3/ONE.edi", single)
}

func TestAnEDIOrderMayGetSeveralAnswers(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes)
	s.serve(sellerServes)
	s.write("order.edi", x12File("850", "BEG*00*SA*PO-1**20260302"))
	s.run(0, "partner send order.edi --to seller --pip 3A19"+asBuyer)
	s.write("seller/outbox/buyer/3A20/answers.edi", x12File("855", "BAK*00*AC*PO-1*20260302", "BAK*00*AD*PO-1*20260302"))
	hubtest.Eventually(t, "both answers are agreed", func() bool { return len(s.files("buyer/agreed")) == 2 })
	s.run(0, "partner status PO-1"+asBuyer).prints("Order PO-1", "Order response PO-1, sequence").lacks("duplicate")
}

func TestNoRuleSetPassesSilently(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party rival")
	s.write("empty.json", "{}")
	s.write("buyer.yaml", "counterparts: {seller: {receive: {3C3: }}, rival: {receive: {3C3: {strict: true}}}}")
	s.serve(buyerServes + " --config buyer.yaml --rules en16931")
	s.run(0, "partner validate empty.json --pip 3C3 --rules en16931 --json").prints(`"skipped":["en16931"]`)
	s.run(3, "partner validate empty.json --pip 3C3 --rules en16931 --strict").prints("nothing in it for en16931")
	s.run(0, billBuyer+"empty.json --id 1 --rules amounts --json").prints(`"skipped":["amounts"]`).
		printsErr("amounts has judged nothing")
	s.run(0, "partner status 1"+asSeller).prints("the rule set amounts has judged nothing")
	s.run(0, "partner status 1"+asBuyer).prints("the rule set en16931 has judged nothing")
	s.run(3, "partner send empty.json --id 1 --to buyer --pip 3C3 --creds rival.creds").prints("nothing in it for en16931")
}

func TestAPartnerAppliesASchematron(t *testing.T) {
	testenv.Saxon(t)
	s := securedSite(t)
	must(0, os.CopyFS(s.path("rules"), os.DirFS("../../pip/testdata")))
	s.write("rules/buyer.yaml", "counterparts: {seller: {receive: {3C3: {schematron: rules.xsl}}}}")
	s.serve(buyerServes + " --config rules/buyer.yaml")
	s.write("good.xml", invoiceFor("1", "10"))
	s.write("bad.xml", strings.Replace(invoiceFor("2", "10"), "EUR", "XXX", 1))
	s.run(3, "partner validate bad.xml --pip 3C3 --schematron rules/rules.xsl --json").prints(`"rule":"T-01"`, "T-02")
	s.run(0, billBuyer+"good.xml")
	s.run(3, billBuyer+"bad.xml").prints("T-01", "a known currency")
	s.run(0, "partner status 1"+asBuyer).prints("warning (T-02: An invoice should have a note.)")
}

func TestDocumentsWithOneNumberAreSentInTheOrderOfTheirFileAndABadOneCanBeCorrected(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes)
	s.serve(sellerServes)
	var segments []string
	for i := range 20 {
		segments = append(segments, fmt.Sprintf("BIG*20260302*A%d**first", i), fmt.Sprintf("BIG*20260302*A%d**second", i))
	}
	s.write("seller/outbox/buyer/3C3/batch.edi", x12File("810", append(segments, "BIG*20261302*B")...))
	for i := range 20 {
		s.explains(fmt.Sprint("buyer/agreed/seller/3C3/A", i, ".edi"), "first")
	}
	const name = "/buyer/3C3/B~41-of-batch~not-taken.edi"
	s.write("seller/retry"+name, strings.Replace(s.read("seller/failed"+name), "20261302", "20260302", 1))
	s.read("buyer/agreed/seller/3C3/B.edi")
	hubtest.Eventually(t, "its entry is gone", func() bool {
		return !strings.Contains(s.run(0, "partner attention --creds seller.creds").stdout.String(), "B~41")
	})
}
