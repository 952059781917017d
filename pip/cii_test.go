package pip

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func ciiInvoice(t *testing.T) string {
	data, err := os.ReadFile("testdata/invoice-cii.xml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCIIHasTheArithmeticOfUBL(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", ""},
		{">20<", ">21<", "PEPPOL-EN16931-R120 line-amount"},
		{">104.00<", ">105.00<", "BR-CO-10 BR-CO-13 line-total"},
		{"<ActualAmount>5<", "<ActualAmount>4<", "BR-CO-11"},
		{"<ActualAmount>1<", "<ActualAmount>2<", "BR-CO-12"},
		{">19.0<", ">19.5<", "BR-CO-14"},
		{"SEK", "EUR", "BR-CO-14 BR-CO-15"},
		{">119.00<", ">120.00<", "BR-CO-15 BR-CO-16"},
		{">69.00<", ">119.00<", "BR-CO-16"},
		{">19<", ">7<", "BR-CO-17"},
		{">69.00<", ">69,00<", "data-type"},
		{"20260305", "5.3.2026", "data-type"},
		{"<ID>R-7</ID>", "", "required"},
	} {
		text := strings.Replace(ciiInvoice(t), c[0], c[1], 1)
		err := lookup(t, "3C3").Review(t.Context(), Request, []byte(text), nil, EN16931, Peppol, Amounts, Strict)
		if got := strings.Join(slices.Sorted(slices.Values(brokenRules(t, err))), " "); got != c[2] {
			t.Errorf("%s as %s breaks %q, want %q: %v", c[0], c[1], got, c[2], err)
		}
	}
	got := mustCheck(t, "3C3", Request, ciiInvoice(t)).Overview()
	want := Header{Invoice, "CrossIndustryInvoice", "R-7", "2026-03-05", "", "PO-1", nil, "119.00", "69.00", "EUR"}
	if !reflect.DeepEqual(got.Header, want) || got.Lines[0] != (Line{"1", "Washer", "20", "C62", "55", "104"}) {
		t.Errorf("got %+v", got)
	}
}

func TestADocumentInAnEnvelopeIsJudgedByItsContent(t *testing.T) {
	_, invoice, _ := strings.Cut(ciiInvoice(t), "\n")
	// The envelope declares a prefix that the document uses.
	const inherited = `xmlns:udt="urn:un:unece:uncefact:data:standard:UnqualifiedDataType:100"`
	wrap := func(content string) []byte {
		return []byte(`<StandardBusinessDocument xmlns="` + envelopeNamespace + `" ` + inherited + ">\n" +
			"<StandardBusinessDocumentHeader/>" + strings.Replace(content, inherited, "", 1) + "</StandardBusinessDocument>")
	}
	for content, want := range map[string]string{
		invoice: "<nil>",
		strings.Replace(invoice, ">69.00<", ">70<", 1): "DuePayableAmount, line 50",
		invoice + invoice:            "one document after the envelope's header",
		"":                           "one document after the envelope's header",
		ublDocument("Order", header): "found a UBL Order",
		invoice + "<":                "well-formed",
	} {
		content = strings.TrimPrefix(content, `<?xml version="1.0" encoding="UTF-8"?>`)
		err := lookup(t, "3C3").Review(t.Context(), Request, wrap(content), nil, EN16931, Strict)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
