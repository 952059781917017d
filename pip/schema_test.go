package pip

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

// folder holds the given files, under a name that is awkward in a URL.
func folder(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my schémas")
	if err := os.Mkdir(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantFindings(t testing.TB, err error, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings(t, err) {
		got = append(got, f.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("findings:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantMistake(t *testing.T, request, dir, want string) {
	t.Helper()
	_, err := Builtin().Extend([]byte("pips:\n- code: 3A4\n  request: "+request), dir)
	if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want line 3 and %q", request, err, want)
	}
}

func TestJSONSchema(t *testing.T) {
	p := ownAction(t, "{json: {schema: order.json}}", folder(t, map[string]string{
		"order.json": "\ufeff" + `{"required": ["id"], "properties": {"due": {"format": "date"}, "lines": {"items": {"$ref": "line.json"}},
			"tags": {"propertyNames": {"maxLength": 1}}}}`,
		"line.json": `{"additionalProperties": false, "properties": {"sku": {"type": "string"}, "a/b": {"multipleOf": 0.01, "minimum": 0}}}`,
	}))
	wantFindings(t, requestErr(t, p, `{"id": 1, "due": "2026-01-31", "lines": [{"a/b": 0.07}]}`))
	wantFindings(t, requestErr(t, p, "{\"lines\": [{},\n{\"x\": 1, \"sku\": 7,\n\"a/b\": -1}]}"),
		`schema at line 1: expected the member "id", found none`,
		`schema at /lines/1, line 2: expected only the members that order.json names, found "x"`,
		`schema at /lines/1/sku, line 2: expected the type string, found 7`,
		`schema at /lines/1/a~1b, line 3: expected what order.json allows (minimum: got -1, want 0), found -1`)
	wantRules(t, requestErr(t, p, `{"id": 1, "due": "31.01.2026"}`), ruleSchema)
	wantRules(t, requestErr(t, p, `{"id": 1, "tags": {"long": 1}, "lines": [{}]}`), ruleSchema)
	wantRules(t, requestErr(t, p, `{"id": 1, "lines": [{"a/b": 1e999}]}`))
	wantRules(t, requestErr(t, p, `{"id": 1, "lines": [{"a/b": 1e1000}]}`), ruleLimit)

	err := requestErr(t, p, `{"id": 1, "lines": [`+strings.Repeat(`{"sku": 1},`, maxFindings+2)+`{}]}`)
	if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Omitted != 2 {
		t.Errorf("want 2 omitted findings: %v", err)
	}
}

func TestABrokenJSONSchemaIsReportedOnLoading(t *testing.T) {
	dir := folder(t, map[string]string{"cut.json": `{`, "wrong.json": `{"type": "text"}`, "remote.json": `{"$ref": "https://schemas.invalid/a.json"}`})
	for file, want := range map[string]string{"absent.json": "cannot be read", "cut.json": "is broken", "wrong.json": "/type", "remote.json": "nothing is fetched"} {
		wantMistake(t, "{json: {schema: "+file+"}}", dir, want)
	}
}

func schemaOf(namespace, content string) string {
	return fmt.Sprintf(`<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" targetNamespace=%q elementFormDefault="qualified">%s</x:schema>`, namespace, content)
}

const stockAction = "{xml: [{root: Stock, namespace: 'urn:stock'}], json: {}, xsd: stock.xsd}"

var stockFiles = map[string]string{
	"stock.xsd": schemaOf("urn:stock", `<x:include schemaLocation="parts.xsd"/>`),
	"parts.xsd": schemaOf("urn:stock", `<x:element name="Stock"><x:complexType><x:sequence>
		<x:element name="Site" type="x:string" fixed="Å &amp; €"/><x:element name="Count" type="x:int" maxOccurs="unbounded"/>
		</x:sequence></x:complexType></x:element>`),
}

const stock = "<Stock xmlns='urn:stock'>\n<Site>Å &amp; €</Site>\n<Count>1</Count></Stock>"

func TestXSD(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	wantFindings(t, requestErr(t, p, stock))
	wantFindings(t, requestErr(t, p, `{}`))
	wantFindings(t, requestErr(t, p, "<?xml version='1.0'?>\n<!DOCTYPE Stock>\n"+strings.Replace(stock, ">1<", ">x<", 1)),
		`schema at Count, line 5: expected a value of the atomic type 'xs:int', found "x"`)
	wantFindings(t, requestErr(t, p, strings.ReplaceAll(stock, "Count", "Sum")), `schema at Sum, line 3: expected Count, found Sum`)
	wantFindings(t, requestErr(t, p, "<Stock xmlns='urn:stock'/>"), `schema at Stock, line 1: expected Site, found the end of Stock`)
	wantRules(t, requestErr(t, p, strings.Replace(stock, "€", "$", 1)), ruleSchema)

	err := requestErr(t, p, strings.Replace(stock, "<Count>1</Count>", strings.Repeat("<Count/>", maxFindings+2), 1))
	if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Omitted != 2 {
		t.Errorf("want 2 omitted findings: %v", err)
	}
}

func TestXSDGivesTheSameFindingsWhenItStreams(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs xmllint four times on 4 MiB")
	}
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	const lines = maxTreeBytes/maxStreamedText + 1
	for _, width := range []int{maxStreamedText, maxStreamedText + 1} {
		padding := strings.Repeat(strings.Repeat(" ", width-1)+"\n<Count>1</Count>", lines)
		ending := func(last string) string { return strings.Replace(stock, "</Stock>", padding+last+"</Stock>", 1) }
		wantFindings(t, requestErr(t, p, ending("")))
		wantFindings(t, requestErr(t, p, ending("<Sum/>")), fmt.Sprintf("schema at Sum, line %d: expected Count, found Sum", 3+lines))
	}
}

func TestXSDReadsFilesAsPeopleSaveThem(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	declared := func(name string) string { return `<?xml version="1.0" encoding="` + name + `"?>` + stock }
	for _, text := range []string{
		encoded(t, unicode.UTF8BOM, declared("ISO-8859-1")),
		encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), declared("UTF-16")),
		encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), declared("UTF-16")),
		encoded(t, charmap.Windows1252, declared("windows-1252")),
		`<!DOCTYPE Stock [<!ENTITY euro "&#8364;">]>` + strings.Replace(stock, "€", "&euro;", 1),
	} {
		wantFindings(t, requestErr(t, p, text))
	}
}

