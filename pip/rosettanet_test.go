package pip

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// nest wraps content in the elements of a path. It gives nothing for no content.
func nest(path string, content ...string) string {
	text := strings.Join(content, "")
	if text == "" {
		return ""
	}
	names := strings.Split(path, "/")
	for i := range names {
		name := names[len(names)-1-i]
		text = "<" + name + ">" + text + "</" + name + ">"
	}
	return text
}

func dtdDocument(root, id string, children ...string) string {
	return fmt.Sprintf("<!DOCTYPE %s SYSTEM \"absent.dtd\">\n<%[1]s>\n%s\n%s</%[1]s>", root, strings.Join(children, "\n"),
		nest("thisDocumentIdentifier/ProprietaryDocumentIdentifier", id))
}

func v11Document(root, id string, children ...string) string {
	return fmt.Sprintf("<%s xmlns='urn:rosettanet:specification:interchange:%[1]s:xsd:schema:02.05' xmlns:h='urn:header' xmlns:m='urn:money'>\n%s\n%s</%[1]s>",
		root, nest("h:DocumentHeader/h:DocumentInformation/h:DocumentIdentification/h:Identifier", id), strings.Join(children, "\n"))
}

// A dialect writes one kind of RosettaNet document. Money is "12.50 EUR", and what is "" is left out.
type dialect struct {
	code     Code
	document func(total string, lines ...string) string
	line     func(quantity, price, amount string) string
}

func moneyAt(path, amountName, currencyName, money string) string {
	amount, currency, _ := strings.Cut(money, " ")
	return nest(path, nest(currencyName, currency), nest(amountName, amount))
}

func dtdMoney(name, money string) string {
	return moneyAt(name+"/FinancialAmount", "MonetaryAmount", "GlobalCurrencyCode", money)
}

func v11Money(path, money string) string { return moneyAt(path, "m:Amount", "m:Currency", money) }

var dialects = map[string]dialect{
	"DTD-era order": {"3A4", func(total string, lines ...string) string {
		return dtdDocument("Pip3A4PurchaseOrderRequest", "1", nest("PurchaseOrder", strings.Join(lines, "\n"), dtdMoney("totalAmount", total)))
	}, func(quantity, price, amount string) string {
		return nest("ProductLineItem", nest("OrderQuantity/requestedQuantity/ProductQuantity", quantity),
			dtdMoney("requestedUnitPrice", price), dtdMoney("totalLineItemAmount", amount))
	}},
	"DTD-era invoice": {"3C3", func(total string, lines ...string) string {
		return dtdDocument("Pip3C3InvoiceNotification", "1", nest("Invoice", strings.Join(lines, "\n"), dtdMoney("totalInvoiceAmount", total)))
	}, func(quantity, price, amount string) string {
		return nest("InvoiceLineItem", nest("OrderStatus/PurchaseOrder/ProductLineItem", nest("ProductQuantity", quantity), dtdMoney("unitPrice", price)),
			dtdMoney("totalLineItemAmount", amount))
	}},
	"V11 order": {"3A4", func(total string, lines ...string) string {
		return v11Document("PurchaseOrderRequest", "1", nest("PurchaseOrder", strings.Join(lines, "\n"), v11Money("TotalAmount/m:FinancialAmount", total)))
	}, func(quantity, price, amount string) string {
		return nest("OrderLineItem/ProductLineItem", nest("OrderQuantity/RequestedQuantity", quantity),
			v11Money("RequestedUnitPrice/m:FinancialAmount", price), v11Money("TotalLineItemAmount/m:FinancialAmount", amount))
	}},
	"V11 invoice": {"3C3", func(total string, lines ...string) string {
		return v11Document("InvoiceNotification", "1", nest("Invoice", strings.Join(lines, "\n"), v11Money("TotalInvoiceAmount/m:FinancialAmount", total)))
	}, func(quantity, price, amount string) string {
		return nest("InvoiceLineItem", nest("OrderStatus/PurchaseOrder/ProductLineItem", nest("ProductQuantity", quantity), v11Money("UnitPrice", price)),
			v11Money("TotalLineItemAmount/m:FinancialAmount", amount))
	}},
}

