package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// ubl returns a small document. fields are further children of its root.
func ubl(root, number, date, fields string) string {
	if number != "" {
		number = "<cbc:ID>" + number + "</cbc:ID>"
	}
	const prefix = "urn:oasis:names:specification:ubl:schema:xsd:"
	return fmt.Sprintf(`<%[1]s xmlns="%[2]s%[1]s-2" xmlns:cbc="%[2]sCommonBasicComponents-2"
		xmlns:cac="%[2]sCommonAggregateComponents-2">%[3]s<cbc:IssueDate>%[4]s</cbc:IssueDate>%[5]s</%[1]s>`,
		root, prefix, number, date, fields)
}

const ofOrder = "<cac:OrderReference><cbc:ID>PO-1</cbc:ID></cac:OrderReference>"

func bill(root, number, date, total string) string {
	return ubl(root, number, date, `<cbc:DocumentCurrencyCode>EUR</cbc:DocumentCurrencyCode>`+ofOrder+
		`<cac:LegalMonetaryTotal><cbc:TaxInclusiveAmount>`+total+`</cbc:TaxInclusiveAmount></cac:LegalMonetaryTotal>`)
}

func invoiceFor(number, total string) string { return bill("Invoice", number, "2026-03-02", total) }

const (
	asBuyer, asSeller = " --creds buyer.creds", " --creds seller.creds"
	billBuyer         = "partner send --to buyer --pip 3C3" + asSeller + " "
	buyerServes       = "partner serve --dir buyer" + asBuyer
	sellerServes      = "partner serve --dir seller" + asSeller
	// rejects999 is a handler that rejects an invoice over 999.00.
	rejects999 = ` --exec 'if grep -q 999.00; then echo wrong price >&2; exit 3; fi'`
)

func (p *process) lacks(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if out := p.stdout.String(); strings.Contains(out, text) {
			p.t.Errorf("%q is in\n%s", text, out)
		}
	}
	return p
}

func TestOneInvoiceUnderThreeNamesIsAgreedOnce(t *testing.T) {
	s := securedSite(t)
	document := invoiceFor("DUP-1", "119.00")
	for _, name := range []string{"DUP-1", "DUP-1 (1)", "export_0915"} {
		s.write("seller/outbox/buyer/3C3/"+name+".xml", document)
	}
	s.serve(buyerServes + ` --exec 'echo "$SYN_ID $SYN_NUMBER $SYN_DUPLICATE_OF" >> seen'`)
	s.serve(sellerServes)
	s.holds("buyer/agreed/seller/3C3/DUP-1.xml", document)
	s.explains("seller/failed/buyer/3C3/DUP-1 (1)~not-taken.reason.txt", "duplicate")
	s.explains("seller/failed/buyer/3C3/export_0915~not-taken.reason.txt", "under the id DUP-1")
	s.run(3, "partner attention --check"+asSeller).prints("duplicate", "outbox/buyer/3C3/export_0915.xml")
	s.run(0, "partner attention --check"+asBuyer)

	s.write("invoice.xml", document)
	s.run(0, billBuyer+"invoice.xml --json").prints(`"id":"DUP-1"`, `"number":"DUP-1"`, `"refers_to":"PO-1"`).lacks("duplicate")
	again := s.run(0, billBuyer+"invoice.xml --id again --json").prints(`"duplicate_of":"DUP-1"`).printsErr("a duplicate of")
	s.write("result.json", again.stdout.String())
	s.run(0, "partner reinstate result.json"+asSeller)
	s.holds("seen", "DUP-1 DUP-1 \nagain DUP-1 DUP-1\n")
	s.run(0, "partner status DUP-1 --json"+asBuyer).prints(`"id":"again"`, `"duplicate_of":"DUP-1"`)

	key := s.run(0, "partner attention --json"+asBuyer).lines()[0].Key
	s.run(0, "partner attention --dismiss "+key+asBuyer)
	s.run(0, "partner attention --check"+asBuyer)
	s.run(2, "partner attention --dismiss DUP-1"+asBuyer)
}

