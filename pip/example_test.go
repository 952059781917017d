package pip_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/synservice/synservice/pip"
)

const confirmation = `<OrderResponse xmlns="urn:oasis:names:specification:ubl:schema:xsd:OrderResponse-2"
    xmlns:a="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:b="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <b:ID>C-7</b:ID>
  <b:IssueDate>2026-01-31</b:IssueDate>
  <a:OrderReference><b:ID>PO-1</b:ID></a:OrderReference>
  <a:OrderLine><a:LineItem>
    <b:Quantity>15</b:Quantity>
    <b:LineExtensionAmount currencyID="EUR">178.50</b:LineExtensionAmount>
    <a:Price><b:PriceAmount currencyID="EUR">12.50</b:PriceAmount></a:Price>
  </a:LineItem></a:OrderLine>
</OrderResponse>`

func checked(d pip.Direction, body string) *pip.Document {
	p, err := pip.Builtin().Lookup("3A4")
	if err != nil {
		log.Fatal(err)
	}
	doc, err := p.Check(context.Background(), d, []byte(body))
	if err != nil {
		log.Fatal(err)
	}
	return doc
}

func ExampleBuiltin() {
	for _, p := range pip.Builtin().All()[:4] {
		fmt.Println(p.Code, p.Name, p.Limits.TimeToAck, p.TwoAction())
	}
	// Output:
	// 0A1 Notification of Failure 2h0m0s false
	// 3A1 Request Quote 2h0m0s true
	// 3A2 Request Price and Availability 24h0m0s true
	// 3A4 Request Purchase Order 2h0m0s true
}

func ExampleCatalogue_Lookup() {
	_, err := pip.Builtin().Lookup("3A5")
	fmt.Printf("%.41v\n", err)
	// Output: unknown PIP "3A5": use 0A1, 3A1, 3A2, 3A4
}

func ExampleCatalogue_Extend() {
	catalogue, err := pip.Builtin().Extend([]byte(`
pips:
  - code: 3A4
    time-to-ack: PT10M
  - code: DRAWING
    name: Send a Drawing
    initiator: designer
    responder: maker
    time-to-ack: 1h
    request: {opaque: true}
`), ".")
	if err != nil {
		log.Fatal(err)
	}
	for _, code := range []pip.Code{"3A4", "DRAWING"} {
		p, err := catalogue.Lookup(code)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %v %q\n", p.Code, p.Limits.TimeToAck, p.Accepts(pip.Request))
	}

	_, err = catalogue.Extend([]byte("pips:\n  - {code: 3A4, retries: 99}"), ".")
	fmt.Println(err)
	// Output:
	// 3A4 10m0s ["a UBL Order" "a RosettaNet PurchaseOrderRequest" "an X12 850" "an EDIFACT ORDERS" "a JSON object"]
	// DRAWING 1h0m0s ["opaque bytes"]
	// line 2: retries is "99": use a whole number from 0 to 15
}

func ExamplePIP_Review() {
	p, err := pip.Builtin().Lookup("3A4")
	if err != nil {
		log.Fatal(err)
	}
	undated := strings.Replace(confirmation, "<b:IssueDate>2026-01-31</b:IssueDate>", "", 1)
	err = p.Review(context.Background(), pip.Response, []byte(undated), checked(pip.Request, `{"id": "PO-2"}`), pip.Amounts)
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		for _, f := range invalid.Findings {
			fmt.Println(f.Rule)
		}
	}
	// Output:
	// required
	// line-amount
	// answers
}

func ExampleParseCode() {
	fmt.Println(pip.ParseCode("3a4"))
	// Output: 3A4 <nil>
}

func ExamplePIP_Check() {
	p, err := pip.Builtin().Lookup("3A4")
	if err != nil {
		log.Fatal(err)
	}
	doc, err := p.Check(context.Background(), pip.Response, []byte(confirmation))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(doc.ID())

	_, err = p.Check(context.Background(), pip.Request, []byte(confirmation))
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		fmt.Println(invalid.Findings[0].Rule, invalid.Findings[0].Found)
	}
	// Output:
	// C-7
	// document-type a UBL OrderResponse
}

func ExampleDocument_Validate() {
	err := checked(pip.Response, confirmation).Validate(pip.Amounts)
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		fmt.Println(invalid.Findings[0])
	}
	// Output: line-amount at /OrderResponse/OrderLine/LineItem/LineExtensionAmount, line 9: expected 187.50 (15 x 12.50), found 178.50
}

func ExampleDocument_Answers() {
	response := checked(pip.Response, confirmation)
	fmt.Println(response.Answers(checked(pip.Request, `{"id": "PO-1"}`)))
	fmt.Println(response.Answers(checked(pip.Request, `{"id": "PO-2"}`)))
	// Output:
	// <nil>
	// invalid document: answers at /OrderResponse/OrderReference/ID, line 6: expected the request's id "PO-2", found "PO-1"
}

func ExampleParseRuleSets() {
	fmt.Println(pip.ParseRuleSets("EN16931", "peppol"))
	_, err := pip.ParseRuleSets("pepol")
	fmt.Println(err)
	// Output:
	// [en16931 peppol] <nil>
	// unknown rule set "pepol": use amounts, answers, en16931, peppol or rosettanet
}

func ExampleExtension() {
	fmt.Println(pip.Extension([]byte(confirmation)), pip.Extension([]byte(" {}")), pip.Extension([]byte("hello")))
	// Output: xml json bin
}

func ExamplePIP_Split() {
	const file = "UNB+UNOC:3+SELLER+BUYER+260305:0900+17'" +
		"UNH+1+INVOIC:D:96A:UN'BGM+380+INV-1'DTM+137:20260305:102'UNT+4+1'" +
		"UNH+2+INVOIC:D:96A:UN'BGM+381+CN-1'RFF+ON:PO-1'UNT+4+2'UNZ+2+17'"
	p, _ := pip.Builtin().Lookup("3C3")
	for part := range p.Split(pip.Request, []byte(file)) {
		document, _ := p.Check(context.Background(), pip.Request, part)
		remarks, _ := document.Judge(context.Background(), nil, pip.EN16931)
		fmt.Println(document.Header().Kind.Title(), document.Header().Number, remarks.Skipped)
	}
	// Output:
	// Invoice INV-1 [en16931]
	// Credit note CN-1 [en16931]
}
