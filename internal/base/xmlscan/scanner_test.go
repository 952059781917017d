package xmlscan

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func scan(text string) *Error {
	s, _ := Open(text)
	return s.Finish()
}

var wellFormed = []string{
	`<a/>`,
	`<?xml version="1.0" encoding='utf-8' standalone="yes" ?><a></a >`,
	"\n<?xml version='1.0'?>\r\n<!-- c --><?xml-stylesheet href='s'?><a/><!-- c --><?p?>\n",
	`<!DOCTYPE a SYSTEM "a>b.dtd"><a/>`,
	`<!DOCTYPE a [<!ENTITY e "]>"><!-- it's ]> --><!ELEMENT a ANY>]><a/>`,
	`<p:a p:x="1" x = '"' xmlns:p="u" xml:lang="sv"><p:b xmlns:p="v"/><p:c/></p:a>`,
	`<a x="&lt;&#x41;">&amp;&#229;<![CDATA[<&]]>]] ></a>`,
	`<!DOCTYPE a [<!ENTITY % p "x"><!ENTITY unused SYSTEM "other.xml"><!ENTITY e "1">]><a x="&e;">&e;</a>`,
	`<größe é-1.b="ü">日本</größe>`,
}

var malformed = []string{
	``, ` `, `<`, `text`, `<a`, `<a>`, `<a><`, `<a></`, `<a></b>`, `<a></ab>`, `<ab></a>`, `</a>`, `<1/>`, `<a/ >`,
	`<a/><a/>`, `<a/>text`, `text<a/>`, `<a/><![CDATA[x]]>`, `<a/><!DOCTYPE a>`,
	`<a x="1" x="2"/>`, `<a xmlns:p="u" xmlns:q="u" p:x="1" q:x="2"/>`, `<a xmlns:p="u" xmlns:p="v"/>`,
	`<a x/>`, `<a x=1/>`, `<a x="1/>`, `<a x="1"y="2"/>`, `<a x="<"/>`, `<a x="&"/>`,
	`<p:a/>`, `<a p:x="1"/>`, `<a xmlns:p=""/>`, `<a><b xmlns:p="u"/><p:c/></a>`, `<p:q:a xmlns:p="u"/>`,
	`<a>R&D</a>`, `<a>&nbsp;</a>`, `<a>&#0;</a>`, `<a>&#xD800;</a>`, `<a>&#x110000;</a>`, `<a>&65;</a>`, `<a>]]></a>`,
	`<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]><a>&e;</a>`, `<!DOCTYPE a [`,
	`<!DOCTYPE a [<!ENTITY e "<b/>">]><a>&e;</a>`, `<!DOCTYPE a [<!ENTITY e "&#60;">]><a>&e;</a>`,
	`<!DOCTYPE a [<!ENTITY e "&f;">]><a>&e;</a>`, `<!DOCTYPE a [<!ENTITY % e "1">]><a>&e;</a>`, `<!DOCTYPE a [<!ENTITY e "1">]><a>&e</a>`,
	`<a><!-- a -- b --></a>`, `<a><!-- </a>`, `<a><![CDATA[</a>`, `<a><!ELEMENT a></a>`,
	`<a><?xml version="1.0"?></a>`, `<?xml?><a/>`, `<?p<a/>`,
	"<a>\x00</a>", "<a>\xe5</a>", "<a>\uffff</a>",
}

