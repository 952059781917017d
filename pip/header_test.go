package pip

import (
	"reflect"
	"strings"
	"testing"
)

func TestHeaders(t *testing.T) {
	order := cac("OrderReference", cbc("ID", "PO-1"))
	issued := cbc("IssueDate", "2026-03-02+01:00")
	totals := cac("LegalMonetaryTotal", cbc("TaxInclusiveAmount", "119.00"), cbc("PayableAmount", "19.00"))
	lineOf := func(order string) string {
		return cac("InvoiceLine", cbc("ID", "1"), cac("OrderLineReference", cac("OrderReference", cbc("ID", order))))
	}
	const dtd = `<Pip3C3InvoiceNotification><Invoice><DocumentReference>
		<GlobalDocumentReferenceTypeCode>Contract</GlobalDocumentReferenceTypeCode>
		<ProprietaryDocumentIdentifier>C-1</ProprietaryDocumentIdentifier></DocumentReference><DocumentReference>
		<GlobalDocumentReferenceTypeCode>Purchase Order</GlobalDocumentReferenceTypeCode>
		<ProprietaryDocumentIdentifier>PO-1</ProprietaryDocumentIdentifier></DocumentReference></Invoice>
		<thisDocumentGenerationDateTime><DateTimeStamp>20260302T090000.000Z</DateTimeStamp></thisDocumentGenerationDateTime>
		<thisDocumentIdentifier><ProprietaryDocumentIdentifier>7</ProprietaryDocumentIdentifier></thisDocumentIdentifier>
		</Pip3C3InvoiceNotification>`
	const day = "2026-03-02"
	for name, c := range map[string]struct {
		code Code
		text string
		want Header
	}{
		"a collective invoice": {
			"3C3", ublDocument("Invoice", cbc("ID", " 7 "), issued, order, totals, lineOf("PO-1"), lineOf("PO-2")),
			Header{Invoice, "Invoice", "7", day, "", "PO-1", []string{"PO-2"}, "119.00", "19.00", ""},
		},
		"a credit note in an invoice's root": {
			"3C3", ublDocument("Invoice", cbc("ID", "7"), issued, cbc("InvoiceTypeCode", "381"), totals),
			Header{Kind: CreditNote, Type: "Invoice", Number: "7", Date: day, Total: "119.00", Payable: "19.00"},
		},
		"a change without a number": {
			"3A8", ublDocument("OrderChange", issued, cbc("SequenceNumberID", "2"), order),
			Header{Kind: OrderChange, Type: "OrderChange", Number: "PO-1", Date: day, Sequence: "2", RefersTo: "PO-1"},
		},
		"RosettaNet": {
			"3C3", dtd, Header{Kind: Invoice, Type: "Pip3C3InvoiceNotification", Number: "7", Date: day, RefersTo: "PO-1"},
		},
		"JSON": {
			"3C3", `{"id": 7, "type": "Credit Note", "date": "2026-03-02T09:00:00Z", "total": 1.50, "x": {"order": "no"}}`,
			Header{Kind: CreditNote, Type: "Credit Note", Number: "7", Date: day, Total: "1.50"},
		},
		"JSON that states nothing usable": {"3A4", `{"date": "2.3.2026", "order": ["x"]}`, Header{Kind: Order}},
	} {
		if got := mustCheck(t, c.code, Request, c.text).Header(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s has the header\n%+v, want\n%+v", name, got, c.want)
		}
	}
}

func TestChangesWithoutNumberAndSequenceDifferByTheirText(t *testing.T) {
	sequence := func(note string) string {
		return mustCheck(t, "3A8", Request, `{"order": "PO-1", "note": "`+note+`"}`).Header().Sequence
	}
	if a, again, b := sequence("a"), sequence("a"), sequence("b"); a == "" || a != again || a == b {
		t.Errorf("the sequences are %q, %q and %q", a, again, b)
	}
}

func TestAnOwnVocabularyStatesItsHeader(t *testing.T) {
	c, err := Builtin().Extend([]byte(`pips:
  - {code: BILL, name: Bill, initiator: a, responder: b, time-to-ack: 1h, request: {kind: Invoice,
      xml: [{root: Bill, id: Head/No, date: Head/Day, order: Head/PO, total: Sum}]}}`), "")
	if err != nil {
		t.Fatal(err)
	}
	p, _ := c.Lookup("BILL")
	d, err := p.Check(t.Context(), Request,
		[]byte(`<Bill><Head><No>7</No><Day>20260302</Day><PO>P</PO></Head><Sum>5</Sum></Bill>`))
	want := Header{Kind: Invoice, Type: "Bill", Number: "7", Date: "2026-03-02", RefersTo: "P", Total: "5"}
	if err != nil || !reflect.DeepEqual(d.Header(), want) {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestAnOverviewHasTheFirstLines(t *testing.T) {
	line := cac("OrderLine", cac("LineItem", cbc("ID", "1"), `<cbc:Quantity unitCode="C62">2</cbc:Quantity>`,
		cbc("LineExtensionAmount", "5.00"), cac("Price", cbc("PriceAmount", "2.50")), cac("Item", cbc("Name", "Washer"))))
	buyer := cac("BuyerCustomerParty", cac("Party", cac("PartyName", cbc("Name", "Sample Works"))))
	for lines, more := range map[int]int{maxOverviewLines: 0, maxOverviewLines + 1: 1} {
		text := ublDocument("Order", cbc("ID", "1"), cbc("IssueDate", "2026-03-02"), buyer, strings.Repeat(line, lines))
		got := mustCheck(t, "3A4", Request, text).Overview()
		if got.Buyer != "Sample Works" || len(got.Lines) != maxOverviewLines || got.MoreLines != more ||
			got.Lines[maxOverviewLines-1] != (Line{"1", "Washer", "2", "C62", "2.50", "5.00"}) {
			t.Errorf("%d lines give %d and %d more, from %q: %+v", lines, len(got.Lines), got.MoreLines, got.Buyer, got.Lines[0])
		}
	}
}
