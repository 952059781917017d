package pip

import (
	"regexp"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s+version\s*=\s*["'][\d.]+["']\s+encoding\s*=\s*["']([^"']*)`)

// decode returns body as UTF-8, going by its byte order mark or else its XML
// declaration. UTF-8 passes unrepaired, so that the parsers see a wrong byte.
func decode(body []byte) (string, error) {
	enc := encoding.Nop
	if m := declaredEncoding.FindSubmatch(body); m != nil && !strings.EqualFold(string(m[1]), "UTF-8") {
		var err error
		if enc, err = htmlindex.Get(string(m[1])); err != nil {
			return "", refuse(ruleEncoding, "a known encoding, such as UTF-8 or ISO-8859-1", quote(string(m[1])))
		}
		if name, _ := htmlindex.Name(enc); strings.HasPrefix(name, "utf-16") {
			return "", refuse(ruleEncoding, "a declaration of the encoding that the file was saved in", "UTF-16 declared in a file of 8-bit text")
		}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(enc.NewDecoder()), body)
	if err != nil {
		return "", refuse(ruleEncoding, "text in the declared encoding", err.Error())
	}
	// Nothing else holds these bytes, and a second copy could cost 64 MiB.
	return unsafe.String(unsafe.SliceData(text), len(text)), nil
}

// Extension returns the file name extension for a document, without a dot:
// "xml", "json", or "bin" for anything else. It looks at the first character
// and validates nothing.
func Extension(body []byte) string {
	for _, b := range body {
		switch b {
		case '<':
			return "xml"
		case '{', '[':
			return "json"
		case ' ', '\t', '\r', '\n':
		case 0xEF, 0xBB, 0xBF, 0xFE, 0xFF, 0: // byte order marks, and UTF-16's upper halves
		default:
			return "bin"
		}
	}
	return "bin"
}