func TestDocumentsThatShareANumberGetIDsOfTheirOwn(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party rival")
	s.serve(buyerServes)
	for _, c := range [][2]string{
		{"1001", invoiceFor("1001", "10")},
		{"1001_credit-note_2026", bill("CreditNote", "1001", "2026-03-02", "10")},
		{"1001_invoice_2027", bill("Invoice", "1001", "2027-03-02", "10")},
	} {
		s.write("document.xml", c[1])
		for range 2 {
			s.run(0, billBuyer+"document.xml --json").prints(`"id":"` + c[0] + `"`).lacks("duplicate")
		}
		s.holds("buyer/agreed/seller/3C3/"+c[0]+".xml", c[1])
	}
	s.run(0, "partner send document.xml --to buyer --pip 3C3 --creds rival.creds --json").prints(`"id":"1001"`).lacks("duplicate")
	s.run(0, "partner list 1001 --kind 'Credit note'"+asBuyer).prints("Credit note 1001").lacks("Invoice")
	s.run(0, "partner list --month 2027-03 --date-of document --with seller"+asBuyer).prints("_2027").lacks("_2026")
	s.write("nameless.json", "{}")
	s.run(2, billBuyer+"nameless.json").printsErr("pass --id")

	s.serve(sellerServes)
	for _, c := range [][2]string{{"export", "2001"}, {"2002", "2002"}} { // an ERP uses one name for each file
		s.write("seller/outbox/buyer/3C3/export.xml", invoiceFor(c[1], "10"))
		s.holds("buyer/agreed/seller/3C3/"+c[0]+".xml", invoiceFor(c[1], "10"))
	}
}

func TestAReceiverThatRefusesDuplicatesAgreesToOneOfARace(t *testing.T) {
	s := securedSite(t)
	s.write("buyer.yaml", "counterparts: {seller: {receive: {3C3: {duplicates: refuse, notify: [shipper]}}}}")
	s.serve(buyerServes + " --config buyer.yaml")
	s.write("invoice.xml", invoiceFor("INV-1", "10"))
	var senders []*process
	for i := range 4 {
		senders = append(senders, s.start(billBuyer+fmt.Sprint("invoice.xml --id copy-", i)))
	}
	var codes []int
	for _, p := range senders {
		codes = append(codes, p.wait())
	}
	slices.Sort(codes)
	if !slices.Equal(codes, []int{0, 3, 3, 3}) {
		t.Errorf("the exit codes are %v", codes)
	}
	s.run(0, "partner watch --count 4 --creds shipper.creds").prints("success: copy-", "failure: copy-")
}

func TestARejectedInvoiceIsCorrectedUnderItsNumber(t *testing.T) {
	s := securedSite(t)
	send := billBuyer + "--server " + hubtest.Shape(t, s.listen, distant).URL() + " "
	s.serve(buyerServes + rejects999 + ` --on-agreed 'cat > "booked-$SYN_ID-$SYN_ATTEMPT"'`)
	s.write("wrong.xml", invoiceFor("INV-1", "999.00"))
	s.write("right.xml", invoiceFor("INV-1", "99.00"))
	s.run(1, send+"right.xml --retry").printsErr("no such conversation")
	s.run(3, send+"wrong.xml --notify shipper").printsErr("--retry")
	s.run(1, send+"right.xml").printsErr("add --retry")
	s.run(3, "partner attention --check"+asSeller).prints("failed", "Invoice INV-1", "wrong price")
	for range 2 {
		s.run(3, send+"wrong.xml --retry --json").prints(`"id":"INV-1_attempt-2"`, `"retry_of":"INV-1"`)
	}
	s.run(1, send+"wrong.xml --retry --attempt 4").printsErr("the next attempt at INV-1 is 3")
	s.run(3, send+"wrong.xml --retry --attempt 3").prints("INV-1_attempt-3")
	for range 2 {
		s.run(0, send+"right.xml --retry").prints("INV-1_attempt-4")
	}
	s.run(1, send+"wrong.xml --retry").printsErr("has succeeded")
	s.holds("buyer/agreed/seller/3C3/INV-1.xml", s.read("right.xml"))
	s.eventually("cat booked-INV-1-4", "99.00")
	s.run(0, "partner watch --count 4 --creds shipper.creds").prints("success: INV-1_attempt-4")
	for _, party := range []string{asBuyer, asSeller} {
		s.run(0, "partner attention --check"+party)
		s.run(0, "partner list"+party).prints("retried as INV-1_attempt-2")
		if attempts := s.run(0, "partner status INV-1_attempt-2 --json"+party).lines(); len(attempts) != 4 {
			t.Errorf("status shows %v", attempts)
		}
	}

	s.write("books.csv", "Beleg;Kunde;Status;Brutto\nINV-1;Sample Works;booked;99,00\n")
	const reconcile = "partner reconcile books.csv --check --id-column Beleg --party-column Kunde --amount-column Brutto " +
		"--party-name 'Sample Works=buyer'" + asSeller
	s.run(0, reconcile+" --month 2026-03 --date-of document")
	s.run(1, reconcile+" --until 2020-01-01").printsErr("nothing was compared")
	s.write("books.csv", "Beleg;Kunde;Status;Brutto\nINV-1;Sample Works;booked;999,00\n")
	s.run(3, reconcile).prints("the document says 99.00 EUR")

	s.run(0, "partner evidence INV-1 --out latest"+asSeller)
	s.run(0, "partner verify latest right.xml"+asBuyer)
	s.run(0, "partner evidence INV-1 --attempt 1 --out first"+asSeller)
	s.run(0, "partner verify first wrong.xml"+asBuyer).prints("failure", "is wrong.xml")
	s.run(3, "partner verify first right.xml"+asBuyer)
	s.run(0, "partner evidence --month 2026-03 --date-of document --out march"+asBuyer)
	if files := s.files("march/seller/3C3"); len(files) != 4 {
		t.Fatalf("March has %v", files)
	}
	s.run(0, "partner verify march/seller/3C3/INV-1_attempt-4.* right.xml"+asSeller)
	s.run(0, "partner evidence --month 2020-03 --out none"+asBuyer).printsErr("none")
}

