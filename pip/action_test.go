package pip

import (
	"strings"
	"testing"
)

func TestAUserDefinedXMLVocabulary(t *testing.T) {
	p := ownAction(t, "{xml: [{root: Stock, namespace: 'urn:stock', id: Head/Number, required: [Head, Item/Count]}, {root: Plain}]}", "")
	const good = "<s:Stock xmlns:s='urn:stock'><s:Head><Number> 7 </Number></s:Head><Item><Count>1</Count></Item></s:Stock>"
	if doc, err := p.Check(t.Context(), Request, []byte(good)); err != nil || doc.ID() != "7" {
		t.Errorf("got %+v, %v; want the id 7", doc, err)
	}
	for text, want := range map[string][]string{
		"<Plain/>":                            nil,
		"<Plain xmlns='u'/>":                  {ruleDocumentType},
		"<Stock/>":                            {ruleDocumentType},
		"<Plain>":                             {ruleWellFormed},
		"{}":                                  {ruleDocumentType},
		"<Stock xmlns='urn:stock'/>":          {ruleRequired, ruleRequired, ruleRequired},
		strings.Replace(good, ">1<", "><", 1): {ruleRequired},
		strings.Replace(good, " 7 ", "<Digit/>", 1): {ruleRequired},
	} {
		wantRules(t, requestErr(t, p, text), want...)
	}
}

func TestOpaqueBytes(t *testing.T) {
	alone, beside := ownAction(t, "{opaque: true}", ""), ownAction(t, "{opaque: true, ubl: {Order: []}, json: {}}", "")
	for _, text := range []string{"%PDF-1.7\n\xff", "UNA:+.? 'UNB+UNOC:3", "\x00", "\xff\xfe\x00\x00"} {
		wantRules(t, requestErr(t, alone, text))
		wantRules(t, requestErr(t, beside, text))
		if checkErr(t, "3A4", Request, text) == nil {
			t.Errorf("3A4 accepts %q", text)
		}
	}
	for _, broken := range []string{"<Order", `{"id"`} {
		wantRules(t, requestErr(t, alone, broken))
		wantRules(t, requestErr(t, beside, broken), ruleWellFormed)
	}
	wantRules(t, requestErr(t, alone, ""), ruleDocumentType)
}

func TestExtension(t *testing.T) {
	for body, want := range map[string]string{
		"%PDF-1.7": "pdf", "UNA:+.? '": "edi", "\ufeffUNB+UNOC:3": "edi", "ISA*00*": "edi", "\r\n[1]": "json",
		"\xff\xfe" + strings.Repeat(" \x00", 600) + "<\x00": "xml",
		"": "bin", " ": "bin", "UNABLE": "bin", "\x00\x00\x00<": "bin", "\xff<": "bin",
	} {
		if got := Extension([]byte(body)); got != want {
			t.Errorf("Extension(%.20q) = %s, want %s", body, got, want)
		}
	}
}
