package pip

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestBaseValidation(t *testing.T) {
	good := ublDocument("Order", header)
	for name, c := range map[string]struct{ text, rule, says string }{
		"empty":            {" \n", ruleDocumentType, "an empty document"},
		"plain text":       {"Dear seller", ruleDocumentType, "an EDIFACT ORDERS or a JSON object as the request of PIP 3A4"},
		"a response":       {ublDocument("OrderResponse", header), ruleDocumentType, "found a UBL OrderResponse"},
		"no namespace":     {"<Order/>", ruleDocumentType, ublNamespace("Order")},
		"other XML":        {"<html/>", ruleDocumentType, "root element html"},
		"cut short":        {good[:len(good)-10], ruleWellFormed, "expected </Order>"},
		"a second root":    {good + good, ruleWellFormed, "line 4"},
		"no date":          {ublDocument("Order", cbc("ID", "1")), ruleRequired, "IssueDate"},
		"a blank id":       {strings.Replace(good, "PO-1", " ", 1), ruleRequired, "/Order/ID, line 2"},
		"a foreign id":     {strings.ReplaceAll(good, "cbc:ID", "ID"), ruleRequired, "element ID"},
		"an aggregate id":  {strings.ReplaceAll(good, "cbc:ID", "cac:ID"), ruleRequired, "element ID"},
		"two ids":          {ublDocument("Order", header, cbc("ID", "2")), ruleOnce, "line 3"},
		"a decimal comma":  {ublDocument("Order", header, cac("OrderLine", cbc("Quantity", "1,5"))), ruleDataType, "/Order/OrderLine/Quantity, line 3"},
		"a nested amount":  {ublDocument("Order", header, cbc("Amount", "<a/>")), ruleDataType, "child elements"},
		"Latin-1 as UTF-8": {strings.Replace(good, "PO", "\xc5", 1), ruleWellFormed, "0xC5"},
		"unknown encoding": {`<?xml version="1.0" encoding="runes"?>` + good, ruleEncoding, "runes"},
		"untrue UTF-16":    {`<?xml version="1.0" encoding="utf-16"?>` + good, ruleEncoding, "8-bit"},
		"UTF-32":           {"\xff\xfe\x00\x00<\x00\x00\x00", ruleEncoding, "UTF-32"},
		"a PDF":            {"%PDF-1.7", ruleDocumentType, `found a PDF, which is sent unread if the PIP has "opaque: true"`},
		"a JSON array":     {`[]`, ruleDocumentType, "a JSON object"},
		"JSON cut short":   {`{"a": [1`, ruleWellFormed, "the end of the document"},
		"a duplicate key":  {"{\"a\": {\"b\": 1,\n\"b\": 2}}", ruleWellFormed, "/a/b, line 2"},
		"a second object":  {`{} {}`, ruleWellFormed, "nothing after"},
		"Latin-1 JSON":     {"{\"a\": \"\xc5\"}", ruleWellFormed, "UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			err := checkErr(t, "3A4", Request, c.text)
			wantRules(t, err, c.rule)
			if !strings.Contains(fmt.Sprint(err), c.says) {
				t.Errorf("got %v, want it to say %q", err, c.says)
			}
		})
	}
	wantRules(t, checkErr(t, "3C3", Response, `{}`), ruleDocumentType)
	wantRules(t, checkErr(t, "3A2", Request, good), ruleDocumentType)
}