func TestWellFormedness(t *testing.T) {
	for _, text := range wellFormed {
		if err := scan(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range malformed {
		if err := scan(text); err == nil || err.Limit {
			t.Errorf("%q: got %v, want a syntax error", text, err)
		}
	}
}

func TestLimits(t *testing.T) {
	numbered := func(format string, n int) (s string) {
		for i := range n {
			s += fmt.Sprintf(format, i)
		}
		return s
	}
	for limit, build := range map[*int]func(int) string{
		new(maxEntities): func(n int) string { return "<!DOCTYPE a [" + numbered(`<!ENTITY e%d "">`, n) + "]><a/>" },
		new(maxExpansion): func(n int) string {
			return `<!DOCTYPE a [<!ENTITY k "` + strings.Repeat("x", 1024) + `"><!ENTITY e "">]><a>` +
				strings.Repeat("&k;", n/1024) + strings.Repeat("&e;", n%1024) + "</a>"
		},
		new(maxEntityDepth): func(n int) string {
			text := `<!DOCTYPE a [<!ENTITY e1 "x">`
			for i := 1; i < n; i++ {
				text += fmt.Sprintf(`<!ENTITY e%d "&e%d;">`, i+1, i)
			}
			return text + fmt.Sprintf("]><a>&e%d;</a>", n)
		},
		new(MaxDepth):      func(n int) string { return strings.Repeat("<a>", n) + strings.Repeat("</a>", n) },
		new(maxAttributes): func(n int) string { return "<a" + numbered(` x%d=""`, n) + "/>" },
		new(maxNamespaces): func(n int) string { return `<a xmlns="u"><b` + numbered(` xmlns:p%d="u"`, n-1) + "/></a>" },
	} {
		if err := scan(build(*limit)); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if err := scan(build(*limit + 1)); err == nil || !err.Limit {
			t.Errorf("%.40s: got %v past the limit of %d", build(2), err, *limit)
		}
	}
}

func TestReading(t *testing.T) {
	s, root := Open("<a xmlns='u'><skipped><x/></skipped><text k='&lt;'> 1<!-- c -->2&amp;\r\n<![CDATA[<]]> </text>" +
		"<mixed>1<x/></mixed><first><x/><y/></first><p:empty xmlns:p='v'/></a>")
	got := []string{root.Space}
	for el := range s.Children() {
		switch el.Local {
		case "first":
			for range s.Children() {
				got = append(got, s.Path())
				break
			}
		case "text", "mixed", "empty":
			k := s.Attribute("k")
			text, simple := s.Text()
			got = append(got, fmt.Sprintf("%s %s %q %t", el.Space, k, text, simple))
		}
	}
	want := []string{"u", `u < "12&\n<" true`, `u  "" false`, "/a/first/x", `v  "" true`}
	if err := s.Finish(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestLongestText(t *testing.T) {
	const longest = "1<![CDATA[<b>]]><!--<c>-->&lt;"
	if got := LongestText("<a><b>123</b><c>" + longest + "</c> </a>"); got != len(longest) {
		t.Errorf("got %d, want %d", got, len(longest))
	}
}

func TestEntities(t *testing.T) {
	const text = `<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE a SYSTEM "a.dtd" [<!ENTITY lt2 "&#38;#60;"><!ENTITY e '&#229;"&lt2;'><!ENTITY e "ignored">]>
<a k="&e;">&e;<![CDATA[&e;]]><!--&e;--><?p &e;?></a>`
	var standalone strings.Builder
	if err := WriteStandalone(&standalone, text); err != nil {
		t.Fatal(err)
	}
	if want := "\n\n" + `<a k="&#229;&#34;&#60;">&#229;&#34;&#60;<![CDATA[&e;]]><!--&e;--><?p &e;?></a>`; standalone.String() != want {
		t.Errorf("standalone = %q, want %q", standalone.String(), want)
	}
	for _, text := range []string{text, standalone.String()} {
		s, _ := Open(text)
		attribute := s.Attribute("k")
		if value, _ := s.Text(); attribute != `å"<` || value != `å"<&e;` {
			t.Errorf("read %q and %q in %s", attribute, value, text)
		}
	}
	if err := scan(`<!DOCTYPE a [<!ENTITY e "&e;&e;">]><a>&e;</a>`); err == nil || !err.Limit {
		t.Errorf("a loop gave %v", err)
	}
}

// FuzzScan checks that encoding/xml finds the same elements in any text that the scanner accepts.
func FuzzScan(f *testing.F) {
	for _, text := range slices.Concat(wellFormed, malformed) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, root := Open(text)
		got := []string{root.Local}
		var walk func()
		walk = func() {
			for el := range s.Children() {
				got = append(got, el.Local)
				walk()
			}
		}
		walk()
		if err := s.Finish(); err != nil {
			if err.Offset < 0 || err.Offset > len(text) {
				t.Fatalf("offset %d is outside the text", err.Offset)
			}
			return
		}
		var standalone strings.Builder
		if err := WriteStandalone(&standalone, text); err != nil || scan(standalone.String()) != nil {
			t.Fatalf("standalone = %q, %v", standalone.String(), err)
		}
		// encoding/xml has older rules for names, one version, and its own reading of a DOCTYPE.
		if strings.Contains(text, "<!DOCTYPE") || strings.Contains(text, "<?xml") ||
			strings.ContainsFunc(text, func(r rune) bool { return r > 0x7F }) {
			return
		}
		var want []string
		for dec := xml.NewDecoder(strings.NewReader(text)); ; {
			token, err := dec.Token()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("accepted, but encoding/xml says: %v", err)
			}
			if start, ok := token.(xml.StartElement); ok {
				want = append(want, start.Name.Local)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("elements = %q, want %q", got, want)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	text := `<Order xmlns:b="urn:basic">` +
		strings.Repeat("\n  <Line>\n    <b:ID>1</b:ID>\n    <b:Amount currencyID=\"EUR\">12.50</b:Amount>\n  </Line>", 58) + "</Order>"
	b.Run("xmlscan", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			if err := scan(text); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("encoding-xml", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			dec := xml.NewDecoder(strings.NewReader(text))
			var err error
			for err == nil {
				_, err = dec.Token()
			}
			if !errors.Is(err, io.EOF) {
				b.Fatal(err)
			}
		}
	})
}
