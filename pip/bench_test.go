package pip

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func BenchmarkCheck(b *testing.B) {
	const item = `{"sku": "B-20", "quantity": 15, "price": 12.50},`
	rosettaNet := dialects["V11 order"]
	line := rosettaNet.line("15", "12.50 EUR", "187.50 EUR")
	for _, c := range []struct{ name, text string }{
		{"UBL/5KiB", orderOf(5 << 10)},
		{"UBL/64MiB", orderOf(MaxDocumentBytes)},
		{"UTF-16/64MiB", encoded(b, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), orderOf(MaxDocumentBytes/2))},
		{"RosettaNet/64MiB", rosettaNet.document("", strings.Repeat(line, MaxDocumentBytes/len(line)-2))},
		{"JSON/64MiB", `{"lines": [` + strings.Repeat(item, MaxDocumentBytes/len(item)-1) + `{}]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, body := lookup(b, "3A4"), []byte(c.text)
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Check(b.Context(), Request, body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkValidate(b *testing.B) {
	doc := mustCheck(b, "3A4", Request, orderOf(5<<10))
	b.ReportAllocs()
	for b.Loop() {
		if err := doc.Validate(Amounts); err != nil {
			b.Fatal(err)
		}
	}
}
