package pip

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/charset"
)

const whiteSpace = " \t\r\n"

// decode returns body as UTF-8, which may share its memory.
func decode(body []byte) (string, error) {
	text, err := charset.Decode(body)
	if e, ok := errors.AsType[*charset.Error](err); ok {
		if e.Verbatim {
			e.Found = quote(e.Found)
		}
		return "", invalidDocument(ruleEncoding, e.Expected, e.Found)
	}
	return text, err
}

var declarationStart = regexp.MustCompile(`^<\?xml\s`)

// Warnings describes what [PIP.Check] accepts in a document although other programs may refuse or misread it.
func Warnings(body []byte) (warnings []string) {
	if lateDeclaration(body) {
		warnings = append(warnings, "white space stands before the XML declaration, and strict parsers refuse that: remove it")
	}
	if name := charset.Mislabelled(body); name != "" {
		warnings = append(warnings, "the file looks like UTF-8 but declares "+quote(name)+
			`, so its letters outside ASCII will be garbled: declare encoding="UTF-8"`)
	}
	return warnings
}

// lateDeclaration reports whether white space comes before an XML declaration.
func lateDeclaration(body []byte) bool {
	_, rest := charset.Sniff(body)
	rest = bytes.TrimPrefix(rest, []byte{0}) // the first half of a character in big-endian UTF-16
	return len(rest) > 0 && strings.IndexByte(whiteSpace, rest[0]) >= 0 && declarationStart.Match(firstCharacters(body))
}

// ediHeader is the first segment of EDIFACT or X12: a tag, and then a separator.
var ediHeader = regexp.MustCompile(`^(UNA|UNB|UNH|ISA)[^\w\s]`)

// Extension returns the file name extension for a document, without a dot: "xml", "json", "pdf", "edi" (EDIFACT or
// X12), or "bin" for anything else. It looks only at the first characters, and validates nothing.
func Extension(body []byte) string {
	switch start := firstCharacters(body); {
	case len(start) == 0:
		return "bin"
	case start[0] == '<':
		return "xml"
	case start[0] == '{', start[0] == '[':
		return "json"
	case bytes.HasPrefix(start, []byte("%PDF-")):
		return "pdf"
	case ediHeader.Match(start):
		return "edi"
	}
	return "bin"
}

// firstCharacters returns the first characters after any byte order mark and white space.
func firstCharacters(body []byte) []byte {
	const enough = 16
	enc, body := charset.Sniff(body)
	if enc == nil || enc == unicode.UTF8 {
		body = bytes.TrimLeft(body, whiteSpace)
		return body[:min(len(body), enough)]
	}
	for piece := range slices.Chunk(body, 1024) {
		text, err := enc.NewDecoder().Bytes(piece)
		text = bytes.TrimLeft(text, whiteSpace)
		if err == nil && len(text) > 0 {
			return text
		}
	}
	return nil
}
