package xmlscan

import (
	"encoding/xml"
	"strings"
	"testing"
)

// FuzzText compares the scanner's text and attribute values with those of encoding/xml.
func FuzzText(f *testing.F) {
	f.Add("&lt;&#x41;'", " 1<!-- c -->2&amp;\r\n<![CDATA[<\r]]>&#229;<?p?> ")
	f.Fuzz(func(t *testing.T, attribute, content string) {
		text := `<a k="` + strings.ReplaceAll(attribute, `"`, "") + `">` + content + `</a>`
		s, _ := Open(text)
		k := s.Attribute("k")
		value, simple := s.Text()
		var want struct {
			K    string `xml:"k,attr"`
			Text string `xml:",chardata"`
		}
		// encoding/xml has older rules for names, so what it refuses is left to FuzzScan.
		if s.Finish() != nil || !simple || xml.Unmarshal([]byte(text), &want) != nil {
			return
		}
		// Nor does it turn an attribute's white space into spaces.
		if value != strings.Trim(want.Text, " \t\r\n") || k != want.K && !strings.ContainsAny(attribute, "\t\r\n") {
			t.Fatalf("read %q and %q, want %+q", k, value, want)
		}
	})
}