func TestRosettaNetAmounts(t *testing.T) {
	for name, d := range dialects {
		t.Run(name, func(t *testing.T) {
			good := d.line("3", "0.10 EUR", "0.30 EUR")
			for text, want := range map[string][]string{
				d.document("0.6 EUR", good, good):                         nil,
				d.document("", d.line("3E0", "1.5e+1 EUR", "45.02 eur")):  nil,
				d.document("9 EUR", good, d.line("3", "1 EUR", "")):       nil,
				d.document("", d.line("", "1 EUR", "7 EUR")):              nil,
				d.document("", d.line("3", "15 EUR", "45.03 EUR")):        {"line-amount"},
				d.document("", d.line("9e999", "9e999 EUR", "1e-999")):    {"line-amount"},
				d.document("0.61 EUR", good, good):                        {"line-total"},
				d.document("", d.line("3", "1 EUR", "3 USD")):             {ruleCurrency},
				d.document("0.33 USD", good):                              {ruleCurrency},
				d.document("", good, d.line("3", "0.10 USD", "0.30 USD")): {ruleCurrency, ruleCurrency},
			} {
				doc := mustCheck(t, d.code, Request, text)
				wantRules(t, doc.Validate(RosettaNet), want...)
				wantRules(t, doc.Validate(EN16931, Peppol, Amounts))
			}
			for _, number := range []string{"1,5", "NaN", "1e", "1e1.0", "1e1000"} {
				wantRules(t, checkErr(t, d.code, Request, d.document(number, d.line(number, "", ""))), ruleDataType, ruleDataType)
			}
		})
	}
	wantRules(t, mustCheck(t, "3A4", Request, ublDocument("Order", header, orderLine("3", "10", "31"))).Validate(RosettaNet))
}

