package pip

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/schematron"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

func TestASetThatJudgesNothingSaysSo(t *testing.T) {
	for _, c := range []struct {
		code       Code
		text, want string
	}{
		{"3C3", "{}", "en16931 amounts answers"},
		{"3C3", ciiInvoice(t), "answers"},
		{"3C3", interchange(1, x12Invoice), "en16931 answers"},
		{"3C3", interchange(1, "810 BIG*20260305*7~"), "en16931 amounts answers"},
		{"3A4", ublDocument("Order", header), "en16931 amounts"},
	} {
		doc := mustCheck(t, c.code, Request, c.text)
		remarks, err := doc.Judge(t.Context(), nil, EN16931, Amounts, Answers, EN16931)
		if got := strings.Join(remarks.Skipped, " "); err != nil || got != c.want {
			t.Errorf("%.30s skips %q, want %q: %v", c.text, got, c.want, err)
		}
		wantRules(t, doc.Validate(EN16931, Amounts, Answers, Strict), "strict")
	}
}

// ownRules returns a copy of the test's rules, with a Java process of its own.
func ownRules(t testing.TB) (set RuleSet, dir string) {
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	set, err := Schematron(filepath.Join(dir, "rules.xsl"))
	if err != nil {
		t.Fatal(err)
	}
	rules, _ := schematron.Load(set.File())
	t.Cleanup(rules.Stop)
	return set, dir
}

func bareInvoice(fields ...string) string {
	return ublDocument("Invoice", header, strings.Join(fields, ""), cac("LegalMonetaryTotal"))
}

func TestASchematronGivesFindingsAndWarningsAndReadsNothingForTheDocument(t *testing.T) {
	testenv.Saxon(t)
	set, dir := ownRules(t)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a URL was read") }))
	defer server.Close()
	euros, file := cbc("DocumentCurrencyCode", "EUR"), "file://"+filepath.Join(dir, "invoice-cii.xml")
	const refused = "rules can read only the XML files that they name themselves"
	doctype := `<!DOCTYPE Invoice SYSTEM "` + server.URL + `" [<!ENTITY c "EUR"><!ENTITY % p SYSTEM "` + server.URL + `">%p;]>`
	for _, c := range []struct{ text, finding, remarks string }{
		{bareInvoice(euros, cbc("Note", "ü")), "", "{[] []}"},
		{bareInvoice(euros), "", "{[] [T-02: An invoice should have a note.]}"},
		{bareInvoice(), "T-01 at /Invoice[1]: An invoice shall have a known currency.", "T-02"},
		{ciiInvoice(t), "", "{[rules.xsl] []}"},
		{"{}", "", "{[rules.xsl] []}"},
		{bareInvoice(euros, cbc("AccountingCost", "x")), "schematron: the rules cannot be evaluated on it", ""},
		{bareInvoice(euros, cbc("UUID", file)), refused, ""},
		{bareInvoice(euros, cbc("UUID", server.URL)), refused, ""},
		{bareInvoice(euros, cbc("BuyerReference", file)), refused, ""},
		{bareInvoice(euros, cbc("CustomizationID", html.EscapeString(`<!DOCTYPE a SYSTEM "`+server.URL+`"><a/>`))),
			"parse-xml", ""},
		{doctype + bareInvoice(cbc("DocumentCurrencyCode", "&c;")), "", "T-02"},
	} {
		remarks, err := mustCheck(t, "3C3", Request, c.text).Judge(t.Context(), nil, set)
		invalid := errors.As(err, new(*InvalidError)) && strings.Contains(err.Error(), c.finding)
		if c.finding == "" && err != nil || c.finding != "" && !invalid || !strings.Contains(fmt.Sprint(remarks), c.remarks) {
			t.Errorf("%s\ngives %v and %v", c.text, err, remarks)
		}
	}
}

func TestAMissingOrCrashedSaxonIsAPassingFault(t *testing.T) {
	testenv.Saxon(t)
	set, dir := ownRules(t)
	doc := mustCheck(t, "3C3", Request, bareInvoice())
	for _, jar := range []string{"missing.jar", "currencies.xml"} {
		t.Setenv("SYN_SAXON", filepath.Join(dir, jar))
		if err := doc.Validate(set); errors.As(err, new(*InvalidError)) || !strings.Contains(fmt.Sprint(err), "libsaxonhe-java") {
			t.Errorf("%s gives %v", jar, err)
		}
	}
	t.Setenv("SYN_SAXON", "")
	list := filepath.Join(dir, "currencies.xml")
	if err := os.Rename(list, list+".away"); err != nil {
		t.Fatal(err)
	}
	err := mustCheck(t, "3C3", Request, bareInvoice(cbc("DocumentCurrencyCode", "EUR"))).Validate(set)
	if errors.As(err, new(*InvalidError)) || !strings.Contains(fmt.Sprint(err), "currencies.xml, which is missing") {
		t.Errorf("a missing code list gives %v", err)
	} else if err := os.Rename(list+".away", list); err != nil {
		t.Fatal(err)
	}
	wantRules(t, doc.Validate(set), "T-01")
	if _, err := Schematron(filepath.Join(dir, "currencies.xml")); err == nil || !strings.Contains(err.Error(), "not XSLT") {
		t.Errorf("a file that is no XSLT gives %v", err)
	}
}

func BenchmarkSchematron(b *testing.B) {
	testenv.Saxon(b)
	set, _ := ownRules(b)
	doc := mustCheck(b, "3C3", Request, bareInvoice(cbc("DocumentCurrencyCode", "EUR")))
	wantRules(b, doc.Validate(set))
	for b.Loop() {
		wantRules(b, doc.Validate(set))
	}
}

func TestAJSONSchemaHasLimitsOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "any.json"), []byte("{}"), 0o666); err != nil {
		t.Fatal(err)
	}
	c, err := Builtin().Extend([]byte("pips: [{code: 3C3, request: {json: {schema: any.json}}}]"), dir)
	if err != nil {
		t.Fatal(err)
	}
	p, _ := c.Lookup("3C3")
	for extra, want := range [][]string{nil, {ruleLimit}} {
		for _, text := range []string{
			"{}" + strings.Repeat(" ", maxSchemaBytes-2+extra), `{"a": [` + strings.Repeat("0,", maxSchemaTokens-5+extra) + "0]}",
		} {
			_, err := p.Check(t.Context(), Request, []byte(text))
			wantRules(t, err, want...)
		}
	}
}
