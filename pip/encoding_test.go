package pip

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// declaredOrder has its id in line 3.
func declaredOrder(name, id string) string {
	return `<?xml version="1.0" encoding="` + name + `"?>` + "\n" + ublDocument("Order", cbc("ID", id), cbc("IssueDate", "2026-01-31"))
}

func TestIllegalBytesAreRefusedInEveryEncoding(t *testing.T) {
	for name, id := range map[string]string{
		"US-ASCII": "Müller", "ascii": "M\xfcller", "Shift_JIS": "\x81 \xff", "EUC-JP": "\xa1 ", "ISO-2022-JP": "\x80", "EUC-KR": "\xb0 ",
		"GBK": "\x81 ", "GB18030": "\x81 ", "Big5": "\xa4 ", "windows-1253": "\xd2", "ISO-8859-3": "\xa5",
	} {
		err := checkErr(t, "3A4", Request, declaredOrder(name, id))
		wantRules(t, err, ruleEncoding)
		if !strings.Contains(fmt.Sprint(err), "line 3 that are not "+name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := checkErr(t, "3A4", Request, declaredOrder("US-ASCII", "Müller")); !strings.Contains(fmt.Sprint(err), "looks like UTF-8") {
		t.Errorf("the cause is not named: %v", err)
	}
	for _, source := range []string{declaredOrder("UTF-16", "@"), "{\"a\": \"\ufffd\",\n\n\"id\": \"@\"}"} {
		wide := encoded(t, text.UTF16LE, source)
		err := checkErr(t, "3A4", Request, strings.Replace(wide, "@\x00", "\x00\xd8", 1)) // half a surrogate pair
		wantRules(t, err, ruleEncoding)
		if !strings.Contains(fmt.Sprint(err), "line 3") {
			t.Errorf("%s: %v", source, err)
		}
		wantRules(t, checkErr(t, "3A4", Request, wide+"\n"), ruleEncoding)
	}
}

func TestLegalBytesKeepTheirMeaning(t *testing.T) {
	for _, c := range []struct {
		name, id string
		enc      encoding.Encoding
	}{
		{"US-ASCII", "Muller", encoding.Nop}, {"Shift_JIS", "注文", japanese.ShiftJIS}, {"ISO-8859-1", "Müller", charmap.ISO8859_1},
		{"UTF-16", "a\ufffd😀", text.UTF16BE}, {"GB18030", "订\ufffd", simplifiedchinese.GB18030},
	} {
		body := encoded(t, c.enc, declaredOrder(c.name, c.id))
		if got := mustCheck(t, "3A4", Request, body).ID(); got != c.id || Warnings([]byte(body)) != nil {
			t.Errorf("%s: id %q, want %q; warnings %q", c.name, got, c.id, Warnings([]byte(body)))
		}
	}
}

func TestWarnings(t *testing.T) {
	late := "\r\n\n" + declaredOrder("UTF-8", "1")
	for body, want := range map[string]string{
		late: "strict parsers", "\ufeff" + late: "strict parsers",
		encoded(t, text.UTF16LE, late): "strict parsers", encoded(t, text.UTF16BE, late): "strict parsers",
		declaredOrder("ISO-8859-1", "Müller"): "looks like UTF-8",

		"\n" + ublDocument("Order", header): "", "\n{}": "", "\ufeff" + declaredOrder("ISO-8859-1", "Müller"): "",
		"\n<?xml-stylesheet href='a'?>" + ublDocument("Order", header): "",
	} {
		mustCheck(t, "3A4", Request, body)
		if got := strings.Join(Warnings([]byte(body)), "; "); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.40q: got %q, want %q", body, got, want)
		}
	}
}

func TestAnXSDAllowsNothingBeforeTheDeclaration(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	wantRules(t, requestErr(t, p, "\n"+stock))
	wantRules(t, requestErr(t, p, "\n"+`<?xml version="1.0"?>`+stock), ruleWellFormed)
}