func TestARosettaNetFindingNamesItsPlace(t *testing.T) {
	d := dialects["V11 order"]
	err := mustCheck(t, "3A4", Request, d.document("4", d.line("1", "1", "1"), d.line("2", "1", "2"))).Validate(RosettaNet)
	const want = "line-total at /PurchaseOrderRequest/PurchaseOrder/TotalAmount/FinancialAmount/Amount, line 4: expected 3.00 (the sum of the lines), found 4"
	if got := fmt.Sprint(findings(t, err)); got != "["+want+"]" {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAConfirmedPriceReplacesTheRequestedOne(t *testing.T) {
	line := nest("PurchaseOrder/ProductLineItem", nest("OrderQuantity/requestedQuantity/ProductQuantity", "2"),
		dtdMoney("requestedUnitPrice", "5"), dtdMoney("totalLineItemAmount", "12"), dtdMoney("unitPrice", "6"))
	wantRules(t, mustCheck(t, "3A4", Response, dtdDocument("Pip3A4PurchaseOrderConfirmation", "1", line)).Validate(RosettaNet))
}

func TestEveryPIPAcceptsTheDTDAndV11Formats(t *testing.T) {
	body := "<PurchaseOrder><x/></PurchaseOrder><Invoice><x/></Invoice>"
	for _, p := range Builtin().All() {
		for d, other := range map[Direction]Direction{Request: Response, Response: Request} {
			accepts := p.Accepts(d)
			accepts = slices.DeleteFunc(accepts, func(name string) bool { return !strings.HasPrefix(name, "a RosettaNet ") })
			if p.action(d) == nil || p.Code == "APPRESPONSE" {
				continue
			}
			name := strings.TrimPrefix(accepts[len(accepts)-1], "a RosettaNet ")
			for _, text := range []string{dtdDocument("Pip"+string(p.Code)+name, "7", body), v11Document(name, "7", body)} {
				if id := mustCheck(t, p.Code, d, text).ID(); id != "7" {
					t.Errorf("%s: id = %q", text, id)
				}
				wantRules(t, checkErr(t, p.Code, other, text), ruleDocumentType)
			}
		}
	}
}

func TestRosettaNetBaseValidation(t *testing.T) {
	const root, order = "Pip3A4PurchaseOrderRequest", "<PurchaseOrder><x/></PurchaseOrder>"
	v11Order := v11Document("PurchaseOrderRequest", "1", order)
	for _, c := range []struct{ text, rule, says string }{
		{dtdDocument(root, "", order), ruleRequired, "the element thisDocumentIdentifier/"},
		{dtdDocument(root, " ", order), ruleRequired, "a value"},
		{dtdDocument(root, "1"), ruleRequired, "the element PurchaseOrder"},
		{dtdDocument(root, "1", order, nest(dtdGeneration.id, "2")), ruleOnce, "a second"},
		{dtdDocument(root, "1", order, nest("DateStamp", "20260230Z")), ruleDataType, "/DateStamp, line 4"},
		{dtdDocument("Pip3C3InvoiceNotification", "1"), ruleDocumentType, "found a RosettaNet Pip3C3InvoiceNotification"},
		{"<" + root + " xmlns='u'/>", ruleDocumentType, `expected no namespace, found "u"`},
		{"<PurchaseOrderRequest/>", ruleDocumentType, "xsd:schema:NN.NN, found none"},
		{strings.Replace(v11Order, ":PurchaseOrderRequest:", ":QuoteRequest:", 1), ruleDocumentType, "the namespace"},
		{v11Document("PurchaseOrderRequest", "", "<h:DocumentHeader/>", order), ruleRequired, "the element DocumentHeader/"},
		{v11Document("PurchaseOrderRequest", "1", order, nest("h:Creation", "2026-01-31")), ruleDataType, "a date and time"},
	} {
		err := checkErr(t, "3A4", Request, c.text)
		wantRules(t, err, c.rule)
		if !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("got %v, want it to say %q", err, c.says)
		}
	}
	for _, stamp := range []string{" ", "20260131", "20260131Z", "20260131T143000.000Z", "20260131T143000", "20260131T143000+0100", "2026-01-31T14:30:00+01:00"} {
		wantRules(t, checkErr(t, "3A4", Request, dtdDocument(root, "1", order, nest("DateTimeStamp", stamp))))
	}
	own := ownAction(t, "{rosettanet: {"+root+": []}}", "")
	wantRules(t, requestErr(t, own, dtdDocument(root, "1")))
	wantRules(t, requestErr(t, own, v11Order))
}

func TestRosettaNetAnswers(t *testing.T) {
	request := mustCheck(t, "3A9", Request, v11Document("PurchaseOrderCancellationRequest", "PO-1"))
	for id, want := range map[string][]string{"PO-1": nil, "": nil, "PO-2": {ruleAnswers}} {
		for _, text := range []string{
			dtdDocument("Pip3A9PurchaseOrderCancellationConfirmation", "C", nest("requestingDocumentIdentifier/ProprietaryDocumentIdentifier", id)),
			v11Document("PurchaseOrderCancellationConfirmation", "C",
				nest("h:DocumentHeader/h:CorrelationInformation/h:RequestingDocumentInformation/h:RequestingDocumentInstanceIdentifier", id)),
		} {
			wantRules(t, mustCheck(t, "3A9", Response, text).Answers(request), want...)
		}
	}
}

func TestWhatRosettaNetsSchemasAllowIsValid(t *testing.T) {
	if id := mustCheck(t, "3A2", Request, dtdDocument("Pip3A2PriceAndAvailabilityQuery", "Q1")).ID(); id != "Q1" {
		t.Errorf("id = %q, want Q1", id)
	}
	headless := v11Document("InvoiceNotification", "", nest("Invoice/IsRebill", "false"))
	wantRules(t, checkErr(t, "3C3", Request, headless))
	strict := ownAction(t, "{rosettanet: {Pip3C3InvoiceNotification: ["+v11Generation.id+"]}}", "")
	wantRules(t, requestErr(t, strict, headless), ruleRequired)

	d := dialects["V11 order"]
	service := nest("OrderLineItem/ServiceLineItemByOption", v11Money("OrderPricing/m:FinancialAmount", "50"))
	wantRules(t, mustCheck(t, "3A4", Request, d.document("150", d.line("", "", "100"), service)).Validate(RosettaNet))
}