func TestTheFolderRetryStartsTheNextAttempt(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes + rejects999)
	s.serve(sellerServes + ` --on-failed 'echo "$SYN_CONVERSATION $SYN_REASON" >> failures' --on-sent 'echo "$SYN_ID" >> sent'`)
	wrong, right := invoiceFor("INV-1", "999.00"), invoiceFor("INV-1", "99.00")
	s.write("seller/outbox/buyer/3C3/export.xml", wrong)
	s.holds("seller/failed/buyer/3C3/export.xml", wrong)
	s.write("seller/retry/buyer/3C3/INV-1.xml", wrong)
	s.holds("seller/failed/buyer/3C3/export_attempt-2.xml", wrong)
	s.write("seller/retry/buyer/3C3/export_attempt-2.xml", wrong)
	s.holds("seller/failed/buyer/3C3/export_attempt-3.xml", wrong)
	s.write("seller/retry/buyer/3C3/export.xml", right)
	s.holds("seller/sent/buyer/3C3/export.xml", right)
	s.holds("buyer/agreed/seller/3C3/export.xml", right)
	s.eventually("cat sent", "export\n")
	s.eventually("cat failures", "export_attempt-3 buyer: rejected the request: wrong price")

	s.write("seller/retry/buyer/3C3/INV-2.xml", invoiceFor("INV-2", "1"))
	s.explains("seller/failed/buyer/3C3/INV-2~not-taken.reason.txt", "no such conversation")
	s.write("seller/outbox/buyer/3C3/INV-3.xml", ubl("Invoice", "INV-3", "2026-03-02", ""))
	s.eventually("partner attention"+asSeller, "outbox/buyer/3C3/INV-3.xml")
	s.write("seller/outbox/buyer/3C3/INV-3.xml", invoiceFor("INV-3", "1"))
	s.read("seller/sent/buyer/3C3/INV-3.xml")
	hubtest.Eventually(t, "the corrected file has left the list", func() bool {
		return len(s.run(0, "partner attention --json"+asSeller).lines()) == 1
	})
}

func TestAnOrdersLifeIsOneTimeline(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes)
	s.serve(sellerServes + " --exec 'cat confirmation.json'")
	change := func(n string) string {
		return ubl("OrderChange", "", "2026-03-02", "<cbc:SequenceNumberID>"+n+"</cbc:SequenceNumberID>"+ofOrder)
	}
	for _, step := range [][2]string{
		{"3A4 --to seller" + asBuyer, ubl("Order", "PO-1", "2026-03-01", "")},
		{"3A8 --to seller" + asBuyer, change("1")},
		{"3A8 --to seller" + asBuyer, change("2")},
		{"3B2 --to buyer" + asSeller, ubl("DespatchAdvice", "D-1", "2026-03-03", ofOrder)},
		{"3C3 --to buyer" + asSeller, invoiceFor("INV-1", "10")},
	} {
		s.write("document.xml", step[1])
		s.run(0, "partner send document.xml --json --pip "+step[0]).lacks("duplicate")
	}
	s.run(0, "partner status PO-1"+asBuyer).prints("The documents of PO-1", "Order change PO-1, sequence 2",
		"id PO-1_order-change_2026_2", "Despatch advice D-1", "Invoice INV-1")
	s.run(1, "partner withdraw INV-1 --with buyer --pip 3C3"+asSeller).printsErr("too late", "credit note")
}