// Each of the named files would change the verdict, if it were read.
func TestXSDReadsNoFileThatADocumentNames(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	dir := t.TempDir()
	for name, content := range map[string]string{"broken.dtd": "<!oops", "one.txt": "1", "lax.xsd": schemaOf("urn:stock", `<x:element name="Stock"/>`)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	wantRules(t, requestErr(t, p, `<!DOCTYPE Stock SYSTEM "broken.dtd" [<!ENTITY % p SYSTEM "broken.dtd">%p;]>`+stock))
	wantRules(t, requestErr(t, p, `<!DOCTYPE Stock [<!ENTITY e SYSTEM "one.txt">]>`+strings.Replace(stock, ">1<", ">&e;<", 1)), ruleWellFormed)
	wantRules(t, requestErr(t, p, `<Stock xmlns="urn:stock" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:schemaLocation="urn:stock lax.xsd"/>`), ruleSchema)
}

func TestABrokenXSDIsReportedOnLoading(t *testing.T) {
	testenv.Tool(t, "xmllint")
	order := ublNamespace("Order")
	dir := folder(t, map[string]string{
		"cut.xsd": "<x:schema", "type.xsd": schemaOf(order, `<x:element name="Order" type="x:text"/>`),
		"other.xsd": schemaOf("urn:other", ""), "good.xsd": schemaOf(order, `<x:element name="Order"/>`),
	})
	for files, want := range map[string]string{
		"absent.xsd": "cannot be read", "cut.xsd": "correct the schema", "type.xsd": "does not resolve",
		"other.xsd": `describes the namespace "urn:other"`, "[good.xsd, good.xsd]": "a second schema",
	} {
		wantMistake(t, "{xsd: "+files+"}", dir, want)
	}
	t.Setenv("PATH", t.TempDir())
	wantMistake(t, "{xsd: good.xsd}", dir, "libxml2-utils")
}

func TestAV11SchemaRefusesAnotherVersion(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := extended(t, "3A1", "pips: [{code: 3A1, request: {xsd: q.xsd}}]", folder(t, map[string]string{
		"q.xsd": schemaOf("urn:rosettanet:specification:interchange:QuoteRequest:xsd:schema:02.05", `<x:element name="QuoteRequest"/>`),
	}))
	quote := v11Document("QuoteRequest", "1")
	wantRules(t, requestErr(t, p, quote))
	wantRules(t, requestErr(t, p, strings.Replace(quote, "02.05", "02.04", 1)), ruleSchema)
	wantRules(t, requestErr(t, p, dtdDocument("Pip3A1QuoteRequest", "1")))
}

func TestAFaultOfXmllintIsNoVerdict(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := ownAction(t, stockAction, folder(t, stockFiles))
	const complain = `echo "-:1: Schemas validity error : Element 'Stock': Wrong." >&2; `
	long := strings.Replace(stock, "\n", strings.Repeat("\n", 1<<20), 1) // more than a pipe holds
	for _, script := range []string{
		complain + "kill -KILL $$", complain + "exit 1", "exit 3",
		`echo "-:1: Schemas validity error : Internal error: out of luck" >&2; ` + complain + "exit 3",
	} {
		p.request.xsds[0].program = filepath.Join(folder(t, map[string]string{"xmllint": "#!/bin/sh\n" + script}), "xmllint")
		err := requestErr(t, p, long)
		if _, verdict := errors.AsType[*InvalidError](err); err == nil || verdict {
			t.Errorf("%s: got %v, want a plain error", script, err)
		}
	}
}

func TestUBLsOwnSchemas(t *testing.T) {
	testenv.Tool(t, "xmllint")
	p := extended(t, "3C3", "pips: [{code: 3C3, request: {xsd: UBL-Invoice-2.1.xsd}}]", testenv.Sample(t, "ubl/xsdrt/maindoc"))
	for _, name := range []string{"oasis/UBL-Invoice-2.1-Example.xml", "en16931/ubl-tc434-example2.xml", "en16931/ubl-tc434-example4.xml"} {
		wantRules(t, requestErr(t, p, sample(t, name)))
	}
	wantRules(t, requestErr(t, p, ublDocument("Invoice", header, cac("LegalMonetaryTotal"))), ruleSchema)
}