func TestDataTypes(t *testing.T) {
	for field, c := range map[string]struct{ good, bad []string }{
		"PriceAmount":     {[]string{"0", "-1.50", "+.5", "5.", " 7\n"}, []string{"", ".", "-", "1e3", "NaN", "1 000", "1.2.3", "--1"}},
		"DueDate":         {[]string{"2024-02-29", "2026-01-31Z", "2026-01-31-05:00"}, []string{"2026-02-29", "2026-1-31", "31.01.2026", "2026-01-31T00:00:00"}},
		"IssueTime":       {[]string{"12:30:00", "12:30:00.0Z", "24:00:00", "01:02:03+01:00"}, []string{"12:30", "1:30:00", "25:00:00", "12:30:00,5"}},
		"ChargeIndicator": {[]string{"true", "false", "0", "1"}, []string{"True", "yes", ""}},
		"TimeAmount":      {[]string{"two days"}, nil},
	} {
		for _, value := range c.good {
			wantRules(t, checkErr(t, "3A4", Request, ublDocument("Order", header, cbc(field, value))))
		}
		for _, value := range c.bad {
			wantRules(t, checkErr(t, "3A4", Request, ublDocument("Order", header, cbc(field, value))), ruleDataType)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const id = "Å-€1"
	order := strings.Replace(ublDocument("Order", header), "PO-1", id, 1)
	object := `{"lines": [{"id": "other"}], "id": "` + id + `"}`
	declared := func(name string) string { return `<?xml version="1.0" encoding="` + name + `"?>` + "\n" + order }
	little, big := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	for name, c := range map[string]struct {
		text      string
		encoding  encoding.Encoding
		extension string
	}{
		"BOM":              {declared("UTF-8"), unicode.UTF8BOM, "xml"},
		"BOM after Latin":  {declared("ISO-8859-1"), unicode.UTF8BOM, "xml"},
		"CRLF":             {strings.ReplaceAll(declared("utf-8"), "\n", "\r\n"), unicode.UTF8, "xml"},
		"UTF-16LE":         {declared("UTF-16"), little, "xml"},
		"UTF-16BE":         {order, big, "xml"},
		"UTF-16LE, no BOM": {declared("UTF-16"), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "xml"},
		"UTF-16BE, no BOM": {declared("UTF-16BE"), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "xml"},
		"an entity":        {`<!DOCTYPE Order [<!ENTITY euro "&#8364;">]>` + strings.Replace(order, "€", "&euro;", 1), unicode.UTF8, "xml"},
		"Windows-1252":     {declared("windows-1252"), charmap.Windows1252, "xml"},
		"Latin-9":          {declared("ISO-8859-15"), charmap.ISO8859_15, "xml"},
		"other prefixes":   {strings.ReplaceAll(order, "cbc", "ns2"), unicode.UTF8, "xml"},
		"DOCTYPE":          {`<!DOCTYPE Order SYSTEM "absent.dtd">` + order, unicode.UTF8, "xml"},
		"JSON with a BOM":  {"\r\n" + object, unicode.UTF8BOM, "json"},
		"JSON in UTF-16LE": {object, little, "json"},
	} {
		t.Run(name, func(t *testing.T) {
			body := encoded(t, c.encoding, c.text)
			if got := mustCheck(t, "3A4", Request, body).ID(); got != id {
				t.Errorf("id = %q, want %q", got, id)
			}
			if got := Extension([]byte(body)); got != c.extension {
				t.Errorf("extension = %q, want %q", got, c.extension)
			}
		})
	}
}

func TestAnswers(t *testing.T) {
	request := mustCheck(t, "3A4", Request, ublDocument("Order", header))
	response := func(orders ...string) *Document {
		children := []string{header}
		for _, id := range orders {
			children = append(children, cac("OrderReference", cbc("ID", id)))
		}
		return mustCheck(t, "3A4", Response, ublDocument("OrderResponse", children...))
	}
	wantRules(t, response("PO-0", "PO-1").Answers(request))
	wantRules(t, response("PO-2").Answers(request), ruleAnswers)
	wantRules(t, response("PO-2").Answers(nil))
	wantRules(t, mustCheck(t, "3A4", Response, `{"id": "R"}`).Answers(request))
	wantRules(t, response("34").Answers(mustCheck(t, "3A4", Request, `{"id": 34}`)))
	wantRules(t, response("35").Answers(mustCheck(t, "3A4", Request, `{"id": 34}`)), ruleAnswers)
	wantRules(t, response("35").Answers(mustCheck(t, "3A4", Request, `{}`)))
}

func TestAResponseToAChangeNamesTheOrder(t *testing.T) {
	naming := func(root, reference, id string) string {
		return ublDocument(root, header, cac(reference, cbc("ID", id)))
	}
	for code, root := range map[Code]string{"3A8": "OrderChange", "3A9": "OrderCancellation"} {
		request := mustCheck(t, code, Request, naming(root, "OrderReference", "PO-0"))
		wantRules(t, mustCheck(t, code, Response, naming("OrderResponse", "OrderReference", "PO-0")).Answers(request))
		wantRules(t, mustCheck(t, code, Response, naming("OrderResponse", "OrderReference", "PO-2")).Answers(request), ruleAnswers)
	}
	request := mustCheck(t, "3A1", Request, ublDocument("RequestForQuotation", header))
	wantRules(t, mustCheck(t, "3A1", Response, naming("Quotation", "RequestForQuotationDocumentReference", "PO-1")).Answers(request))
	wantRules(t, mustCheck(t, "3A1", Response, naming("Quotation", "RequestForQuotationDocumentReference", "PO-2")).Answers(request), ruleAnswers)
}

func TestReviewGivesAllFindingsAtOnce(t *testing.T) {
	request := mustCheck(t, "3A4", Request, `{"id": "PO-2"}`)
	review := func(children ...string) error {
		body := ublDocument("OrderResponse", cac("OrderReference", cbc("ID", "PO-1")), strings.Join(children, ""))
		return lookup(t, "3A4").Review(t.Context(), Response, []byte(body), request, Amounts)
	}
	wantRules(t, review(cbc("ID", "1"), orderLine("3", "10", "31")), ruleRequired, "line-amount", ruleAnswers)
	wantRules(t, review(header, orderLine("3", "10", "3,1")), ruleDataType)
	wantRules(t, review(header, orderLine("3", "10", "31"), "<"), ruleWellFormed)
}

func TestCancellationIsNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lookup(t, "3A4").Check(ctx, Request, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

// FuzzDocuments checks that any bytes get a verdict, and never a panic.
func FuzzDocuments(f *testing.F) {
	f.Add([]byte(invoiceWith(invoiceLine("3", "1.5", "4.5"), totalsOf("4.50", "4.50", "4.50"))))
	f.Add([]byte(`{"id": 1, "a": [{}]}`))
	for _, d := range dialects {
		f.Add([]byte(d.document("3 EUR", d.line("3", "1e0 EUR", "3 EUR"))))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		before := string(body)
		err := lookup(t, "3C3").Review(t.Context(), Request, body, &Document{id: "1"}, EN16931, Peppol, Amounts, RosettaNet)
		if string(body) != before {
			t.Errorf("the body became %q", body)
		}
		if n := len(findings(t, err)); n > maxFindings || err != nil && n == 0 {
			t.Errorf("%d findings in %v", n, err)
		}
	})
}