func TestPartnersOfTheFirstReleaseTradeWithRetriesAndDuplicates(t *testing.T) {
	s := securedSite(t)
	old := s.withFirstRelease()
	receiver := old.serve(buyerServes + rejects999)
	s.write("wrong.xml", invoiceFor("INV-1", "999.00"))
	s.write("right.xml", invoiceFor("INV-1", "99.00"))
	s.run(3, billBuyer+"wrong.xml")
	s.run(0, billBuyer+"right.xml --retry").printsErr("buyer runs release 0.1.0", "not under its first name")
	s.holds("buyer/agreed/seller/3C3/INV-1_attempt-2.xml", s.read("right.xml"))
	s.run(0, billBuyer+"right.xml --id again").printsErr("not told that this is a duplicate")
	old.run(0, "partner list"+asSeller).prints("INV-1_attempt-2", "again")
	receiver.stop()

	s.add("hub", "party maker")
	s.write("buyer.yaml", `counterparts: {maker: {receive: {"*": {duplicates: refuse}}}}`)
	s.serve(buyerServes + " --config buyer.yaml")
	const asMaker = " --to buyer --creds maker.creds"
	old.run(0, "partner send right.xml --pip 3C3 --id a"+asMaker)
	old.run(3, "partner send right.xml --pip 3C3 --id b"+asMaker).prints("it is a duplicate")
	sender := old.start("partner send order.json --pip 3A4 --id PO-1" + asMaker)
	s.read("buyer/pending/maker/3A4/PO-1.json")
	s.write("buyer/reject/maker/3A4/PO-1.txt", "no stock")
	sender.exits(3).prints("no stock")
	s.run(0, "partner status PO-1 --pip 3A4"+asBuyer).prints("maker runs release 0.1.0")
}

func TestARetryFindsItsOwnDocumentsFailure(t *testing.T) {
	s := securedSite(t)
	s.serve(buyerServes + rejects999)
	s.serve(sellerServes)
	for _, c := range [][2]string{{"A1", "export"}, {"A2", "A2"}} {
		s.write("seller/outbox/buyer/3C3/export.xml", invoiceFor(c[0], "999.00"))
		s.read("seller/failed/buyer/3C3/" + c[1] + ".xml")
	}
	right := invoiceFor("A2", "1")
	s.write("seller/outbox/buyer/3C3/A2.xml", right)
	s.explains("seller/failed/buyer/3C3/A2~not-taken.reason.txt", "retry/")
	s.write("seller/retry/buyer/3C3/export.xml", right)
	s.holds("buyer/agreed/seller/3C3/A2.xml", right)
	s.run(0, "partner attention"+asBuyer).prints("number A1").lacks("A2")

	// A corrected number leaves the old one free, and is pointed out.
	s.write("invoice.xml", invoiceFor("B1", "999.00"))
	s.run(3, billBuyer+"invoice.xml --time-to-validate 336h")
	s.write("invoice.xml", invoiceFor("B2", "1"))
	for range 2 {
		s.run(0, billBuyer+"invoice.xml --retry --id B1").prints("B1_attempt-2")
	}
	s.run(0, "partner status B1 --attempt 2 --json"+asBuyer).prints(`"time_to_validate":"336h`)
	s.run(0, "partner attention"+asBuyer).prints("has another number, B2")
	s.write("invoice.xml", invoiceFor("B1", "1"))
	s.run(0, billBuyer+"invoice.xml").prints("B1_invoice_2026")

	// A change without a sequence gets another with each correction.
	const change = "partner send change.json --to buyer --pip 3A21" + asSeller
	step := func(code int, note, flags string) *process {
		s.write("change.json", `{"order": "PO-1", "note": "`+note+`"}`)
		return s.run(code, change+flags)
	}
	step(0, "first", "")
	step(3, "second 999.00", "")
	step(0, "second", " --retry").prints("PO-1_order-change_", "_attempt-2")
	step(3, "third 999.00", "")
	step(3, "fourth 999.00", "")
	step(1, "fourth", " --retry").printsErr("name one by its id")
}

func TestANumberThatIsAlsoAnIDSelectsNothingSilently(t *testing.T) {
	s := securedSite(t)
	s.write("invoice.xml", invoiceFor("1001", "1"))
	s.write("credit.xml", bill("CreditNote", "1001", "2026-03-02", "1"))
	s.withFirstRelease().run(4, billBuyer+"invoice.xml --id 1001 --wait 0")
	s.run(4, billBuyer+"credit.xml --wait 0").printsErr("1001_credit-note_2026")
	s.write("other.xml", invoiceFor("1001", "2"))
	s.run(1, billBuyer+"other.xml --wait 0").printsErr("another request")
	s.run(0, "partner status 1001 --document request"+asSeller).printsErr("credit note 2026-03-02 has that number too")
	const withdraw = "partner withdraw 1001 --with buyer --pip 3C3" + asSeller
	s.run(1, withdraw).printsErr("1001_credit-note_2026")
	s.run(0, withdraw+" --id-only")
	s.run(0, "partner list --state open"+asSeller).prints("1001_credit-note_2026").lacks("Invoice")
}
